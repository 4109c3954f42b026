"""Keeps a command from changing a file outside the workspace through a hard link.

A mount cannot: both names are the same file. So a file with more links than it has names in the workspace
is swapped for a copy of itself. Names that share a file inside the workspace share the copy.
"""

import errno
import fcntl
import hashlib
import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError
from cockpit.state import wording
from cockpit.workspace.cursor import GONE, Cursor
from cockpit.workspace.entries import Entry, Tree, join, spell, split
from cockpit.workspace.snapshots import disk
from cockpit.workspace.snapshots.open_files import is_open_for_writing
from cockpit.workspace.snapshots.scan import Stopped, stamp_of
from cockpit.workspace.snapshots.storage.pieces import CHUNK, write_with_holes

Named = tuple[str, os.stat_result]

_PREFIX = ".cockpit-copy-"
_PATIENCE = 2.0
_TICK_NS = 20_000_000


class StillLinked(CockpitError):
    def __init__(self, path: str, why: str) -> None:
        super().__init__(
            f"{spell(path)} is a hard link to a file outside the workspace, which a command could change "
            f"through it. It cannot be given a copy of its own, as {why}. Put that right, or replace the "
            "link with a copy."
        )


class _Busy(Exception):
    """Somebody is writing or replacing the file."""


def leading_outside(linked: Iterable[Named]) -> list[list[Named]]:
    """The names of each file that also has one elsewhere."""
    files: dict[tuple[int, int], list[Named]] = {}
    for named in linked:
        files.setdefault((named[1].st_dev, named[1].st_ino), []).append(named)
    return [names for names in files.values() if names[0][1].st_nlink > len(names)]


