"""Which session a command takes, which branch it records, and which defaults the screen has."""

import os
import subprocess

import pytest

from cockpit import ui
from cockpit.cli import options
from cockpit.workspace.sandbox import read_branch


def git(folder, *arguments):
    identity = ("-c", "user.name=A", "-c", "user.email=a@localhost")
    ran = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    )
    return ran.stdout.strip()


@pytest.fixture
def screen(monkeypatch, cockpit):
    """The command line on a terminal. Returns what the screen is opened on."""

    def start(*arguments):
        opened = []
        with monkeypatch.context() as patch:
            patch.setattr(options, "has_terminal", lambda: True)
            patch.setattr(ui, "run", lambda _client, start, *_: opened.append(start) or 0)
            cockpit(*arguments)
        return opened[0]

    return start


def test_resume_takes_this_folders_session_and_last_warns(cockpit, screen, script, workspace, monkeypatch):
    other, link = workspace.with_name("other"), workspace.with_name("link")
    other.mkdir()
    link.symlink_to(workspace)
    git(workspace, "init", "-b", "trunk")
    ours = cockpit("run", "Branch off", "--json", "--mode", "auto", *script("git checkout -b fix")).records
    assert [event["branch"] for event in ours if event["type"] == "branch_changed"] == ["trunk", "fix"]
    assert cockpit("resume", "--workspace", other).refused(2, f"no session to resume in {other}")
    theirs = cockpit("run", "Make one", "--json", "--mode", "auto", "--workspace", other, *script("touch a"))

    assert screen("resume").session == screen("resume", "--workspace", link).session == ours[0]["session"]
    assert screen("resume", "--workspace", other).session == theirs.records[0]["session"]
    assert str(other) in screen("resume", "last").launch.notices[0]
    for command in (("undo", "last", "--to", 1), ("export", "last"), ("resume", "last", "Go on")):
        assert f"of another folder, {other}" in cockpit(*command).err
    monkeypatch.chdir(link)
    assert cockpit("resume", "--json").records[0]["session"] == ours[0]["session"]
    assert cockpit("export", "last").err == ""


def test_the_branch_is_read_from_any_kind_of_checkout(workspace):
    assert read_branch(workspace) == ("", False)
    git(workspace, "init", "-b", "fix/täx")
    (workspace / "api").mkdir()
    assert read_branch(workspace / "api") == ("fix/täx", False)
    git(workspace, "commit", "--allow-empty", "-m", "First")
    git(workspace, "worktree", "add", "-b", "side", "../side")
    git(workspace, "checkout", "--detach")
    assert read_branch(workspace.with_name("side")) == ("side", False)
    assert read_branch(workspace) == (git(workspace, "rev-parse", "--short=7", "HEAD"), True)
    (workspace / ".git/HEAD").unlink()
    os.mkfifo(workspace / ".git/HEAD")
    assert read_branch(workspace) == ("", False)


def test_the_screen_has_its_own_defaults_where_nothing_is_chosen(cockpit, screen, workspace):
    def limits(settings):
        return settings.sandbox, settings.cpus, settings.max_turns, settings.timeout, settings.mode

    cores = len(os.sched_getaffinity(0))
    assert limits(screen().settings) == ("local-first", cores, 200, 600, "review")
    (workspace / "cockpit.toml").write_text('timeout = 300\nmax_turns = 900\nsandbox = "host"')
    assert limits(screen("run", "Do it", "--sandbox", "auto").settings) == (
        "auto",
        cores,
        200,
        300,
        "review",
    )
    shown = {record["key"]: record for record in cockpit("config", "--json").records}
    assert [shown[key]["value"] for key in ("sandbox", "cpus", "max_turns", "timeout")] == [
        "auto",
        2,
        25,
        120,
    ]
    assert shown["timeout"]["screen"] == {"value": 300, "origin": str(workspace / "cockpit.toml")}
