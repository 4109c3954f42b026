"""Tells a refresh of git's index, which any `git status` may make, from a change to what is staged.

The file is read as data: git never runs on a workspace from the host.
"""

import re

_INDEX = re.compile(r"(?:^|/)\.git/(?:(?:modules|worktrees)/.+/)?index\Z")
_STAT, _OBJECT_NAME, _FLAGS = 40, 20, 2
_EXTENDED = 0x40


def is_git_index(path: str) -> bool:
    return path.endswith("/index") and _INDEX.search(path) is not None


def stage_the_same(a: bytes | None, b: bytes | None) -> bool:
    staged = _staged(a) if a else None
    return staged is not None and b is not None and staged == _staged(b)


def _staged(index: bytes) -> list[bytes] | None:
    """Each entry without its timestamps and inode, or None for a format that is not understood."""
    if index[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3"):
        return None
    entries, at = [], 12
    for _ in range(int.from_bytes(index[8:12])):
        flags = at + _STAT + _OBJECT_NAME
        if flags + _FLAGS >= len(index):
            return None
        name = flags + _FLAGS * (2 if index[flags] & _EXTENDED else 1)
        end = index.find(b"\0", name)
        if end - name != int.from_bytes(index[flags : flags + _FLAGS]) & 0xFFF:
            return None
        mode = index[at + 24 : at + 28]
        entries.append(mode + index[at + _STAT : end])
        at += (end - at + 8) & ~7
    return entries
