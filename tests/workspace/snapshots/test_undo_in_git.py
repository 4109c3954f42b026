"""Undo in repositories that the person goes on using, and in git's data outside the workspace."""

import shutil
import subprocess

import pytest

from tests.support.programs import needs
from tests.support.workspaces import GIT, Workspace, picture

pytestmark = needs("git")

FIRST = f"{GIT} init -q; echo 1 | tee a b; git add .; {GIT} commit -qm first"
COMMIT = f"echo 2 > a; {GIT} commit -qam agent"
MINE = f"echo mine > b; {GIT} commit -qm mine b"


def git(folder, *arguments):
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout + done.stderr


def assert_sound(folder):
    assert git(folder, "fsck", "--full", "--no-dangling", "--no-progress") == ""


@pytest.mark.parametrize(
    ("command", "since", "left"),
    [
        (COMMIT, MINE, True),
        (COMMIT, f"git checkout -qb side; {MINE}", True),
        (COMMIT, f"echo mine > b; {GIT} stash -q", True),
        (COMMIT, "echo mine > b; git add b", True),
        (COMMIT, f"{MINE}; git gc -q --prune=now", True),
        (f"{COMMIT}; git gc -q", MINE, True),
        ("echo 2 > a; git add a", f"echo mine > b; {GIT} commit -qam mine", True),
        ("git branch x; echo 2 > a", f"git checkout -q x; {MINE}", True),
        ("git branch -D old", "git reflog expire --expire=now --all; git gc -q --prune=now", True),
        (COMMIT, f"git worktree add -q ../tree; cd ../tree; {MINE}", False),
        (COMMIT, f"{GIT} tag -am mine v1; git branch keep", False),
        ("git status; echo 2 > a", MINE, False),
    ],
    ids=lambda value: value.replace(GIT, "git") if isinstance(value, str) else "",
)
def test_the_persons_later_work_in_git_stays_whole_and_reachable(ws, command, since, left):
    ws.person(f"{FIRST}; git branch old $({GIT} commit-tree -m old HEAD^{{tree}}); touch -d 2001-01-01 a")
    first = git(ws.path, "rev-parse", "main")
    ws.agent(command, traced=True)
    ws.person(since)
    names = git(ws.path, "for-each-ref", "--format=%(refname)").split()
    names += [":b"] if left or since == MINE else []
    theirs = {name: git(ws.path, "rev-parse", name) for name in names}
    plan = ws.checkpoints.undo(1, force=True)
    assert_sound(ws.path)
    assert ([each.path for each in plan.lost], plan.conflicts) == ([".git"] if left else [], ())
    if not left and command == COMMIT:
        theirs["refs/heads/main"] = first
    assert {name: git(ws.path, "rev-parse", name) for name in names} == theirs
    assert ws.read("a") == "1\n"


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize("command", [COMMIT, "echo 2 > a"])
def test_a_commit_made_while_the_command_ran_stays(ws, command, traced):
    ws.person(FIRST)
    ws.agent(command, traced, meanwhile=MINE)
    ws.checkpoints.undo(1, force=True)
    assert_sound(ws.path)
    assert git(ws.path, "show", "main:b") == "mine\n"


def test_a_repository_in_which_the_person_has_committed_is_not_removed(ws):
    ws.agent(f"{GIT} init -q; echo 1 > a; git add a; echo evil > .git/hooks/pre-push")
    ws.person(f"{GIT} commit -qm mine")
    ws.checkpoints.undo(1, force=True)
    assert_sound(ws.path)
    assert git(ws.path, "show", "main:a") == "1\n"
    assert not (ws.path / ".git/hooks/pre-push").exists()


def test_a_fork_spares_commits_too(ws):
    ws.person(FIRST)
    ws.agent(COMMIT)
    ws.person("sleep 0.02; git branch keep")
    ws.checkpoints.fork("two", 2)
    ws.open("two").undo(1, force=True)
    assert_sound(ws.path)


def laid_out(tmp_path, layout):
    """A workspace whose repository's data lies outside it, and the folder of that data."""
    ws, main = Workspace(tmp_path), tmp_path / "main"
    main.mkdir()
    ws.person(f"cd ../main; {FIRST}")
    script, data = {
        "subfolder": ("mv main/.git .; mv main/* workspace; git add -A; $git commit -qm moved", ".git"),
        "worktree": ("git -C main worktree add -q ../workspace", "main/.git"),
        "submodule": (
            "$git init -q; rmdir workspace;"
            "git -c protocol.file.allow=always submodule -q add ./main workspace",
            ".git/modules/workspace",
        ),
        "bare": ("git clone -q --bare main store; git -C store worktree add -q ../workspace", "store"),
    }[layout]
    ws.person(f"git='{GIT}'; cd ..; {script}")
    return ws, tmp_path / data


@pytest.mark.parametrize("layout", ["subfolder", "worktree", "submodule", "bare"])
def test_undo_covers_what_git_wrote_outside_the_workspace(tmp_path, layout):
    ws, data = laid_out(tmp_path, layout)
    before = ws.picture(), picture(data)
    changes = ws.agent(f"{COMMIT}; git checkout -qb new; git gc -q; echo x > ../beside", traced=True)
    outside = [change for path, change in changes.items() if path != "a"]
    assert outside and all((ws.path / c.path).resolve().is_relative_to(data) for c in outside)
    assert not [change for change in outside if change.meanwhile]
    ws.restart()
    assert ws.checkpoints.undo(1).lost == ()
    assert (ws.picture(), picture(data)) == before
    assert (tmp_path / "beside").exists()


def test_a_commit_in_the_main_checkout_meanwhile_is_the_persons(tmp_path):
    ws, _ = laid_out(tmp_path, "worktree")
    ws.agent(COMMIT, traced=True, meanwhile=f"cd ../main; {MINE}")
    assert ws.checkpoints.undo(1).lost == ()
    assert_sound(ws.path)
    assert git(ws.path, "log", "--format=%s") == "first\n"
    assert git(tmp_path / "main", "log", "--format=%s") == "mine\nfirst\n"


@pytest.mark.parametrize("how", [".git file", "symlink", "symlink above"])
def test_nothing_can_aim_an_undo_at_another_repository(tmp_path, how):
    ws, data = laid_out(tmp_path, "worktree")
    ws.agent(COMMIT, traced=True)
    other = shutil.copytree(tmp_path / "main", tmp_path / "other")
    if how == ".git file":
        (ws.path / ".git").write_text(f"gitdir: {other}/.git/worktrees/workspace\n")
    else:
        replaced = data if how == "symlink" else data.parent
        shutil.rmtree(replaced)
        replaced.symlink_to(other / ".git" if how == "symlink" else other)
    untouched = picture(other)
    ws.restart()
    ws.checkpoints.undo(1, force=True)
    assert (picture(other), ws.read("a")) == (untouched, "1\n")
