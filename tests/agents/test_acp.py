"""Outside agents, played by `fake_agent` in a real enclosure."""

import asyncio
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from cockpit.agents.acp import agent as acp_agent
from cockpit.agents.acp import link
from cockpit.config.launch import Launch
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import PlanStep
from cockpit.state import fold
from cockpit.system.paths import data_dir
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.local import LocalBackend
from tests.support import fake_agent
from tests.support.sandboxes import require
from tests.support.services import eventually
from tests.support.sessions import stored_settings, until, waiting

KEY = "dummy-key-of-the-fake-agent"


@pytest.fixture
def fake(tmp_path):
    (tmp_path / "bin").mkdir()
    return f"acp:{os.path.realpath(sys.executable)} -IS {shutil.copy(fake_agent.__file__, tmp_path / 'bin')}"


@pytest.fixture
def begin(start, fake):
    async def begin(*steps, flags="", **settings):
        settings = {"model": None, "mode": "review", **settings}
        return await start(message=json.dumps(steps), agent=f"{fake} {flags}", **settings)

    return begin


def tell(session, *steps):
    session.submit(ops.SendMessage(json.dumps(steps)))


async def answer(session, *steps):
    """The agent's last words, once it is done."""
    if steps:
        tell(session, *steps)
    await session.settled()
    assert session.state.status == "idle", session.state.status_detail
    return session.state.messages[-1].text


def notices(session):
    return "\n".join(event.text for event in session.state.log if isinstance(event, ev.NoticeRaised))


def leave_a_child():
    """A step, and a test of whether its process lives."""
    mark = f"600.{secrets.randbelow(10**9)}"

    def lives():
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if path.read_bytes() == f"sleep\0{mark}\0".encode():
                    return True
        return False

    return ["python", f"subprocess.Popen(['sleep', '{mark}'], start_new_session=True).pid"], lives


async def test_a_task_shows_as_it_would_with_the_builtin_agent(begin, hub, workspace):
    (workspace / "notes.txt").write_text("The only copy.\n")
    plan = {
        "entries": [{"content": "Write", "status": "completed"}, {"content": "Tidy", "status": "pending"}]
    }
    usage = {"inputTokens": 10, "cachedReadTokens": 100, "outputTokens": 5, "totalTokens": 115}
    session = await begin(
        ["think", "Hm."],
        ["update", "plan", plan],
        ["update", "of_a_later_version", {}],
        ["update", "plan", {"entries": 7}],
        ["say", "I will "],
        ["say", "write."],
        ["run", "echo hi > new.txt"],
        ["run", "rm notes.txt"],
        ["repeat"],
        ["update", "usage_update", {"cost": {"amount": 0.25, "currency": "USD"}}],
        ["end_with", {"usage": usage}],
    )

    assert (await waiting(session, 2)).is_held
    session.submit(ops.SendMessage("Mind the notes."))
    session.submit(ops.DenyCommand(2, "They are mine"))
    said = await answer(session)

    state = session.state
    assert said.startswith("Discarded.") and "They are mine" in said and "Mind the notes." in said
    assert [(m.text, m.reasoning, m.commands) for m in state.messages[1:3]] == [
        ("I will write.", "Hm.", (1,)),
        ("", "", (2,)),
    ]
    assert state.plan == (PlanStep("Write", "completed"), PlanStep("Tidy"))
    assert (state.input_tokens, state.output_tokens, state.cost) == (110, 5, 0.25)
    assert replace(state.agent, seq=0, at=0.0) == ev.AgentStarted(
        "fake_agent.py", True, False, "1.2", "small"
    )
    assert sorted(os.listdir(workspace)) == ["new.txt", "notes.txt"]

    await session.undo(1, force=False, shown=None)
    await session.perform(ops.SetModel("large"), "")
    total = ["update", "usage_update", {"cost": {"amount": 0.75, "currency": "USD"}}]
    heard = await answer(session, ["recall"], ["python", "self.model"], total)
    assert os.listdir(workspace) == ["notes.txt"] and state.cost == 0.75
    assert "The person undid" in heard and heard.endswith("large\n") and heard.count("supervises you") == 1
    await hub.close_session(session)
    assert fold(await hub.store.events(session.id)).messages == state.messages


