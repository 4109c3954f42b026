"""What only a process of its own can show: signals, pipes, a terminal, and what gets imported."""

import signal
import subprocess
import sys

import pytest

from tests.support.terminal import COCKPIT, Terminal

FOREVER = "echo begun; sleep 600"


def start(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-m", "cockpit", *arguments], **pipes)


def read_until(process, text):
    assert any(text in line for line in process.stdout), process.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name)
def test_a_signal_closes_the_session_cleanly(cockpit, script, number):
    with start("run", "wait", "--json", "--mode", "auto", *script(FOREVER)) as process:
        read_until(process, b'"output_received"')
        process.send_signal(number)
        process.send_signal(number)
        out, err = process.communicate()

    assert (process.returncode, err) == (130, b"") and b'"session_closed"' in out
    (record,) = cockpit("export", "last").records
    assert record["state"] in ("killed", "interrupted") and record["output"] == "begun\n"
    assert cockpit("sessions", "--json").records[0]["outcome"] == "stopped"


def test_a_signal_gets_through_while_the_reader_stalls(script):
    with start("run", "wait", "--json", "--mode", "auto", *script("seq 300000; sleep 600")) as process:
        read_until(process, b'"output_received"')
        process.terminate()
        assert process.wait() == 130


def test_a_closed_pipe_stops_the_run_quietly(cockpit, script):
    with start(
        "run", "wait", "--json", "--mode", "auto", *script("while echo x; do sleep .1; done")
    ) as process:
        read_until(process, b'"output_received"')
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    assert cockpit("sessions", "--json").records[0]["outcome"] == "stopped"

    with start("export", "last", "--format", "html") as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_full_disk_under_standard_output_is_one_line():
    with open("/dev/full", "w") as full:
        ran = subprocess.run([COCKPIT, "tasks"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1) and "No space left" in ran.stderr


def test_headless_commands_import_neither_textual_nor_an_sdk(script):
    commands = [["run", "look", *script("ls")], ["sessions"], ["replay", "last"], ["check", "ls"], ["config"]]
    program = (
        "import sys; from cockpit.cli import main\n"
        f"assert [main(words) for words in {commands!r}] == [0] * {len(commands)}\n"
        "heavy = {'textual', 'rich', 'openai', 'anthropic', 'docker', 'genai_prices'} & sys.modules.keys()\n"
        "sys.exit(str(heavy) if heavy else 0)"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, stdin=subprocess.DEVNULL)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_at_a_terminal_undo_asks_first(cockpit, script, workspace):
    cockpit("run", "make it", "--mode", "auto", *script("touch made"))
    for answer, code, still_there in (("", 1, True), ("y", 0, False)):
        with Terminal([COCKPIT, "undo", "last", "--to", "1"]) as terminal:
            terminal.see("made", "Go ahead?")
            terminal.type(f"{answer}\r")
            assert (terminal.wait(), (workspace / "made").exists()) == (code, still_there)
