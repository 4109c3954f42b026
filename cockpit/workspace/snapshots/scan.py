"""Finds how a workspace differs from a tree, reading only what `lstat` cannot vouch for."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from io import FileIO
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.cursor import GONE, Cursor
from cockpit.workspace.entries import ROOT, Entry, Tree, is_folder, join, same_contents
from cockpit.workspace.snapshots.storage.objects import ObjectStore
from cockpit.workspace.snapshots.storage.pieces import CHUNK
from cockpit.workspace.snapshots.storage.quota import StoreFull

TOO_LARGE = "it is larger than undo_file_size"
UNREADABLE = "it cannot be read"
STORE_FULL = "the checkpoints have reached undo_storage (run `cockpit prune`)"
NOT_STORED = "its copy could not be written (is the disk full?)"
DEVICE = "it is a device"

_SECOND = 10**9
_PROGRESS_EVERY = 200
_PATHS_IN_A_STRING = 1000


class Stopped(CockpitError):
    def __init__(self) -> None:
        super().__init__("It was stopped while the workspace was being saved.")


class _TooLarge(Exception):
    pass


class _Unreadable(Exception):
    pass


def stamp_of(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_mode))


def _settled(status: os.stat_result) -> bool:
    """Whether another write would have to show in the timestamps, which move only once a clock tick."""
    tick = _SECOND // 25 if status.st_ctime_ns % _SECOND else 3 * _SECOND
    return time.time_ns() - status.st_ctime_ns > tick


def bare_entry(status: os.stat_result) -> Entry:
    size = 0 if stat.S_ISDIR(status.st_mode) else status.st_size
    return Entry(status.st_mode, size, status.st_mtime_ns, status.st_ino, status.st_uid, status.st_gid)


class Scope(NamedTuple):
    """Where anything can have changed."""

    names: Mapping[str, Set[str]]
    """By folder. Those on the way to another such folder are among them."""
    whole: Set[str]
    """The folders that must be walked."""
    suffices: Callable[[list[tuple[str, os.stat_result]]], bool]
    """Given the hard links that were found. If not, the whole workspace is walked after all."""


@dataclass
class Scanner:
    cursor: Cursor
    max_file_size: int
    store: ObjectStore | None = None
    """Where to save what is read. Without one, contents are only hashed."""
    excluded: frozenset[str] = frozenset()
    should_stop: Callable[[], bool] = lambda: False
    linked: list[tuple[str, os.stat_result]] = field(default_factory=list)
    """The names that the walk found to have other hard links."""
    scope: Scope | None = None
    """Without one, it looks everywhere."""
    watch: Callable[[str, int], None] | None = None
    """Is told of each folder, with a descriptor, before that is listed."""

    def find_linked(self, tree: Tree) -> None:
        """Walks without reading anything."""
        for _ in self._suspects(tree):
            pass

    def changed_files(self, tree: Tree) -> Iterator[tuple[str, Entry]]:
        """Those that may have, without reading them."""
        for path, _ in list(self._suspects(tree)):
            if (status := self.cursor.lstat(path)) and stat.S_ISREG(status.st_mode):
                yield path, bare_entry(status)

    def updates(
        self, tree: Tree, progress: Callable[[int, int], None] | None = None
    ) -> Iterator[tuple[str, Entry | None]]:
        """Yields a folder before what is in it, so the updates up to any point still make a tree."""
        # As one string for many paths, since at the first walk they are all that there are.
        marked = (f"{listed:d}{path}" for path, listed in self._suspects(tree))
        batches = list(iter(lambda: "\0".join(islice(marked, _PATHS_IN_A_STRING)), ""))
        total = sum(batch.count("\0") + 1 for batch in batches)
        suspects = ((each[1:], each[0] == "1") for batch in batches for each in batch.split("\0"))
        for done, (path, listed) in enumerate(suspects):
            self._check_stop()
            if progress and done % _PROGRESS_EVERY == 0:
                progress(done, total)
            old = tree.get(path)
            new = self.read(path, old, listed=listed)
            if is_folder(old) and not is_folder(new):
                yield from ((inner, None) for inner, _ in tree.below(path))
            if new != old:
                yield path, new
        if progress and total:
            progress(total, total)

    def read(self, path: str, old: Entry | None = None, *, listed: bool = True) -> Entry | None:
        try:
            status = self.cursor.lstat(path)
        except PermissionError:
            return old
        if status is None:
            return None
        entry = bare_entry(status)
        if entry.is_folder:
            return Entry(entry.mode, uid=entry.uid, gid=entry.gid, unsaved="" if listed else UNREADABLE)
        stamp = stamp_of(status) if _settled(status) else 0
        if old and stamp and old.stamp == stamp:
            return old
        try:
            entry = self._with_contents(path, entry, old)
        except _TooLarge:
            entry = replace(entry, unsaved=TOO_LARGE)
        except (OSError, _Unreadable) as error:
            if isinstance(error, OSError) and error.errno in GONE and not self.cursor.lstat(path):
                return None
            # After `chmod 0`, the copy from before still holds.
            if old and old.content and same_contents(old, entry):
                return replace(entry, content=old.content, unsaved=old.unsaved)
            return replace(entry, unsaved=UNREADABLE)
        return replace(entry, stamp=stamp)

    def _suspects(self, tree: Tree) -> Iterator[tuple[str, bool]]:
        """The paths that may have changed, and for a folder whether it could be listed."""
        if self.scope:
            suspects = list(self._walk(tree, self.scope))
            if self.scope.suffices(self.linked):
                return iter(suspects)
            self.scope, self.linked = None, []
        return self._walk(tree, None)

    def _walk(self, tree: Tree, scope: Scope | None) -> Iterator[tuple[str, bool]]:
        waiting = [(ROOT, os.fstat(self.cursor.folder(ROOT)), scope)]
        device = waiting[0][1].st_dev
        if git_data := self.cursor.git_data:
            if (found := self.cursor.lstat(git_data.path)) and stat.S_ISDIR(found.st_mode):
                waiting.append((git_data.path, found, scope))
            else:
                yield git_data.path, False
        while waiting:
            self._check_stop()
            folder, status, scope = waiting.pop()
            old = tree.get(folder)
            if scope and (folder in scope.whole or not old or not old.is_folder or old.unsaved):
                scope = None
            try:
                names = scope.names.get(folder, frozenset()) if scope else None
                differing: list[tuple[str, os.stat_result | None]] | None = self._compare(folder, tree, names)
            except OSError as error:
                if folder == ROOT or error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                    raise
                differing = None
            if differing and status.st_dev != device and not os.fstatvfs(self.cursor.folder(folder)).f_blocks:
                differing = None  # /proc and its like hold no files.
            listed = differing is not None
            if not old or old.mode != status.st_mode or bool(old.unsaved) == listed:
                yield folder, listed
            for name, found in differing or ():
                if (path := join(folder, name)) in self.excluded or path == ROOT:
                    continue
                if found and stat.S_ISDIR(found.st_mode):
                    waiting.append((path, found, scope))
                else:
                    yield path, False

    def _compare(
        self, folder: str, tree: Tree, only: Set[str] | None
    ) -> list[tuple[str, os.stat_result | None]]:
        """A folder's subfolders, and its names that are new, gone or stamped otherwise. The hot loop."""
        descriptor = self.cursor.folder(folder)
        if self.watch and only is None:
            self.watch(folder, descriptor)
        known, names = tree.children(folder), os.listdir(descriptor) if only is None else only
        differing: list[tuple[str, os.stat_result | None]] = []
        lstat, lookup = os.lstat, known.get
        for name in names:
            try:
                status = lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                differing.append((name, None))
                continue
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                self.linked.append((join(folder, name), status))
            old = lookup(name)
            if old is None or old.stamp != stamp_of(status):
                differing.append((name, status))
        if only is None and (differing or len(names) != len(known)):
            differing += [(name, None) for name in known.keys() - names]
        return differing

    def _with_contents(self, path: str, entry: Entry, old: Entry | None) -> Entry:
        if entry.is_symlink:
            folder, name = self.cursor.locate(path)
            return replace(entry, content=os.fsencode(os.readlink(name, dir_fd=folder)))
        if stat.S_ISCHR(entry.mode) or stat.S_ISBLK(entry.mode):
            return replace(entry, unsaved=DEVICE)
        if not entry.is_file:
            return entry
        if entry.size > self.max_file_size:
            raise _TooLarge
        with self.cursor.open(path) as file:
            if self.store is None:
                return self._hashed(file, entry)
            # A large file of the same size may only have been touched, and hashing is quicker than cutting.
            if old and old.size == entry.size > CHUNK:
                hashed = self._hashed(file, entry)
                if self.store.has(hashed.content, hashed.size):
                    return hashed
                file.seek(0)
            try:
                content, size = self.store.add(self._chunks(file, entry.size), entry.size)
            except (StoreFull, OSError) as error:
                file.seek(0)
                why = STORE_FULL if isinstance(error, StoreFull) else NOT_STORED
                hashed = self._hashed(file, entry)
                return hashed if self.store.has(hashed.content, hashed.size) else replace(hashed, unsaved=why)
            return replace(entry, content=content, size=size)

    def _hashed(self, file: FileIO, entry: Entry) -> Entry:
        digest, size = hashlib.sha256(), 0
        for chunk in self._chunks(file, entry.size):
            digest.update(chunk)
            size += len(chunk)
        return replace(entry, content=digest.digest(), size=size)

    def _chunks(self, file: FileIO, expected: int) -> Iterator[bytes]:
        total = 0
        try:
            while chunk := file.read(min(CHUNK, max(expected, total) + 1)):
                self._check_stop()
                if (total := total + len(chunk)) > self.max_file_size:
                    raise _TooLarge
                yield chunk
        except OSError as error:
            raise _Unreadable from error

    def _check_stop(self) -> None:
        if self.should_stop():
            raise Stopped