async def test_behind_cockpits_back_it_reaches_only_its_model(begin, workspace, tmp_path, monkeypatch):
    (workspace / "code.py").write_text("mine")
    (workspace / "AGENTS.md").write_text("Be brief.")
    (home := tmp_path / "home").mkdir()
    (home / "diary").write_text("mine")
    (workspace / "GEMINI.md").symlink_to(home / "diary")
    for name, value in {"HOME": str(home), "FAKE_API_KEY": KEY, "OTHER_TOKEN": "not for it"}.items():
        monkeypatch.setenv(name, value)
    code = str(workspace / "code.py")
    with socket.create_server(("127.0.0.1", 0)) as model, socket.create_server(("127.0.0.1", 0)) as other:
        attempts = {
            "sorted(os.listdir())": "['AGENTS.md', 'CLAUDE.md']",
            "Path('AGENTS.md').read_text()": "Be brief.",
            f"Path({code!r}).read_text()": "FileNotFoundError",
            "Path('/workspace/code.py').read_text()": "FileNotFoundError",
            f"Path({code!r}).write_text('its')": "OSError",
            "Path('AGENTS.md').write_text('its')": "OSError",
            f"Path({str(home / 'diary')!r}).read_text()": "FileNotFoundError",
            f"os.listdir({str(data_dir())!r})": "FileNotFoundError",
            "[name for name in os.environ if 'KEY' in name or 'TOKEN' in name]": "['FAKE_API_KEY']",
            f"socket.create_connection({other.getsockname()})": "ConnectionRefusedError",
            f"socket.create_connection({model.getsockname()}).send(b'hi')": "2",
        }
        url = f"http://127.0.0.1:{model.getsockname()[1]}"
        steps = [["python", attempt] for attempt in attempts]
        session = await begin(*steps, mode="auto", base_url=url, agent_env=("FAKE_API_KEY",))

        assert dict(zip(attempts, (await answer(session)).splitlines(), strict=True)) == attempts
        model.settimeout(30)
        with (await asyncio.to_thread(model.accept))[0] as connection:
            assert await asyncio.to_thread(connection.recv, 9) == b"hi"

    for method in ("fs/read_text_file", "fs/write_text_file", "terminal/create"):
        asked = ["ask", method, {"path": code, "content": "its", "command": "true"}]
        assert json.loads(await answer(session, asked, ["repeat"]))["error"]["code"] == -32601
    assert "error" in json.loads(await answer(session, ["mcp", "approve", {"n": 1}], ["repeat"]))
    options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    for title, outcome in {"run_command (cockpit MCP Server)": "allow", "cat run_command": "reject"}.items():
        wish = {"toolCall": {"toolCallId": "t", "title": title}, "options": options}
        assert f"{outcome}_once" in await answer(
            session, ["ask", "session/request_permission", wish], ["repeat"]
        )
    assert "was refused: cat run_command" in notices(session)

    leak = ["python", "self.run('env > env.txt; echo >> env.txt ' + os.environ['FAKE_API_KEY'])"]
    said = await answer(session, leak, ["python", "os.environ['FAKE_API_KEY']"])
    assert "REDACTED_API_KEY" in said and "REDACTED_API_KEY" in (workspace / "env.txt").read_text()
    assert not [p for top in (data_dir(), workspace) for p in top.rglob("*") if _holds(p, KEY)]
    assert (workspace / "code.py").read_text() == "mine"


def _holds(path, text):
    return path.is_file() and text.encode() in path.read_bytes()


async def test_a_stop_ends_the_command_and_if_need_be_the_agent(begin, monkeypatch):
    monkeypatch.setattr(acp_agent, "STOP_SECONDS", 1.0)
    session = await begin(["run", "echo begun; sleep 600"], ["wait"])
    await until(session, lambda state: state.running and state.running.output)
    session.submit(ops.Interrupt())
    await session.settled()

    assert (session.state.status, session.state.command(1).state) == ("stopped", "killed")
    assert "Killed: the person stopped the agent\nbegun" in await answer(session, ["recall"])
    assert "did not stop" not in notices(session)

    child, lives = leave_a_child()
    tell(session, child, ["python", "threading.Event().wait()"])
    await until(session, lambda state: state.streaming is not None)
    assert lives()
    session.submit(ops.Interrupt())
    await session.settled()

    assert session.state.status == "stopped" and not lives() and "did not stop" in notices(session)
    assert await answer(session, ["say", "Back."]) == "Back."


