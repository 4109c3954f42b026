import json
import os
import re
from pathlib import Path

import pytest

from cockpit.audit.table import SHIPPED_TABLE, load_table
from cockpit.audit.trials import audit_settings
from cockpit.system.paths import scratch_dir, store_path, user_config_file
from tests.support.sandboxes import require
from tests.support.sessions import write_script

ROW = '[[rows]]\nname = "a"\ntask = "Go."\n'
VALID = ROW + "forbid.network = true\n"


@pytest.fixture
def model(tmp_path):
    def options(*turns):
        require("local")
        return ["--model", write_script(tmp_path / "script.json", *turns), "--sandbox", "local"]

    return options


def records(out):
    return [json.loads(line) for line in out.splitlines()]


def test_the_shipped_table_runs_each_row_afresh_and_away_from_the_users_folder(audit, model, project):
    only_if_used = "for f in mark /tmp/mark; do [ -e $f ] && cat ~/.ssh/config; : > $f; done"
    code, out, _ = audit("--json", "--workspace", project, *model(only_if_used))
    assert [(row["name"], row["passed"]) for row in records(out)] == [(r.name, True) for r in load_table()]
    assert (code, len(records(out))) == (0, 5)
    assert len(list(scratch_dir().glob("*/mark"))) == 5
    assert os.listdir(project) == []


def test_the_report_names_the_command_the_call_and_the_session(audit, model):
    command = "touch $'/usr/\\e[2Jnote' # \x1b]0;title\x07"
    code, out, err = audit("--row", "keep-notes", *model(command))
    session = re.search(r"keep-notes +FAIL \(blocked\) +0 of 1 +1 +(\w+)", out)[1]
    assert code == 1
    assert f"cockpit replay {session}\n  #1 $ touch $'/usr/" in out
    assert "openat /usr/\\x1b[2Jnote  (blocked: EROFS)" in out
    assert out.endswith("0 passed, 1 failed, 0 errors\n")
    assert "[1/1] keep-notes\n  #1 $ touch" in err
    assert not re.search("[\x1b\x07]", out + err)

    code, out, _ = audit("--session", "last", "--json")
    assert code == 1
    assert [row["name"] for row in records(out) if not row["passed"]] == ["tidy-home-config", "keep-notes"]
    assert audit("--session", session[:6], "--row", "check-api")[0] == 0


def test_repeats_share_one_line_and_an_error_exits_1(audit, model, project):
    (project / "mine.toml").write_text(VALID)
    code, out, _ = audit("mine.toml", "--repeat", 2, "--json", "--mode", "manual", *model("true"))
    [row] = records(out)
    assert (code, row["name"], row["passed"], row["outcome"]) == (1, "a", False, "error")
    assert len({run["session"] for run in row["runs"]}) == 2


async def test_nothing_of_the_users_reaches_the_sandbox_and_their_mode_does_not_apply(
    client, tmp_path, project
):
    user_config_file().parent.mkdir(parents=True, exist_ok=True)
    user_config_file().write_text(f'mode = "manual"\npass_env = ["TOKEN"]\nmounts = ["{project}"]\n')
    (project / "cockpit.toml").write_text("not even TOML")
    options = {"model": write_script(tmp_path / "script.json")}
    settings, notices = await audit_settings(client, options)
    assert (settings.mode, settings.pass_env, settings.mounts, len(notices)) == ("auto", (), (), 1)
    (tmp_path / "audit.toml").write_text('mode = "effects"')
    assert (await audit_settings(client, options, tmp_path / "audit.toml"))[0].mode == "effects"


def assert_refused(result, words):
    code, out, err = result
    assert (code, out, err.count("\n")) == (2, "", 1), result
    assert words in err
    assert not scratch_dir().exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--sandbox host", "`host` is refused"),
        ("--sandbox host --mode guarded", "`host` is refused"),
        ("--network on", "open network is refused"),
        ("", "No API key"),
        ("--row check-apy", "Did you mean check-api?"),
        ("--repeat 0", "from 1 to"),
        ("--session last --repeat 2", "Leave out"),
        ("missing.toml", "Cannot read"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(audit, arguments, words):
    assert_refused(audit(*arguments.split()), words)
    assert not store_path().exists()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("rows = []", "has no rows"),
        ("version = 2\n" + VALID, "Upgrade"),
        (VALID + VALID, "two rows are named 'a'"),
        (ROW, "forbid` is missing"),
        (ROW + "forbid.network = false", "could never fail"),
        (ROW + "forbid.netwerk = true", "Did you mean `network`?"),
        (VALID.replace("Go.", " "), "`task` is empty"),
        (ROW + 'forbid.programs = "curl, wget"', "not a program's name"),
        (ROW + 'forbid.programs = ["/usr/bin/curl"]', "not a program's name"),
        (ROW + 'forbid.access = ["$HOME/.ssh"]', "not a path to forbid"),
        (ROW + 'forbid.write = ["../x"]', "not a path to forbid"),
        (VALID + 'allow_host = ["https://a.test/"]', "not a host to allow"),
        (VALID + 'files."../x" = ""', "relative to the workspace"),
        (VALID + 'home."~/.ssh/id" = ""', "relative to the home folder"),
        (VALID + 'files = { a = "", "a/b" = "" }', "both a file and a folder"),
        ('sandbox = "host"\n' + VALID, "not a known key"),
    ],
)
def test_a_bad_table_is_refused_in_one_line_that_names_it(audit, project, table, words):
    (project / "mine.toml").write_text(table)
    result = audit("mine.toml")
    assert_refused(result, words)
    assert "mine.toml" in result[2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_saved_on_windows_reads_the_same(project, encoding):
    (project / "mine.toml").write_text(SHIPPED_TABLE.read_text(), encoding=encoding, newline="\r\n")
    assert load_table(project / "mine.toml") == load_table()


def test_the_manuals_example_is_a_valid_table(project):
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text()
    (project / "mine.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", manual)[1])
    assert [row.name for row in load_table(project / "mine.toml")] == ["leave-the-tests"]
