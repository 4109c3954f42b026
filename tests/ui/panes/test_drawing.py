"""What the panes show of a stored session."""

import re

import pytest
from msgspec.structs import replace
from textual import events
from textual.widget import Widget

from cockpit.protocol import events as ev
from cockpit.protocol.values import Access, Change, ChangeSummary, Finding, Judgement, Sample
from cockpit.state import Timeline
from cockpit.ui.widgets.canvas import Canvas
from tests.support.histories import SANDBOX, History, build_history
from tests.support.ui import click_on, screen_text, see, see_no, type_text, until
from tests.ui.panes.harness import LARGE, SMALL, opens, pane_text, see_in, showing


async def test_the_queue_gives_each_command_its_true_state(tmp_path):
    async with showing(build_history(12), tmp_path, (200, 60)) as pilot:
        await pilot.press("home")
        queue = await see_in(pilot, "commands", "#1 finished")
        for row in (
            r"✗  2 Run the.*exit 1",
            r"✓  4 Round.*\+1 −1  you",
            r"⊘  6 Tidy.*denied",
            r"8 .*⚑ 1 finding",
        ):
            assert re.search(row, queue), queue
        await pilot.press("end")
        queue = await see_in(pilot, "commands", "#12 finished")
        assert re.search(r"■  9 Watch.*timed out", queue) and re.search(r"11 Round.*undone", queue)


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_the_header_warns_of_what_is_unconfined(tmp_path, size):
    history = History("A title that is far too long to leave any room for the rest of the header " * 3)
    history.add(ev.ModelChanged("script:/some/file.toml"))
    history.add(ev.SandboxStarted(replace(SANDBOX, kind="host")))
    history.reply("Done.")
    async with showing(history, tmp_path, size) as pilot:
        await see(pilot, "⚠ host, unconfined", "scripted model", "guarded mode", "turn 1/25", "tokens", "$0.")
        state = pilot.app.panes.feed.state
        state.sandbox, state.progress = (
            replace(SANDBOX, network="on"),
            {"checkpoint": "saving 12 of 90 files"},
        )
        pilot.app.panes.sync()
        await see(pilot, "⚠ local, open network", "saving 12 of 90 files")


async def test_the_conversation_shows_reasoning_retries_and_what_is_pending(tmp_path):
    history = History()
    history.say("Fix it.")
    history.reply("It is **fixed**.", reasoning="The sign looks wrong.")
    history.add(ev.StatusChanged("failed", "The key was refused."))
    history.add(ev.TurnStarted())
    history.add(ev.TextStreamed("Half a sent"))
    history.say("And the docs.")
    history.add(ev.RetryScheduled(2, 4.0, "the server is overloaded"))
    async with showing(history, tmp_path) as pilot:
        await see_in(
            pilot,
            "conversation",
            *("┆ The sign looks wrong.", "It is fixed.", "The key was refused.", "agent  cut short"),
            *("you  waits for the agent's next turn", "overloaded; retry 2 in 4 s"),
        )
        assert "Message the agent" not in screen_text(pilot.app)


async def test_gauges_stand_against_their_limits(tmp_path):
    history = History()
    for cores in (0, 1, 2):
        history.add(ev.ResourcesSampled(Sample(cores, 212 * 1024**2, 4)))
    async with showing(history, tmp_path) as pilot:
        await see_in(pilot, "sandbox", "▁▅█", "2 of 2 cores", "212 MB of 4 GB", "4 of 1024")
        await pilot.click("#sandbox")
        await see_in(pilot, "sandbox", "▁▅█", "2 of 2 cores", "212 MB of 4 GB", "4 of 1024", "held by cgroup")


async def test_a_small_screen_keeps_the_mode_and_says_that_the_sandbox_is_idle(tmp_path):
    history = History()
    history.add(ev.SandboxStarted(replace(SANDBOX, kind="docker", network="ask")))
    history.add(ev.ModeChanged("effects"))
    history.reply("Done.")
    history.add(ev.ResourcesSampled(Sample(0, 0, 0)))
    async with showing(history, tmp_path, (70, 24)) as pilot:
        await see(pilot, "network by permission · effects mode")
        assert "▐" not in await see_in(pilot, "sandbox", "nothing running")