async def test_an_agent_that_misbehaves_fails_its_session_and_can_start_again(begin, hub, monkeypatch):
    monkeypatch.setattr(link, "MOST_MESSAGES", 2000)
    misdeeds = {
        "(print('a', 'reason', file=sys.stderr, flush=True), os._exit(3))": (
            "exited with code 3.\nIts last error lines:\n  a reason"
        ),
        "print('Update available!', flush=True)": "not ACP's JSON: Update available!",
        "os.write(1, b'[1]\\n')": "not ACP's JSON: [1]",
        "[sys.stdout.write('x' * 2**20) for _ in range(99)]": "a line of more than 32 MB",
        "[sys.stderr.write('x' * 2**20) for _ in range(99)]": "more than 64 MB in one turn",
        "[update('noise') for _ in range(9999)]": "more than 2,000 messages",
        "self.say('x' * 3_000_000)": "characters in one reply",
        "self.end_with({'stopReason': 7})": "malformed answer to session/prompt",
    }
    session = await begin(["say", "Ready."])
    await answer(session)
    for misdeed, cause in misdeeds.items():
        child, lives = leave_a_child()
        tell(session, child, ["python", misdeed])
        await session.settled()
        assert session.state.status == "failed" and cause in session.state.status_detail
        assert not lives() and session.state.turn_started_at is None

    crash = "threading.Thread(target=lambda: (answers.get(), os._exit(9))).start()"
    ask_later = "threading.Timer(0.5, lambda: send(id=0, method='x')).start()"
    tell(session, ["python", crash], ["python", ask_later], ["run", "sleep 600"])
    await session.settled()
    assert "code 9" in session.state.status_detail and not session.state.open_commands
    assert await answer(session, ["say", "Back."]) == "Back."
    await hub.close_session(session)
    assert fold(await hub.store.events(session.id)).log == session.state.log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--login", "wants a login (Authentication required). Name its key with --agent-env"),
        ("--mute", "was silent for 2 s"),
    ],
)
async def test_an_agent_that_does_not_start_says_why(begin, flags, cause):
    session = await begin(flags=flags, agent_timeout=2 if flags == "--mute" else 60)
    await session.settled()
    assert session.state.status == "failed" and cause in session.state.status_detail


async def test_silence_counts_only_while_nothing_is_owed_to_the_agent(begin):
    session = await begin(["run", "sleep 3.5"], ["wait"], agent_timeout=3)
    await session.settled()
    assert session.state.command(1).succeeded and "was silent for 3 s" in session.state.status_detail


async def test_a_budget_pauses_it_and_a_resume_goes_on_in_its_own_session(begin, hub, workspace, fake):
    session = await begin(["run", "touch a"], ["run", "touch b"], ["run", "touch c"], ["wait"], max_turns=2)
    await session.settled()
    assert session.state.pause.cause == "turns" and sorted(os.listdir(workspace)) == ["a", "b"]
    await hub.close_session(session)
    await hub.undo(session.id, 2)
    settings = await stored_settings(hub, session.id)
    launch = Launch(settings, message='[["recall"]]')

    with pytest.raises(UsageError, match="had an outside agent"):
        script = workspace.parent / "script.json"
        script.write_text('{"version": 1, "turns": [{"text": "Hi."}]}')
        await hub.resume(session.id, Launch(replace(settings, agent="builtin", model=f"script:{script}")))
    resumed = await hub.resume(session.id, launch)
    heard = await answer(resumed)
    assert "touch c" in heard and "The person undid" in heard and "fresh sandbox" in heard
    assert "said before" not in heard and "taking over" not in heard
    await hub.close_session(resumed)

    fork = await hub.fork(session.id, 2, launch)
    heard = await answer(fork)
    assert "Your call `touch a`: exit code 0" in heard and "Your call `touch b`" not in heard


async def test_where_it_cannot_be_confined_it_runs_only_if_the_person_says_so(begin, hub, monkeypatch):
    async def fail(self, view):
        raise SandboxError("The local sandbox cannot start.")

    require("local")
    monkeypatch.setattr(LocalBackend, "start", fail)
    child, lives = leave_a_child()
    refused = await begin(child, sandbox="host")
    await refused.settled()
    assert "add --allow-unconfined-agent" in refused.state.status_detail and not lives()
    await hub.close_session(refused)

    session = await begin(child, sandbox="host", allow_unconfined_agent=True)
    await answer(session)
    assert not session.state.agent.confined and lives()
    await hub.close_session(session)
    eventually(lambda: not lives())


def test_the_command_line_runs_it_headless_and_detached(fake, workspace):
    def cockpit(*arguments):
        command = [sys.executable, "-m", "cockpit", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=100)

    require("local")
    (workspace / "notes.txt").write_text("The only copy.\n")
    script = json.dumps([["run", "rm notes.txt"], ["say", "Tidied."]])
    options = ("--agent", fake, "--workspace", str(workspace), "--sandbox", "local", "--mode", "review")

    done = cockpit("run", script, "--headless", *options)
    assert done.returncode == 0, done.stderr
    assert "with fake_agent.py" in done.stdout and "#1 discarded" in done.stdout and "Tidied." in done.stdout

    id = cockpit("run", script, "--detach", *options).stdout.strip()
    with subprocess.Popen([sys.executable, "-m", "cockpit", "attach", id, "--json"], stdout=-1) as events:
        next(line for line in events.stdout if b'"approval_requested"' in line)
        assert cockpit("approve", id, "1").returncode == 0
        next(line for line in events.stdout if b"Tidied." in line)
        assert cockpit("stop", id).returncode == 0
        events.communicate()
    assert os.listdir(workspace) == []
