"""What waits gets the room, and the other panes stay in view."""

import re

import pytest

from cockpit.ui.widgets.diff import changed_words
from tests.support.ui import screen_text, see, until
from tests.ui.panes.harness import SMALL, call, look, pane_text, reaches, see_in, supervising

FILES = {f"m{n}.py": "".join(f"value_{n}_{k} = old({k})\n" for k in range(60)) for n in range(12)}
LONG = "\n".join(f"echo step {n} > /dev/null" for n in range(80))


@pytest.mark.parametrize("mode", ["review", "guarded"])
@pytest.mark.parametrize(("size", "least"), [(SMALL, 10), ((150, 42), 22)])
async def test_a_diff_gets_its_lines_however_long_the_queue_and_the_command(tmp_path, size, least, mode):
    edit = call(f"{LONG}\nsed -i s/old/new/ m*.py\n{LONG}", "Rename the function everywhere " * 9)
    turns = (["true"] * 30, [edit, *[f"touch {n}" for n in range(20)]])
    async with supervising(tmp_path, *turns, files=FILES, size=size, mode=mode) as pilot:
        await reaches(pilot, 31, "waiting")
        await until(pilot, lambda: len(re.findall(r"(?m)^[-+] value_", pane_text(pilot, "card"))) >= least)
        await see_in(pilot, "card", "sed -i s/old/new/", "lines not shown", "= old(0)")
        await see(pilot, "Conversation", "Commands  1 waiting · 20 queued", "Sandbox", "Log")
        await see_in(pilot, "queue", "? 31 Rename the")


async def test_a_quiet_pane_is_one_line_until_it_has_the_focus(tmp_path):
    async with supervising(tmp_path, [call("echo 1 > a", "Make a file")], mode="auto") as pilot:
        row = await see_in(pilot, "queue", "Make a file", "+1")
        await until(pilot, lambda: re.search(r"\+1 .* \d+ m?s", pane_text(pilot, "queue")))
        assert "echo" not in row and "$ echo 1 > a" in pane_text(pilot, "card")

        def heights():
            return [pilot.app.query_one(f"#{name}").outer_size.height > 1 for name in ("sandbox", "log")]

        await see_in(pilot, "sandbox", "CPU", "Memory")
        for keys, expected in (
            ((), [0, 0]),
            (("tab", "tab"), [1, 0]),
            (("tab",), [0, 1]),
            (("tab",), [0, 0]),
        ):
            await pilot.press(*keys)
            await until(pilot, lambda expected=expected: heights() == expected)


async def test_news_opens_a_pane_but_not_under_a_decision(tmp_path):
    async with supervising(tmp_path, "rm a", files={"a": "mine\n"}, mode="review") as pilot:
        await reaches(pilot, 1, "waiting")
        await look(pilot)
        card, log = pilot.app.query_one("#card"), pilot.app.query_one("#log")
        before = card.region
        journal = pilot.hub.sessions[pilot.session.id]._journal
        journal.notice("The disk is full.", "error")
        await see_in(pilot, "log", "The disk is full.")
        assert (card.region, log.outer_size.height) == (before, 1), screen_text(pilot.app)
        await pilot.press("ctrl+n")
        await until(pilot, lambda: pilot.state.status == "idle")
        journal.notice("It is still full.", "error")
        await until(pilot, lambda: log.outer_size.height > 1)


@pytest.mark.parametrize(
    ("old", "new", "marked"),
    [
        ("total = round(a) + tax", "total = a + tax", (["round(", ")"], [])),
        ("return price * rate", "return price * rates[0]", (["rate"], ["rates[0]"])),
        ("import os", "class Ledger(Base):", ([], [])),
    ],
)
def test_changed_words_are_marked_where_two_lines_are_alike(old, new, marked):
    spans = changed_words(old, new)
    assert tuple([line[a:b] for a, b in each] for line, each in zip((old, new), spans, strict=True)) == marked


async def test_the_marks_reach_the_screen(tmp_path):
    files = {"notes.txt": "call the old number\n"}
    async with supervising(tmp_path, "sed -i s/old/new/ notes.txt", files=files, mode="review") as pilot:
        await see_in(pilot, "card", "+ call the new number")
        rows = pilot.app.query_one("#card")._rows
        assert [r.plain[s.start : s.end] for r in rows for s in r.spans if "30%" in str(s.style)] == [
            "old",
            "new",
        ]
