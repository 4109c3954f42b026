"""Changes that wait in `review` mode, through the real supervisor and sandbox."""

import pytest

from tests.support.ui import catch_up, see, type_text, until
from tests.ui.panes.harness import (
    SMALL,
    answer,
    call,
    look,
    opens,
    pane_text,
    reaches,
    see_in,
    supervising,
    told,
)

FILES = {"a.txt": "first draft\n", "notes.txt": "only here\n"}


def reviewing(tmp_path, *turns, mode="review", **options):
    return supervising(tmp_path, *turns, files=FILES, mode=mode, **options)


async def test_the_card_shows_what_it_did_and_a_yes_applies_that(tmp_path):
    tidy = call("echo second > a.txt; rm notes.txt; expr 400 + 56; exit 3", "Tidy up")
    async with reviewing(tmp_path, [tidy]) as pilot:
        order = [
            "ran, exit 3",
            "Held",
            "Tidy up",
            "− notes.txt",
            "~ a.txt",
            "+ second",
            "- only here",
            "│ 456",
        ]
        await see_in(pilot, "commands", "^y apply  ^n discard")
        card = await see_in(pilot, "card", *order)
        assert sorted(order, key=card.index) == order
        await pilot.press("tab")
        screen = await see(pilot, "y apply  n discard  r reason")
        assert not any(word in screen for word in ("e edit", "p preview"))
        await pilot.press("d")
        await until(pilot, lambda: "-only here" in pilot.app.clipboard)

        await opens(pilot, "f6", "To apply")
        await see(pilot, "- only here", "^y apply")
        await answer(pilot, 1, "ctrl+y")
        await see_in(pilot, "commands", "applied", "#1 exit 3", "Applied   by you")
        assert (pilot.workspace / "a.txt").read_text() == "second\n"
        assert not (pilot.workspace / "notes.txt").exists()


async def test_a_discard_takes_a_reason_and_a_refused_apply_names_the_file(tmp_path):
    async with reviewing(tmp_path, "rm notes.txt", "rm a.txt", size=SMALL) as pilot:
        await see_in(pilot, "commands", "deletes notes.txt", "− notes.txt", "^y apply")
        await pilot.press("tab")
        await opens(pilot, "r", "Discard the changes of #1")
        await type_text(pilot, "I need it")
        await answer(pilot, 1, "enter")
        assert "I need it" in await told(pilot, 1)

        await see(pilot, "#2 waiting")
        (pilot.workspace / "a.txt").write_text("saved meanwhile\n")
        await answer(pilot, 2, "ctrl+y")
        await see(pilot, "#2 was not applied")
        await reaches(pilot, 2, "denied")
        pilot.app.clear_notifications()
        await pilot.press("f9")
        card = await see_in(pilot, "commands", "#2 discarded", "not applied. The workspace")
        assert card.count("discarded") == 4 and "deleted" not in card.partition("#2 discarded")[0]
        assert (pilot.workspace / "a.txt").read_text() == "saved meanwhile\n"
        assert (pilot.workspace / "notes.txt").exists()


@pytest.mark.parametrize("key", ["y", "n"])
async def test_a_batch_never_decides_changes_that_were_held_after_it_opened(tmp_path, key):
    gate = "until [ -e go ]; do sleep 0.02; done"
    async with reviewing(tmp_path, [gate, "rm notes.txt", "touch b.txt"]) as pilot:
        await reaches(pilot, 1, "running")
        await pilot.press("tab")
        await opens(pilot, "b", "Decide 2 commands")
        (pilot.workspace / "go").touch()
        await answer(pilot, 2, key)
        await see(pilot, "#2 has run meanwhile")
        await catch_up(pilot, pilot.session)
        assert pilot.state.command(2).state == "waiting" and (pilot.workspace / "notes.txt").exists()
        assert pilot.state.command(3).decision.approved == (key == "y")


async def test_a_background_process_waits_under_the_command_that_left_it(tmp_path):
    later = "nohup sh -c 'until [ -e go ]; do sleep 0.02; done; rm notes.txt; sleep 600' >/dev/null 2>&1 &"
    async with reviewing(tmp_path, later) as pilot:
        await see(pilot, "Done.")
        (pilot.workspace / "go").touch()
        await see_in(pilot, "commands", "#1 waiting", "process that it left", "were ended", "− notes.txt")
        await pilot.press("tab")
        await opens(pilot, "r", "Discard the changes of #1")
        await look(pilot)
        await pilot.press("enter")
        await see_in(pilot, "commands", "later: discarded", "#1 finished")
        assert (pilot.workspace / "notes.txt").exists()


async def test_in_another_mode_the_preview_names_the_loss(tmp_path):
    async with reviewing(tmp_path, "rm notes.txt", mode="guarded") as pilot:
        await see_in(pilot, "commands", "Harm      deletes notes.txt, which is yours")
        assert "^y approve" in pane_text(pilot, "commands")
