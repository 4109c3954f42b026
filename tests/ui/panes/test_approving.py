"""Decisions by key, through the real engine and sandbox."""

import subprocess

from cockpit.config.grants import load_grants
from cockpit.ui.panes.message_box import MessageBox
from tests.support.ui import catch_up, see, see_no, type_text, until
from tests.ui.panes.harness import (
    SMALL,
    StoredFeed,
    answer,
    call,
    launch,
    look,
    opens,
    reaches,
    see_in,
    supervising,
    told,
)

FILES = {"a.txt": "a\n", "b.txt": "b\n"}


async def is_held_back(pilot, clock, n):
    """Checks that a press counts only 0.4 s after the paint. The command is approved in the end."""
    await pilot.pause()
    await see(pilot, f"#{n} waiting")
    clock.now += 0.39
    await pilot.press("ctrl+y")
    await catch_up(pilot, pilot.session)
    assert pilot.state.command(n).decision is None
    clock.now += 0.02
    await pilot.press("ctrl+y")
    await reaches(pilot, n, "finished")


async def test_typing_never_answers_a_command_that_arrives_meanwhile(tmp_path):
    async with supervising(tmp_path, "rm a.txt", files=FILES, size=SMALL) as pilot:
        box = pilot.app.query_one(MessageBox)
        await type_text(pilot, "yes, ")
        await reaches(pilot, 1, "waiting")
        await look(pilot)
        await type_text(pilot, "any day 1")
        await until(pilot, lambda: box.text == "yes, any day 1")
        await pilot.press("enter")
        await until(pilot, lambda: pilot.state.messages[-1].text == "yes, any day 1")
        assert pilot.app.focused is box
        assert pilot.state.command(1).state == "waiting" and (pilot.workspace / "a.txt").exists()

        await type_text(pilot, "half a thought")
        await pilot.press("ctrl+y")
        await reaches(pilot, 1, "finished")
        assert box.text == "half a thought" and not (pilot.workspace / "a.txt").exists()


async def test_a_double_press_does_not_approve_the_next_command(tmp_path, clock):
    async with supervising(tmp_path, ["rm a.txt", "rm b.txt"], files=FILES) as pilot:
        await is_held_back(pilot, clock, 1)
        await pilot.press("ctrl+y")
        await reaches(pilot, 2, "waiting")
        await is_held_back(pilot, clock, 2)


async def test_the_guard_starts_again_after_a_dialog(tmp_path, clock):
    async with supervising(tmp_path, "rm a.txt", files=FILES) as pilot:
        await see(pilot, "#1 waiting")
        await opens(pilot, "f5", "every command asks")
        clock.now += 5
        await pilot.press("ctrl+y", "escape")
        await see_no(pilot, "every command asks")
        await is_held_back(pilot, clock, 1)


async def test_the_guard_starts_again_after_a_zoom_hid_the_command(tmp_path, clock):
    async with supervising(tmp_path, "rm a.txt", files=FILES) as pilot:
        await see(pilot, "#1 waiting")
        await pilot.press("f9")
        await see_no(pilot, "#1 waiting")
        clock.now += 5
        await pilot.press("ctrl+y")
        await is_held_back(pilot, clock, 1)


async def test_the_guard_starts_again_and_drafts_are_kept_across_sessions(tmp_path, clock):
    async with supervising(tmp_path, "rm a.txt", files=FILES) as pilot:
        panes, box, first = pilot.app.panes, pilot.app.query_one(MessageBox), pilot.session
        second = await pilot.attach(launch(tmp_path / "second", "rm a.txt", files=FILES))
        await see(pilot, "#1 waiting")
        await until(pilot, lambda: second.state.waiting)
        await type_text(pilot, "for the first")
        clock.now += 5
        panes.attach(StoredFeed(pilot.hub.store, second.state), second)
        assert box.text == "" and panes.has_draft
        pilot.state = second.state
        await is_held_back(pilot, clock, 1)
        assert first.state.command(1).state == "waiting"
        panes.attach(StoredFeed(pilot.hub.store, first.state), first)
        assert box.text == "for the first"


async def test_an_edit_is_shown_and_waits_anew(tmp_path, clock):
    async with supervising(tmp_path, "rm a.txt", files=FILES) as pilot:
        await see(pilot, "#1 waiting")
        clock.now += 5
        await pilot.press("tab")
        await opens(pilot, "e", "Edit #1")
        await pilot.press("ctrl+u")
        await type_text(pilot, "rm b.txt")
        await pilot.press("enter")
        await see_in(pilot, "commands", "$ rm b.txt", "Edited", "deletes b.txt")
        await is_held_back(pilot, clock, 1)
        assert [path.name for path in pilot.workspace.iterdir()] == ["a.txt"]


async def test_approving_while_something_else_is_selected_only_shows_what_waits(tmp_path):
    async with supervising(tmp_path, "ls", "rm a.txt", files=FILES) as pilot:
        await answer(pilot, 2, "tab", "k")
        await see(pilot, "#1 finished", "^y show what waits")
        await pilot.press("y", "ctrl+y")
        await see(pilot, "#2 waiting")
        assert pilot.state.command(2).decision is None


async def test_the_riskiest_part_of_a_long_command_is_in_view(tmp_path):
    body = "\n".join(f"line {i}" for i in range(60))
    text = f"cat > notes.md <<'EOF'\n{body}\nEOF\nrm a.txt"
    async with supervising(tmp_path, [call(text, "Write notes")], files=FILES, size=SMALL) as pilot:
        shown = await see_in(pilot, "commands", "#1 waiting", "deletes a.txt")
        rows = [row.strip("│$ ") for row in shown.split("\n")]
        in_view = sum(line in rows for line in text.split("\n"))
        assert "rm a.txt" in rows and f"⋯ {63 - in_view} lines not shown" in rows
        await opens(pilot, "f6", "Full text")
        await pilot.press("end")
        await see(pilot, "63 rm a.txt")
        await look(pilot)
        await pilot.press("ctrl+n")
        await reaches(pilot, 1, "denied")


