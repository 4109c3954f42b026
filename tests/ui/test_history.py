"""The browser, replay, search, resume and fork."""

from dataclasses import replace

import pytest

from cockpit.config import Settings
from cockpit.protocol import events as ev
from cockpit.service.hub import Hub
from cockpit.service.local import LocalClient
from cockpit.state import fold
from cockpit.store import Store
from cockpit.system.paths import store_path
from cockpit.ui.start import Forked, Live, RecordedDemo, Replay
from tests.support.histories import START, History, build_history, store_history
from tests.support.stores import export
from tests.support.ui import (
    open_cockpit,
    run_from_palette,
    save_histories,
    screen_text,
    scripted_launch,
    see,
    see_no,
    type_text,
    until,
)

AWKWARD = "[/dim] [@click=app.quit]x\x1b]0;t\x07\u202e"


def two_acts():
    history = History("Two acts")
    history.say("Begin")
    history.run("echo early", "first-act\n")
    history.run("rm -r build", ask=True, approved=False)
    history.run("echo late", "last-act\n")
    return history.close("Curtain.")


async def test_the_browser_filters_as_you_type_and_replays():
    awkward = History(AWKWARD, workspace=f"/w/{AWKWARD}", at=START + 99).close()
    await save_histories(build_history(title="Round the totals"), two_acts(), awkward)
    async with open_cockpit(Replay(None, Settings()), size=(140, 30)) as pilot:
        screen = await see(pilot, "3 sessions", "Round the totals", "/home/dev/billing", "done", "⚑ 2", "$0.")
        assert "[/dim] [@click=app.quit]x" in screen and "\x1b" not in screen and "\u202e" not in screen
        await type_text(pilot, "ACTS two")
        await see(pilot, "1 of 3 sessions")
        await type_text(pilot, "\r\r")
        await see(pilot, "Conversation", "playing")
        await pilot.press("escape")
        await see(pilot, "1 of 3 sessions")


async def test_replay_keys_move_through_what_the_person_saw():
    history = two_acts()
    (id,) = await save_histories(history)
    async with open_cockpit(Replay(id, Settings())) as pilot:
        await see(pilot, "playing")
        await pilot.press("home")
        assert "echo early" not in await see(pilot, "paused", "command 0 of 3", "⊘")
        await pilot.press("]")
        assert "rm -r build" not in await see(pilot, "first-act", "command 1 of 3")
        await pilot.press("]", "left", "left")
        await see(pilot, "rm -r build", "waiting")
        playback = pilot.app.screen.playback
        assert playback.state.commands == fold(history.events[: playback.position]).commands
        await pilot.press("end")
        await see(pilot, "the end", "Curtain.")
        await pilot.press("[", "+", "+", "+", "-", "i")
        assert "Curtain." not in await see(pilot, "4×", "real time", "last-act")
        await pilot.press("space")
        await see(pilot, "the end", "Curtain.")


async def test_search_in_a_replay_hides_the_future_but_can_jump_to_it():
    (id,) = await save_histories(two_acts())
    async with open_cockpit(Replay(id, Settings())) as pilot:
        await see(pilot, "playing")
        await pilot.press("home", "]", "ctrl+f")
        await type_text(pilot, "st-act")
        assert "last-act" not in await see(pilot, "first-act", "1 of 1")
        await pilot.press("escape", "slash")
        await see(pilot, "Search this whole session")
        await type_text(pilot, "last-act")
        await see(pilot, "1 hit")
        await pilot.press("enter")
        assert "Curtain." not in await see(pilot, "command 3 of 3", "paused", "last-act")


async def test_a_session_that_runs_elsewhere_is_followed_to_its_crash():
    history = History()
    history.run("sleep 600", state=None)
    async with await Store.open(store_path()) as store:
        writer = await store.create()
        for event in history.events:
            writer.append(event)
        await writer.flush()
        async with open_cockpit(Replay("last", Settings())) as pilot:
            await see(pilot, "● live", "sleep 600")
            writer.append(ev.MessageQueued("fresh from the other terminal"))
            await see(pilot, "● live", "fresh from the other terminal")
            await writer.close()
            await see(pilot, "the end", "interrupted")


async def test_a_recording_plays_with_its_reason_and_stores_nothing(tmp_path):
    async with await Store.open(tmp_path / "elsewhere.db") as store:
        with open(tmp_path / "demo.jsonl", "wb") as file:
            await export(store, await store_history(store, two_acts()), "events", file)
    async with open_cockpit(
        RecordedDemo(tmp_path / "demo.jsonl", "No [sandbox] can start.", Settings()),
        client=LocalClient(tmp_path / "own.db"),
    ) as pilot:
        await see(pilot, "No [sandbox] can start.", "playing")
        await pilot.press("end")
        assert "fork" not in await see(pilot, "Curtain.", "last-act")
    assert not store_path().exists()


