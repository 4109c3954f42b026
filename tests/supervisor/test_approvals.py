import asyncio
import json
import sqlite3

import pytest

from cockpit.config.grants import load_grants
from cockpit.config.settings import Parameter, Rule, Step, Tool
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.system import paths
from tests.support.sessions import told, until, waiting


def outcomes(session):
    return [(c.state, c.decision and c.decision.by) for c in session.state.commands]


def notices(session):
    return [e.text for e in session.state.log if isinstance(e, ev.NoticeRaised) and e.level != "info"]


async def test_a_read_runs_unasked_and_a_write_waits(hub, start, workspace):
    (workspace / "a").write_text("hello\n")
    session = await start("cat a", "rm a")
    await waiting(session, 2)
    assert (workspace / "a").exists()
    session.submit(ops.ApproveCommand(2))
    await session.settled()
    assert outcomes(session) == [("finished", "policy"), ("finished", "user")]
    assert await told(hub, session, 1) == "Exit code 0\nhello\n"
    assert not (workspace / "a").exists()
    assert session.state.status == "idle"


async def test_a_denial_reaches_the_model_with_its_reason_and_it_goes_on(hub, start, workspace):
    (workspace / "a").touch()
    session = await start("rm a", "ls")
    await waiting(session, 1)
    session.submit(ops.DenyCommand(1, "I need it"))
    await session.settled()
    assert outcomes(session) == [("denied", "user"), ("finished", "policy")]
    assert await told(hub, session, 1) == "Not run. The person denied this command: I need it"
    assert (workspace / "a").exists()


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("manual", [("denied", "headless"), ("denied", "headless"), ("denied", "policy")]),
        ("guarded", [("finished", "policy"), ("denied", "headless"), ("denied", "policy")]),
        pytest.param(
            "effects",
            [("finished", "policy"), ("finished", "preview"), ("denied", "policy")],
        ),
        ("auto", [("finished", "policy"), ("finished", "mode"), ("denied", "policy")]),
    ],
)
async def test_each_mode_decides_as_it_says(run, mode, expected):
    rules = (Rule("deny", "mkdir", "no folders"),)
    assert outcomes(await run(["ls", "touch new", "mkdir d"], mode=mode, rules=rules)) == expected


async def test_the_decision_is_on_disk_before_the_command_starts(start, workspace):
    session = await start("touch started; sleep 60", mode="manual")
    await waiting(session, 1)
    # While another connection holds the write lock, the decision cannot be committed.
    await until(session, lambda state: state.samples)
    other = sqlite3.connect(paths.store_path(), isolation_level=None, check_same_thread=False)
    await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
    session.submit(ops.ApproveCommand(1))
    await until(session, lambda state: state.running)
    samples = len(session.state.samples)
    await until(session, lambda state: len(state.samples) > samples)
    assert not (workspace / "started").exists()
    other.close()
    await until(session, lambda _: (workspace / "started").exists())


async def test_parallel_calls_are_listed_at_once_and_run_in_order(hub, start, workspace):
    session = await start(["echo 1 >> f", "echo 2 >> f", "echo 3 >> f"])
    await waiting(session, 1)
    assert [(c.state, c.judgement.verdict) for c in session.state.commands[1:]] == [("queued", "ask")] * 2
    session.submit(ops.ApproveCommand(3))
    session.submit(ops.DenyCommand(2))
    assert [summary.outcome for summary in await hub.store.sessions()] == ["waiting"]
    session.submit(ops.ApproveCommand(1))
    await session.settled()
    assert (workspace / "f").read_text() == "1\n3\n"


async def test_a_second_decision_is_refused(start):
    session = await start("touch a")
    await waiting(session, 1)
    session.submit(ops.DenyCommand(1))
    session.submit(ops.ApproveCommand(1))
    session.submit(ops.ApproveCommand(7))
    await session.settled()
    assert outcomes(session) == [("denied", "user")]
    assert len(notices(session)) == 2


async def test_an_edit_is_judged_again_and_the_model_is_told(hub, start, workspace):
    session = await start("touch a", "touch c", rules=(Rule("deny", "mkdir", "no folders"),))
    await waiting(session, 1)
    session.submit(ops.EditCommand(1, "touch b"))
    session.submit(ops.ApproveCommand(1))
    await waiting(session, 2)
    session.submit(ops.EditCommand(2, "mkdir d"))
    session.submit(ops.ApproveCommand(2))
    await session.settled()
    assert [path.name for path in workspace.iterdir()] == ["b"]
    assert outcomes(session) == [("finished", "user"), ("denied", "policy")]
    assert "changed your command to:\ntouch b" in await told(hub, session, 1)


