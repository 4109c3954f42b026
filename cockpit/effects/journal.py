"""One session's checkpoint records on disk: a small SQLite file, changed only by whole transactions."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from cockpit.effects.entries import Entry
from cockpit.effects.history import Delta, Ran, Record, Restored
from cockpit.protocol.errors import CockpitError

VERSION = 1
FILE = "journal.db"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS tree (path BLOB PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS records (seq INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Move(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One path in an undo."""

    path: str
    origin: Entry | None
    """What was there before any attempt at this undo."""
    start: Entry | None
    goal: Entry | None


class Intent(msgspec.Struct, frozen=True):
    """An undo that has begun. It is on disk before the workspace is touched, and until all is done."""

    to: int | None
    moves: tuple[Move, ...]
    forced: tuple[str, ...] = ()


def _pack(path: str) -> str:
    """MessagePack strings must be valid Unicode, so a path goes as its bytes, one to a character."""
    return path if path.isascii() else os.fsencode(path).decode("latin-1")


def _unpack(path: str) -> str:
    return path if path.isascii() else os.fsdecode(path.encode("latin-1"))


def _converted(value: Record | Intent, *, packing: bool) -> Record | Intent:
    convert = _pack if packing else _unpack
    replace = msgspec.structs.replace
    if not isinstance(value, Ran):
        value = replace(value, forced=tuple(map(convert, value.forced)))
    if isinstance(value, Intent):
        return replace(value, moves=tuple(replace(m, path=convert(m.path)) for m in value.moves))
    deltas: tuple[Delta, ...] = tuple(replace(d, path=convert(d.path)) for d in value.deltas)
    return replace(value, deltas=deltas)


class Journal:
    def __init__(self, folder: Path) -> None:
        path = folder / FILE
        if not path.exists():
            path.touch(0o600)
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise CockpitError(
                    f"The checkpoints in {folder} are from a newer Cockpit. Upgrade to use them."
                )
            if version == 0:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_SCHEMA)
            self._db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def revision(self) -> int:
        """Changes when another connection has written."""
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def flush(self) -> None:
        self._db.execute("PRAGMA wal_checkpoint(FULL)")

    def entries(self) -> Iterator[tuple[str, Entry]]:
        decode = msgspec.msgpack.Decoder(Entry).decode
        for path, entry in self._db.execute("SELECT path, entry FROM tree"):
            yield os.fsdecode(path), decode(entry)

    def update(self, updates: Iterable[tuple[str, Entry | None]]) -> None:
        for path, entry in updates:
            if entry is None:
                self._db.execute("DELETE FROM tree WHERE path = ?", (os.fsencode(path),))
            else:
                row = (os.fsencode(path), msgspec.msgpack.encode(entry))
                self._db.execute("INSERT OR REPLACE INTO tree VALUES (?, ?)", row)

    def records(self) -> Iterator[Record]:
        decode = msgspec.msgpack.Decoder(Ran | Restored).decode
        for (packed,) in self._db.execute("SELECT record FROM records ORDER BY seq"):
            record = _converted(decode(packed), packing=False)
            assert not isinstance(record, Intent)
            yield record

    def append(self, record: Record) -> None:
        packed = msgspec.msgpack.encode(_converted(record, packing=True))
        self._db.execute("INSERT INTO records (record) VALUES (?)", (packed,))

    def running(self) -> int | None:
        """The command that has begun and has no record yet. The stored tree is from just before it."""
        value = self._get("running")
        return None if value is None else int(value)

    def set_running(self, n: int | None) -> None:
        self._set("running", None if n is None else b"%d" % n)

    def intent(self) -> Intent | None:
        if (value := self._get("intent")) is None:
            return None
        intent = _converted(msgspec.msgpack.decode(value, type=Intent), packing=False)
        assert isinstance(intent, Intent)
        return intent

    def set_intent(self, intent: Intent | None) -> None:
        self._set("intent", msgspec.msgpack.encode(_converted(intent, packing=True)) if intent else None)

    def saved_files(self) -> dict[bytes, int]:
        """The size of every object that this session needs, by digest."""
        entries: list[Entry | None] = [entry for _, entry in self.entries()]
        for record in self.records():
            entries += [entry for delta in record.deltas for entry in (delta.before, delta.after)]
        if intent := self.intent():
            entries += [entry for move in intent.moves for entry in (move.origin, move.start, move.goal)]
        return {e.content: e.size for e in entries if e and e.is_file and not e.unsaved}

    def _get(self, key: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
        return bytes(row[0]) if row else None

    def _set(self, key: str, value: bytes | None) -> None:
        if value is None:
            self._db.execute("DELETE FROM state WHERE key = ?", (key,))
        else:
            self._db.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (key, value))
