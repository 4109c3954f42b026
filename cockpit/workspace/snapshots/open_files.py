"""Asks the kernel whether a file is open for writing, which a trace does not show: it omits `close`."""

import fcntl
import os
import signal
import sys
from typing import NamedTuple

from cockpit.workspace.cursor import Cursor


class Probe(NamedTuple):
    status: os.stat_result
    is_open: bool | None
    """None where it cannot be told: without leases, or for another user's file."""


def probe(cursor: Cursor, path: str) -> Probe | None:
    """None if there is no plain file to open."""
    try:
        with cursor.open(path) as file:
            # In this order, a file that was closed has had its last write.
            is_open = is_open_for_writing(file.fileno())
            return Probe(os.fstat(file.fileno()), is_open)
    except (OSError, ValueError):
        return None


def is_open_for_writing(descriptor: int) -> bool | None:
    if sys.platform != "linux":
        return None
    try:
        # Whoever opens the file in the instant of the lease has us signalled, by default fatally.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