async def test_a_lasting_grant_serves_the_next_session_until_it_is_revoked(hub, start, workspace):
    first = await start("touch a", "touch a")
    command = await waiting(first, 1)
    with pytest.raises(CockpitError, match="does not cover"):
        await first.perform(ops.AllowAlways(1, ("mkdir",), "session"), "")
    first.submit(ops.AllowAlways(1, command.request.suggestions, "always"))
    await first.settled()
    assert outcomes(first) == [("finished", "user"), ("finished", "policy")]
    await hub.close_session(first)

    second = await start("touch a", {"text": "Next?"}, "touch a")
    await second.settled()
    assert outcomes(second) == [("finished", "policy")]
    second.submit(ops.RevokeGrant(second.state.grants[0]))
    second.submit(ops.SendMessage("Again."))
    await waiting(second, 2)
    assert load_grants(str(workspace)) == ()


async def test_switching_mode_applies_to_the_waiting_command(start):
    session = await start("ls", mode="manual")
    await waiting(session, 1)
    session.submit(ops.SetMode("guarded"))
    await session.settled()
    assert outcomes(session) == [("finished", "policy")]


async def test_the_host_refuses_modes_that_do_not_ask(start):
    with pytest.raises(UsageError, match="unconfined"):
        await start(sandbox="host", mode="auto")
    session = await start(sandbox="host")
    session.submit(ops.SetMode("effects"))
    assert session.state.mode == "guarded"
    assert "unconfined" in notices(session)[0]


@pytest.mark.parametrize(
    "call",
    [
        {"tool": "run_command", "arguments": '{"command": "touch a'},
        {"tool": "run_command", "arguments": {"command": ["touch", "a"]}},
        {"tool": "run_command", "arguments": {"command": "touch a", "timeout": -1}},
        {"tool": "run_command", "arguments": {"command": " "}},
        {"tool": "run_command", "arguments": {"command": "touch a\0b"}},
        {"tool": "bash", "arguments": {"command": "touch a"}},
    ],
)
async def test_a_malformed_call_never_runs(hub, run, workspace, call):
    session = await run([call], mode="auto")
    assert outcomes(session) == [("not_run", None)]
    assert (await told(hub, session, 1)).startswith("Not run: ")
    assert list(workspace.iterdir()) == []


async def test_blank_optional_fields_count_as_left_out(run):
    arguments = {"command": "ls", "purpose": None, "claim": "", "cwd": "", "timeout": 0}
    (command,) = (await run([{"tool": "run_command", "arguments": arguments}])).state.commands
    assert (command.ended.exit_code, command.timeout, command.proposal.claim) == (0, 120, None)


DEPLOY = Tool(
    "deploy",
    (
        Step("test", "test -e ok"),
        Step("ship", "printf '%s\\n' {note} > shipped", parameters={"note": Parameter()}, requires=("test",)),
        Step("wipe", "rm -f shipped", ask=True),
    ),
)


def step(name, **arguments):
    return {"tool": "deploy", "arguments": {"step": name, **arguments}}


async def test_steps_keep_their_order_and_their_arguments(run, workspace):
    note = "a b; touch evil $(touch evil)"
    ship = step("ship", note=note)
    turns = [[ship, step("test"), ship], ["touch ok", step("test"), ship, step("wipe")]]
    session = await run(*turns, tools=(DEPLOY,), mode="auto")
    states = [command.state for command in session.state.commands]
    assert states == ["not_run", "finished", "not_run", "finished", "finished", "finished", "denied"]
    assert (workspace / "shipped").read_text() == note + "\n"
    assert not (workspace / "evil").exists()


async def test_without_a_shell_only_steps_run(run):
    session = await run(["ls", step("test")], tools=(DEPLOY,), shell="none")
    assert outcomes(session) == [("not_run", None), ("finished", "policy")]


async def test_the_log_file_gets_each_record_as_its_command_ends(start, tmp_path):
    log = tmp_path / "audit.jsonl"
    session = await start("echo hi", "touch a", log=str(log))
    await waiting(session, 2)
    assert [json.loads(line)["output"] for line in log.read_text().splitlines()] == ["hi\n"]
    session.submit(ops.Interrupt())
    await session.settled()
    await until(session, lambda _: log.read_text().count("\n") == 2)
    assert json.loads(log.read_text().splitlines()[1])["state"] == "not_run"


@pytest.mark.parametrize(("secret", "hide"), [(".env", ()), ("private.txt", ("private.*",))])
async def test_on_the_host_a_search_that_would_reach_a_secret_asks(start, workspace, secret, hide):
    session = await start("grep -r KEY .", "touch a", "grep -r KEY .", sandbox="host", hide=hide)
    await waiting(session, 2)
    (workspace / secret).write_text("KEY=made-up")
    session.submit(ops.DenyCommand(2))
    assert "secret" in (await waiting(session, 3)).judgement.reason
    assert session.state.command(1).state == "finished"
