"""Other machines: a real sshd on the loopback, and a real container."""

import asyncio
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from cockpit.cli.wiring import new_client
from cockpit.protocol import ops, requests
from cockpit.protocol.errors import ConnectionLost
from tests.support.listeners import free_port
from tests.support.programs import needs
from tests.support.sandboxes import DOCKER, require
from tests.support.services import Watcher, cockpit, detach, end_services, eventually
from tests.support.sessions import write_script
from tests.support.terminal import COCKPIT, Terminal

PROJECT = Path(__file__).parents[2]
SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


@pytest.fixture
def ssh(tmp_path):
    """Gives the command that logs in to a machine of that name. Each has a data folder of its own."""
    if not SSHD:
        pytest.skip("not installed: sshd")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    port = free_port()
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\n"
    )
    client = f"ssh -F none -p {port} -i {tmp_path}/user -o UserKnownHostsFile={tmp_path}/known"
    path = f"PATH={Path(COCKPIT).parent}:/usr/bin:/bin PYTHONPATH={PROJECT}"

    def login(name):
        chatter = shlex.quote(f"printf 'Last login: never\\n$ '; COCKPIT_HOME={tmp_path}/{name}-home {path}")
        return f"{client} -o BatchMode=yes {getpass.getuser()}@127.0.0.1 {chatter}"

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([SSHD, "-D", "-f", tmp_path / "sshd_config"]) as server:
        try:
            eventually(answers)
            yield login
        finally:
            server.terminate()
            for home in tmp_path.glob("*-home"):
                end_services(home)


@asynccontextmanager
async def open_client(via):
    client = new_client(via)
    try:
        yield client
    finally:
        await client.close()


def on(tmp_path, name):
    return {"env": {**os.environ, "COCKPIT_HOME": str(tmp_path / f"{name}-home")}}


@needs("ssh")
def test_two_machines_share_one_inbox_with_diffs_search_and_undo(ssh, tmp_path):
    for name in ("north", "south"):
        detach(tmp_path / name, f"sed -i s/mine/{name}ern/ notes.txt", **on(tmp_path, name))
    with Terminal([COCKPIT, "attach", "--via", ssh("north"), "--via", ssh("south")]) as screen:
        screen.see("2 waiting", "+ northern", "of 4 GB", f"{socket.gethostname().partition('.')[0][:15]}")
        screen.press("f2")
        screen.see("Inbox", "Work on north", "Work on south")
        screen.until(lambda: "Nothing waits" in screen.text or screen.press("ctrl+y"), "both approvals")
        eventually(lambda: (tmp_path / "south/notes.txt").read_text() == "southern\n")
        screen.press("escape")
        screen.see("Done.", "idle")
        screen.press("\x1b[19~")
        screen.see("Undo #1", "notes.txt")
        screen.until(lambda: "Undone" in screen.text or screen.press("enter"), "the undo")
        assert (tmp_path / "north/notes.txt").read_text() == "mine\n"
        screen.press("\x1bOR")
        screen.see("Search")
        screen.type("southern")
        screen.see("Work on south", "sed -i s/mine/southern/")


@needs("ssh")
def test_a_dropped_link_is_made_again_and_each_event_comes_once(ssh, tmp_path):
    far = on(tmp_path, "far")
    id = detach(tmp_path / "far", "touch a", "touch b", **far)
    with Watcher("--via", ssh("far"), id) as watcher:
        watcher.until("approval_requested", n=1)
        (link,) = psutil.Process(watcher.pid).children()
        link.kill()
        cockpit("approve", id, 1, check=True, **far)
        watcher.until("approval_requested", n=2)
        cockpit("approve", id, 2, check=True, **far)
        watcher.until("session_closed")
        assert watcher.wait() == 0
    assert [event["seq"] for event in watcher.events] == list(range(1, len(watcher.events) + 1))


@pytest.mark.parametrize(
    ("via", "code", "words"),
    [
        ("no-such-program", 2, "Cannot run `no-such-program`"),
        ("env PATH=/nowhere", 1, "No such file or directory"),
        ("sh -c yes", 1, "prints and prints"),
        ("ssh 'open", 2, "No closing quotation"),
    ],
)
def test_a_command_that_leads_nowhere_is_named(via, code, words):
    result = cockpit("attach", "--json", "--via", via)
    assert (result.returncode, words in result.stderr, result.stderr.count("\n")) == (code, True, 1), result


