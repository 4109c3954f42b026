"""The agent's commands do in Cockpit what they do in the user's shell, and undo takes all of it back."""

import re

import pytest

from real.install import fresh, image_with_uv
from real.projects import COMMIT, PROJECTS
from real.user import contents, differences

CASES = [
    (name, start, sandbox)
    for name in PROJECTS
    for sandbox in (("local", "docker") if name == "python" else ("local",))
    for start in ("root", "subfolder", "worktree")
]
LAST_COMMIT = "git log -1 --format='tree %T, parent %P, by %an <%ae> and %cn <%ce>'"
SAME_OUTPUT = ("pnpm store path", "git status --short")
COMPLAINT = re.compile(r"(?i)\bwarn(ing)?\b|read-only|cross-device|different store|recreating")


def complaints(output):
    return {line.strip() for line in output.splitlines() if COMPLAINT.search(line)}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("name", "start", "sandbox"), CASES)
def test_an_agent_builds_tests_edits_and_commits(name, start, sandbox):
    project = PROJECTS[name]
    user = fresh(project)
    top = user.home / "src" / (f"{name}-fix" if start == "worktree" else name)
    folder = top / project.subfolder if start == "subfolder" else top
    commands = [*(project.work_in_subfolder if start == "subfolder" else project.work), *COMMIT]

    plain = [user.attempt(command, folder) for command in commands]
    failed = [result for result in plain if result.code]
    assert len(failed) == 1, f"Only the test of the broken code should fail: {failed}"
    plain_commit = user.run(LAST_COMMIT, top)
    plain_sync = user.run(project.sync, top)

    user = fresh(project)
    image = [f"--image={image_with_uv(user)}"] if sandbox == "docker" else []
    before = contents(user.home)
    confined = user.run_agent(commands, folder, "--mode=auto", f"--sandbox={sandbox}", *image)
    for expected, result in zip(plain, confined, strict=True):
        told = f"{result.command}\n{result.output}"
        assert result.code == expected.code, told
        assert len(complaints(result.output)) <= len(complaints(expected.output)), told
        assert result.findings == [], told
        assert result.command not in SAME_OUTPUT or result.output == expected.output
    assert user.run(LAST_COMMIT, top) == plain_commit

    after = contents(user.home)
    writable = (f"{folder.relative_to(user.home)}/", f"src/{name}/.git/")
    assert [path for path in differences(before, after) if not path.startswith(writable)] == []

    user.run(project.check, top)
    users_own = differences(after, contents(user.home))

    undone = user.cockpit(folder, "undo", "last", "--to=1", "--yes")
    assert undone.returncode == 0, undone.stdout[-2000:] + undone.stderr
    holds_users_own = {path[:end] for path in users_own for end in range(len(path)) if path[end] == "/"}
    left = set(differences(before, contents(user.home))) - set(users_own) - holds_users_own
    assert sorted(left) == []
    assert user.run("git fsck --no-dangling && git status --short", top) == ""

    # Last, because a sync rewrites files that the agent wrote too, and undo would name that as a conflict.
    reverted = user.cockpit(folder, "undo", "last", "--revert", "--yes")
    assert reverted.returncode == 0, reverted.stdout[-2000:] + reverted.stderr
    assert user.run(LAST_COMMIT, top) == plain_commit
    sync = user.run(project.sync, top)
    assert len(complaints(sync)) <= len(complaints(plain_sync)), sync
