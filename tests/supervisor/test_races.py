"""Ops that arrive at awkward moments."""

import asyncio
import random
import sqlite3
from contextlib import asynccontextmanager, suppress

import pytest

from cockpit.agents.builtin import models
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.supervisor import previews
from cockpit.system import paths
from cockpit.workspace.sandbox.session import SessionSandbox
from tests.support.sessions import previewed, told, until, waiting, write_script


def random_op(rng, state):
    n = rng.choice(state.open_commands or (1,))
    return rng.choice(
        [
            *[ops.ApproveCommand(n), ops.GoOn()] * 3,
            ops.DenyCommand(n),
            ops.EditCommand(n, f"echo edit{state.seq} >> ran"),
            ops.PreviewCommand(n),
            ops.KillCommand(n),
            ops.Interrupt(),
            ops.SendMessage("And this."),
            ops.SetMode(rng.choice(["manual", "guarded", "effects", "auto"])),
        ]
    )


@pytest.mark.parametrize("seed", range(2))
async def test_whatever_the_order_of_ops_only_what_was_approved_runs_and_once(hub, start, workspace, seed):
    rng = random.Random(seed)
    (workspace / "ran").touch()
    session = await start(*([f"echo {turn}{call} >> ran" for call in "abc"] for turn in range(5)))
    while len(session.state.commands) < 15:
        session.submit(random_op(rng, session.state))
        await asyncio.sleep(rng.choice([0, 0, 0, 0.001, 0.005, 0.03]) if session.state.sandbox else 0.3)
    await hub.close_session(session)

    state, events = session.state, await hub.store.events(session.id)
    assert not [e for e in events if getattr(e, "status", "") == "failed" or "a fault" in str(e)]
    assert state.status in ("idle", "stopped", "paused") and isinstance(events[-1], ev.SessionClosed)
    ends = sorted(e.n for e in events if isinstance(e, ev.CommandEnded))
    assert ends == [command.n for command in state.commands]
    ran = (workspace / "ran").read_text().split()
    for command in state.commands:
        times = {"finished": [1], "killed": [0, 1]}.get(command.state, [0])
        assert ran.count(command.text.split()[1]) in times and not command.previewing, command
        if command.started:
            edits = [e.seq for e in events if isinstance(e, ev.CommandEdited) and e.n == command.n]
            assert command.decision.approved
            assert max(edits, default=0) < command.decision.seq < command.started.seq
    assert set(ran) <= {command.text.split()[1] for command in state.commands}


async def test_a_stop_while_the_decision_is_being_synced_starts_nothing(hub, start, workspace):
    session = await start("touch started", mode="manual")
    await waiting(session, 1)
    other = sqlite3.connect(paths.store_path(), isolation_level=None, check_same_thread=False)
    await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
    session.submit(ops.ApproveCommand(1))
    await until(session, lambda state: state.running)
    session.submit(ops.Interrupt())
    await asyncio.sleep(0)
    other.close()
    await session.settled()
    assert await told(hub, session, 1) == "Not run: the person stopped the agent"
    assert not (workspace / "started").exists()


async def test_a_preview_does_not_begin_after_a_denial(start):
    session = await start("touch a", mode="manual")
    await waiting(session, 1)
    session.submit(ops.PreviewCommand(1))
    session.submit(ops.DenyCommand(1))
    await session.settled()
    assert not session.state.command(1).previewing


async def test_a_preview_that_misses_its_cancellation_still_ends(hub, start, monkeypatch):
    session = await start("touch a", mode="manual")
    await waiting(session, 1)
    preview, begun = SessionSandbox.preview, asyncio.Event()

    @asynccontextmanager
    async def deaf(*arguments):
        begun.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        async with preview(*arguments) as run:
            yield run

    monkeypatch.setattr(SessionSandbox, "preview", deaf)
    session.submit(ops.PreviewCommand(1))
    await begun.wait()
    session.submit(ops.DenyCommand(1))
    await session.settled()
    await hub.close_session(session)
    assert session.state.command(1).preview is None


@pytest.mark.parametrize("slow", ["script.json", "second.json"])
async def test_the_model_that_answers_is_the_one_last_chosen(start, tmp_path, monkeypatch, slow):
    open_model, opening = models.open_model, asyncio.Event()

    async def slowly(name, settings):
        opening.set()
        await asyncio.sleep(0.05 if name.endswith(slow) else 0)
        return await open_model(name, settings)

    monkeypatch.setattr(models, "open_model", slowly)
    second = write_script(tmp_path / "second.json", {"text": "The second."})
    session = await start({"text": "The first."}, message="")
    await opening.wait()
    session.submit(ops.SetModel(second))
    session.submit(ops.SendMessage("Who is it?"))
    await session.settled()
    assert (session.state.model, session.state.messages[-1].text) == (second, "The second.")


async def test_an_undo_renews_the_preview_without_waiting_for_a_poll(start, monkeypatch):
    monkeypatch.setattr(previews, "POLL_SECONDS", previews.LONGEST_POLL_SECONDS)
    session = await start("touch a", "rm -f a")
    await waiting(session, 1)
    session.submit(ops.ApproveCommand(1))
    assert (await previewed(session, 2)).changes.deleted == 1
    session.submit(ops.Undo(1))
    await until(session, lambda state: (now := state.command(2).preview) and not now.changes.deleted, 20)