async def test_a_machine_that_drops_out_hides_no_other_and_comes_back(tmp_path):
    ids = [detach(tmp_path / name, "rm notes.txt", **on(tmp_path, name)) for name in "ab"]
    gate = f'test ! -e "$0/down" && PATH={Path(COCKPIT).parent}:$PATH COCKPIT_HOME="$0" exec "$@"'
    via = [shlex.join(["sh", "-c", gate, f"{tmp_path}/{name}-home"]) for name in "ab"]

    async def until_live(expected):
        async with asyncio.timeout(60):
            while await client.call(requests.ListLive()) != expected:
                await asyncio.sleep(0.05)

    try:
        async with open_client(via) as client:
            await until_live(ids)
            (tmp_path / "a-home/down").touch()
            for link in psutil.Process().children():
                if "--stdio" in link.cmdline() and link.environ()["COCKPIT_HOME"].endswith("a-home"):
                    link.kill()
            await until_live(ids[1:])
            with pytest.raises(ConnectionLost):
                await client.call(requests.Submit(ids[0], ops.ApproveCommand(1)))
            (tmp_path / "a-home/down").unlink()
            await until_live(ids)
    finally:
        for home in tmp_path.glob("*-home"):
            end_services(home)


async def test_a_machine_that_does_not_answer_at_first_is_named_and_the_others_go_on(tmp_path, monkeypatch):
    id = detach(tmp_path / "up", "rm notes.txt")
    up, down = f"env PATH={Path(COCKPIT).parent}", "sh -c 'echo No route >&2'"
    with Watcher("--via", down, "--via", up, id) as watcher:
        watcher.until("approval_requested", n=1)
        assert f"`{down}`. It said: No route" in watcher.stderr.readline()
    with Terminal([COCKPIT, "attach", "--via", up, "--via", down]) as screen:
        screen.see("rm notes.txt", "There is no answer")
    monkeypatch.setattr("cockpit.service.via._LOGIN_SECONDS", 1)
    async with open_client([down, "sh -c 'cat >/dev/null'"]) as client:
        with pytest.raises(ConnectionLost, match=r"No route.*cat.*is silent"):
            await client.call(requests.ListLive())


@needs("docker")
@pytest.mark.parametrize("kind", [DOCKER])
def test_a_session_in_a_container_is_reached_with_docker_exec(kind, tmp_path):
    require(kind)
    image = os.environ.get("COCKPIT_BASE_IMAGE", "python:3.12-slim-bookworm")
    (tmp_path / "cockpit").write_text('#!/bin/sh\nexec python3 -m cockpit "$@"\n')
    (tmp_path / "cockpit").chmod(0o755)
    model = write_script(tmp_path / "script.json", "touch made")
    code = (PROJECT, sysconfig.get_path("purelib"))
    mounts = [f"{tmp_path}/cockpit:/usr/local/bin/cockpit", *(f"{at}:{at}" for at in (*code, tmp_path))]
    options = [f"--volume={mount}:ro" for mount in mounts] + [f"--env=PYTHONPATH={code[0]}:{code[1]}"]
    run = ["docker", "run", "--detach", "--rm", "--network=none", "--workdir=/srv/there", *options, image]
    name = subprocess.check_output([*run, "sleep", "300"], text=True).strip()
    inside = ["docker", "exec", "-i", name]
    try:
        if subprocess.call([*inside, "which", f"python3.{sys.version_info.minor}"]):
            pytest.skip("the image has another Python, which cannot load these packages")
        start = ["cockpit", "run", "Go on", "--detach", "--sandbox=host", f"--model={model}"]
        id = subprocess.check_output([*inside, *start], text=True).strip()
        with Terminal([COCKPIT, "attach", "--via", shlex.join(inside)]) as screen:
            screen.see("touch made", "waiting for you")
            screen.until(lambda: "Done." in screen.text or screen.press("ctrl+y"), "the approval")
            subprocess.run([*inside, "cockpit", "stop", id], check=True)
            screen.see("^g resume")
            screen.press("ctrl+g")
            screen.until(lambda: "idle" in screen.text, "the resume, in a folder that only the container has")
            screen.press("ctrl+q")
            assert (screen.wait(), f", on {name[:12]}: cockpit".encode() in screen.received) == (0, True)
        assert subprocess.check_output([*inside, "ls"], text=True) == "made\n"
    finally:
        subprocess.run(["docker", "kill", name], capture_output=True)
