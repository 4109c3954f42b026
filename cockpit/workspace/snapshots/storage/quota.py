"""How much the store may still take: the `undo_storage` that all processes share, and the disk's reserve."""

import errno
import fcntl
import os
from pathlib import Path

from cockpit.workspace.snapshots.disk import locked, spare_room

_ADVANCE = 1 << 20
_WIDTH = 20


class StoreFull(Exception):
    pass


class Quota:
    """Room is charged before it is written, so a kill can only overstate the usage."""

    def __init__(self, root: Path, capacity: int) -> None:
        self._root = root
        self._capacity = capacity
        self._credit = 0
        """Charged ahead, to spare each small file a visit to the shared counter."""

    def take(self, size: int, unwritten: int) -> None:
        """`unwritten` is what has been taken before and is not on the disk yet."""
        if size > self._credit:
            if size > (on_disk := self.room_on_disk() - unwritten):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            with locked(self._root / "usage", fcntl.LOCK_EX) as counter:
                usage = _read(counter)
                if (spare := self._capacity - usage + self._credit - size) < 0:
                    raise StoreFull
                credit = size + min(_ADVANCE, spare // 16, on_disk - size)
                _write(counter, usage + credit - self._credit)
                self._credit = credit
        self._credit -= size

    def give_back(self, size: int) -> None:
        """With the credit that is left."""
        if size or self._credit:
            with locked(self._root / "usage", fcntl.LOCK_EX) as counter:
                _write(counter, max(0, _read(counter) - size - self._credit))
            self._credit = 0

    def room(self) -> int:
        with locked(self._root / "usage", fcntl.LOCK_SH) as counter:
            return self._capacity - _read(counter) + self._credit

    def room_on_disk(self) -> int:
        return self._capacity if (room := spare_room(self._root)) is None else room

    def reset(self, usage: int) -> None:
        with locked(self._root / "usage", fcntl.LOCK_EX) as counter:
            _write(counter, usage)


def _read(counter: int) -> int:
    text = os.pread(counter, _WIDTH, 0)
    return int(text) if text.isdigit() else 0


def _write(counter: int, usage: int) -> None:
    os.pwrite(counter, b"%0*d" % (_WIDTH, usage), 0)