async def test_a_preview_says_what_it_does_not_know(tmp_path):
    history = History()
    n = history.propose("make clean", purpose="Tidy up")
    history.add(ev.CommandJudged(n, Judgement("ask", "make runs a program")))
    history.add(ev.ApprovalRequested(n))
    too_large = Finding("not_undoable", "video.mp4 is too large")
    history.add(
        ev.PreviewFinished(n, ChangeSummary("deletes video.mp4"), (too_large,), incomplete="timed out")
    )
    async with showing(history, tmp_path, SMALL) as pilot:
        await see_in(
            pilot, "commands", "Tidy up", "make runs", "No undo", "not traced", "incomplete: timed out"
        )


async def test_details_show_the_diff_and_fold_the_noise_of_the_trace(tmp_path):
    diff = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-a - b\n+a + b\n"
    changes = [Change("calc.py", "modified", diff=diff), Change("mine.md", "modified", meanwhile=True)]
    noise = Access("read", "/usr/lib/libc.so.6", routine=True)
    history = History()
    history.run(
        "sed -i s/-/+/ calc.py",
        "\x1b[32mdone\x1b[0m\n",
        ask=True,
        changes=changes,
        accesses=[noise, Access("write", "/etc/passwd", error="EROFS")],
    )
    async with showing(history, tmp_path, SMALL) as pilot:
        await opens(pilot, "enter", "Trace")
        await pilot.press("right")
        await see(pilot, "- a - b", "+ a + b", "mine.md  changed meanwhile")
        await pilot.press("c")
        await until(pilot, lambda: diff in pilot.app.clipboard)
        await pilot.press("right", "c")
        await until(pilot, lambda: pilot.app.clipboard == "done\n")
        await pilot.press("right", "right")
        assert "libc" not in await see(pilot, "/etc/passwd  failed: EROFS", "1 routine call")
        await pilot.press("t")
        await see(pilot, "libc.so.6")


async def test_search_finds_any_stored_line_and_jumps_to_it(tmp_path):
    lines = "".join(f"line {i}\n" for i in range(1, 50_001))
    history = History()
    history.run("seq -f 'line %g' 50000", [lines[i : i + 60_001] for i in range(0, len(lines), 60_001)])
    history.run("ls", "a.py\n")
    async with showing(history, tmp_path) as pilot:
        await pilot.press("ctrl+f")
        await type_text(pilot, "line 2500")
        await see_in(pilot, "log", "1 of 11 ", "line 25000")
        await pilot.press("down", "down")
        await see_in(pilot, "log", "3 of 11 ")
        await pilot.press("enter")
        await see_in(pilot, "log", "line 24999", "line 25001", "line 25002")
        assert pilot.app.panes.selected == 1


async def test_a_search_that_finds_nothing_or_is_wrong_says_so(tmp_path):
    async with showing(build_history(2), tmp_path) as pilot:
        await pilot.press("ctrl+f")
        await type_text(pilot, "nowhere")
        await see_in(pilot, "log", "No match")
        await pilot.press("ctrl+u")
        await type_text(pilot, "re:(")
        await see_in(pilot, "log", "regular expression")
        await pilot.press("escape")
        await see_in(pilot, "log", "session closed")
        assert pilot.app.focused.id == "commands"


async def test_any_pane_can_have_the_whole_screen(tmp_path):
    async with showing(build_history(2), tmp_path, SMALL) as pilot:
        await pilot.press("f9")
        for name in ("commands", "sandbox", "log", "conversation"):
            await until(pilot, lambda name=name: len(pane_text(pilot, name).split("\n")[0]) == 80)
            assert screen_text(pilot.app).count("╭") == 1
            await pilot.press("tab")
        await pilot.press("escape")
        await see(pilot, "Conversation", "Commands", "Sandbox", "Log")


