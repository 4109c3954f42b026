"""Blobs by digest: appended to a few large files, and found through an index in SQLite.

A blob is written before the transaction that names it ends, so a kill leaves at most bytes that nothing
names. A pack is in the index for as long as it is on disk; one that is not belongs to another index.
"""

import errno
import fcntl
import os
import secrets
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.snapshots.disk import locked, sync
from cockpit.workspace.snapshots.storage import databases

ROW_SIZE = 54
"""What a blob takes in the index, as measured on many."""
_VERSION = 1
_PACK_SIZE = 16 << 20
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE packs (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, size INTEGER NOT NULL);
CREATE TABLE blobs (
    digest BLOB PRIMARY KEY, pack INTEGER NOT NULL, start INTEGER NOT NULL, length INTEGER NOT NULL,
    size INTEGER NOT NULL, listed INTEGER NOT NULL
) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class Blob(NamedTuple):
    data: bytes
    size: int
    """Of the contents that it stands for."""
    listed: bool = False
    """It names the pieces of those contents, and does not hold them."""


class Location(NamedTuple):
    pack: int
    start: int
    length: int
    size: int
    listed: bool


class Packs:
    """Not for two threads at once."""

    def __init__(self, folder: Path, *, only_reading: bool = False) -> None:
        self.folder = folder
        self._index = folder / "index.db"
        self._only_reading = only_reading
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._files: dict[int, tuple[Path, int]] = {}

    def refresh(self) -> None:
        """Forgets what pruning, or a person, may have changed since the last use."""
        self._files.clear()
        if self._db and not (self._index.exists() and self._index.stat().st_ino == self._inode):
            self.close()

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def has_index(self) -> bool:
        return self._index.exists() and self._index.stat().st_size > 0

    def trim_log(self) -> None:
        if self._db and not self._only_reading:
            databases.trim_log(self._db, self._index)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Spares a run of lookups the locking that each would do."""
        self._query("BEGIN")
        try:
            yield
        finally:
            self._query("COMMIT")

    def find(self, digest: bytes) -> Location | None:
        rows = self._query("SELECT pack, start, length, size, listed FROM blobs WHERE digest = ?", digest)
        if not rows:
            return None
        location = Location(*rows[0])
        end = location.start + location.length
        # A power cut can leave the index ahead of a pack.
        if location.pack not in self._files or self._files[location.pack][1] < end:
            for (name,) in self._query("SELECT name FROM packs WHERE id = ?", location.pack):
                self._files[location.pack] = (self.folder / name, _size(self.folder / name))
        return location if location.pack in self._files and self._files[location.pack][1] >= end else None

    def read(self, location: Location) -> Blob:
        descriptor = os.open(self._files[location.pack][0], os.O_RDONLY)
        try:
            data = os.pread(descriptor, location.length, location.start)
        finally:
            os.close(descriptor)
        return Blob(data, location.size, bool(location.listed))

    def write(self, blobs: Mapping[bytes, Blob], *, avoid: Collection[int] = ()) -> int:
        """Returns the pack that took them."""
        with self._connection() as db:
            while True:
                with databases.transaction(db):
                    last = db.execute("SELECT id, name, size FROM packs ORDER BY id DESC LIMIT 1").fetchone()
                    if last and last[0] not in avoid and last[2] <= _size(self.folder / last[1]) < _PACK_SIZE:
                        self._append(db, last[0], self.folder / last[1], blobs)
                        return int(last[0])
                    db.execute("INSERT INTO packs VALUES (NULL, ?, 0)", (f"{secrets.token_hex(8)}.pack",))

    def discard(self, digest: bytes) -> None:
        """So that contents whose blob is damaged are stored afresh."""
        if not self._only_reading:
            self._query("DELETE FROM blobs WHERE digest = ?", digest)

    def sync(self, packs: Collection[int]) -> None:
        if not packs:
            return
        for pack in packs:
            for (name,) in self._query("SELECT name FROM packs WHERE id = ?", pack):
                sync(self.folder / name)
        sync(self.folder)
        # Unlike a checkpoint, this does not wait for other sessions. SQLite syncs the index's own file.
        with suppress(FileNotFoundError):
            sync(Path(f"{self._index}-wal"))

    def locations(self) -> Iterator[tuple[bytes, Location]]:
        with self._connection() as db:
            for digest, *rest in db.execute("SELECT digest, pack, start, length, size, listed FROM blobs"):
                yield digest, Location(*rest)

    def files(self) -> dict[int, Path]:
        return {pack: self.folder / name for pack, name in self._query("SELECT id, name FROM packs")}

    def size(self) -> int:
        ((count,),) = self._query("SELECT count(*) FROM blobs")
        return sum(map(_size, self.files().values())) + ROW_SIZE * int(count)

    def keep_only(self, wanted: Collection[bytes]) -> None:
        """Rewrites the packs that hold anything else, one at a time. Nobody else may be using the store."""
        files = self.files()
        kept: dict[int, list[tuple[bytes, Location]]] = {pack: [] for pack in files}
        unwanted = []
        for digest, location in self.locations():
            if digest in wanted and self.find(digest):
                kept[location.pack].append((digest, location))
            else:
                unwanted.append((digest,))
        used = {pack: sum(location.length for _, location in blobs) for pack, blobs in kept.items()}
        stale = {pack for pack in files if not kept[pack] or used[pack] < _size(files[pack])}
        if not stale and not unwanted:
            return
        # These go before the index is touched, as a full disk has no room for its transaction.
        for pack in stale:
            if not kept[pack]:
                files[pack].unlink(missing_ok=True)
        with self._connection() as db:
            with databases.transaction(db):
                db.executemany("DELETE FROM blobs WHERE digest = ?", unwanted)
            for pack in sorted(stale, key=used.__getitem__):
                if blobs := {digest: self.read(location) for digest, location in kept[pack]}:
                    self.sync([self.write(blobs, avoid=stale)])
                files[pack].unlink(missing_ok=True)
                db.execute("DELETE FROM packs WHERE id = ?", (pack,))
            with suppress(sqlite3.OperationalError):
                db.execute("VACUUM")
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._files.clear()

    @staticmethod
    def _append(db: sqlite3.Connection, pack: int, path: Path, blobs: Mapping[bytes, Blob]) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
            end, rows = os.fstat(file.fileno()).st_size, []
            file.write(b"".join(blob.data for blob in blobs.values()))
        for digest, blob in blobs.items():
            rows.append((digest, pack, end, len(blob.data), blob.size, blob.listed))
            end += len(blob.data)
        db.executemany("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, ?, ?)", sorted(rows))
        db.execute("UPDATE packs SET size = ? WHERE id = ?", (end, pack))

    def _query(self, statement: str, *values: object) -> list[Any]:
        try:
            return (self._db or self._open()).execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from error

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._db or self._open()
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def _open(self) -> sqlite3.Connection:
        if self._only_reading:
            return self._open_to_read()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with locked(self.folder / "lock", fcntl.LOCK_EX):
            db, version = databases.connect(self._index, _VERSION)
            try:
                if not version:
                    db.executescript(_SCHEMA)
            except BaseException:
                db.close()
                raise
        self._db, self._inode = db, self._index.stat().st_ino
        return db

    def _open_to_read(self) -> sqlite3.Connection:
        if self.has_index():
            self._db, version = databases.connect(self._index, _VERSION, only_reading=True)
            self._inode = self._index.stat().st_ino
            if version:
                return self._db
            self._db.close()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        return self._db

    def _explained(self, error: sqlite3.Error) -> Exception:
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
            return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if isinstance(error, sqlite3.OperationalError):
            return OSError(errno.EIO, str(error), str(self._index))
        return CockpitError(
            f"The index of the saved files in {self.folder} is damaged ({error}). "
            "Restore it from a backup, or move that folder away to go on without them."
        )


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
