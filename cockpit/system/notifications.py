"""Hears from the kernel which names in a tree of folders have changed, so that nobody need walk it.

Whenever it cannot vouch for having heard everything, it has no news to give, and the caller walks.
"""

import errno
import os
import struct
import sys
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cockpit.system.mounts import mount_points

_MODIFIED, _ATTRIBUTES, _CLOSED_AFTER_WRITING, _MOVED_OUT, _MOVED_IN, _MADE, _DELETED = (
    2,
    4,
    8,
    64,
    128,
    256,
    512,
)
NAMES = _ATTRIBUTES | _MOVED_OUT | _MOVED_IN | _MADE | _DELETED
CONTENTS = NAMES | _MODIFIED | _CLOSED_AFTER_WRITING
_UNMOUNTED, _OVERFLOWED, _WATCH_ENDED, _ONLY_FOLDERS, _IS_FOLDER = 0x2000, 0x4000, 0x8000, 1 << 24, 1 << 30
_EVENT = struct.Struct("iIII")
_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
"""On any other, such as NFS or a virtual machine's share, a change may be made where nobody hears it."""
_MOST_NAMES = 100_000
_SHARE_OF_WATCHES = 4
"""They are counted for each user, and the person's editor needs some too."""


class News(NamedTuple):
    names: dict[str, set[str]]
    """By folder."""
    fresh: set[tuple[str, str]]
    """Of those, the folders under which anything may be new."""


class Notifications:
    """Folders go by any name that the caller likes. One thread at a time may `watch` and `settle`."""

    def __init__(self, tops: Sequence[Path], events: int) -> None:
        self._tops, self._events = tops, events
        self._lock = threading.Lock()
        self._descriptor = -1
        self._close: Any = lambda: None
        self._has_given_up = sys.platform != "linux"
        self._folders: dict[int, str] = {}
        self._changed: dict[tuple[str, str], int] = {}
        self._fresh: dict[tuple[str, str], int] = {}
        """These two hold the `mark` from which each was known."""
        self._mark = 0
        self._lost: int | None = 0
        """The mark from which something has been missed."""
        self._setting: object = None

    @property
    def is_watching(self) -> bool:
        return self._descriptor >= 0

    def mark(self) -> int:
        """Takes in what has happened so far. Call it before a walk, and often, to keep the queue short."""
        with self._lock:
            self._mark += 1
            if not self._has_given_up and (setting := _setting_of(self._tops)) != self._setting:
                self._setting, self._lost = setting, self._mark
            with suppress(BlockingIOError):
                while self.is_watching:
                    self._take(os.read(self._descriptor, 1 << 16))
            return self._mark

    def news(self) -> News | None:
        """All that was not settled, as of the last `mark`."""
        with self._lock:
            if self._lost is not None or not self.is_watching:
                return None
            news = News({}, set(self._fresh))
            for folder, name in self._changed:
                news.names.setdefault(folder, set()).add(name)
            return news

    def watch(self, folder: str, path: str) -> None:
        """Before the folder is listed."""
        with self._lock:
            if self._has_given_up or not self._setting:
                return
            if not self.is_watching:
                self._descriptor = _libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
                if not self.is_watching:
                    return self._give_up()
                self._close = weakref.finalize(self, os.close, self._descriptor)
            number = _libc().inotify_add_watch(
                self._descriptor, os.fsencode(path), self._events | _ONLY_FOLDERS
            )
            if number >= 0:
                self._folders[number] = folder
            # A folder that is gone or shut cannot be listed either, and its parent tells when that changes.
            is_harmless = number >= 0 or _errno() in (errno.ENOENT, errno.ENOTDIR, errno.EACCES)
            if not is_harmless or len(self._folders) > _most_watches():
                self._give_up()

    def settle(self, mark: int, *, walked: bool) -> None:
        """Says that all up to the mark is dealt with. `walked`: by watching and listing every folder."""
        with self._lock:
            self._changed = {key: at for key, at in self._changed.items() if at > mark}
            self._fresh = {key: at for key, at in self._fresh.items() if at > mark}
            if walked and self._setting and self._lost is not None and self._lost <= mark:
                self._lost = None

    def lose(self) -> None:
        with self._lock:
            self._lost = self._mark + 1

    def close(self) -> None:
        with self._lock:
            self._give_up()

    def _give_up(self) -> None:
        self._close()
        self._descriptor, self._has_given_up = -1, True
        self._folders, self._changed, self._fresh = {}, {}, {}

    def _take(self, data: bytes) -> None:
        at = 0
        while at < len(data):
            number, kind, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            if kind & (_OVERFLOWED | _UNMOUNTED) or len(self._changed) > _MOST_NAMES:
                self._lost, self._changed, self._fresh = self._mark, {}, {}
            elif kind & _WATCH_ENDED:
                self._folders.pop(number, None)
            elif length and (folder := self._folders.get(number)) is not None:
                key = folder, os.fsdecode(data[at - length : at].rstrip(b"\0"))
                self._changed[key] = self._mark
                if kind & _IS_FOLDER:
                    self._fresh[key] = self._mark


def _setting_of(tops: Sequence[Path]) -> object:
    """Which folders the tops are, or None if not all of their changes would be heard of."""
    points, setting = mount_points(), []
    for top in map(os.path.realpath, tops):
        around = [point for point in points if f"{top}/".startswith(f"{point.target.rstrip('/')}/")]
        nearest = max(reversed(around), key=lambda point: len(point.target), default=None)
        if not nearest or nearest.kind not in _LOCAL or any(p.target.startswith(f"{top}/") for p in points):
            return None
        try:
            status = os.stat(top)
        except OSError:
            return None
        setting.append((status.st_dev, status.st_ino, status.st_mode))
    return setting


@cache
def _most_watches() -> int:
    with suppress(OSError, ValueError):
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes()) // _SHARE_OF_WATCHES
    return 0


@cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def _errno() -> int:
    import ctypes

    return ctypes.get_errno()