async def test_denied_and_stopped_commands_say_so_everywhere(tmp_path):
    counting = "exec 9> lock; flock 9; for i in $(seq 2000); do echo $i > t; sleep 0.02; done"
    options = {"files": FILES, "mode": "manual", "size": (200, 70)}
    async with supervising(tmp_path, "rm a.txt", counting, **options) as pilot:
        await answer(pilot, 1, "ctrl+n")
        await answer(pilot, 2, "ctrl+y")
        await until(pilot, (pilot.workspace / "t").exists)
        await pilot.press("escape")
        queue = (await see_in(pilot, "commands", "#2 killed")).split("\n")
        assert "denied" in queue[1] and "killed" in queue[2]
        await pilot.click("#log")
        await see_in(pilot, "log", "#1 denied", "#2 killed")
        assert "denied" in (await told(pilot, 1)).lower() and "killed" in (await told(pilot, 2)).lower()
        # The lock is free only once every process of the command has gone.
        await until(pilot, lambda: subprocess.call(["flock", "-n", pilot.workspace / "lock", "true"]) == 0)
        counted = (pilot.workspace / "t").read_text()
        await see(pilot, "Stopped.", "^g go on")
        await pilot.press("ctrl+g")
        await see(pilot, "Done.")
        assert (pilot.workspace / "t").read_text() == counted and (pilot.workspace / "a.txt").exists()


async def test_the_agent_is_told_the_reason_for_a_denial(tmp_path):
    async with supervising(tmp_path, "rm a.txt", files=FILES) as pilot:
        await answer(pilot, 1, "tab")
        await opens(pilot, "r", "Deny #1")
        await look(pilot)
        await type_text(pilot, "any day, not [now]")
        await pilot.press("enter")
        assert "any day, not [now]" in await told(pilot, 1)
        await see(pilot, "by you: any day, not [now]", "Done.")


async def test_always_takes_an_edited_rule_that_can_be_revoked(tmp_path):
    async with supervising(tmp_path, "touch x", "touch y", "rm x") as pilot:
        await answer(pilot, 1, "tab")
        await opens(pilot, "a", "always allow")
        await look(pilot)
        await pilot.press("ctrl+u")
        await type_text(pilot, "mkdir")
        await pilot.press("enter")
        await see(pilot, "That does not cover this command")
        await pilot.press("ctrl+u")
        await type_text(pilot, "touch *")
        await pilot.press("ctrl+s")
        await reaches(pilot, 3, "waiting")
        assert pilot.state.command(2).decision.by == "policy"
        assert [grant.pattern for grant in load_grants(str(pilot.workspace))] == ["touch *"]

        await pilot.app.run_action("grants", pilot.app.panes)
        await see(pilot, "for good      command     touch *")
        await pilot.press("x")
        await see(pilot, "Nothing is granted")
        assert load_grants(str(pilot.workspace)) == ()


async def test_a_batch_is_approved_only_once_all_of_it_has_been_shown(tmp_path):
    long = "\n".join(f"touch f{i}" for i in range(25))
    async with supervising(tmp_path, ["rm a.txt", long, "rm b.txt"], files=FILES, size=SMALL) as pilot:
        await answer(pilot, 1, "tab", "b")
        await see(pilot, "Decide 3 commands")
        await pilot.press("end", "y")
        await see(pilot, "Not all have been shown")
        await pilot.press("home", "pagedown", "pagedown")
        await look(pilot)
        await pilot.press("y")
        await reaches(pilot, 3, "finished")
        assert len(list(pilot.workspace.iterdir())) == 25


async def test_a_queued_command_can_be_denied_ahead_of_its_turn(tmp_path):
    async with supervising(tmp_path, ["rm a.txt", "rm b.txt"], files=FILES) as pilot:
        await answer(pilot, 1, "tab", "j")
        await look(pilot)
        await pilot.press("n", "k")
        await answer(pilot, 1, "y")
        await see(pilot, "Done.")
        assert [command.state for command in pilot.state.commands] == ["finished", "denied"]


async def test_hints_follow_rebinding_and_can_be_clicked(tmp_path):
    async with supervising(tmp_path, "rm a.txt", files=FILES, keys={"command.approve": "f12"}) as pilot:
        await answer(pilot, 1, "ctrl+y")
        rows = (await see(pilot, "f12 approve", "^n deny")).split("\n")
        assert pilot.state.command(1).decision is None
        y = next(y for y, row in enumerate(rows) if "f12 approve" in row)
        await pilot.click(offset=(rows[y].index("f12 approve"), y))
        await reaches(pilot, 1, "finished")


async def test_a_long_command_leaves_room_for_its_diff_on_a_small_screen(tmp_path):
    edit = call("sed -i 's/^old$/fresh/' code.txt # " + "a long remark " * 12, "Change one line")
    files = {"code.txt": "same\n" * 9 + "old\n" + "same\n" * 9}
    async with supervising(tmp_path, [edit], size=SMALL, files=files) as pilot:
        shown = await see_in(pilot, "commands", "- old", "+ fresh", "Change one line")
        assert "not shown" not in shown, shown
        await see(pilot, "Conversation", "Sandbox", "Log")
