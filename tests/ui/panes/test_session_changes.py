"""The review of a session's changes, through the real supervisor and checkpoints."""

import pytest

from cockpit.protocol import ops
from tests.support.ui import screen_text, see, type_text, until
from tests.ui.panes.harness import LARGE, SMALL, call, look, opens, supervising

LINES = "".join(f"line {n}\n" for n in range(1, 41))
FILES = {"a.py": LINES, "b.txt": "mine\n"}
EDITS = [
    call("sed -i 's/^line 2$/first edit/' a.py", "Edit the top"),
    call("sed -i 's/^line 38$/second edit/' a.py; echo new > c.txt", "Edit the bottom"),
    call("rm b.txt"),
]


def working(tmp_path, *more, size=LARGE):
    return supervising(tmp_path, EDITS, {"text": "Done."}, *more, files=FILES, mode="auto", size=size)


async def take_back(pilot, words):
    await opens(pilot, "u", words)
    await look(pilot)
    await pilot.press("enter")


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_a_hunk_a_file_and_a_command_can_each_be_taken_back(tmp_path, size):
    async with working(tmp_path, size=size) as pilot:
        a, b, c = (pilot.workspace / name for name in ("a.py", "b.txt", "c.txt"))
        await see(pilot, "Done.", "idle")
        await opens(pilot, "ctrl+s", "1 created, 1 deleted, 1 modified")
        await see(pilot, "#1 sed", "#2 sed", "+ first edit")

        await pilot.press("right_square_bracket", "right_square_bracket")
        await see(pilot, "hunk 2 of 2", "+ second edit")
        await take_back(pilot, "Undo hunk 2 of a.py")
        await see(pilot, "hunk 1 of 1")
        assert a.read_text() == LINES.replace("line 2\n", "first edit\n") and c.exists()

        await pilot.press("home", "down")
        await take_back(pilot, "Undo only #1")
        await see(pilot, "1 created, 1 deleted", "- mine")
        assert a.read_text() == LINES and pilot.state.command(1).undone

        await pilot.press("left")
        await take_back(pilot, "Undo the changes to b.txt")
        await see(pilot, "+ new")
        assert b.read_text() == "mine\n" and c.exists()

        await opens(pilot, "U", "Brings back the changes to b.txt")
        await look(pilot)
        await pilot.press("enter")
        await until(pilot, lambda: not b.exists())


async def test_a_comment_reaches_the_agent_and_what_it_then_changes_is_marked(tmp_path):
    fix = "sed -i 's/^line 20$/third edit/' a.py"
    async with working(tmp_path, {"text": "Noted."}, fix) as pilot:
        await see(pilot, "Done.", "idle")
        await opens(pilot, "ctrl+s", "Changes in this session")
        await see(pilot, "2 new since you looked")
        await pilot.press("n")
        await see(pilot, "- mine", "1 new since you looked")
        await pilot.press("home")
        await see(pilot, "+ first edit")
        await pilot.press("right_square_bracket", "down", "down", "down")
        await opens(pilot, "enter", "Comment on a.py:2")
        await type_text(pilot, "Why [b]this[/b]?")
        await pilot.press("enter")
        await until(pilot, lambda: pilot.state.messages[-1].text == "Noted.")
        assert pilot.state.messages[-2].text == "On a.py, line 2:\n> first edit\n\nWhy [b]this[/b]?"

        await pilot.press("escape")
        pilot.session.submit(ops.SendMessage("Go on."))
        await until(pilot, lambda: len(pilot.state.commands) == 4 and pilot.state.command(4).ended)
        await pilot.press("ctrl+s")
        await see(pilot, "+ third edit")
        marked = [line for line in screen_text(pilot.app).splitlines() if "● new" in line]
        assert len(marked) == 1 and "hunk 2 of 3" in marked[0]
