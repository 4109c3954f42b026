"""Which changes make the host run something later. What git writes by itself runs nothing, and is not one."""

import re
from pathlib import Path

from cockpit.policy.steering import Steering, Steers
from cockpit.protocol.values import Change
from cockpit.workspace.sandbox.git.config import is_harmless
from cockpit.workspace.sandbox.git.host import GitError, settings_in

_NEW_REPOSITORY = re.compile(
    r"core\.(?:repositoryformatversion|bare|symlinks|worktree)|extensions\.(?:objectformat|refstorage)"
    r"|remote\..*\.(?:mirror|promisor|partialclonefilter)"
)
_PLAIN_POINTER = re.compile(r"\.\./\.\.|gitdir: .*/\.git/(?:worktrees|modules)/(?!.*\.\.)[\w./-]+")
"""What `git worktree add` and `git submodule` write."""


def is_git_config(path: str) -> bool:
    return Steering().why(path) is Steers.GIT_CONFIG


def is_harmless_config_change(workspace: Path, old: bytes | None, new: bytes) -> bool:
    """Git reads both versions, so that no spelling can mean one thing here and another there."""
    try:
        before, after = (settings_in(workspace, text) if text else [] for text in (old, new))
    except GitError:
        return False
    # In their order, since the last of two settings wins.
    before, after = ([each for each in settings if not is_harmless(*each)] for settings in (before, after))
    if old is None:
        return all(_NEW_REPOSITORY.fullmatch(each.key) for each in after)
    # `git submodule deinit` unsets the work tree.
    return after in (before, [each for each in before if each.key != "core.worktree"])


def steering_change(change: Change, steering: Steering) -> Steers | None:
    if change.kind == "folder" or (change.change == "deleted" and not change.preexisting):
        return None
    if change.meanwhile and not change.doubt:
        return None
    if change.change == "deleted" and change.path.endswith("/.git"):  # As by `git submodule deinit`.
        return None
    why = steering.why(change.path, is_link=change.kind == "symlink")
    if why is Steers.GIT_CONFIG and change.group == "git" and is_git_config(change.path):
        return None
    return None if why is Steers.GIT_POINTER and is_plain_pointer(change) else why


def is_plain_pointer(change: Change) -> bool:
    of_git = change.path.rpartition("/")[2] == ".git" or "/worktrees/" in change.path
    added = [line[1:].strip() for line in change.diff.split("\n")[2:] if line.startswith("+")]
    plain = len(added) == change.added == 1 and _PLAIN_POINTER.fullmatch(added[0]) is not None
    return of_git and plain and not change.preexisting