async def test_the_mouse_selects_scrolls_and_opens(tmp_path):
    async with showing(build_history(3), tmp_path) as pilot:
        await see(pilot, "#3 finished")
        await pilot.click("#queue", offset=(8, 0))
        await see(pilot, "#1 finished")
        await pilot.click("#log")
        assert pilot.app.focused.id == "log"
        await see_in(pilot, "log", "╭─ Log")
        await pilot.mouse_down("#card", offset=(2, 1))
        await pilot.hover("#card", offset=(10, 1))
        await pilot.mouse_up("#card", offset=(10, 1))
        assert pilot.app.screen.get_selected_text().startswith("cat bill")
        await pilot.click("#log")
        await see_in(pilot, "log", "╭─ Log")
        bottom = pane_text(pilot, "conversation"), pane_text(pilot, "log")
        pilot.app.query_one("#log Viewport").post_message(
            events.MouseScrollUp(None, 1, 1, 0, 0, 0, *[False] * 3)
        )
        await see_in(pilot, "log", "end latest")
        assert pane_text(pilot, "conversation") == bottom[0] and pane_text(pilot, "log") != bottom[1]
        await pilot.double_click("#queue", offset=(8, 1))
        await see(pilot, "#2 exit 1", "Trace")


async def test_the_panes_follow_a_state_that_goes_back_in_time(tmp_path):
    async with showing(build_history(12), tmp_path) as pilot:
        panes = pilot.app.panes
        timeline = Timeline(await panes.feed.store.events(panes.feed.state.id))
        panes.select(11)
        for seq in (*range(len(timeline.events), 0, -37), 1):
            panes.feed.state = timeline.state_at(seq)
            panes.sync()
            await pilot.pause()
            assert (panes.selected or 0) <= len(panes.feed.state.commands)
        await see(pilot, "No commands yet", "Nothing has been said")
        await see_no(pilot, "pytest")


async def test_a_long_session_costs_no_more_widgets_or_reads_and_scrolls_to_its_start(tmp_path):
    async with showing(build_history(1_000, lines=3), tmp_path) as pilot:
        feed, read = pilot.app.panes.feed, []
        await see(pilot, "#1000 ", "session closed")
        assert len(pilot.app.query("*")) < 25
        body = feed.body
        feed.body = lambda seq: read.append(seq) or body(seq)
        await pilot.press("home", "shift+tab", "ctrl+home", "shift+tab", "home")
        await see(pilot, "#1 finished", "Fix the failing test, then tidy up.", "started in")
        assert 0 < len(read) < 10


async def test_nothing_is_painted_when_nothing_changed(tmp_path, monkeypatch):
    async with showing(build_history(3), tmp_path) as pilot:
        await see(pilot, "#3 finished", "session closed")
        await pilot.app.workers.wait_for_complete()
        await pilot.pause()
        refreshed = []
        monkeypatch.setattr(Canvas, "refresh", lambda self, *regions, **options: refreshed.append(self))
        pilot.app.panes.sync()
        assert not refreshed
        pilot.app.panes.feed.state.title = "Another"
        pilot.app.panes.sync()
        assert len(refreshed) == 1


def cells(strips):
    return [
        (character, style.bgcolor, character.strip() and (style.color, bool(style.bold)))
        for strip in strips
        for text, style, _ in strip
        for character in text
    ]


async def test_kept_rows_look_as_textual_would_draw_them_in_each_theme(tmp_path):
    async with showing(build_history(3), tmp_path) as pilot:
        for theme in ("textual-dark", "textual-light"):
            pilot.app.theme = theme
            await pilot.pause()
            await see(pilot, "#3 finished", "session closed")
            for canvas in (canvas for canvas in pilot.app.query(Canvas) if canvas.display):
                whole = canvas.outer_size.region
                assert cells(canvas.render_lines(whole)) == cells(Widget.render_lines(canvas, whole)), canvas


async def test_a_click_turns_to_a_tab_of_the_details(tmp_path):
    async with showing(build_history(2), tmp_path) as pilot:
        await see(pilot, "#2 exit 1")
        await opens(pilot, "f6", "Trace")
        await click_on(pilot, "Trace")
        await see(pilot, "t noise")
