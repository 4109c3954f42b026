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
from tests.support.histories import build_history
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


@pytest.mark.parametrize("name", ["waiting", "held"])
async def test_the_live_screen_with_a_waiting_command(size, name):
    (id,) = await save_histories(waiting_to_delete(name == "held"))
    async with open_cockpit(Replay(None, Settings()), size=size) as pilot:
        agents = pilot.app.agents
        session = LiveSession(agents.client, id)
        session.state = fold(await events_so_far(agents.client, id))
        await pilot.app.push_screen(screen := LiveScreen(agents, session.state))
        screen.show(session)
        await matches_snapshot(pilot, name, size)


async def test_a_replay_at_its_end(size):
    (id,) = await save_histories(build_history(lines=4))
    async with open_cockpit(Replay(id, Settings()), size=size) as pilot:
        await see(pilot, "playing")
        await pilot.press("end")
        await see(pilot, "command 12 of 12")
        await matches_snapshot(pilot, "replay", size)
