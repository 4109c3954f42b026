"""What is known of one path, and of a whole workspace at one moment.

Paths are relative to the workspace and keep undecodable bytes as surrogates. The workspace itself is ".".
"""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import msgspec

ROOT = "."
_LARGEST_PACKED = 2000
"""A larger folder would take too long to unpack for the sake of one name."""


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Stored by position, so a new field goes last and needs a default."""

    mode: int
    size: int = 0
    mtime: int = 0
    inode: int = 0
    uid: int = -1
    gid: int = -1
    content: bytes = b""
    """A file's SHA-256 or a symlink's target. Empty for a file that was not read."""
    unsaved: str = ""
    """Why the contents are not in the store."""
    stamp: int = 0
    """While `lstat` gives the same stamp, the entry still holds. 0 has it read again."""

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def kind(self) -> Literal["file", "folder", "symlink", "other"]:
        if self.is_file:
            return "file"
        return "folder" if self.is_folder else "symlink" if self.is_symlink else "other"

    @property
    def identity(self) -> tuple[int, object]:
        """Equal for two entries that nobody could tell apart."""
        unread = self.is_file and not self.content
        return self.mode, (self.inode, self.size, self.mtime) if unread else self.content


def same_contents(a: Entry, b: Entry) -> bool:
    """Whether the two differ at most in their permissions."""
    if stat.S_IFMT(a.mode) != stat.S_IFMT(b.mode):
        return False
    if a.is_file and not (a.content and b.content):
        return (a.inode, a.size, a.mtime) == (b.inode, b.size, b.mtime)
    return a.content == b.content


def same(a: Entry | None, b: Entry | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.mode == b.mode and same_contents(a, b)


def renames(changes: Iterable[tuple[str, Entry | None, Entry | None]]) -> dict[str, str]:
    """Among `(path, old, new)`, the files with no saved copy that only move: the old path by the new."""
    leaving: dict[object, list[str]] = {}
    arriving: dict[str, object] = {}
    for path, old, new in changes:
        if old and old.is_file and old.unsaved and new is None:
            leaving.setdefault(old.identity, []).append(path)
        elif new and new.is_file and new.unsaved and old is None:
            arriving[path] = new.identity
    return {path: leaving[file].pop() for path, file in arriving.items() if leaving.get(file)}


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.is_folder


def join(folder: str, name: str) -> str:
    return name if folder == ROOT else f"{folder}/{name}"


def split(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder or ROOT, name


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the workspace itself."""
    while path := path.rpartition("/")[0]:
        yield path


def top_down(path: str) -> str:
    """A sort key that puts each folder straight before all that is in it."""
    return "" if path == ROOT else path.replace("/", "\0")


def spell(path: str) -> str:
    """A path as valid Unicode, the way events carry it."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


Updates = Mapping[str, Entry | None]
"""What is now at each path; None for nothing."""


_encode = msgspec.msgpack.Encoder().encode
_unpacked = lru_cache(maxsize=64)(msgspec.msgpack.Decoder(dict[str, Entry]).decode)


class Tree:
    """Immutable. A patched tree shares the folders that did not change."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, Entry] | bytes] = {}
        self._count = 0
        self.unsaved: dict[str, Entry] = {}
        self.fingerprint = 0
        """Follows the paths, modes and contents, but means nothing to another process."""

    def count(self) -> int:
        return self._count

    def get(self, path: str) -> Entry | None:
        folder, name = split(path)
        return self.children(folder).get(name)

    def children(self, folder: str) -> Mapping[str, Entry]:
        entries = self._folders.get(folder) or {}
        return _unpacked(entries) if isinstance(entries, bytes) else entries

    def version_of(self, folder: str) -> object:
        """The same object in a patched tree, unless an entry of that folder has changed."""
        return self._folders.get(folder)

    def updates_to(self, later: "Tree") -> dict[str, Entry | None]:
        folders = (
            f for f in {*self._folders, *later._folders} if self.version_of(f) is not later.version_of(f)
        )
        paths = (join(f, name) for f in folders for name in {*self.children(f), *later.children(f)})
        return {path: later.get(path) for path in paths}

    def items(self) -> Iterator[tuple[str, Entry]]:
        for folder in self._folders:
            yield from ((join(folder, name), entry) for name, entry in self.children(folder).items())

    def below(self, folder: str) -> Iterator[tuple[str, Entry]]:
        waiting = [folder]
        while waiting:
            folder = waiting.pop()
            for name, entry in self.children(folder).items():
                yield (path := join(folder, name)), entry
                if entry.is_folder and path != ROOT:
                    waiting.append(path)

    def patched(self, updates: Iterable[tuple[str, Entry | None]], *, pack: bool = False) -> "Tree":
        """`pack` keeps the changed folders as bytes, which take a fifth of the memory."""
        tree = Tree()
        tree._folders, tree.unsaved = {**self._folders}, {**self.unsaved}
        tree._count, tree.fingerprint = self._count, self.fingerprint
        copied: dict[str, dict[str, Entry]] = {}
        for path, entry in updates:
            folder, name = split(path)
            if (entries := copied.get(folder)) is None:
                entries = tree._folders[folder] = copied[folder] = dict(self.children(folder))
            if old := entries.pop(name, None):
                tree._count -= 1
                tree.fingerprint ^= hash((path, old.identity))
                tree.unsaved.pop(path, None)
            if entry:
                entries[name] = entry
                tree._count += 1
                tree.fingerprint ^= hash((path, entry.identity))
                if entry.unsaved:
                    tree.unsaved[path] = entry
        for folder, entries in copied.items():
            if not entries:
                del tree._folders[folder]
            elif pack and len(entries) <= _LARGEST_PACKED:
                # A name that is not UTF-8 has no place in MessagePack.
                with suppress(UnicodeEncodeError):
                    tree._folders[folder] = _encode(entries)
        return tree
