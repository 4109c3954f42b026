"""What can go wrong with the store, in words that name the cause and the fix."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cockpit.protocol.errors import CockpitError


class StoreError(CockpitError):
    pass


class SessionBusy(StoreError):
    """Another writer, in this process or another, drives the session."""


def damaged(path: Path, detail: str) -> StoreError:
    return StoreError(
        f"The session store {path} is damaged ({detail}) and was left as it is. "
        "Restore it from a backup, or move it and any -wal file aside to start a new one."
    )


def primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns a failure of SQLite or of the file system into a StoreError."""
    full = (
        f"The disk that holds {path} is full. Free some space; with about 10 MB, "
        "`cockpit prune` can free more."
    )
    unusable = "Check its permissions and free space, or set COCKPIT_HOME to another folder."
    try:
        yield
    except sqlite3.Error as error:
        match primary_code(error):
            case sqlite3.SQLITE_FULL:
                raise StoreError(full) from error
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_ERROR:
                raise damaged(path, str(error)) from error
            case sqlite3.SQLITE_BUSY:
                raise StoreError(f"Another program keeps {path} locked. Close it and try again.") from error
        raise StoreError(f"Cannot use the session store {path}: {error}. {unusable}") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StoreError(full) from error
        raise StoreError(f"Cannot use the session store {path}: {error.strerror}. {unusable}") from error
