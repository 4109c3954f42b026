"""`--copy` and `cockpit apply`, on real repositories."""

import subprocess
from pathlib import Path

import pytest

from tests.support.programs import needs

pytestmark = needs("git")
LINES = "".join(f"line {n}\n" for n in range(1, 21))


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def contents(folder):
    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(p.relative_to(folder)): (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in paths}


@pytest.fixture
def on_a_copy(cockpit, script, workspace):
    for name in ("a.txt", "b.txt", "gone.txt", "dir/c.txt"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(LINES)
    shell(
        "git init -q; git config user.name A; git config user.email a@b.c; git add .; git commit -qm 1",
        workspace,
    )

    def run(*commands, mode="auto"):
        before = contents(workspace)
        ran = cockpit("run", "Go", "--copy", "--json", "--mode", mode, *script(*commands))
        assert ran.code == 0 and contents(workspace) == before, ran
        started = ran.records[0]
        assert started["copy_of"] == str(workspace) != started["workspace"]
        return started["session"], Path(started["workspace"])

    return run


def test_work_is_merged_with_the_persons_and_can_be_taken_back(cockpit, workspace, on_a_copy):
    work = "sed -i s/'line 2$'/two/ a.txt; rm gone.txt; chmod +x b.txt; "
    work += "mkdir -p n/m; echo new > n/m/f; ln -s a.txt l"
    id, copy = on_a_copy(work, "git commit -qam agent", "mkdir __pycache__; touch __pycache__/x.pyc")
    shell("sed -i s/'line 19'/nineteen/ a.txt b.txt; git commit -qam mine; echo mine > own", workspace)
    (copy / "dir/c.txt").write_text("edited by hand in the copy\n")
    before, head = contents(workspace), shell("git rev-parse HEAD", workspace)

    ran = cockpit("apply", id)
    assert ran.code == 0 and "deleted   gone.txt" in ran.out and "Commits stay in the copy" in ran.out, ran
    assert (workspace / "a.txt").read_text() == LINES.replace("line 2\n", "two\n").replace(
        "line 19", "nineteen"
    )
    assert shell("git rev-parse HEAD; git fsck", workspace) == head
    status = shell("git status --short", workspace).splitlines()
    assert status == [" M a.txt", " M b.txt", " M dir/c.txt", " D gone.txt", "?? l", "?? n/", "?? own"]
    assert "has all of it already" in cockpit("apply", id).out
    assert cockpit("verify").code == cockpit("prune").code == 0

    assert cockpit("apply", id, "--revert").code == 0 and contents(workspace) == before
    assert cockpit("apply", id, "--revert").refused(1, "nothing to take back")
    assert cockpit("apply", id).code == 0 and (workspace / "n/m/f").exists()
    assert cockpit("resume", "last").refused(2, f"Its agent is in session {id}")
    assert cockpit("undo", "last", "--to", "1", "--yes").code == 0 and contents(workspace) == before


@pytest.mark.parametrize(
    ("agents", "persons", "named"),
    [
        ("sed -i s/'line 5'/x/ a.txt", "sed -i s/'line 5'/y/ a.txt", "a.txt (changed in the same place"),
        ("rm a.txt", "echo more >> a.txt", "a.txt (deleted in the copy"),
        ("echo more >> a.txt", "rm a.txt", "a.txt (changed in the copy"),
        ("echo 1 > new", "echo 2 > new", "new (made on both sides"),
        ("printf 'a\\0' > a.txt", "printf 'b\\0' > a.txt", "a.txt"),
        ("echo 1 > dir/new", "rm -r dir; mkdir ../outside; ln -s ../outside dir", "dir"),
    ],
)
def test_a_conflict_changes_nothing_and_names_the_files(
    cockpit, workspace, on_a_copy, agents, persons, named
):
    id, _ = on_a_copy(f"{agents}; echo fine >> b.txt")
    shell(persons, workspace)
    before = contents(workspace)
    assert cockpit("apply", id).refused(1, f"conflict in {named}")
    assert contents(workspace) == before and not list(workspace.parent.glob("outside/*"))
    assert len(cockpit("sessions", "--json").records) == 1


def test_two_agents_come_back_in_turn_and_later_work_follows(cockpit, workspace, on_a_copy):
    first, copy = on_a_copy("sed -i s/'line 1$'/first/ a.txt")
    second, _ = on_a_copy("sed -i s/'line 20'/second/ a.txt")
    assert cockpit("apply", first).code == cockpit("apply", second).code == 0
    shell("sed -i s/first/again/ a.txt", copy)
    assert cockpit("apply", first).code == 0
    lines = (workspace / "a.txt").read_text().splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("again", "second", 20)


def test_what_review_discarded_does_not_come_back(cockpit, workspace, on_a_copy):
    (workspace / "notes.txt").write_text("mine\n")
    id, _ = on_a_copy("echo lost > notes.txt", "echo more >> notes.txt", mode="review")
    assert cockpit("apply", id).code == 0 and (workspace / "notes.txt").read_text() == "mine\nmore\n"


def test_a_secret_from_the_copy_is_applied_and_never_shown(cockpit, workspace, on_a_copy):
    id, copy = on_a_copy("echo more >> a.txt")
    (copy / ".env").write_text("KEY=hunter2\n")
    assert cockpit("apply", id).code == 0 and (workspace / ".env").read_text() == "KEY=hunter2\n"
    shown = cockpit("diff", "last").out + cockpit("export", "last", "--format", "events").out
    assert "+more" in shown and "hunter2" not in shown


def test_a_session_that_had_no_copy_says_so(cockpit, script):
    assert cockpit("run", "Go", *script("true")).code == 0
    assert cockpit("apply", "last").refused(2, "did not run on a copy")
