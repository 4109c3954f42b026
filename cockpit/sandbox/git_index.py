"""Reads git's index, because the host never runs git in a workspace."""

import hashlib
import os
import stat
import struct
from pathlib import Path
from typing import NamedTuple

_LARGEST_FILE = 256 * 1024**2
_STAT = 40
_EXTENDED = 0x40


class Staged(NamedTuple):
    """An entry without its timestamps and inode."""

    name: bytes
    blob: bytes
    mode: bytes
    flags: bytes


def is_tracked(workspace: Path, relative: str) -> bool:
    """Whether a repository inside the workspace holds content for this path.

    An empty entry does not count: that is what `git add` makes of a masked file.
    """
    path = workspace / relative
    for folder in path.parents[: len(Path(relative).parts)]:
        if git := _git_folder(workspace, folder):
            wanted = os.fsencode(path.relative_to(folder))
            empty = hashlib.new(
                "sha256" if b"= sha256" in read_plain_file(git / "config") else "sha1", b"blob 0\0"
            )
            entries = index_entries(read_plain_file(git / "index"), empty.digest_size) or ()
            return any(entry.name == wanted and entry.blob != empty.digest() for entry in entries)
    return False


def _git_folder(workspace: Path, folder: Path) -> Path | None:
    git = folder / ".git"
    if (pointer := read_plain_file(git)).startswith(b"gitdir: ") and b"\0" not in pointer:
        git = Path(os.path.normpath(folder / os.fsdecode(pointer[8:].strip())))
    inside = git.is_relative_to(workspace) and os.path.realpath(git) == str(git)
    return git if inside and os.path.isdir(git) else None


def read_plain_file(path: Path) -> bytes:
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


def index_entries(index: bytes, hash_size: int) -> list[Staged] | None:
    """None for an index that is damaged, has names of another size, or keeps its entries in a second file."""
    try:
        signature, version, count = struct.unpack_from(">4sII", index)
        if signature != b"DIRC" or version not in (2, 3, 4):
            return None
        entries, at, name = [], 12, b""
        for _ in range(count):
            start, flags_at = at, at + _STAT + hash_size
            at = flags_at + (4 if index[flags_at] & _EXTENDED else 2)
            flags, prefix = index[flags_at:at], b""
            if version == 4:
                dropped, at = _varint(index, at)
                prefix = name[: len(name) - dropped]
            end = index.index(b"\0", at)
            name = prefix + index[at:end]
            if min(len(name), 0xFFF) != int.from_bytes(flags[:2]) & 0xFFF:
                return None
            at = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
            entries.append(
                Staged(name, index[start + _STAT : flags_at], index[start + 24 : start + 28], flags)
            )
    except (struct.error, ValueError, IndexError):
        return None
    return None if index[at : at + 4] == b"link" else entries


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80 and value < 2**32:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1
