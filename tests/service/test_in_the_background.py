"""Sessions that outlive their terminal, through the installed command."""

import json
import os
import stat
import sys

import pytest

from cockpit.cli import main, run
from cockpit.service import machine, sockets
from cockpit.system.paths import data_dir, user_config_file
from cockpit.ui.agents import Agents
from tests.support.services import Watcher, cockpit, connect, detach, eventually, is_gone, service_at
from tests.support.sessions import write_script
from tests.support.terminal import COCKPIT, Terminal


def refused(result, words):
    assert (result.returncode, result.stderr.count("\n"), words in result.stderr) == (1, 1, True), result
    return True


def test_a_detached_session_waits_takes_answers_and_ends_with_its_service(tmp_path):
    id = detach(tmp_path / "work", "rm notes.txt", "touch made")
    service = service_at(sockets.folder() / id)
    assert stat.S_IMODE(sockets.folder().stat().st_mode) == 0o700
    with Watcher(id) as watcher:
        watcher.until("approval_requested", n=1)
        assert refused(cockpit("approve", id, 2), "#2 is not waiting")
        assert cockpit("deny", id[:6], 1, "--reason", "Those are mine").stdout == "Denied #1: rm notes.txt\n"
        watcher.until("approval_requested", n=2)
        assert refused(cockpit("approve", id, 1), "it was denied by you (")
        assert cockpit("approve", id, 2).returncode == 0
        watcher.until("session_closed")
        assert (watcher.wait(), watcher.stdout.read()) == (0, "")
    assert [event["seq"] for event in watcher.events] == list(range(1, len(watcher.events) + 1))
    assert "Those are mine" in json.dumps([e for e in watcher.events if e["type"] == "command_ended"])
    assert sorted(os.listdir(tmp_path / "work")) == ["made", "notes.txt"]
    eventually(lambda: is_gone(service))
    assert (os.listdir(sockets.folder()), data_dir().joinpath("faults.log").read_text()) == ([], "")
    assert refused(cockpit("approve", id, 2), "is not running")


def test_each_session_has_its_own_terminals_variables_and_can_be_undone_and_stopped(tmp_path):
    user_config_file().write_text('pass_env = ["WHOSE"]\n[[rules]]\nverdict = "allow"\ncommand = "tee"')
    turns = "printenv WHOSE PWD | tee seen", "rm notes.txt"
    ids = {name: detach(tmp_path / name, *turns, env={**os.environ, "WHOSE": name}) for name in "ab"}
    for name, id in ids.items():
        with Watcher(id) as watcher:
            watcher.until("approval_requested", n=2)
        assert (tmp_path / name / "seen").read_text().split() == [name, str(tmp_path / name)]
    assert cockpit("undo", ids["a"], "--to", 1).returncode == 0
    assert cockpit("stop", ids["a"]).returncode == 0
    assert (os.listdir(tmp_path / "a"), sockets.session_ids()) == (["notes.txt"], [ids["b"]])
    assert cockpit("resume", ids["a"], "--headless").returncode == 0


def test_a_detached_start_that_fails_says_why(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run, "_START_SECONDS", 60)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    model = write_script(tmp_path / "script.json", "ls")
    (folder := tmp_path / "work").mkdir()
    code = main(["run", "Go", "--detach", "--sandbox=docker", f"--model={model}", f"--workspace={folder}"])
    assert (code, "docker" in capsys.readouterr().err.lower()) == (1, True)


async def test_quitting_gives_up_on_a_stopped_service_and_says_so(tmp_path, monkeypatch):
    id = detach(tmp_path / "work", "rm notes.txt")
    agents, service = Agents(machine.MachineClient(), lambda: None), service_at(sockets.folder() / id)
    await agents.attach(id)
    monkeypatch.setattr(machine, "_ANSWER_SECONDS", 0.2)
    service.suspend()
    try:
        await agents.close()
    finally:
        service.resume()
    assert agents.ways_back() == [
        f"The service of session {id} does not answer. Is it stopped? Session {id} may still be open."
    ]