async def test_search_across_sessions_jumps_to_the_moment_and_back():
    await save_histories(two_acts(), build_history(title="Another"))
    async with open_cockpit(Replay(None, Settings())) as pilot:
        await see(pilot, "2 sessions")
        await pilot.press("f3")
        await see(pilot, "Search all sessions")
        await type_text(pilot, "re:(")
        await see(pilot, "failed")
        await pilot.press("ctrl+u")
        await type_text(pilot, "first-act")
        await see(pilot, "1 hit", "Two acts", "#1 output")
        await pilot.press("enter")
        assert "echo late" not in await see(pilot, "paused", "command 1 of 3", "first-act")
        await pilot.press("escape")
        await see(pilot, "1 hit")


async def test_escape_cancels_a_search_before_it_leaves(monkeypatch):
    monkeypatch.setattr("cockpit.ui.screens.search._PAUSE_IN_TYPING", 3600)
    async with open_cockpit(Replay(None, Settings())) as pilot:
        await see(pilot, "No sessions yet")
        await pilot.press("f3")
        await see(pilot, "Search all sessions")
        await type_text(pilot, "x")
        await see(pilot, "searching…")
        await pilot.press("escape")
        await see(pilot, "Cancelled.")
        assert not [worker for worker in pilot.app.workers if worker.is_running]
        await pilot.press("escape")
        await see_no(pilot, "Search all sessions")


async def test_an_unknown_session_ends_the_start_as_bad_usage():
    await save_histories(two_acts())
    async with open_cockpit(Replay("nonesuch", Settings())) as pilot:
        failure = await until(pilot, lambda: pilot.app.failure)
    assert failure.exit_code == 2 and "nonesuch" in str(failure)


@pytest.fixture
async def past(tmp_path):
    """A finished session whose second command deleted notes.txt."""
    launch = scripted_launch(tmp_path, "alpha", "touch kept", "rm notes.txt", mode="auto")
    hub = await Hub.open()
    try:
        await (await hub.start(launch)).settled()
    finally:
        await hub.close()
    assert not (tmp_path / "alpha/notes.txt").exists()
    return replace(launch, message="")


async def test_the_browser_resumes_a_session(past):
    async with open_cockpit(Replay(None, Settings())) as pilot:
        await see(pilot, "1 session")
        await pilot.press("ctrl+g")
        await see(pilot, "Message the agent", "rm notes.txt", "Done.", "idle")
        assert "Left unfinished" not in screen_text(pilot.app)


async def test_a_fork_from_a_replay_offers_to_put_the_workspace_back(past, tmp_path):
    async with open_cockpit(Replay("last", Settings()), size=(80, 24)) as pilot:
        await see(pilot, "playing")
        await pilot.press("end", "f")
        await see(pilot, "Fork from before which command?")
        await pilot.press("enter")
        await see(pilot, "Fork from before #2", "restore notes.txt")
        await pilot.press("down", "enter")
        await see(pilot, "Message the agent", "idle")
        assert [command.text for command in pilot.app.agents.current.state.commands] == ["touch kept"]
        assert sorted(path.name for path in (tmp_path / "alpha").iterdir()) == ["kept", "notes.txt"]


async def test_a_fork_never_offers_to_overwrite_what_the_person_changed_since(past, tmp_path):
    (tmp_path / "alpha/notes.txt").write_text("written afresh\n")
    async with open_cockpit(Forked("last", 2, past)) as pilot:
        await see(pilot, "cannot be put back", "notes.txt")
        assert "Put the workspace back" not in screen_text(pilot.app)
        await pilot.press("down", "enter")
        await see(pilot, "idle")
    assert (tmp_path / "alpha/notes.txt").read_text() == "written afresh\n"


async def test_an_open_agent_can_give_way_to_its_fork(tmp_path):
    launch = scripted_launch(tmp_path, "alpha", "rm notes.txt", mode="auto")
    async with open_cockpit(Live((launch,))) as pilot:
        await see(pilot, "Done.", "idle")
        parent = pilot.app.agents.current
        await run_from_palette(pilot, "fork this")
        for question, keys in (
            ("which command", ()),
            ("Fork where?", ("down",)),
            ("restore notes", ("down",)),
        ):
            await see(pilot, question)
            await pilot.press(*keys, "enter")
        await see(pilot, "fork at #1", "idle")
        assert parent.state.closed and (tmp_path / "alpha/notes.txt").read_text() == "mine\n"


async def test_the_timeline_does_not_count_commands_that_were_only_queued():
    history = History()
    first = history.propose("sleep 9")
    history.propose("echo later")
    history.add(ev.CommandStarted(first, timeout=120))
    await save_histories(history.close())
    async with open_cockpit(Replay("last", Settings())) as pilot:
        await see(pilot, "of 2")
        playback = pilot.app.screen.playback
        playback.stop_at(next(e.seq for e in playback.events if isinstance(e, ev.CommandStarted)) - 1)
        await pilot.press("right")
        await see(pilot, "command 1 of 2", "#1 running")
