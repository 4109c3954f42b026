"""Sessions to rows and back. Everything here runs on a connection's thread."""

import copy
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.encoding import encode
from cockpit.store import chain
from cockpit.store.database import transaction
from cockpit.store.errors import StoreError
from cockpit.store.passages import edges, folded_utf8, passage
from cockpit.store.summary import Tally

# Decoding holds the interpreter's lock, so a page is what the screen can wait for.
_EVENTS_IN_A_PAGE = 4096

Row = tuple[Any, ...]

event_decoder: msgspec.json.Decoder[ev.Event] = msgspec.json.Decoder(ev.Event)


class EventRow(NamedTuple):
    event: ev.Event
    data: bytes
    body: bytes

    @classmethod
    def of(cls, event: ev.Event, body: bytes) -> "EventRow":
        data = encode(event)
        # What could not be read back would spoil its whole session, so it fails here instead.
        return cls(event_decoder.decode(data), data, body)

    @property
    def size(self) -> int:
        return len(self.data) + len(self.body)


@dataclass(frozen=True)
class Head:
    """Where a stored session ends."""

    id: str
    digest: bytes
    key: int = 0
    length: int = 0
    size: int = 0
    active: float = 0.0
    """When it was last written to, or imported."""
    tally: Tally = field(default_factory=Tally)

    @classmethod
    def empty(cls, session: str) -> "Head":
        return cls(session, chain.origin(session))


def unreadable(session: str, detail: str) -> StoreError:
    return StoreError(f"Session {session} is damaged ({detail}). `cockpit verify {session}` says more.")


def heads(db: sqlite3.Connection, session: str | None = None) -> list[Head]:
    """Of one session or of all, the most recently active first."""
    rows = db.execute(
        "SELECT id, head, key, length, size, active, CAST(tally AS BLOB) FROM sessions "
        f"{'' if session is None else 'WHERE id = :id'} ORDER BY active DESC, key DESC",
        {"id": session},
    )
    return [
        Head(id, digest, key, length, size, active, _tally(tally))
        for id, digest, key, length, size, active, tally in rows
    ]


def _tally(data: bytes) -> Tally:
    try:
        return msgspec.json.decode(data, type=Tally)
    except (msgspec.DecodeError, UnicodeError):
        # One spoilt line must not hide the other sessions.
        return Tally(title="(its summary is damaged)")


def append(db: sqlite3.Connection, head: Head, entries: Sequence[EventRow], *, durable: bool) -> Head:
    """Stores all the entries or none. The hashing comes first, while other writers can have the lock."""
    head, events, bodies, words = prepare(head, entries)
    with transaction(db, durable=durable):
        key = save_head(db, head)
        db.executemany(f"INSERT INTO events VALUES ({key}, ?, ?, CAST(? AS TEXT))", events)
        db.executemany(f"INSERT INTO bodies VALUES ({key}, ?, ?, ?, ?, ?, ?)", bodies)
        db.executemany(f"INSERT INTO words VALUES ({key}, ?, CAST(? AS TEXT))", words)
    return replace(head, key=key)


def prepare(head: Head, entries: Sequence[EventRow]) -> tuple[Head, list[Row], list[Row], list[Row]]:
    """The head after the entries, and their rows for `events`, `bodies` and `words`, without the key."""
    tally, digest = copy.copy(head.tally), head.digest
    events: list[Row] = []
    bodies: list[Row] = []
    words: list[Row] = []
    for event, data, body in entries:
        tally.add(event)
        digest = chain.link(digest, data, body)
        events.append((event.seq, digest, data))
        if body:
            bodies.append((event.seq, *output_columns(event, body), body))
        if (found := passage(event)) and found[1]:
            words.append((event.seq, folded_utf8(found[1])))
    length, size = head.length + len(entries), head.size + sum(entry.size for entry in entries)
    active = time.time() if tally.imported else tally.updated
    return Head(head.id, digest, head.key, length, size, active, tally), events, bodies, words


