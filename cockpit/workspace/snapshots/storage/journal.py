"""One session's checkpoint records on disk: a small SQLite file, changed only by whole transactions."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

from cockpit.workspace.entries import Entry, Tree
from cockpit.workspace.snapshots.history import Delta, HistoryRecord, Restored, Reviewed
from cockpit.workspace.snapshots.storage import databases
from cockpit.workspace.snapshots.storage.compression import compress, expand

VERSION = 2
FILE = "journal.db"
_TABLES = (
    "walks (seq INTEGER PRIMARY KEY, count INTEGER NOT NULL, updates BLOB NOT NULL)",
    "records (seq INTEGER PRIMARY KEY, record BLOB NOT NULL)",
    "state (key TEXT PRIMARY KEY, value BLOB NOT NULL)",
)
_PATHS_IN_A_ROW = 8192
_OUTDATED_PATHS_KEPT = 256
_decode_updates = msgspec.msgpack.Decoder(list[tuple[bytes, Entry | None]]).decode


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
    in_review: bool = False
    """It holds or applies a command's changes, so nobody will run it again to finish."""


def _pack(path: str) -> str:
    """MessagePack strings must be valid Unicode, so a path goes as its bytes, one to a character."""
    return path if path.isascii() else os.fsencode(path).decode("latin-1")


def _unpack(path: str) -> str:
    return path if path.isascii() else os.fsdecode(path.encode("latin-1"))


def _converted(value: HistoryRecord | Intent, *, packing: bool) -> HistoryRecord | Intent:
    convert = _pack if packing else _unpack
    replace = msgspec.structs.replace
    if isinstance(value, Restored | Intent):
        value = replace(value, forced=tuple(map(convert, value.forced)))
    if isinstance(value, Restored | Reviewed):
        value = replace(value, left=tuple(map(convert, value.left)))
    if isinstance(value, Restored):
        value = replace(value, revisions=tuple(replace(r, path=convert(r.path)) for r in value.revisions))
    if isinstance(value, Intent):
        return replace(value, moves=tuple(replace(m, path=convert(m.path)) for m in value.moves))
    deltas: tuple[Delta, ...] = tuple(replace(d, path=convert(d.path)) for d in value.deltas)
    return replace(value, deltas=deltas)


class CheckpointJournal:
    def __init__(self, folder: Path, *, only_reading: bool = False) -> None:
        self._path = folder / FILE
        self._db, self.version = databases.connect(self._path, VERSION, only_reading=only_reading)

    def upgrade(self) -> None:
        """Makes the file ready for writing, after which older versions of Cockpit refuse it."""
        if self.version == VERSION:
            return
        with self.transaction():
            for table in _TABLES:
                self._db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            if self.version == 1:
                self.update(list(self.entries()))
                self._db.execute("DROP TABLE tree")
            self._db.execute(f"PRAGMA user_version = {VERSION}")
        self.version = VERSION

    def close(self) -> None:
        self._db.close()

    def revision(self) -> int:
        """Changes when another connection has written."""
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with databases.transaction(self._db):
            yield
        databases.trim_log(self._db, self._path)

    def flush(self) -> None:
        self._db.execute("PRAGMA wal_checkpoint(FULL)")

    def entries(self) -> Iterator[tuple[str, Entry]]:
        """The tree, which is what each walk found laid over the walks before."""
        found = {path: entry for updates in self.walks() for path, entry in updates}
        return ((path, entry) for path, entry in found.items() if entry)

    def walks(self) -> Iterator[Iterable[tuple[str, Entry | None]]]:
        """What they found, in order and a few thousand paths at a time."""
        if self.version == 1:
            decode = msgspec.msgpack.Decoder(Entry).decode
            yield (
                (os.fsdecode(path), decode(entry)) for path, entry in self._db.execute("SELECT * FROM tree")
            )
            return
        for (updates,) in self._db.execute("SELECT updates FROM walks ORDER BY seq"):
            yield ((os.fsdecode(path), entry) for path, entry in _decode_updates(expand(updates)))

    def has_tree(self) -> bool:
        return self._db.execute("SELECT 1 FROM walks LIMIT 1").fetchone() is not None

    def update(self, updates: Iterable[tuple[str, Entry | None]]) -> None:
        """Many paths to a row, since neighbours differ little and so compress well."""
        remaining = ((os.fsencode(path), entry) for path, entry in updates)
        while batch := list(islice(remaining, _PATHS_IN_A_ROW)):
            packed = compress(msgspec.msgpack.encode(batch))
            self._db.execute("INSERT INTO walks (count, updates) VALUES (?, ?)", (len(batch), packed))

    def compact(self, tree: Tree) -> None:
        """Writes the tree afresh if much of what is stored is outdated."""
        (stored,) = self._db.execute("SELECT total(count) FROM walks").fetchone()
        if stored - tree.count() > max(_OUTDATED_PATHS_KEPT, tree.count() // 4):
            self._db.execute("DELETE FROM walks")
            self.update(tree.items())

    def records(self) -> Iterator[HistoryRecord]:
        decode = msgspec.msgpack.Decoder(HistoryRecord).decode
        for (packed,) in self._db.execute("SELECT record FROM records ORDER BY seq"):
            record = _converted(decode(expand(packed)), packing=False)
            assert not isinstance(record, Intent)
            yield record

    def append(self, record: HistoryRecord) -> None:
        packed = compress(msgspec.msgpack.encode(_converted(record, packing=True)))
        self._db.execute("INSERT INTO records (record) VALUES (?)", (packed,))

    def running(self) -> int | None:
        """The command that has begun and has no record yet. The stored tree is from just before it."""
        value = self._get("running")
        return None if value is None else int(value)

    def set_running(self, n: int | None) -> None:
        self._set("running", None if n is None else b"%d" % n)

    def background(self) -> int | None:
        """The latest command that may have had a process running when the stored tree was read."""
        value = self._get("background")
        return None if value is None else int(value)

    def set_background(self, n: int | None) -> None:
        self._set("background", None if n is None else b"%d" % n)

    def on_trial(self) -> bool:
        """Whether what commands change from now on awaits review."""
        return self._get("on_trial") is not None

    def set_on_trial(self, on_trial: bool) -> None:
        self._set("on_trial", b"" if on_trial else None)

    def git_data(self) -> bytes | None:
        """The folder outside the workspace that the tree covers: empty for none, None until decided."""
        return self._get("git_data")

    def set_git_data(self, folder: bytes) -> None:
        self._set("git_data", folder)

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
            entries += [entry for d in record.deltas for entry in (d.before, d.between, d.after)]
            if isinstance(record, Restored):
                entries += [entry for each in record.revisions for entry in (each.before, each.after)]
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