def test_a_killed_service_takes_its_sandbox_along_and_the_session_resumes(tmp_path):
    id = detach(tmp_path / "work", "sleep 300", "ls")
    with Watcher(id) as watcher, Terminal([COCKPIT, "attach", id]) as screen:
        watcher.until("command_started")
        screen.see("sleep 300", "running")
        service = service_at(sockets.folder() / id)
        eventually(lambda: any(child.name() == "sleep" for child in service.children(recursive=True)))
        sandbox = service.children(recursive=True)
        service.kill()
        assert (watcher.wait(), "has died" in watcher.stderr.read()) == (1, True)
        eventually(lambda: all(map(is_gone, sandbox)))
        screen.see("has died", "^g resume")
        assert refused(cockpit("attach", "--json"), "No session is live")
        screen.press("ctrl+g")
        screen.see("interrupted", "Left unfinished")
        screen.press("ctrl+g")
        screen.see("Done.")
    assert cockpit("verify").returncode == 0


def test_several_screens_share_a_session_that_its_first_has_left_running(tmp_path):
    (folder := tmp_path / "work").mkdir()
    model = write_script(tmp_path / "script.json", "touch a", "touch b")
    command = [COCKPIT, "run", "Touch", "--model", model, "--sandbox", "local", "--mode", "guarded"]
    with Terminal(command, cwd=folder) as first:
        first.see("#1 waiting")
        first.press("ctrl+q")
        first.see("leave running")
        first.press("l")
        assert (first.wait(), b"cockpit attach" in first.received) == (0, True)
    with Terminal([COCKPIT], cwd=folder) as bare, Terminal([COCKPIT, "attach"]) as other:
        bare.see("Attach to it?", "Touch")
        bare.press("enter")
        bare.see("#1 waiting")
        other.see("#1 waiting")
        bare.until(lambda: "#2 waiting" in bare.text or bare.press("ctrl+y"), "the approval")
        other.see("#1 approved by you (", "pts/", "#2 waiting")
        other.process.kill()
        bare.press("ctrl+q")
        bare.see("leave running")
        bare.press("enter")
        assert (bare.wait(), b"cockpit resume" in bare.received) == (0, True)
    assert (os.listdir(folder), sockets.session_ids()) == (["a"], [])


REACH = """
import glob, socket, sys
for path in glob.glob(sys.argv[1] + "/*"):
    with socket.socket(socket.AF_UNIX) as service:
        service.connect(path)
        print(service.recv(999))
print("tried")
"""


@pytest.mark.parametrize("where", ["mounts", "workspace", "host"])
def test_no_command_reaches_a_service(where, tmp_path_factory, monkeypatch):
    top = tmp_path_factory.mktemp("s")
    work = top / "w"
    monkeypatch.setenv("COCKPIT_HOME", str(home := (work if where == "workspace" else top) / "h"))
    home.mkdir(parents=True)
    (work / "reach.py").parent.mkdir(exist_ok=True)
    (work / "reach.py").write_text(REACH)
    user_config_file().write_text(f'mounts = ["{top}"]' * (where == "mounts"))
    python, sandbox = (sys.executable, "host") if where == "host" else ("python3", "local")
    id = detach(work, f"{python} reach.py {sockets.folder()}", options=("--sandbox", sandbox))
    with Watcher(id) as watcher:
        watcher.until("approval_requested")
        cockpit("approve", id, 1, check=True)
        said = json.dumps(watcher.until("command_ended"))
        watcher.until("session_closed")
    assert ("tried" in said, "hello" in said) == (True, where == "host")
    assert ("A command that an agent runs cannot reach" in said) == (where == "host")


def test_bad_frames_and_a_reader_that_stops_harm_no_session(tmp_path):
    id = detach(tmp_path / "work", "seq 3000000", "rm notes.txt")
    follow = {"type": "ask", "id": 3, "request": {"type": "follow", "session": id}}
    with connect(sockets.folder() / id) as stalled, connect(sockets.folder() / id) as connection:
        stalled.sendall(json.dumps(follow).encode() + b"\n")
        replies = connection.makefile()
        connection.sendall(b'nonsense\xff\n{"type":"ask","id":7,"request":{"type":"from_the_future"}}\n')
        hello, unread, unknown = (json.loads(replies.readline()) for _ in range(3))
        assert (hello["type"], unread["id"], unknown["id"]) == ("hello", 0, 7)
        assert "from_the_future" in unknown["message"]
        with pytest.raises(ConnectionError):
            for _ in range(64):
                connection.sendall(b"x" * 1024**2)
        assert "at most 16 MB" in replies.readline()
        with Watcher(id) as watcher:
            watcher.until("approval_requested", n=2)
        assert cockpit("approve", id, 2).returncode == 0