def save_head(db: sqlite3.Connection, head: Head) -> int:
    """Returns the session's key."""
    key = head.key or _register(db, head.id)
    # The count makes this a write even with no entries, and only a write syncs the earlier ones.
    db.execute(
        "UPDATE sessions SET active = ?, length = ?, head = ?, size = ?, tally = CAST(? AS TEXT), "
        "commits = commits + 1 WHERE key = ?",
        (head.active, head.length, head.digest, head.size, msgspec.json.encode(head.tally), key),
    )
    return key


def output_columns(event: ev.Event, body: bytes) -> tuple[object, ...]:
    return (event.n, event.gap, *edges(body)) if isinstance(event, ev.OutputReceived) else (None,) * 4


def _register(db: sqlite3.Connection, session: str) -> int:
    chain.enter_in_ledger(db, "created", session)
    return db.execute("INSERT INTO sessions VALUES (NULL, ?, 0, 0, x'', 0, 0, '')", (session,)).lastrowid or 0


def event_pages(db: sqlite3.Connection, head: Head, after: int = 0) -> Iterator[list[ev.Event]]:
    for start in range(after, head.length, _EVENTS_IN_A_PAGE):
        end = min(start + _EVENTS_IN_A_PAGE, head.length)
        count, lines = db.execute(
            "SELECT count(*), CAST(group_concat(data, char(10)) AS BLOB) "
            "FROM (SELECT data FROM events WHERE session = ? AND seq > ? AND seq <= ? ORDER BY seq)",
            (head.key, start, end),
        ).fetchone()
        if count != end - start:
            raise unreadable(head.id, "events are missing")
        yield decode_events(head, lines)


def decode_events(head: Head, lines: bytes) -> list[ev.Event]:
    try:
        return event_decoder.decode_lines(lines)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise unreadable(head.id, f"an event cannot be read: {error}") from error


def events(db: sqlite3.Connection, head: Head, after: int = 0, limit: int | None = None) -> list[ev.Event]:
    found: list[ev.Event] = []
    for page in event_pages(
        db, replace(head, length=min(head.length, after + (limit or head.length))), after
    ):
        found += page
    return found


def events_of(db: sqlite3.Connection, head: Head, kinds: Sequence[type[ev.Event]]) -> list[ev.Event]:
    """An event's JSON begins with its type, so no other has to be decoded."""
    starts = [f'{{"type":"{kind.__struct_config__.tag}"*' for kind in kinds]
    found = db.execute(
        "SELECT CAST(data AS BLOB) FROM events WHERE session = ? "
        f"AND ({' OR '.join(['data GLOB ?'] * len(starts))}) ORDER BY seq",
        (head.key, *starts),
    )
    return decode_events(head, b"\n".join(data for (data,) in found))


def event(db: sqlite3.Connection, head: Head, seq: int) -> ev.Event:
    row = db.execute(
        "SELECT CAST(data AS BLOB) FROM events WHERE session = ? AND seq = ?", (head.key, seq)
    ).fetchone()
    if not (found := decode_events(head, row[0] if row else b"")):
        raise unreadable(head.id, "events are missing")
    return found[0]


def body(db: sqlite3.Connection, session: str, seq: int) -> bytes:
    row = db.execute(
        "SELECT CAST(data AS BLOB) FROM bodies JOIN sessions ON key = session WHERE id = ? AND seq = ?",
        (session, seq),
    ).fetchone()
    return row[0] if row else b""


def bodies(db: sqlite3.Connection, session: str, seqs: Iterable[int]) -> dict[int, bytes]:
    found = dict.fromkeys(seqs, b"")
    found.update(
        db.execute(
            "SELECT seq, CAST(data AS BLOB) FROM bodies WHERE session = "
            "(SELECT key FROM sessions WHERE id = ?) AND seq IN (SELECT value FROM json_each(?))",
            (session, json.dumps(list(found))),
        )
    )
    return found
