import pytest

from cockpit.protocol import ops
from tests.support.sessions import waiting


async def test_the_turn_limit_is_a_checkpoint(start):
    session = await start(*(f"echo {n}" for n in range(5)), max_turns=2)
    for commands in (2, 4):
        await session.settled()
        assert (session.state.pause.cause, len(session.state.commands)) == ("turns", commands)
        session.submit(ops.GoOn())
    await session.settled()
    assert session.state.status == "idle"


async def test_a_decision_restarts_the_count_of_turns(start):
    session = await start("echo 1", "touch a", "echo 2", max_turns=2)
    await waiting(session, 2)
    session.submit(ops.ApproveCommand(2))
    await session.settled()
    assert session.state.status == "idle"


@pytest.mark.parametrize(("budget", "cause"), [({"max_tokens": 100}, "tokens"), ({"max_time": 0.2}, "time")])
async def test_a_spent_budget_pauses_and_going_on_renews_it(start, budget, cause):
    turn = {"calls": [{"command": "sleep 0.2"}], "usage": {"input_tokens": 90, "output_tokens": 20}}
    session = await start(turn, mode="auto", **budget)
    await session.settled()
    assert (session.state.status, session.state.pause.cause) == ("paused", cause)
    session.submit(ops.GoOn())
    await session.settled()
    assert session.state.status == "idle"


async def test_repeating_a_failing_command_pauses(start):
    session = await start("true", "true", "true", *["cat missing"] * 5)
    await session.settled()
    assert (session.state.pause.cause, len(session.state.commands)) == ("repetition", 6)
    session.submit(ops.GoOn())
    await session.settled()
    assert session.state.status == "idle"
