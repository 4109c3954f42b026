"""Tells a refresh of git's index, which any `git status` may make, from a change to what is staged.

The file is read as data: git never runs on a workspace from the host.
"""

import re

from cockpit.workspace.sandbox.git_index import Staged, index_entries

_INDEX = re.compile(r"(?:^\.\./(?:.+/)?|\.git/(?:(?:modules|worktrees)/.+/)?)index\Z")
_HASH_SIZES = (20, 32)


def is_git_index(path: str) -> bool:
    return path.endswith("/index") and _INDEX.search(path) is not None


def stage_the_same(a: bytes | None, b: bytes | None) -> bool:
    staged = staged_in(a) if a else None
    return staged is not None and b is not None and staged == staged_in(b)


def staged_in(index: bytes) -> list[Staged] | None:
    readings = (index_entries(index, size) for size in _HASH_SIZES)
    return next((entries for entries in readings if entries is not None), None)
