"""Reads git's index, because the host never runs git in a workspace."""

import itertools
import os
import re
import stat
import struct
from pathlib import Path
from typing import NamedTuple

from cockpit.system.descriptors import closed_after

_LARGEST_FILE = 256 * 1024**2
_STAT = 40
_EXTENDED = 0x40
_INDEX = re.compile(r"(?:^\.\./(?:.+/)?|\.git/(?:(?:modules|worktrees)/.+/)?)index\Z")
_HASH_SIZES = (20, 32)


class Staged(NamedTuple):
    """An entry without its timestamps and inode."""

    name: bytes
    blob: bytes
    mode: bytes
    flags: bytes


def read_plain_file(path: Path) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    with closed_after(descriptor):
        status = os.fstat(descriptor)
        fits = stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE
        return os.read(descriptor, status.st_size) if fits else b""


def all_index_entries(git_dir: Path, hash_size: int) -> list[Staged]:
    """A split index is put together again. A damaged one has no entries."""
    entries, extensions = _parse(read_plain_file(git_dir / "index"), hash_size)
    if entries is None or not extensions.startswith(b"link"):
        return entries or []
    name = f"sharedindex.{extensions[8 : 8 + hash_size].hex()}"
    shared = _parse(read_plain_file(git_dir / name), hash_size)[0] or []
    try:
        deleted, at = _bitmap(extensions, 8 + hash_size, len(shared))
        replaced, _ = _bitmap(extensions, at, len(shared))
    except struct.error:
        return entries
    for position, entry in zip(sorted(replaced), entries, strict=False):
        shared[position] = entry._replace(name=shared[position].name)
    return [entry for position, entry in enumerate(shared) if position not in deleted] + entries[
        len(replaced) :
    ]


def _bitmap(data: bytes, at: int, limit: int) -> tuple[set[int], int]:
    """The bits below `limit` that are set in one of git's EWAH bitmaps, and where it ends."""
    (count,) = struct.unpack_from(">I", data, at + 4)
    words, bits, position = iter(struct.unpack_from(f">{count}Q", data, at + 8)), set[int](), 0
    for marker in words:
        run = 64 * (marker >> 1 & 0xFFFFFFFF)
        bits.update(range(position, min(position + run, limit)) if marker & 1 else ())
        position += run
        for word in itertools.islice(words, marker >> 33):
            bits.update(position + bit for bit in range(min(64, limit - position)) if word >> bit & 1)
            position += 64
    return bits, at + 12 + 8 * count


def _parse(index: bytes, hash_size: int) -> tuple[list[Staged] | None, bytes]:
    """The entries, and what follows them."""
    try:
        signature, version, count = struct.unpack_from(">4sII", index)
        if signature != b"DIRC" or version not in (2, 3, 4):
            return None, b""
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
                return None, b""
            at = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
            entries.append(
                Staged(name, index[start + _STAT : flags_at], index[start + 24 : start + 28], flags)
            )
    except (struct.error, ValueError, IndexError):
        return None, b""
    return entries, index[at:]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80 and value < 2**32:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1


def is_git_index(path: str) -> bool:
    return path.endswith("/index") and _INDEX.search(path) is not None


def stage_the_same(a: bytes | None, b: bytes | None) -> bool:
    """Tells a refresh of the index, which any `git status` may make, from a change to what is staged."""
    staged = staged_in(a) if a else None
    return staged is not None and b is not None and staged == staged_in(b)


def staged_in(index: bytes) -> list[Staged] | None:
    """None for an index that is damaged, or keeps its entries in a second file."""
    readings = (_parse(index, size) for size in _HASH_SIZES)
    return next(
        (found for found, rest in readings if found is not None and not rest.startswith(b"link")), None
    )
