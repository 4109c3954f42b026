"""Calls on files that the standard library lacks. Those that only Linux has say so by their result."""

import errno
import fcntl
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from cockpit.system.descriptors import closed_after

_RESERVE = 128 << 20
_FICLONE = 0x40049409
_RENAME_EXCHANGE = 2


@contextmanager
def locked(path: Path, how: int) -> Iterator[int]:
    with closed_after(os.open(path, os.O_RDWR | os.O_CREAT, 0o600)) as descriptor:
        fcntl.flock(descriptor, how)
        yield descriptor


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


def sync(path: Path) -> None:
    with closed_after(os.open(path, os.O_RDONLY)) as descriptor:
        os.fsync(descriptor)


def spare_room(place: Path | int) -> int | None:
    """Cockpit must not be what fills a disk, so this leaves a reserve. None if the disk does not say."""
    disk = os.statvfs(place)
    reserve = min(_RESERVE, disk.f_blocks * disk.f_frsize // 4)
    return disk.f_bavail * disk.f_frsize - reserve if disk.f_blocks else None


def clone(source: int, copy: int) -> bool:
    """Shares the blocks until either file is written, where the file system can."""
    with suppress(OSError):
        return sys.platform == "linux" and fcntl.ioctl(copy, _FICLONE, source) == 0
    return False


def copy_attributes(source: int, copy: int) -> None:
    """The extended ones, ACLs among them."""
    try:
        names = os.listxattr(source) if sys.platform == "linux" else []
    except OSError:
        return
    for name in names:
        try:
            os.setxattr(copy, name, os.getxattr(source, name))
        except PermissionError:
            # The system labels a new file itself, and may let nobody else do so.
            if name != "security.selinux":
                raise


def exchange(folder: int, name: str, other_folder: int, other: str) -> bool:
    """Swaps two names in one step, where the file system can."""
    import ctypes

    if (call := _renameat2()) is None:
        return False
    if call(folder, os.fsencode(name), other_folder, os.fsencode(other), _RENAME_EXCHANGE) == 0:
        return True
    if (number := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
        return False
    raise OSError(number, os.strerror(number))


@cache
def _renameat2() -> Callable[..., int] | None:
    import ctypes

    return getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
