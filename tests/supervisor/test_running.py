import os
import subprocess
import sys
import tempfile

import psutil
import pytest
from msgspec import structs

from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError, WorkspaceBusy
from cockpit.protocol.requests import ReadChanges
from cockpit.service import changes
from cockpit.service.workspaces import copy_workspace
from cockpit.supervisor.output import HEAD
from cockpit.supervisor.private_folder import PrivateFolder
from cockpit.system import paths
from cockpit.workspace.effects import Checkpoints
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import scripted_launch, told, until


async def stored_output(hub, session, n):
    return b"".join(
        [await hub.store.body(session.id, chunk.seq) for chunk in session.state.command(n).output]
    )


async def printing(session):
    return await until(session, lambda state: state.running and state.running.output)


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_stop_kills_the_command_and_drops_the_queue(hub, start, tmp_path, kind):
    marker = f"tick-{tmp_path.name}"
    session = await start(
        [f"echo x > t; echo on; exec -a {marker} sleep 60", "ls"], mode="auto", sandbox=kind
    )
    await printing(session)
    session.submit(ops.Interrupt())
    await session.settled()
    assert [command.state for command in session.state.commands] == ["killed", "not_run"]
    assert session.state.status == "stopped"
    assert await told(hub, session, 1) == (
        "Killed: the person stopped the agent\non\n[Cockpit] It changed:\n- created t (+1 -0)"
    )
    assert session.state.command(1).effects.changes.created == 1
    assert not [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or ())]


async def test_killing_one_command_lets_the_agent_go_on(start):
    session = await start(["echo on; sleep 60", "ls"], mode="auto")
    await printing(session)
    session.submit(ops.KillCommand(1))
    await session.settled()
    assert [command.state for command in session.state.commands] == ["killed", "finished"]


async def test_a_message_sent_straight_after_a_stop_is_answered(start):
    session = await start("echo on; sleep 60", mode="auto")
    await printing(session)
    session.submit(ops.Interrupt())
    session.submit(ops.SendMessage("Never mind."))
    await session.settled()
    assert (session.state.status, session.state.messages[-1].text) == ("idle", "Done.")


async def test_a_stop_ends_the_stream(start):
    session = await start({"text": "word " * 1000, "delay": 0.05})
    await until(session, lambda state: state.streaming)
    session.submit(ops.Interrupt())
    await session.settled()
    assert (session.state.status, session.state.messages[-1].status) == ("stopped", "cut_short")


async def test_the_model_cannot_raise_the_timeout_but_the_person_can(hub, start):
    turns = ([{"command": command, "timeout": 500}] for command in ("sleep 60", "sleep 0.8"))
    session = await start(*turns, mode="auto", timeout=0.5)
    # A command is logged as started before its clock runs, so this cannot come too late.
    await until(session, lambda state: state.running and state.running.n == 2)
    session.submit(ops.ExtendTimeout(2, 60))
    await session.settled()
    assert [command.state for command in session.state.commands] == ["timed_out", "finished"]
    assert "the limit was 500 ms" in await told(hub, session, 1)


async def test_long_output_keeps_its_head_and_true_tail_and_counts_the_rest(hub, run):
    session = await run("seq 1 400000; echo RESULT=FAIL")
    lines = (await told(hub, session, 1)).splitlines()
    (remark,) = [line for line in lines if "left out" in line]
    assert (lines[1], lines[-1]) == ("1", "RESULT=FAIL")
    assert f"{400_001 - (len(lines) - 2):,} lines" in remark
    assert (await stored_output(hub, session, 1)).count(b"\n") == 400_001


async def test_output_past_the_cap_is_counted_and_its_tail_kept(hub, run):
    session = await run("yes | head -c 30M; echo END", max_output=4 * 1024**2)
    chunks = session.state.command(1).output
    assert sum(chunk.size for chunk in chunks) == 4 * 1024**2
    assert sum(chunk.size + chunk.gap for chunk in chunks) == 30 * 1024**2 + 4
    assert (await stored_output(hub, session, 1)).endswith(b"y\nEND\n")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat /bin/ls", "[The output is binary data, "),
        (r"printf 'caf\351\n'", "caf\ufffd\n"),
        (r"printf '\303'; sleep 0.2; printf '\251'", "é"),
        (r"printf '\033[2J\033[31mred\033[0m 1%%\r99%%\n'", "99%\n"),
        (r"printf 'a\0b\0'", r"a\x00b\x00"),
    ],
)
async def test_odd_output_reaches_the_model_as_text(hub, run, command, expected):
    session = await run(command, mode="auto")
    assert (await told(hub, session, 1)).startswith(f"Exit code 0\n{expected}")
    assert ("é" in (await stored_output(hub, session, 1)).decode()) or expected != "é"


