"""Finds how a workspace differs from a tree, reading only what `lstat` cannot vouch for."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import FileIO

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
        suspects = list(self._suspects(tree))
        for done, (path, listed) in enumerate(suspects):
            self._check_stop()
            if progress and done % _PROGRESS_EVERY == 0:
                progress(done, len(suspects))
            old = tree.get(path)
            new = self.read(path, old, listed=listed)
            if is_folder(old) and not is_folder(new):
                yield from ((inner, None) for inner, _ in tree.below(path))
            if new != old:
                yield path, new
        if progress and suspects:
            progress(len(suspects), len(suspects))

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
        waiting = [(ROOT, os.fstat(self.cursor.folder(ROOT)))]
        device = waiting[0][1].st_dev
        if git_data := self.cursor.git_data:
            if (found := self.cursor.lstat(git_data.path)) and stat.S_ISDIR(found.st_mode):
                waiting.append((git_data.path, found))
            else:
                yield git_data.path, False
        while waiting:
            self._check_stop()
            folder, status = waiting.pop()
            try:
                differing: list[tuple[str, os.stat_result | None]] | None = self._compare(folder, tree)
            except OSError as error:
                if folder == ROOT or error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                    raise
                differing = None
            if differing and status.st_dev != device and not os.fstatvfs(self.cursor.folder(folder)).f_blocks:
                differing = None  # /proc and its like hold no files.
            old, listed = tree.get(folder), differing is not None
            if not old or old.mode != status.st_mode or bool(old.unsaved) == listed:
                yield folder, listed
            for name, found in differing or ():
                if (path := join(folder, name)) in self.excluded or path == ROOT:
                    continue
                if found and stat.S_ISDIR(found.st_mode):
                    waiting.append((path, found))
                else:
                    yield path, False

    def _compare(self, folder: str, tree: Tree) -> list[tuple[str, os.stat_result | None]]:
        """A folder's subfolders, and its names that are new, gone or stamped otherwise. The hot loop."""
        descriptor = self.cursor.folder(folder)
        known, names = tree.children(folder), os.listdir(descriptor)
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
        if differing or len(names) != len(known):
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
