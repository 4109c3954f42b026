import os
import re
import subprocess
from pathlib import Path

import pytest

from cockpit import __version__
from cockpit.cli.commands import build_parser
from cockpit.system.paths import user_config_file


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sesions"], "Did you mean `sessions`?"),
        (["fix the tests"], "Give a task to `cockpit run`"),
        (["run", "x y", "--max-turn", "3"], "Did you mean --max-turns?"),
        (["--mdoe", "auto"], "Did you mean --mode?"),
        (["run", "x y", "--mode", "fast"], "invalid choice"),
        (["run", "x y", "--timeout", "-1"], "--timeout must be"),
        (["run", "x y", "--memory", "lots"], "--memory must be a size"),
        (["run", "x y", "--workspace", "gone"], "does not exist"),
        (["run", "x y", "--workspace", "/"], "--allow-broad-workspace"),
        (["run", "x y", "--workspace", "a\udcffb"], "valid UTF-8"),
        (["run", "x y", "--config", "~nobody-at-all/a.toml"], "Cannot read"),
        (["run", "x y", "--model", "gpt"], "not a model's name"),
        (["run", "x y"], "No API key is set"),
        (["run", "x y", "--model", "anthropic:m"], "ANTHROPIC_API_KEY is not set"),
        (["run", "fix", "the", "tests"], 'cockpit run "fix the tests"'),
        (["run"], "required: TASK"),
        (["demo", "nonsense"], "`cockpit tasks`"),
        ([], "there must be a task"),
        (["resume", "last"], "no sessions yet"),
        (["fork", "last", "--at", "0"], "counts from 1"),
        (["undo", "last"], "--to N"),
        (["prune", "--older-than", "30"], "with its unit"),
        (["prune", "--older-than", "3m"], "with its unit"),
        (["prune", "--max-size", "2"], "with its unit"),
        (["search", "--regex", "("], "regular expression"),
        (["check"], "--stdin"),
        (["check", "ls", "--profile", "codng"], "coding"),
        (["trust"], "nothing to trust"),
        (["\x1b[2J"], r"\x1b[2J"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(cockpit, arguments, words):
    assert cockpit(*arguments).refused(2, words)


def test_options_may_stand_anywhere():
    words = ["--mode", "AUTO", "--allow-host", "a", "fork", "last", "--at", "2", "--allow-host", "b", "go on"]
    args = build_parser().parse(words)
    assert (args.mode, args.allow_host, args.at, args.message) == ("auto", ["a", "b"], 2, "go on")
    assert build_parser().parse(["search", "--json", "--", "--force"]).text == "--force"


def test_the_version_is_printed(cockpit, capfd):
    with pytest.raises(SystemExit, match="0"):
        cockpit("--version")
    assert capfd.readouterr().out == f"cockpit {__version__}\n"


def test_the_manual_names_every_command():
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    assert set(build_parser().commands) == set(re.findall(r"^\| `cockpit (\w+)", page, re.MULTILINE))


@pytest.mark.parametrize(
    ("typed", "offered"), [("cockpit ses", "sessions"), ("cockpit run --mode e", "effects")]
)
def test_bash_completes_commands_and_choices(cockpit, typed, offered):
    ask = f'COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}; _shtab_cockpit; echo "${{COMPREPLY[@]}}"'
    source = cockpit("completion", "bash").out + "\n" + ask
    assert subprocess.run(["bash"], input=source, capture_output=True, text=True).stdout.split() == [offered]


def test_config_shows_each_value_with_its_origin(cockpit):
    user_config_file().write_text('memory = "512m"\nrules = [{ verdict = "deny", command = "git push" }]')
    table = cockpit("config", "--mode", "manual").out
    assert re.search(rf"^memory +512 MB +{user_config_file()}$", table, re.MULTILINE)
    assert re.search(r"^rules +deny git push ", table, re.MULTILINE)
    records = cockpit("config", "--json", "--mode", "manual").records
    assert {"key": "mode", "value": "manual", "origin": "options"} in records


def test_trust_shows_the_file_and_lets_it_loosen(cockpit, workspace):
    (workspace / "cockpit.toml").write_text('mode = "auto" # \u202e hidden')
    before = cockpit("check", "touch a")
    assert before.out.startswith("ask") and "is not trusted" in before.err

    assert 'mode = "auto" # \\u202e hidden' in cockpit("trust").out
    after = cockpit("check", "touch a")
    assert after.out.startswith("allow") and after.err == ""

    cockpit("trust", "--revoke")
    assert cockpit("check", "touch a").out.startswith("ask")


def test_trust_refuses_a_broken_file_and_a_fifo(cockpit, workspace):
    (file := workspace / "cockpit.toml").write_text("mood = 1")
    assert cockpit("trust").refused(2, "Did you mean `mode`?")
    file.unlink()
    os.mkfifo(file)
    assert cockpit("trust").refused(2, "not a plain file")
