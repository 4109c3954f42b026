"""What only the Docker sandbox has: images, engine events, and leftovers."""

import hashlib
import io
import json
import os
import secrets
import socket
import subprocess

import docker
import pytest

from cockpit.workspace.sandbox import open_sandbox
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.docker import helper, recipes
from cockpit.workspace.sandbox.docker.leftovers import OWNER, SANDBOX, owner_label, sweep
from cockpit.workspace.sandbox.docker.recipes import Recipes
from tests.support.listeners import proxy_for
from tests.support.sandboxes import Listener, open_box, require, sleepers, spec_in, unique_sleep, until

pytestmark = pytest.mark.docker


@pytest.fixture
def api():
    require("docker")
    with docker.APIClient(**docker.utils.kwargs_from_env()) as client:
        yield client


@pytest.fixture
def image_without(api):
    tags = []

    def build(*programs):
        tags.append(tag := f"cockpit-test-{secrets.token_hex(4)}")
        removal = " ".join(f"/usr/bin/{name} /usr/local/bin/{name} /bin/{name}" for name in programs)
        recipe = f"FROM {os.environ['COCKPIT_BASE_IMAGE']}\nRUN rm -f {removal}\nENV FROM_IMAGE={tag}"
        list(api.build(fileobj=io.BytesIO(recipe.encode()), tag=tag, rm=True, nocache=True))
        return tag

    yield build
    for tag in tags:
        api.remove_image(tag, force=True)


def started(box, role):
    return [
        text.split()[3]
        for text in box.listener.notices
        if text.startswith(f"The {role} ") and "started" in text
    ]


async def test_containers_that_pause_or_die_are_reported_and_replaced(api, tmp_path):
    command = unique_sleep()
    async with open_box("docker", tmp_path) as box:
        await box.say("echo kept >/tmp/kept")
        first = (await until(lambda: started(box, "commands")))[0]
        label = f"{SANDBOX}={api.inspect_container(first)['Config']['Labels'][SANDBOX]}"
        api.pause(first)
        await until(lambda: any("was paused" in text for text in box.listener.notices))
        running, _ = await box.start(command)
        await until(lambda: sleepers(command))
        api.kill(first)
        assert (await running.wait()).end == "interrupted"
        assert await box.say("cat /tmp/kept") == "kept"
        assert any(f"{first} died" in text for text in box.listener.notices)

        running, _ = await box.start(command)
        await until(lambda: sleepers(command))
        api.kill(started(box, "keeper")[0])
        assert (await running.wait()).end == "interrupted"
        assert "kept" not in await box.say("ls -A /tmp")
        assert any("sandbox was replaced" in text for text in box.listener.notices)
    assert api.containers(all=True, filters={"label": label}) == []
    assert not api.volumes(filters={"label": label})["Volumes"]


async def test_a_symlink_planted_after_the_survey_is_not_mounted(api, tmp_path, monkeypatch):
    (hooks := spec_in(tmp_path).workspace / ".git/hooks").mkdir(parents=True)
    (tmp_path / "private").mkdir()
    keeper = Recipes.keeper

    def plant(*arguments):
        hooks.rmdir()
        hooks.symlink_to(tmp_path / "private")
        return keeper(*arguments)

    monkeypatch.setattr(Recipes, "keeper", plant)
    with pytest.raises(SandboxError, match="hooks"):
        await open_sandbox("docker", spec_in(tmp_path), Listener())


def test_a_sweep_takes_only_what_a_dead_cockpit_left(api):
    with subprocess.Popen(["sleep", "60"]) as owner:
        dead = owner_label(owner.pid)
        labels = {"dead": {OWNER: dead}, "living": {OWNER: owner_label(os.getpid())}, "foreign": {}}
        labels["elsewhere"] = {OWNER: "another-machine 999999999 1"}
        image, offline = os.environ["COCKPIT_BASE_IMAGE"], api.create_host_config(network_mode="none")
        made = {
            name: api.create_container(image, "sleep 60", labels=label, host_config=offline)["Id"]
            for name, label in labels.items()
        }
        volume = api.create_volume(labels=labels["dead"])["Name"]
        api.start(made["dead"])
        api.pause(made["dead"])
        owner.kill()
    try:
        sweep(api)
    finally:
        left = [
            name for name, identifier in made.items() if api.containers(all=True, filters={"id": identifier})
        ]
        for name in left:
            api.remove_container(made[name], force=True)
    assert left == ["living", "foreign", "elsewhere"]
    assert volume not in str(api.volumes())


