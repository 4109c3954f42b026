"""Finds the git repository that a workspace belongs to, by reading files. Blocks.

A command can write a `.git` file, and one can come in an archive. So a pointer that leads out of the
workspace is believed only if the folder that it names points back.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from cockpit.system.paths import data_dir
from cockpit.workspace.sandbox.git_index import read_plain_file

_LONGEST_NAME = 250
_HEAD = re.compile(rb"ref:\s*(?:refs/heads/)?(\S+)|([0-9a-f]{40}|[0-9a-f]{64})")
_IN_A_REFTABLE = b".invalid"
"""Such a repository keeps its real HEAD in a binary table."""
_WORKTREE_SETTING = re.compile(rb'(?im)^\s*worktree\s*=\s*"?(.+?)"?\s*$')


@dataclass(frozen=True)
class Repository:
    top: Path
    """The root of the working tree: the workspace, or a folder above it."""
    git_dir: Path
    common_dir: Path
    """Holds the objects, references and config. In a linked worktree, `git_dir` lies inside it."""


def repository_of(workspace: Path) -> Repository | None:
    """`workspace` is a real path, and so are those in the result."""
    home, data = Path.home().resolve(), data_dir().resolve()
    for top in (workspace, *workspace.parents):
        # A home folder that is kept in git is not the project, and nor is what lies around Cockpit's copies.
        if top != workspace and (home.is_relative_to(top) or top == data):
            return None
        if os.path.lexists(top / ".git"):
            return _repository_at(top, workspace)
    return None


def read_branch(workspace: Path) -> tuple[str, bool]:
    """The branch or the short commit, and whether HEAD is detached. Git would run the workspace's config."""
    repository = repository_of(workspace)
    head = repository and _HEAD.fullmatch(read_plain_file(repository.git_dir / "HEAD").strip())
    if not head or head[1] == _IN_A_REFTABLE:
        return "", False
    return (
        (head[1][:_LONGEST_NAME].decode(errors="replace"), False) if head[1] else (head[2][:7].decode(), True)
    )


def git_data_outside(workspace: Path) -> Path | None:
    """The one folder outside the workspace that git writes to, if there is one."""
    repository = repository_of(workspace)
    return (
        repository.common_dir if repository and not repository.common_dir.is_relative_to(workspace) else None
    )


def pointed_to(top: Path) -> Path | None:
    """Where `top/.git` leads, believed or not."""
    entry = top / ".git"
    if entry.is_dir():
        return entry.resolve()
    pointer = read_plain_file(entry)
    return _resolved(top, pointer.removeprefix(b"gitdir: ")) if pointer.startswith(b"gitdir: ") else None


def _repository_at(top: Path, workspace: Path) -> Repository | None:
    git_dir = pointed_to(top)
    if git_dir is None or not os.path.lexists(git_dir / "HEAD"):
        return None
    if git_dir.parent.name == "worktrees" and worktree_of(git_dir) == top:
        return Repository(top, git_dir, git_dir.parent.parent)
    is_own = git_dir.is_relative_to(workspace) or git_dir == top / ".git"
    if is_own or checkout_of(git_dir) == top:
        return Repository(top, git_dir, git_dir)
    return None


def checkout_of(git_dir: Path) -> Path | None:
    """The working tree that its config names, as a submodule's does."""
    named = _WORKTREE_SETTING.search(read_plain_file(git_dir / "config"))
    return _resolved(git_dir, named[1]) if named else None


def worktree_of(git_dir: Path) -> Path | None:
    """The linked worktree that this folder of `.git/worktrees` says it belongs to."""
    pointer = _resolved(git_dir, read_plain_file(git_dir / "gitdir"))
    return pointer.parent if pointer and pointer.name == ".git" else None


def _resolved(folder: Path, written: bytes) -> Path | None:
    name = written.rstrip(b"\r\n")
    return Path(os.path.realpath(folder / os.fsdecode(name))) if name and b"\0" not in name else None
