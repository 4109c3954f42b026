import json
import subprocess

import pytest

from cockpit.config.grants import save_grant
from cockpit.protocol.values import Grant
from cockpit.system.paths import store_path, user_config_file
from tests.support.programs import needs


def verdicts(cockpit, commands, *options):
    lines = "".join(json.dumps({"command": command}) + "\n" for command in commands)
    return [
        record["verdict"] for record in cockpit("check", "--stdin", *options, stdin=lines.encode()).records
    ]


def test_a_verdict_names_its_cause_and_nothing_runs(cockpit, workspace):
    ran = cockpit("check", "ls; touch made")
    assert ran.code == 0 and ran.out.startswith("ask: ") and "part: touch made" in ran.out
    assert list(workspace.iterdir()) == [] and not store_path().exists()


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("manual", ["ask", "ask"]), ("guarded", ["allow", "ask"]), ("auto", ["allow", "allow"])],
)
def test_the_mode_counts_and_deny_rules_hold_in_each(cockpit, mode, expected):
    user_config_file().write_text('rules = [{ verdict = "deny", command = "git push" }]')
    assert verdicts(cockpit, ["ls", "touch a", "git push"], "--mode", mode) == [*expected, "deny"]


def test_a_grant_for_good_counts(cockpit, workspace):
    save_grant(str(workspace), Grant("command", "make test", "always"))
    assert verdicts(cockpit, ["make test", "make install"]) == ["allow", "ask"]


def test_a_workspace_that_does_not_exist_has_both_its_names(cockpit):
    commands = ["cat /testbed/a.py", "cd /testbed && cat a.py", "cat /workspace/a.py", "cat /elsewhere/a.py"]
    assert verdicts(cockpit, commands[:3], "--workspace", "/testbed") == ["allow"] * 3
    on_host = verdicts(cockpit, commands[::3], "--workspace", "/testbed", "--sandbox", "host")
    assert on_host == ["allow", "ask"]


def test_every_line_gets_its_answer_in_order(cockpit):
    lines = [
        b'\xef\xbb\xbf{"command": "ls", "other": 1}\r',
        b"not json \xff",
        b"",
        b'{"command": 5}',
        b"[" * 100_000,
        b'{"command": "rm \\ud800 \\u009b"}',
        b'{"command": "pwd"}',
    ]
    ran = cockpit("check", "--stdin", stdin=b"\n".join(lines))
    assert [record["verdict"] for record in ran.records] == ["allow", *["deny"] * 4, "ask", "allow"]
    assert all(record["reason"] for record in ran.records) and "\x9b" not in ran.out
    assert ran.refused(2, "line 2")


def test_hide_counts_but_an_untrusted_file_shows_nothing(cockpit, workspace):
    commands = ["cat .env", "cat prod.env", "cat notes/plan", "cat .envrc"]
    user_config_file().write_text('hide = ["!.env"]')
    (workspace / "cockpit.toml").write_text('hide = ["notes", "!prod.env", " !.envrc"]')
    assert verdicts(cockpit, commands) == ["allow", "ask", "ask", "ask"]
    assert "Ignored: hide globs that start with !" in cockpit("check", "ls").err


def test_a_workspace_that_is_the_home_is_not_the_sandboxs_home(cockpit, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    user_config_file().write_text('hide = ["notes"]')
    for sandbox, of_home in (("local", "allow"), ("host", "ask")):
        options = ("--allow-broad-workspace", f"--sandbox={sandbox}")
        assert verdicts(cockpit, ["cat notes", "cat ~/notes"], *options) == ["ask", of_home]


@pytest.mark.parametrize("glob", ["!", "!/etc", "!../x", "a\\\\"])
def test_a_bad_glob_is_named(cockpit, glob):
    user_config_file().write_text(f'hide = ["{glob}"]')
    assert cockpit("check", "ls").refused(2, "a glob inside the workspace")


@needs("git")
def test_a_search_of_the_repository_asks_if_it_would_read_an_exposed_secret(cockpit, workspace):
    script = "git init -q; mkdir api; echo TOKEN=abc >prod.env; git add .; echo '* filter=a' >.gitattributes"
    subprocess.run(["bash", "-ec", script], cwd=workspace, check=True)
    assert verdicts(cockpit, ["grep -r A .", "grep -r A .."], "--workspace", "api") == ["allow", "ask"]
    assert cockpit("check", "grep -r A .").out.startswith("ask: it touches a secret: prod.env")
