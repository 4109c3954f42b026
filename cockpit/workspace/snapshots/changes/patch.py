"""One path's change in git's patch format, byte for byte, so that `git apply` takes it either way."""

import base64
import hashlib
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator

from cockpit.workspace.entries import Entry, same_contents
from cockpit.workspace.snapshots.changes.diffs import diff_rows, split_lines
from cockpit.workspace.snapshots.storage.objects import IN_MEMORY

Chunks = Callable[[Entry], Iterable[bytes]]

_NEEDS_QUOTING = re.compile(rb'["\\]|[^ -~]')
_ESCAPES = {b'"': b'\\"', b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n"}
_LINE_LENGTHS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
"""A line of a binary patch starts with the letter for how many bytes it holds."""


def git_mode(entry: Entry | None) -> int:
    """0 for what git does not track."""
    if entry and entry.is_file:
        return stat.S_IFREG | (0o755 if entry.mode & stat.S_IXUSR else 0o644)
    return stat.S_IFLNK if entry and entry.is_symlink else 0


def patch_of(path: str, old: Entry | None, new: Entry | None, chunks: Chunks) -> bytes:
    """Raises OSError if contents that it needs are not saved."""
    old, new = (entry if git_mode(entry) else None for entry in (old, new))
    if old and new and old.is_symlink != new.is_symlink:
        return patch_of(path, old, None, chunks) + patch_of(path, None, new, chunks)
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = b"diff --git %s %s\n%s" % (a, b, modes := _modes(git_mode(old), git_mode(new)))
    if old is new or (old and new and same_contents(old, new)):
        return header if modes else b""

    def contents(entry: Entry | None) -> Iterable[bytes]:
        return () if entry is None else [entry.content] if entry.is_symlink else chunks(entry)

    ids = tuple(_blob_id(entry, contents(entry)) for entry in (old, new))
    header += b"index %s..%s" % ids + (b"\n" if modes else b" %o\n" % git_mode(new))
    if all(_size(entry) <= IN_MEMORY for entry in (old, new)):
        before, after = b"".join(contents(old)), b"".join(contents(new))
        if before == after:
            return header
        if b"\0" not in before and b"\0" not in after:
            names = _label(a if old else b"/dev/null"), _label(b if new else b"/dev/null")
            return header + b"--- %s\n+++ %s\n" % names + b"".join(_hunks(before, after))
    literals = (line for entry in (new, old) for line in _literal(_size(entry), contents(entry)))
    return header + b"GIT binary patch\n" + b"".join(literals)


def _quoted(name: str) -> bytes:
    plain = os.fsencode(name)
    escaped = _NEEDS_QUOTING.sub(lambda match: _ESCAPES.get(match[0]) or b"\\%03o" % ord(match[0]), plain)
    return plain if escaped == plain else b'"%s"' % escaped


def _label(name: bytes) -> bytes:
    return name + b"\t" * (b" " in name)


def _modes(old: int, new: int) -> bytes:
    if old == new:
        return b""
    if old and new:
        return b"old mode %o\nnew mode %o\n" % (old, new)
    return b"deleted file mode %o\n" % old if old else b"new file mode %o\n" % new


def _size(entry: Entry | None) -> int:
    return 0 if entry is None else len(entry.content) if entry.is_symlink else entry.size


def _blob_id(entry: Entry | None, contents: Iterable[bytes]) -> bytes:
    digest = hashlib.sha1(b"blob %d\0" % _size(entry), usedforsecurity=False)
    for chunk in contents:
        digest.update(chunk)
    return digest.hexdigest().encode() if entry else b"0" * 40


def _hunks(old: bytes, new: bytes) -> Iterator[bytes]:
    for sign, line in diff_rows(split_lines(old), split_lines(new)):
        yield sign.encode() + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _literal(size: int, contents: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj()
    packed = b"".join([*map(compressor.compress, contents), compressor.flush()])
    yield b"literal %d\n" % size
    for start in range(0, len(packed), len(_LINE_LENGTHS)):
        piece = packed[start : start + len(_LINE_LENGTHS)]
        yield b"%c%s\n" % (_LINE_LENGTHS[len(piece) - 1], base64.b85encode(piece, pad=True))
    yield b"\n"