async def test_the_api_key_never_reaches_the_store(hub, run, workspace, monkeypatch):
    key = "sk-dummy-0123456789abcdef"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    (workspace / "k").write_text(key)
    turns = ["head -c 9 k; sleep 0.2; tail -c +10 k", "grep --color=always 456 k", "cp k $(cat k)"]
    turns.append({"text": f"It is {key}."})
    check = {"check": f"head -c {HEAD - 15} /dev/zero | tr '\\0' x; cat k; seq 9999"}
    session = await run(*turns, mode="auto", message=f"{'x' * 45} {key}", launch=check)
    assert await stored_output(hub, session, 1) == b"REDACTED_API_KEY"
    assert await stored_output(hub, session, 2) == b"REDACTED_API_KEY\n"
    (change,) = await changes.answer(hub, ReadChanges(session.id))
    assert change.path == "REDACTED_API_KEY" and key not in change.diff
    await hub.close_session(session)
    stored = b"".join(path.read_bytes() for path in paths.data_dir().glob("sessions.db*") if path.is_file())
    assert b"REDACTED_API_KEY" in stored
    assert key[:12].encode() not in stored


async def test_effects_that_cannot_be_recorded_are_not_passed_off_as_none(hub, run, monkeypatch):
    def full(*_):
        raise CockpitError("The disk is full.")

    monkeypatch.setattr(Checkpoints, "after", full)
    session = await run("touch a", mode="auto")
    assert await told(hub, session, 1) == "Exit code 0: what it changed could not be recorded"
    assert (session.state.status, session.state.status_detail) == ("failed", "The disk is full.")


async def test_a_message_that_is_not_unicode_is_kept_as_text(run):
    session = await run(message="caf\udce9")
    assert session.state.messages[0].text == r"caf\udce9"


async def test_a_check_decides_the_task_and_leaves_no_mark(run, workspace):
    session = await run("touch made", mode="auto", launch={"check": "touch junk; ls made missing"})
    assert not session.state.check.passed
    assert "missing" in session.state.check.output
    assert [path.name for path in workspace.iterdir()] == ["made"]


async def test_two_agents_never_share_a_workspace(hub, start, tmp_path, workspace):
    (workspace / "inner").mkdir()
    (workspace / "link").symlink_to("nowhere")
    first = await start()
    for taken in (workspace, workspace / "inner", tmp_path):
        with pytest.raises(WorkspaceBusy, match="copy"):
            await hub.start(scripted_launch(tmp_path, workspace=str(taken)))
    copy = structs.replace(first.settings, workspace=copy_workspace(first.settings.workspace))
    second = await hub.start(scripted_launch(tmp_path, "readlink link", workspace=copy.workspace))
    await second.settled()
    assert await told(hub, second, 1) == "Exit code 0\nnowhere\n"
    assert len(await hub.store.sessions()) == 2


async def test_closing_kills_what_runs_and_says_so(hub, start):
    session = await start("echo on; sleep 60", mode="auto")
    await printing(session)
    await hub.close_session(session)
    events = await hub.store.events(session.id)
    assert [(e.state, e.note) for e in events if isinstance(e, ev.CommandEnded)] == [
        ("killed", "Cockpit was closed")
    ]
    assert isinstance(events[-1], ev.SessionClosed)


async def test_a_command_of_a_megabyte_runs(run, workspace):
    text = "a line of text\n" * 70_000
    session = await run(f"cat > big <<'END'\n{text}END", mode="auto")
    assert session.state.command(1).ended.exit_code == 0
    assert (workspace / "big").read_text() == text


def test_only_a_dead_sessions_folder_is_swept(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stranger = tmp_path / "cockpit-session-notes"
    stranger.mkdir()
    crash = "from cockpit.supervisor.private_folder import *; PrivateFolder(Path('/x'))"
    subprocess.run([sys.executable, "-c", crash], env={**os.environ, "TMPDIR": str(tmp_path)}, check=True)
    assert len(list(tmp_path.glob("cockpit-session-*"))) == 2
    living, new = PrivateFolder(workspace), PrivateFolder(workspace)
    new.sweep_others()
    new.remove()
    assert set(tmp_path.glob("cockpit-session-*")) == {stranger, living.path}
    living.remove()
