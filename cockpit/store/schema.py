"""The tables, and the migrations that bring a file up to them.

The schema's version is the number of migrations applied. A released migration never changes, and a
release that adds a type of event adds one too, even an empty one, so that older releases refuse the
file rather than misread it.
"""

import fcntl
import os
import sqlite3
import stat
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from cockpit.store.database import connect, transaction
from cockpit.store.errors import StoreError, damaged, explained

APPLICATION_ID = int.from_bytes(b"Ckpt")
_SMALLEST_DATABASE = 512

Migration = Callable[[sqlite3.Connection], None]


def _create_tables(db: sqlite3.Connection) -> None:
    # `length` and `head` say where the session's chain ends. `tally` is what the list shows.
    db.execute("""
        CREATE TABLE sessions (
            key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, active REAL NOT NULL,
            length INTEGER NOT NULL, head BLOB NOT NULL, size INTEGER NOT NULL,
            commits INTEGER NOT NULL, tally TEXT NOT NULL
        )""")
    db.execute("""
        CREATE TABLE events (
            session INTEGER, seq INTEGER, digest BLOB NOT NULL, data TEXT NOT NULL,
            PRIMARY KEY (session, seq)
        ) WITHOUT ROWID""")
    # The four middle columns are set for output alone, and let a search pass over most of it.
    db.execute("""
        CREATE TABLE bodies (
            session INTEGER NOT NULL, seq INTEGER NOT NULL, command INTEGER, gap INTEGER,
            first_bytes BLOB, last_bytes BLOB, data BLOB NOT NULL, UNIQUE (session, seq)
        )""")
    db.execute("CREATE INDEX output ON bodies (session, seq) WHERE command IS NOT NULL")
    # Each event in words, case-folded: it tells a search which events are worth decoding.
    db.execute("""
        CREATE TABLE words (
            session INTEGER, seq INTEGER, text TEXT NOT NULL, PRIMARY KEY (session, seq)
        ) WITHOUT ROWID""")
    # A chain of its own, of the sessions that were created and pruned.
    db.execute("""
        CREATE TABLE ledger (
            entry INTEGER PRIMARY KEY, action TEXT NOT NULL, session TEXT NOT NULL, digest BLOB NOT NULL
        )""")


MIGRATIONS: tuple[Migration, ...] = (_create_tables,)


def locks_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}-locks")


def prepare(path: Path, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Creates or migrates the store, one process at a time. A file that is refused is not written."""
    with explained(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        locks_folder(path).mkdir(mode=0o700, exist_ok=True)
        gate = os.open(locks_folder(path), os.O_RDONLY)
        try:
            fcntl.flock(gate, fcntl.LOCK_EX)
            version = _version(path, len(migrations))
            _make_private(path)
            if version < len(migrations):
                _migrate(path, migrations, version)
        finally:
            os.close(gate)


def _version(path: Path, newest: int) -> int:
    size = path.stat().st_size if path.exists() else 0
    has_log = Path(f"{path}-wal").exists()
    # SQLite would take either for an empty database, and write over it.
    if size < _SMALLEST_DATABASE and (size or has_log):
        raise damaged(path, "the file is cut short or missing")
    if not size:
        return 0
    # Closing a connection that can write would fold a leftover log into the file.
    with closing(connect(path, "ro" if has_log else "rw")) as db:
        owner, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    if owner != APPLICATION_ID and (owner or version or tables):
        raise StoreError(f"{path} is another program's database. Move it, or set COCKPIT_HOME elsewhere.")
    if version > newest:
        raise StoreError(
            f"The session store {path} was written by a newer Cockpit (format {version}; this one reads "
            f"up to {newest}) and was left as it is. Upgrade Cockpit, or set COCKPIT_HOME to another folder."
        )
    return int(version)


def _make_private(path: Path) -> None:
    # An existing file is never opened here: closing it would drop this process's SQLite locks.
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        try:
            if (mode := stat.S_IMODE(file.stat().st_mode)) & 0o077:
                file.chmod(mode & 0o700)
        except FileNotFoundError:
            continue


def _migrate(path: Path, migrations: Sequence[Migration], version: int) -> None:
    with closing(connect(path)) as db:
        if version == 0:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("PRAGMA journal_mode = WAL")
        with transaction(db):
            for migration in migrations[version:]:
                migration(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {len(migrations)}")
