"""Whole screens, against the text files in snapshots/. With REWRITE_SNAPSHOTS=1 those are written anew."""

import contextlib
import os
import time
from pathlib import Path

import msgspec
import pytest

from cockpit.config import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.values import Change, ChangeSummary, Evidence, Harm, Judgement
from cockpit.state import fold
from cockpit.state.live import LiveSession, events_so_far
from cockpit.ui.screens.live import LiveScreen
from cockpit.ui.start import Replay
from tests.support.histories import History, build_history
from tests.support.ui import open_cockpit, save_histories, screen_text, see, until

REWRITES = bool(os.environ.get("REWRITE_SNAPSHOTS"))

pytestmark = pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])


@pytest.fixture(autouse=True)
def in_greenwich():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC0")
        time.tzset()
        yield
    time.tzset()


async def matches_snapshot(pilot, name, size):
    """Output and diffs are read after the first paint, so it waits for the screen to settle."""
    path = Path(__file__).with_name("snapshots") / f"{name}-{size[0]}x{size[1]}.txt"
    if REWRITES:
        await pilot.pause()
        await until(pilot, lambda: not any(worker.is_running for worker in pilot.app.workers))
        await pilot.pause()
        path.write_text(screen_text(pilot.app) + "\n", encoding="utf-8")
    expected = path.read_text(encoding="utf-8").removesuffix("\n")
    with contextlib.suppress(AssertionError):
        await until(pilot, lambda: screen_text(pilot.app) == expected, timeout=10)
    assert screen_text(pilot.app) == expected


def waiting_to_delete(held):
    history = build_history(commands=5, lines=4, closed=False)
    n = history.propose("rm notes.txt", text="Now I will tidy up.", purpose="Tidy up", claim="write")
    diff = "@@ -1,2 +0,0 @@\n-Ask about the tax rates.\n-Release on Friday.\n"
    notes = Change("notes.txt", "deleted", size=48, removed=2, preexisting=True, diff=diff)
    summary = ChangeSummary("deletes notes.txt", deleted=1, removed=2, notable=(notes,))
    history.add(ev.CommandJudged(n, Judgement("ask", "rm deletes files", "rm")))
    if held:
        harm = Harm("loss", "deletes notes.txt, which is yours and is not in git")
        history.add(ev.ModeChanged("review"))
        history.add(ev.CommandDecided(n, True, "mode", "review mode"))
        history.add(ev.CommandStarted(n, 120))
        history.add(ev.ChangesHeld(n, (harm,), summary, exit_code=0), msgspec.json.encode(Evidence((notes,))))
        history.add(ev.ApprovalRequested(n))
        return history
    history.add(ev.ApprovalRequested(n, ("rm notes.txt",)))
    history.add(ev.PreviewStarted(n))
    history.add(ev.PreviewFinished(n, summary, (), "complete", 0), msgspec.json.encode(Evidence((notes,))))
    return history


def holding_a_sweep():
    history = build_history(commands=5, lines=4, closed=False)
    script = "\n".join(f"sed -i 's/round(/to_cents(/' billing/part{n}.py" for n in range(12))
    n = history.propose(script, text="I will use the new helper everywhere.", purpose="Use to_cents")
    lines = "".join(f"-tax{k} = round(a * {k})\n+tax{k} = to_cents(a * {k})\n keep()\n" for k in range(20))
    changes = tuple(
        Change(f"billing/part{n}.py", "modified", added=20, removed=20, diff=f"@@ -1,40 +1,40 @@\n{lines}")
        for n in range(12)
    )
    summary = ChangeSummary("modifies 12 files", 0, 12, 0, 240, 240, changes[:3])
    harm = Harm("sweeping", "changes 12 tracked files at once")
    history.add(ev.ModeChanged("review"))
    history.add(ev.CommandDecided(n, True, "mode", "review mode"))
    history.add(ev.CommandStarted(n, 120))
    history.add(ev.ChangesHeld(n, (harm,), summary, exit_code=0), msgspec.json.encode(Evidence(changes)))
    history.add(ev.ApprovalRequested(n))
    return history


def just_started():
    history = History()
    history.add(ev.StatusChanged("idle"))
    return history


def at_the_end_of_a_turn():
    history = build_history(commands=5, lines=4, closed=False)
    table = "| Case | Total |\n|---|---|\n| empty | `0` |\n| split | `333` |"
    history.add(ev.TurnStarted())
    history.add(ev.ModelReplied("", f"It is fixed:\n\n{table}\n\n```python\nreturn total(a)\n```", cost=0.01))
    history.add(ev.StatusChanged("idle"))
    return history


STATES = {
    "idle": just_started,
    "waiting": lambda: waiting_to_delete(False),
    "held": lambda: waiting_to_delete(True),
    "sweep": holding_a_sweep,
    "done": at_the_end_of_a_turn,
    "log": at_the_end_of_a_turn,
}


@pytest.mark.parametrize("name", STATES)
async def test_the_live_screen(size, name):
    (id,) = await save_histories(STATES[name]())
    async with open_cockpit(Replay(None, Settings()), size=size) as pilot:
        agents = pilot.app.agents
        session = LiveSession(agents.client, id)
        session.state = fold(await events_so_far(agents.client, id))
        await pilot.app.push_screen(screen := LiveScreen(agents, session.state))
        screen.show(session)
        if name == "log":
            await see(pilot, "It is fixed" if size[1] > 24 else "total(a)")
            screen.query_one("#log").focus()
            await see(pilot, "╭─ Log")
        await matches_snapshot(pilot, name, size)


async def test_a_replay_at_its_end(size):
    (id,) = await save_histories(build_history(lines=4))
    async with open_cockpit(Replay(id, Settings()), size=size) as pilot:
        await see(pilot, "playing")
        await pilot.press("end")
        await see(pilot, "command 12 of 12")
        await matches_snapshot(pilot, "replay", size)
