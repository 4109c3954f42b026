"""The engine through the real SDKs. The server fails a test whose history the real API would reject."""

import pytest

from cockpit.agents.builtin.history import ModelHistory
from cockpit.agents.builtin.prompt import read_instructions
from cockpit.config.settings import Price
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.values import Usage
from tests.support import model_server as fake
from tests.support.model_server import Call, Status, Turn, context_full
from tests.support.sessions import until, waiting

one_api = pytest.mark.parametrize("api", ["anthropic"])


async def test_every_call_gets_one_result_whatever_becomes_of_it(start, server, remote, workspace):
    (workspace / "AGENTS.md").write_text("Use tabs.")
    calls = [fake.run("echo hi"), Call("nonesuch", {}), fake.run("touch a"), fake.run("touch b")]
    server.add(Turn("Looking.", calls, reasoning="Hm."))
    session = await start(**remote)
    await waiting(session, 3)
    session.submit(ops.SendMessage("Also this."))
    session.submit(ops.EditCommand(3, "touch c"))
    session.submit(ops.ApproveCommand(3))
    session.submit(ops.DenyCommand(4, "no"))
    assert session.state.messages[-1].status == "pending"
    await session.settled()

    first, second = server.requests
    assert "Use tabs." in first.system and "There is no network." in first.system
    assert list(second.results.values()) == [
        "Exit code 0\nhi\n",
        "Not run: there is no tool named 'nonesuch'",
        "The person changed your command to:\ntouch c\n\nExit code 0\n[Cockpit] It changed:\n- created c",
        "Not run. The person denied this command: no",
    ]
    assert second.user_texts == ["Go.", "Also this."]
    assert (session.state.tokens, session.state.cost) == (240, None)


async def test_a_cut_off_call_never_runs(run, server, remote, workspace):
    server.add(Turn(calls=[fake.run("touch a")], stop="cut_off"))
    session = await run(mode="auto", **remote)
    assert session.state.status == "idle"
    assert not any(command.started for command in session.state.commands)
    assert list(workspace.iterdir()) == []


async def test_a_stop_mid_stream_closes_the_socket_and_the_session_goes_on(start, server, remote):
    server.add(Turn("Half a", [fake.run("ls")], reasoning="Hm.", fault="hang"))
    session = await start(**remote)
    await until(session, lambda state: state.streaming)
    session.submit(ops.Interrupt())
    await session.settled()
    await until(session, lambda _: server.hung_up.is_set())
    session.submit(ops.SendMessage("Go on."))
    await session.settled()
    assert (session.state.status, session.state.commands) == ("idle", [])


@one_api
async def test_a_retry_is_visible_and_a_failure_loses_nothing(start, server, remote):
    server.add(Status(529), Status(404, "model: test", "not_found_error"))
    session = await start(**remote)
    await session.settled()
    assert session.state.status == "failed"
    assert "\n" not in session.state.status_detail
    assert [event.attempt for event in session.state.log if isinstance(event, ev.RetryScheduled)] == [1]
    session.submit(ops.GoOn())
    await session.settled()
    assert (session.state.status, server.requests[-1].user_texts) == ("idle", ["Go."])


async def test_a_nearly_full_context_goes_on_from_a_summary(run, server, remote):
    server.add(
        Turn("", [fake.run("echo first")], reasoning="Hm.", usage=Usage(900, 20)),
        Turn("I echoed."),
        Turn("", [fake.run("echo second")], reasoning="Hm."),
    )
    session = await run(context_window=1000, **remote)
    assert len(server.requests[1].results) == 1
    assert list(server.requests[3].results.values()) == ["Exit code 0\nsecond\n"]
    assert "I echoed." in server.requests[3].user_texts[0]
    assert [command.state for command in session.state.commands] == ["finished"] * 2


async def test_an_overflow_is_summarised_from_a_shorter_transcript(run, server, remote, api):
    server.add(Turn("", [fake.run("seq 3000")], reasoning="Hm."), context_full(api), Turn("I counted."))
    session = await run(**remote)
    assert session.state.status == "idle"
    assert server.requests[2].results == {}
    assert "seq 3000" in server.requests[2].user_texts[0]
    assert "I counted." in server.requests[3].user_texts[0]


def test_a_summary_leaves_what_is_unanswered_in_its_own_words():
    history = ModelHistory()
    earlier = [ev.MessageQueued("Old."), ev.TurnStarted(), ev.ModelReplied("m", "Done.")]
    latest = [ev.MessageQueued("New."), ev.NoteQueued("A fresh sandbox."), ev.TurnStarted()]
    for event in (*earlier, *latest, ev.HistorySummarised("One."), ev.HistorySummarised("Two.")):
        history.apply(event, b"")
    assert [item.text.split("\n")[-1] for item in history.items] == [
        "Two.",
        "New.",
        "[Cockpit] A fresh sandbox.",
    ]


@one_api
async def test_a_summary_that_fails_leaves_no_retry_on_show(run, server, remote):
    server.add(Turn("", [fake.run("ls")], usage=Usage(900, 20)), Status(529), Status(404))
    session = await run(context_window=1000, **remote)
    assert (session.state.status, session.state.retry) == ("failed", None)


@one_api
async def test_a_first_message_that_does_not_fit_fails_clearly(run, server, remote, api):
    server.add(context_full(api))
    session = await run(**remote)
    assert session.state.status == "failed"
    assert "context" in session.state.status_detail


@one_api
@pytest.mark.parametrize(
    ("prices", "detail"), [({"anthropic:test": Price(1e4, 0)}, "$1.00 spent"), ({}, "is unknown")]
)
async def test_a_cost_budget_pauses_also_when_it_cannot_be_kept(run, server, remote, prices, detail):
    server.add(Turn(calls=[fake.run("ls")]))
    session = await run(max_cost=0.5, prices=prices, **remote)
    assert session.state.pause.cause == "cost"
    assert detail in session.state.pause.detail


@pytest.mark.parametrize(
    ("api", "call"),
    [
        ("openai", Call("shell", {"commands": ["echo hi", "touch a"]})),
        ("anthropic", Call("bash", {"command": "touch a"})),
    ],
)
async def test_the_providers_own_shells_pass_the_same_gate(run, server, remote, workspace, call):
    server.add(Turn(calls=[call]))
    session = await run(shell="native", **remote)
    assert session.state.commands[-1].state == "denied"
    (result,) = server.requests[1].results.values()
    assert "Not run" in result
    assert list(workspace.iterdir()) == []


@one_api
async def test_the_model_can_be_switched_while_running(start, server, remote):
    server.add(Turn(calls=[fake.run("touch a")], reasoning="Hm."))
    session = await start(**remote)
    await waiting(session, 1)
    session.submit(ops.SetModel("anthropic:other"))
    await until(session, lambda state: state.model == "anthropic:other")
    session.submit(ops.ApproveCommand(1))
    await session.settled()
    assert [request.body["model"] for request in server.requests] == ["test", "other"]


def test_instructions_are_not_read_through_a_link_to_elsewhere(workspace):
    (workspace / ".env").write_text("secret")
    (workspace / "CLAUDE.md").write_text("\ufeffBe brief.")
    (workspace / "other.md").symlink_to(".env")
    for target, expected in [(".env", ""), ("other.md", ""), ("CLAUDE.md", "Be brief.")]:
        (workspace / "AGENTS.md").unlink(missing_ok=True)
        (workspace / "AGENTS.md").symlink_to(target)
        text, trouble = read_instructions(workspace)
        assert (text, bool(trouble)) == (expected, not expected)
