"""Stores a whole session of any length, or nothing, in little memory.

Its rows gather in temporary tables, which take no lock on the store, and are then copied in one short
transaction. It needs a connection of its own, as the tables go when that is closed.
"""

import sqlite3
from collections.abc import Iterable, Sequence

from cockpit.store import rows
from cockpit.store.database import transaction
from cockpit.store.rows import EventRow, Head

_BATCH_BYTES = 1024**2
_TABLES = {
    "events": ("seq, digest", "CAST(content AS TEXT)"),
    "bodies": ("seq, command, gap, first_bytes, last_bytes", "content"),
    "words": ("seq", "CAST(content AS TEXT)"),
}


def add_session(db: sqlite3.Connection, session: str, entries: Iterable[EventRow]) -> bool:
    """False if the store has it already."""
    if rows.heads(db, session):
        return False
    db.execute("PRAGMA temp_store = FILE")
    for table, (columns, _) in _TABLES.items():
        db.execute(f"CREATE TEMP TABLE new_{table} ({columns}, content BLOB)")
    head = _gather(db, Head.empty(session), entries)
    with transaction(db):
        if rows.heads(db, session):
            return False
        key = rows.save_head(db, head)
        for table, (columns, content) in _TABLES.items():
            db.execute(f"INSERT INTO {table} SELECT {key}, {columns}, {content} FROM new_{table}")
    return True


def _gather(db: sqlite3.Connection, head: Head, entries: Iterable[EventRow]) -> Head:
    batch: list[EventRow] = []
    size = 0
    db.execute("BEGIN")
    with db:
        for entry in entries:
            batch.append(entry)
            size += entry.size
            del entry  # A huge one must not outlive its batch.
            if size >= _BATCH_BYTES:
                head, batch, size = _stage(db, head, batch), [], 0
        return _stage(db, head, batch)


def _stage(db: sqlite3.Connection, head: Head, batch: Sequence[EventRow]) -> Head:
    head, *tables = rows.prepare(head, batch)
    for table, new in zip(_TABLES, tables, strict=True):
        marks = "?, " * len(_TABLES[table][0].split())
        small = (row for row in new if len(row[-1]) < _BATCH_BYTES)
        db.executemany(f"INSERT INTO new_{table} VALUES ({marks}?)", small)
        # SQLite would make two copies of a value that is bound.
        for *columns, content in (row for row in new if len(row[-1]) >= _BATCH_BYTES):
            added = db.execute(
                f"INSERT INTO new_{table} VALUES ({marks}zeroblob(?))", (*columns, len(content))
            )
            with db.blobopen(f"new_{table}", "content", added.lastrowid or 0, name="temp") as blob:
                blob.write(content)
    return head
