"""One set of awkward strings through every pane and dialog."""

import shlex
import unicodedata

import pytest
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import Access, BackgroundJob, Change, Finding, Grant, Judgement, Sample
from tests.support.histories import SANDBOX, History
from tests.support.ui import screen_text, see, type_text, until
from tests.ui.panes.harness import LARGE, SMALL, answer, call, see_in, showing, supervising

MARKUP = "[/dim] [a=1,b=2] [b unclosed [@click=app.quit]x[/] [$x]"
AWKWARD = f"[/dim]\x1b]0;t\x07\x1bc\x9b\u202e\u200b\r&#x202e; {MARKUP}"
SPELLED = "[/dim]\\x1b]0;t\\x07"


def assert_harmless(pilot):
    screen = screen_text(pilot.app)
    categories = {unicodedata.category(character) for character in screen.replace("\n", "")}
    assert not categories & {"Cc", "Cf", "Cs", "Zl", "Zp"}, screen


async def test_output_keeps_its_colour_and_its_brackets_and_nothing_else(tmp_path):
    painting = r"printf '\033[2J\033[H\033[31mred\033[0m\n1%%\r99%%\n'"
    async with supervising(tmp_path, f"{painting}; echo '{MARKUP}'", mode="manual") as pilot:
        await see_in(pilot, "commands", "#1 waiting", "[/dim] [a=1,b=2]")
        await answer(pilot, 1, "ctrl+y")
        rows = (await see_in(pilot, "commands", "│ red ", "│ 99% ", f"│ {MARKUP}")).split("\n")
        assert_harmless(pilot)
        x, y, _, _ = pilot.app.query_one("#commands").region
        row = next(index for index, text in enumerate(rows) if "│ red " in text)
        red, plain = (pilot.app.screen.get_style_at(x + 4, y + row + down).color for down in (0, 1))
        assert red != plain and red.triplet.red > red.triplet.green


async def test_every_dialog_shows_awkward_text_as_text(tmp_path):
    name = AWKWARD.replace("/", "|")
    removal = call(f"rm -- {shlex.quote(name)} # {AWKWARD}", AWKWARD)
    turn = {"calls": [removal, removal], "text": AWKWARD, "reasoning": AWKWARD}
    async with supervising(tmp_path, turn, files={name: AWKWARD}, message=AWKWARD) as pilot:
        await see(pilot, "#1 waiting", "was here before", SPELLED)
        await pilot.press("up")
        await until(pilot, lambda: SPELLED in pilot.app.focused.text)
        await pilot.press("ctrl+u", "tab")
        for keys, title in (("r", "Deny #1"), ("e", "Edit #1"), ("a", "always allow"), ("b", "Decide 2")):
            await pilot.press(keys)
            await see(pilot, title, "rm -- '[|dim]\\x1b")
            assert_harmless(pilot)
            await pilot.press("escape")
        await answer(pilot, 1, "y")
        await answer(pilot, 2, "n")
        await see(pilot, "Done.", "idle")
        pilot.state.grants = (Grant("command", AWKWARD, "session"),)
        pilot.app.panes.select(1)
        for action, title in (("changes", "Changes in"), ("undo", "restore"), ("grants", "Grants")):
            await pilot.app.run_action(action, pilot.app.panes)
            await see(pilot, title, "dim]\\x1b")
            assert_harmless(pilot)
            await pilot.press("escape")


@pytest.mark.parametrize("size", [SMALL, LARGE, (30, 8)])
async def test_every_pane_of_a_replay_shows_awkward_text_as_text(tmp_path, size):
    history = History(AWKWARD, workspace=AWKWARD)
    history.add(ev.ModelChanged(AWKWARD))
    history.add(ev.SandboxStarted(replace(SANDBOX, enforcement=AWKWARD, image=AWKWARD, caveats=(AWKWARD,))))
    history.add(ev.ProgressReported("image", AWKWARD))
    history.add(ev.ResourcesSampled(Sample(1, 1, 1, (BackgroundJob(7, AWKWARD, 1),))))
    history.say(AWKWARD)
    history.reply(f"# {AWKWARD}\n\n`{AWKWARD}`\n\n```py\n{AWKWARD}\n```", reasoning=AWKWARD)
    history.run(
        AWKWARD,
        AWKWARD,
        ask=True,
        purpose=AWKWARD,
        changes=[Change(f"{AWKWARD}\n.py", "modified", diff=f"@@ {AWKWARD}\n+{AWKWARD}\n", unsaved=AWKWARD)],
        findings=[Finding("secret", AWKWARD)],
        accesses=[Access("read", AWKWARD, AWKWARD, AWKWARD, AWKWARD)],
    )
    history.add(ev.CommandJudged(1, Judgement("ask", AWKWARD, AWKWARD, (3, 999), AWKWARD)))
    history.add(ev.ConnectionRequested(1, 1, AWKWARD, 80, asks=True))
    history.add(ev.NoticeRaised("sandbox", AWKWARD, "error"))
    history.add(ev.RetryScheduled(1, 1, AWKWARD))
    history.add(ev.SessionPaused("turns", AWKWARD))
    async with showing(history, tmp_path, size) as pilot:
        await see(pilot, "[/dim]")
        for key in ("up", "enter", *["right"] * 5, "escape", "f9", *["tab"] * 4, "escape", "ctrl+f"):
            await pilot.press(key)
            await pilot.app.workers.wait_for_complete()
            assert_harmless(pilot)
        await type_text(pilot, "[/dim]")
        await see(pilot, "1 of" if size != (30, 8) else "[/dim]")
        assert_harmless(pilot)