@pytest.mark.parametrize("missing", ["strace", "python3"])
async def test_an_image_needs_only_one_of_python_and_strace_for_a_trace(image_without, tmp_path, missing):
    async with open_box("docker", tmp_path, image=image_without(missing)) as box:
        assert '"wanted"' in (await box.run("cat wanted")).trace
        assert ("under strace" in box.sandbox.info.caveats[-1]) == (missing == "python3")


async def test_an_image_without_strace_or_python_works_and_says_what_is_lost(image_without, tmp_path):
    image = image_without("strace", "python3")
    async with open_box("docker", tmp_path, image=image) as box:
        caveats = " ".join(box.sandbox.info.caveats)
        assert "not traced" in caveats
        assert "no python3" in caveats
        assert await box.say("echo $FROM_IMAGE") == image
        # The engine would cut off a background process's output two seconds after its command.
        await box.say("(sleep 2.3; echo late && touch survived) &")
        (second := tmp_path / "second").mkdir()
        spec = spec_in(second, image=image, network="ask", proxy=proxy_for())
        with pytest.raises(SandboxError, match="need python3"):
            await open_sandbox("docker", spec, Listener())
        await until((box.workspace / "survived").exists)


async def test_an_image_without_bash_is_refused_even_by_auto(image_without, tmp_path):
    with pytest.raises(SandboxError, match="has no bash"):
        await open_sandbox("auto", spec_in(tmp_path, image=image_without("bash")), Listener())


@pytest.mark.parametrize(("setting", "complaint"), [("image", "be pulled"), ("base_image", "be built")])
async def test_an_image_that_cannot_be_had_is_named(api, setting, complaint, tmp_path):
    listener = Listener()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{closed.getsockname()[1]}/absent"
        with pytest.raises(SandboxError, match=complaint) as raised:
            await open_sandbox("docker", spec_in(tmp_path, **{setting: name}), listener)
    assert name in str(raised.value)
    assert (bool(listener.progress[0]), listener.progress[-1]) == (True, "")


async def test_files_that_the_engine_cannot_see_are_a_clear_error(api, tmp_path, monkeypatch):
    bind = recipes._bind
    monkeypatch.setattr(recipes, "_bind", lambda _, *rest, **more: bind(tmp_path / "absent", *rest, **more))
    with pytest.raises(SandboxError, match="cannot see this machine's files"):
        await open_sandbox("docker", spec_in(tmp_path), Listener())


async def test_a_proxy_that_the_engine_cannot_reach_is_a_clear_error(api, tmp_path, monkeypatch):
    monkeypatch.setattr(helper, "SOCKET", "elsewhere")
    with pytest.raises(SandboxError, match="cannot reach Cockpit"):
        await open_sandbox("docker", spec_in(tmp_path, network="ask", proxy=proxy_for()), Listener())


async def test_auto_takes_the_engine_of_the_current_context(api, tmp_path, monkeypatch):
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"mine").hexdigest()
    meta.mkdir(parents=True)
    endpoint = {"Host": os.environ["DOCKER_HOST"], "SkipTLSVerify": False}
    (meta / "meta.json").write_text(
        json.dumps({"Name": "mine", "Metadata": {}, "Endpoints": {"docker": endpoint}})
    )
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST")
    assert docker.ContextAPI.kwargs_from_context()["base_url"] == endpoint["Host"]
    listener = Listener()
    sandbox = await open_sandbox("auto", spec_in(tmp_path), listener)
    await sandbox.close()
    assert sandbox.info.kind == "docker"
    assert "Using the Docker sandbox, since an engine answers." in listener.notices


async def test_a_secret_that_docker_cannot_mask_is_named_and_nothing_is_made(tmp_path):
    require("docker")
    spec = spec_in(tmp_path)
    (spec.workspace / "\udcff.env").write_text("x")
    with pytest.raises(SandboxError, match="not UTF-8"):
        await open_sandbox("docker", spec, Listener())
    assert os.listdir(spec.workspace) == ["\udcff.env"]
