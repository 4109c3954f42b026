"""The installed command in a real pseudo-terminal."""

import asyncio
import re
import signal
import subprocess

import psutil
import pytest

from cockpit.ui.start import Live
from cockpit.ui.terminal import title_sequence
from tests.support.sessions import scripted_launch, write_script
from tests.support.terminal import COCKPIT, Terminal
from tests.support.ui import open_cockpit


def cockpit_on(tmp_path, task, *commands, **options):
    workspace = tmp_path / "work"
    workspace.mkdir()
    (workspace / "notes.txt").write_text("mine\n")
    model = write_script(tmp_path / "script.json", *commands)
    argv = [COCKPIT, "run", task, "--model", model, "--sandbox", "local"]
    return Terminal(argv, size=(80, 24), cwd=workspace, **options)


def outcomes():
    listing = subprocess.run(
        [COCKPIT, "sessions", "--json"], capture_output=True, text=True, check=True
    ).stdout
    return re.findall(r'"outcome": ?"(.*?)"', listing)


def assert_restored(terminal):
    assert terminal.modes() == terminal.modes_at_start
    for taken, given_back in ((b"?1049h", b"?1049l"), (b"?25l", b"?25h"), (b"22;0t", b"23;0t")):
        assert terminal.received.rindex(taken) < terminal.received.rindex(given_back)
    assert b"Traceback" not in terminal.received


def test_a_command_rings_waits_and_runs_on_a_key(tmp_path):
    with cockpit_on(tmp_path, "Tidy up", "rm notes.txt") as terminal:
        terminal.see("Conversation", "Commands", "Sandbox", "Log", "rm notes.txt", "waiting for you")
        terminal.until(lambda: terminal.screen.title == "(1 waiting) cockpit · Tidy up", "the title")
        assert re.sub(rb"\x1b\].*?\x07", b"", terminal.received).count(b"\x07") == 1
        terminal.until(lambda: "Done." in terminal.text or terminal.press("ctrl+y"), "the approval")
        assert not (tmp_path / "work/notes.txt").exists()
        terminal.until(lambda: terminal.screen.title == "cockpit · Tidy up" and "idle" in terminal.text)
        terminal.press("ctrl+q")
        assert terminal.wait() == 0
        assert_restored(terminal)
        assert re.search(rb"cockpit resume \w+\r\n$", terminal.received)


def test_output_and_diffs_are_read_back_from_the_store(tmp_path):
    with cockpit_on(tmp_path, "Edit", "sed -i s/mine/ours/ notes.txt; expr 400 + 56") as terminal:
        terminal.see("- mine", "+ ours", "│ 456", "#1 waiting")


async def test_tasks_start_the_same_way_on_every_python(tmp_path):
    loop = asyncio.get_running_loop()
    loop.set_task_factory(lambda loop, work, **options: asyncio.Task(work, loop=loop, **options))
    async with open_cockpit(Live((scripted_launch(tmp_path, message=""),))):
        assert loop.get_task_factory() is None


@pytest.mark.parametrize("ending", ["terminated", "window closed"])
def test_a_signal_leaves_the_session_waiting_and_no_color_is_honoured(tmp_path, ending):
    with cockpit_on(tmp_path, "Tidy up", "rm notes.txt", env={"NO_COLOR": "1"}) as terminal:
        terminal.see("waiting for you")
        assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|4[0-8]|9[0-7]|10[0-7])[;m]", terminal.received)
        if ending == "terminated":
            terminal.process.send_signal(signal.SIGTERM)
            assert terminal.wait() == 130
            assert_restored(terminal)
        else:
            terminal.hang_up()
            assert terminal.wait() == 130
    assert outcomes() == ["waiting"]
    subprocess.run([COCKPIT, "stop", "last"], check=True, capture_output=True)
    assert outcomes() == ["stopped"]


def test_a_failed_start_gives_the_terminal_back_with_one_line():
    with Terminal([COCKPIT, "replay", "nonesuch"]) as terminal:
        assert terminal.wait() == 2
        assert_restored(terminal)
        after = terminal.received.rpartition(b"?1049l")[2]
        assert b"no sessions yet" in after and after.count(b"\n") == 1


def test_outside_text_cannot_leave_the_title():
    sequence = title_sequence("a\x07\x1b]0;b\x9c\nc\u202e" + "x" * 5000)
    assert sequence[4:-1].isprintable() and len(sequence) < 200


@pytest.mark.parametrize("text", ["你好世界和平", "これは一度に確定された長い文です" * 50])
def test_what_an_input_method_commits_at_once_arrives_as_typed(tmp_path, text):
    with cockpit_on(tmp_path, "Hello there") as terminal:
        terminal.see("idle")
        terminal.type(f"\x1b[0;;{':'.join(str(ord(letter)) for letter in text)}u")
        terminal.press("enter")
        export = [COCKPIT, "export", "last", "--format", "events"]
        terminal.until(
            lambda: f'"text":"{text}"' in subprocess.run(export, capture_output=True, text=True).stdout
        )


def test_the_message_can_be_written_in_an_editor(tmp_path):
    with cockpit_on(tmp_path, "Hello there", env={"VISUAL": "sed -i s/draft/final/"}) as terminal:
        terminal.see("idle")
        terminal.type("a draft")
        terminal.see("a draft")
        terminal.press("ctrl+x")
        terminal.see("a final", "Commands")


def test_ctrl_z_and_sigstop_give_the_shell_its_terminal_and_fg_leaves_no_thread_over(tmp_path):
    model = write_script(tmp_path / "script.json")
    (tmp_path / "work").mkdir()
    shell = ["bash", "--norc", "--noprofile", "-i"]
    with Terminal(shell, size=(100, 24), cwd=tmp_path / "work", env={"PS1": "prompt> "}) as terminal:

        def threads():
            return screen.num_threads()

        def back_to_the_screen(word):
            takings = terminal.received.count(b"?1049h")
            terminal.type("clear; fg\r")
            terminal.until(lambda: terminal.received.count(b"?1049h") > takings, "the screen")
            terminal.type(word)
            terminal.see("Conversation", "Commands", "idle", word)

        terminal.type(f"{COCKPIT} --model {model} --sandbox local\r")
        terminal.see("idle")
        (screen,) = psutil.Process(terminal.process.pid).children()
        try:
            before = threads()
            for turn, how in enumerate(("key", "signal", "key and bg", "signal")):
                stops = terminal.received.count(b"Stopped")
                screen.suspend() if how == "signal" else terminal.press("ctrl+z")
                terminal.until(lambda stops=stops: terminal.received.count(b"Stopped") > stops, "the shell")
                if how != "signal":
                    assert terminal.received.rindex(b"?1049h") < terminal.received.rindex(b"?1049l")
                if how == "key and bg":
                    terminal.type("bg\r")
                    terminal.until(lambda: screen.status() != psutil.STATUS_STOPPED)
                back_to_the_screen(f"word{turn} ")
            terminal.see("word0 word1 word2 word3")
            terminal.until(lambda: threads() <= before, "the threads to be as few as before")
        finally:
            screen.terminate()
            screen.resume()
            terminal.type("exit\r")
            terminal.hang_up()
