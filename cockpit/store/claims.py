"""Who drives a session: a lock on a file, which the kernel frees however its holder dies."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

_ATTEMPTS = 200


class Claims:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def take(self, session: str) -> Callable[[], None] | None:
        """Returns what releases it, or None if the session has a writer."""
        path = self._folder / session
        for _ in range(_ATTEMPTS):
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
            if _lock(descriptor, fcntl.LOCK_EX):
                # The last holder may have removed the file between our opening and locking it.
                if os.fstat(descriptor).st_nlink:
                    return partial(_release, path, descriptor)
            elif not _lock(descriptor, fcntl.LOCK_SH):
                os.close(descriptor)
                return None
            # Nobody holds it for writing: someone was only looking, in `is_taken`.
            os.close(descriptor)
            time.sleep(0.001)
        return None

    def is_taken(self, session: str) -> bool:
        try:
            descriptor = os.open(self._folder / session, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return not _lock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    def taken(self) -> set[str]:
        return set(filter(self.is_taken, os.listdir(self._folder)))


def _release(path: Path, descriptor: int) -> None:
    with suppress(OSError):
        path.unlink()
    os.close(descriptor)


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
