"""Reads git's index, because the host never runs git in a workspace."""

import hashlib
import os
import stat
import struct
from collections.abc import Iterator
from pathlib import Path

_LARGEST_FILE = 256 * 1024**2


def is_tracked(workspace: Path, relative: str) -> bool:
    """Whether a repository inside the workspace holds content for this path.

    An empty entry does not count: that is what `git add` makes of a masked file.
    """
    path = workspace / relative
    for folder in path.parents[: len(Path(relative).parts)]:
        if git := _git_folder(workspace, folder):
            wanted = os.fsencode(path.relative_to(folder))
            empty = hashlib.new("sha256" if b"= sha256" in _read(git / "config") else "sha1", b"blob 0\0")
            try:
                entries = _entries(_read(git / "index"), empty.digest_size)
                return any(name == wanted and blob != empty.digest() for name, blob in entries)
            except (struct.error, ValueError, IndexError):
                return False
    return False


def _git_folder(workspace: Path, folder: Path) -> Path | None:
    git = folder / ".git"
    if (pointer := _read(git)).startswith(b"gitdir: ") and b"\0" not in pointer:
        git = Path(os.path.normpath(folder / os.fsdecode(pointer[8:].strip())))
    inside = git.is_relative_to(workspace) and os.path.realpath(git) == str(git)
    return git if inside and os.path.isdir(git) else None


def _read(path: Path) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        status = os.fstat(descriptor)
        fits = stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE
        return os.read(descriptor, status.st_size) if fits else b""
    finally:
        os.close(descriptor)


def _entries(index: bytes, hash_size: int) -> Iterator[tuple[bytes, bytes]]:
    signature, version, count = struct.unpack_from(">4sII", index)
    at, name = 12, b""
    for _ in range(count if signature == b"DIRC" else 0):
        start, flags_at = at, at + 40 + hash_size
        extended = index[flags_at] & 0x40
        at = flags_at + (4 if extended else 2)
        prefix = b""
        if version == 4:
            dropped, at = _varint(index, at)
            prefix = name[: len(name) - dropped]
        end = index.index(b"\0", at)
        name = prefix + index[at:end]
        at = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        yield name, index[start + 40 : flags_at]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80 and value < 2**32:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1
