"""What the checkpoints' SQLite files share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cockpit.protocol.errors import CockpitError

_PATIENCE_MS = 60_000
_LOG_KEPT = 256 << 10


def connect(path: Path, newest: int, *, only_reading: bool = False) -> tuple[sqlite3.Connection, int]:
    """The connection and the format's version, which is 0 for a file with nothing in it yet."""
    if not only_reading and not path.exists():
        path.touch(0o600)
    # A read-only connection leaves a log behind if there is none, and any other folds in one that it finds.
    mode = "ro" if only_reading and Path(f"{path}-wal").exists() else "rw"
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}",
        uri=True,
        timeout=_PATIENCE_MS / 1000,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > newest:
            raise CockpitError(
                f"The checkpoints in {path.parent} are from a newer Cockpit. Upgrade to use them."
            )
        if version == 0 and not only_reading:
            db.execute("PRAGMA auto_vacuum = FULL")
            db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        db.close()
        raise
    return db, version


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def trim_log(db: sqlite3.Connection, path: Path) -> None:
    """Keeps a large write from taking its room twice. If a reader is in the way, the next call does it."""
    with suppress(OSError, sqlite3.OperationalError):
        if Path(f"{path}-wal").stat().st_size > _LOG_KEPT:
            db.execute("PRAGMA busy_timeout = 0")
            try:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                db.execute(f"PRAGMA busy_timeout = {_PATIENCE_MS}")
