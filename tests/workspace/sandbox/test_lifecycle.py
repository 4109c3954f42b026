"""Opening, choosing, dying and ending, and the settings that need a sandbox of their own."""

import os
import signal
import socket
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

from cockpit.workspace.sandbox import check_sandbox, open_sandbox, previews, tracers
from cockpit.workspace.sandbox.base import SandboxError
from tests.support.programs import needs
from tests.support.sandboxes import (
    DOCKER,
    SANDBOXES,
    Listener,
    open_box,
    require,
    sleepers,
    spec_in,
    unique_sleep,
    until,
)

OWNER = """
import asyncio, pathlib, sys
from tests.support.sandboxes import Box, Listener, open_sandbox, spec_in

async def main(kind, folder, command):
    spec = spec_in(pathlib.Path(folder))
    box = Box(kind, await open_sandbox(kind, spec, Listener()), spec, None)
    await box.run(f"setsid {command} &")
    async with box.preview(command, timeout=100):
        pass

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize(
    ("kind", "number"),
    [
        *(("local", number) for number in (signal.SIGINT, signal.SIGHUP, signal.SIGKILL)),
        pytest.param("docker", signal.SIGKILL, marks=DOCKER.marks),
    ],
)
async def test_nothing_outlives_the_owner(kind, number, tmp_path):
    require(kind)
    command = unique_sleep()
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, kind, tmp_path, command],
        cwd=Path(__file__).parents[3],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
    ) as owner:
        try:
            await until(lambda: len(sleepers(command)) == 2, 60)
        finally:
            owner.send_signal(number)
    await until(lambda: not sleepers(command))


@pytest.mark.parametrize("kind", [*SANDBOXES, "host"])
async def test_closing_ends_everything_also_without_tracing(kind, tmp_path):
    command = unique_sleep()
    async with open_box(kind, tmp_path, trace="off") as box:
        first = await box.run(f"(echo; setsid {command}) &")
        running, _ = await box.start(command)
        await until(lambda: len(sleepers(command)) == 2)
    assert (first.outcome.traced, first.trace, box.sandbox.info.traced) == (False, "", False)
    assert ((await running.wait()).end, sleepers(command)) == ("interrupted", [])
    assert list(box.workspace.iterdir()) == []
    with pytest.raises(SandboxError, match="closed"):
        await box.run("true")


def started_since(before):
    return [child for child in psutil.Process().children(recursive=True) if child not in before]


async def test_a_local_sandbox_that_dies_is_replaced(tmp_path):
    require("local")
    before, command = psutil.Process().children(recursive=True), unique_sleep()
    async with open_box("local", tmp_path) as box:
        running, _ = await box.start(command)
        await until(lambda: sleepers(command))
        next(child for child in started_since(before) if child.name() == "cockpit-init").kill()
        assert (await running.wait()).end == "interrupted"
        assert await box.say("echo again") == "again"
        assert "replaced" in box.listener.notices[-1]
    assert started_since(before) == []


async def test_a_waiting_shell_that_was_killed_is_not_used(tmp_path):
    require("local")
    before = psutil.Process().children(recursive=True)

    def waiting():
        found = psutil.process_iter(["cmdline"])
        return [p for p in found if "__prelude" in str(p.info["cmdline"]) and p in started_since(before)]

    async with open_box("local", tmp_path) as box:
        await until(lambda: len(waiting()) == 2)
        for shell in waiting():
            shell.kill()
        assert await box.say("echo ran >>log; cat log") == "ran"


@pytest.mark.parametrize("kind", SANDBOXES)
@needs("git")
async def test_a_new_repository_works_and_no_guard_follows_a_symlink(kind, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/note").write_text("SECRET")
    async with open_box(kind, tmp_path, trace="probes") as box:
        await box.say(f"git init -q --template= && ln -s '{tmp_path}/private' .git/hooks")
        result = await box.run("cat .git/hooks/note; test -e asked; git commit -q --allow-empty -m first")
        assert (result.code, "SECRET" in result.text, '"asked"' in result.trace) == (0, False, True)
        await box.say("git config a.b c; git config user.name Other")
    assert "[a]" not in (config := (box.workspace / ".git/config").read_text())
    assert "Other" in config


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_mount_uncovers_neither_cockpits_data_nor_hidden_files(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("COCKPIT_HOME", str(tmp_path / "data"))
    for name, text in {"data/sessions.db": "SECRET", "workspace/.env": "SECRET", "seen": "plain"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    async with open_box(kind, tmp_path, read_only_paths=(tmp_path,)) as box:
        command = f"grep -rh -e SECRET -e plain '{tmp_path}'"
        assert await box.say(command) == "plain"
        async with box.preview(command) as (_, capture):
            assert capture.text == "plain\n"


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_previews_use_a_copy_where_no_overlay_mounts(kind, tmp_path, monkeypatch):
    lay_out = previews.lay_out

    def unfit_for_an_overlay(folder, *rest):
        lay_out(folder, *rest)
        (folder / "workspace/work").rmdir()

    monkeypatch.setattr(previews, "lay_out", unfit_for_an_overlay)
    workspace = spec_in(tmp_path).workspace
    for name in ("kept", "doomed", ".env"):
        (workspace / name).write_text(name)
    (workspace / "link").symlink_to("/absent")
    async with open_box(kind, tmp_path) as box:
        await box.say("echo real >/tmp/t")
        async with box.preview("cat .env /tmp/t; rm doomed /tmp/t") as (run, capture):
            assert (run.layout, capture.text) == ("copy", "real\n")
            assert sorted(path.name for path in run.tree.iterdir()) == [".env", "kept", "link"]
            assert (run.tree / "kept").stat().st_mtime_ns == (workspace / "kept").stat().st_mtime_ns
        assert await box.say("cat /tmp/t doomed") == "real\ndoomed"
        monkeypatch.setattr(previews, "LARGEST_COPY", 1024)
        with pytest.raises(SandboxError, match="over the 1 KB"):
            async with box.preview("true"):
                pass


async def test_a_stopped_command_still_times_out(tmp_path):
    async with open_box("local", tmp_path, trace="off") as box:
        assert (await box.run("kill -STOP $$", timeout=0.5)).outcome.end == "timed_out"


async def test_a_preview_times_out(tmp_path):
    async with open_box("local", tmp_path) as box, box.preview(unique_sleep(), timeout=0.1) as (run, _):
        assert run.outcome.end == "timed_out"


async def test_the_end_of_a_preview_does_not_wait_for_the_hosts_disk(tmp_path):
    command = "grep ' - overlay overlay .*/run/cockpit/previews/' /proc/self/mountinfo"
    async with open_box("local", tmp_path) as box, box.preview(command) as (_, capture):
        assert {"volatile" in line for line in capture.text.splitlines()} == {True}


async def test_the_host_has_no_previews(tmp_path):
    async with open_box("host", tmp_path) as box:
        with pytest.raises(SandboxError, match="cannot be previewed"):
            async with box.preview("touch made"):
                pass
    assert not (box.workspace / "made").exists()


async def test_the_workspaces_virtualenv_works_in_local(tmp_path, monkeypatch):
    environment = spec_in(tmp_path).workspace / ".venv"
    venv.create(environment, symlinks=True)
    (tool := environment / "bin/tool").write_text(
        f"#!{environment}/bin/python\nimport sys; print(sys.prefix)"
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{environment}/bin:{os.environ['PATH']}")
    async with open_box("local", tmp_path) as box:
        assert await box.say("tool") == str(environment)


async def test_a_locked_folder_does_not_uncover_what_it_holds(tmp_path):
    (folder := spec_in(tmp_path).workspace / "app").mkdir()
    (folder / ".env").write_text("SECRET")
    async with open_box("local", tmp_path) as box:
        await box.say("mv app moved && chmod 0 moved")
        assert "SECRET" not in (await box.run("chmod 700 moved; cat moved/.env")).text
    (box.workspace / "moved").chmod(0o700)


async def test_a_waiting_shell_is_not_fooled_by_a_decoy(tmp_path):
    (folder := spec_in(tmp_path).workspace / "app").mkdir()
    (folder / ".env").write_text("SECRET")
    async with open_box("local", tmp_path) as box:
        # The shell for the next command starts during the sleep.
        await box.say("mv app real; mkdir app; touch app/.env; sleep 0.4; rm -r app; mv real app")
        assert await box.say("cat app/.env") == ""


async def test_an_open_network_is_the_hosts_but_not_a_previews(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        async with open_box("local", tmp_path, network="on") as box:
            await box.say(command)
            async with box.preview(command) as (_, capture):
                assert "refused" in capture.text


@pytest.mark.parametrize(
    ("kind", "options", "complaint"),
    [
        ("local", {"read_only_paths": (Path("/absent/folder"),)}, "does not exist"),
        ("local", {"read_only_paths": (Path("/"),)}, "narrower"),
        ("local", {"home_files": {"../x": ""}}, "inside the home"),
        ("local", {"network": "ask"}, "needs a running proxy"),
        ("host", {"home_files": {"x": ""}}, "needs confinement"),
    ],
)
async def test_bad_settings_are_named(kind, options, complaint, tmp_path):
    require(kind)
    with pytest.raises(SandboxError, match=complaint):
        await open_sandbox(kind, spec_in(tmp_path, **options), Listener())


async def test_auto_takes_local_without_an_engine_and_says_why(tmp_path, monkeypatch):
    require("local")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    listener, spec = Listener(), spec_in(tmp_path)
    subprocess.run(["git", "init", "-q", spec.workspace], check=True)
    sandbox = await open_sandbox("auto", spec, listener)
    await sandbox.close()
    assert sandbox.info.kind == "local"
    assert listener.notices == ["Using the local sandbox. No Docker engine answers."]
    check = await check_sandbox("docker")
    assert (check.ok, check.detail, "DOCKER_HOST" in check.fix) == (False, "No Docker engine answers.", True)


async def test_where_namespaces_are_forbidden_auto_fails_with_the_fix(tmp_path):
    """They are forbidden inside the local sandbox, so that is where this runs Cockpit."""
    project, packages = Path(__file__).parents[3], Path(psutil.__file__).parents[1]
    code = "import asyncio, cockpit.workspace.sandbox as s; print(asyncio.run(s.check_sandbox('auto')))"
    variables = {"PYTHONPATH": f"{project}:{packages}", "DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    mounts = (project / "cockpit", packages)
    async with open_box("local", tmp_path, read_only_paths=mounts, env=variables) as box:
        said = await box.say(f'{os.path.realpath(sys.executable)} -c "{code}"')
    assert "ok=False" in said
    assert "Allow unprivileged user namespaces" in said


@pytest.mark.parametrize("has_strace", [False, pytest.param(True, marks=needs("strace"))])
async def test_a_tracer_that_does_not_work_is_given_up_aloud(tmp_path, monkeypatch, has_strace):
    broken = tracers.Tracer(("/bin/sh", "-c", "echo not here >&2"))
    monkeypatch.setattr(tracers, "built_in_tracer", lambda probes: broken)
    if not has_strace:
        monkeypatch.setattr(tracers, "strace", lambda program, probes: broken)
    async with open_box("local", tmp_path) as box:
        assert (await box.run("true")).outcome.traced == has_strace
        assert ("under strace" if has_strace else "not traced (not here") in box.sandbox.info.caveats[-1]