class Separator:
    """Copies are made in Cockpit's own folder where that is on the same mount, so that a kill leaves nothing
    in the workspace. Elsewhere a note says where the copy is, and the next walk clears it away."""

    def __init__(self, cursor: Cursor, root: Path, workspace: Path, should_stop: Callable[[], bool]) -> None:
        self.count = 0
        self.insists = True
        """Otherwise it neither waits nor raises for a file that cannot be copied."""
        self._cursor = cursor
        self._should_stop = should_stop
        self._own = root / "copies" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:32]
        self._lock = self._own.with_suffix(".lock")
        self._name = _PREFIX + secrets.token_hex(4)
        self._noted = ""
        self._other_mounts: set[int] = set()
        self._cannot_clone: set[int] = set()
        self._no_leases: set[int] = set()
        self._to_copy: dict[int, int] = {}

    def separate(self, files: list[list[Named]], tree: Tree) -> Iterator[tuple[str, Entry]]:
        """Yields the tree's entries as they are afterwards, so that the swap is nobody's change."""
        files = [names for names in files if self._could_be_changed(*names[0])]
        if not files:
            return
        for (_, status), *_ in files:
            self._to_copy[status.st_dev] = self._to_copy.get(status.st_dev, 0) + status.st_blocks * 512
        self._own.parent.mkdir(mode=0o700, exist_ok=True)
        with disk.locked(self._lock, fcntl.LOCK_EX):
            self._clear()
            self._own.mkdir(mode=0o700)
            own = os.open(self._own, os.O_RDONLY | os.O_DIRECTORY)
            try:
                for names in files:
                    yield from self._with_patience([path for path, _ in names], tree, own)
                    self._to_copy[names[0][1].st_dev] -= names[0][1].st_blocks * 512
            finally:
                os.close(own)
                self._clear()

    def clear_leftovers(self) -> None:
        """Of a process that was killed. Before a walk, which would take them for somebody's files."""
        if self._own.exists():
            with suppress(OSError), disk.locked(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                self._clear()

    def _could_be_changed(self, path: str, status: os.stat_result) -> bool:
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return False
        if os.geteuid() in (0, status.st_uid):
            return True
        with suppress(OSError):
            folder, name = self._cursor.locate(path)
            return stat.S_ISREG(status.st_mode) and os.access(name, os.W_OK, dir_fd=folder)
        return False

    def _with_patience(self, paths: list[str], tree: Tree, own: int) -> Iterator[tuple[str, Entry]]:
        deadline = time.monotonic() + _PATIENCE
        while True:
            if self._should_stop():
                raise Stopped
            try:
                present = [(path, status) for path in paths if (status := self._cursor.lstat(path))]
                for names in leading_outside(each for each in present if self._could_be_changed(*each)):
                    yield from self._replace(names, tree, own)
                return
            except (_Busy, OSError) as error:
                if getattr(error, "errno", 0) == errno.EXDEV and time.monotonic() < deadline:
                    continue
                if not self.insists:
                    return
                if isinstance(error, OSError) and error.errno not in GONE:
                    raise StillLinked(paths[0], self._cause(paths[0], error)) from error
                if time.monotonic() > deadline:
                    raise StillLinked(paths[0], "a program has it open for writing") from error
            time.sleep(0.02)

    def _replace(self, names: list[Named], tree: Tree, own: int) -> Iterator[tuple[str, Entry]]:
        path, old = names[0]
        # Within one tick of the clock, another write might leave the date as it is.
        if 0 <= time.time_ns() - old.st_mtime_ns < _TICK_NS:
            raise _Busy
        with ExitStack() as held:
            if not self._is_on_our_mount(old.st_dev, own):
                own = os.dup(self._cursor.locate(path)[0])
                held.callback(os.close, own)
                self._note(join(split(path)[0], self._name))
            held.callback(_remove, own, self._name)
            source = self._copy(path, old, own, held) if stat.S_ISREG(old.st_mode) else None
            if source is None:
                self._copy_symlink(path, old, own)
            copy = os.lstat(self._name, dir_fd=own)
            for index, (name, _) in enumerate(names):
                if index:
                    folder, first = self._cursor.locate(path)
                    os.link(first, self._name, src_dir_fd=folder, dst_dir_fd=own, follow_symlinks=False)
                    if not _same_version(os.lstat(self._name, dir_fd=own), copy):
                        raise _Busy
                self._swap(name, old, own, source)
                self.count += 1
        for name, _ in names:
            entry, new = tree.get(name), self._cursor.lstat(name)
            if entry and new and entry.inode == old.st_ino and _same_version(new, copy):
                # The copy's date is old, so any write to it shows, however soon it comes.
                holds = entry.stamp == stamp_of(old)
                yield name, replace(entry, inode=new.st_ino, stamp=stamp_of(new) if holds else 0)

    def _is_on_our_mount(self, device: int, own: int) -> bool:
        return device not in self._other_mounts and os.fstat(own).st_dev == device

    def _copy(self, path: str, old: os.stat_result, place: int, held: ExitStack) -> int:
        """Returns the original, open."""
        source = held.enter_context(self._cursor.open(path))
        if not _same_version(os.fstat(source.fileno()), old) or self._has_writer(
            source.fileno(), place, old.st_dev
        ):
            raise _Busy
        with open(
            os.open(self._name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=place), "wb"
        ) as copy:
            if not self._clone(source.fileno(), copy.fileno(), old.st_dev):
                write_with_holes(copy, iter(partial(self._read, source.fileno(), old.st_size + 1), b""))
                copy.flush()
            os.fchown(copy.fileno(), old.st_uid, old.st_gid)
            disk.copy_attributes(source.fileno(), copy.fileno())
            os.fchmod(copy.fileno(), stat.S_IMODE(old.st_mode))
            os.utime(copy.fileno(), ns=(old.st_atime_ns, old.st_mtime_ns))
        return source.fileno()

    def _has_writer(self, source: int, place: int, device: int) -> bool:
        """Its later writes would miss the copy."""
        if device in self._no_leases or not is_open_for_writing(source):
            return False
        # NFS says so of any file, even a new one that nobody can be writing.
        new = os.open(self._name, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=place)
        if is_open_for_writing(new):
            self._no_leases.add(device)
        os.close(new)
        _remove(place, self._name)
        return device not in self._no_leases

    def _read(self, source: int, at_most: int) -> bytes:
        if self._should_stop():
            raise Stopped
        return os.read(source, min(CHUNK, at_most))

    def _clone(self, source: int, copy: int, device: int) -> bool:
        if device in self._cannot_clone:
            return False
        if disk.clone(source, copy):
            return True
        # Found out before the first copy, and not by filling the disk.
        if (room := disk.spare_room(copy)) is not None and self._to_copy.get(device, 0) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._cannot_clone.add(device)
        return False

    def _copy_symlink(self, path: str, old: os.stat_result, place: int) -> None:
        folder, name = self._cursor.locate(path)
        os.symlink(os.readlink(name, dir_fd=folder), self._name, dir_fd=place)
        os.chown(self._name, old.st_uid, old.st_gid, dir_fd=place, follow_symlinks=False)
        os.utime(self._name, ns=(old.st_atime_ns, old.st_mtime_ns), dir_fd=place, follow_symlinks=False)

    def _swap(self, path: str, old: os.stat_result, place: int, source: int | None) -> None:
        """What comes out is looked at, and goes back if the person has saved it since it was copied."""
        folder, name = self._cursor.locate(path)
        if not _same_version(os.lstat(name, dir_fd=folder), old):
            raise _Busy
        try:
            if not disk.exchange(place, self._name, folder, name):
                os.rename(self._name, name, src_dir_fd=place, dst_dir_fd=folder)
                return
        except OSError as error:
            if error.errno == errno.EXDEV:
                self._other_mounts.add(old.st_dev)
            raise
        written = source is not None and old.st_dev not in self._no_leases and is_open_for_writing(source)
        if written or not _same_version(os.lstat(self._name, dir_fd=place), old):
            disk.exchange(place, self._name, folder, name)
            raise _Busy
        os.unlink(self._name, dir_fd=place)

    def _cause(self, path: str, error: OSError) -> str:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"the disk has no room for {wording.size(sum(self._to_copy.values()))} of copies"
        if error.errno == errno.EPERM:
            return "it belongs to another user or group"
        with suppress(OSError):
            if not os.access(".", os.W_OK, dir_fd=self._cursor.locate(path)[0]):
                return "its folder is read-only"
        return "it cannot be read" if error.errno == errno.EACCES else f"of an error: {error.strerror}"

    def _note(self, path: str) -> None:
        if path != self._noted:
            (self._own / "note").write_bytes(os.fsencode(path))
            self._noted = path

    def _clear(self) -> None:
        if not self._own.exists():
            return
        note = self._own / "note"
        path = os.fsdecode(note.read_bytes()) if note.exists() else ""
        if split(path)[1].startswith(_PREFIX) and self._cursor.lstat(path):
            _remove(*self._cursor.locate(path))
        shutil.rmtree(self._own)
        self._noted = ""


def _same_version(a: os.stat_result, b: os.stat_result) -> bool:
    """Not by the time of change, which a rename moves."""
    return (a.st_ino, a.st_size, a.st_mtime_ns, a.st_mode) == (b.st_ino, b.st_size, b.st_mtime_ns, b.st_mode)


def _remove(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
