"""Checks the hash chains, and names the first record of each that does not hold."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from cockpit.protocol.events import snake_case
from cockpit.store import chain, rows
from cockpit.store.database import own_connection, snapshot
from cockpit.store.errors import StoreError
from cockpit.store.rows import Head
from cockpit.store.store import Store


class Problem(NamedTuple):
    session: str
    """Empty for a fault in the file or in its ledger of sessions."""
    seq: int | None
    text: str

    def __str__(self) -> str:
        return f"Session {self.session}: {self.text}" if self.session else f"The store: {self.text}"


async def verify(store: Store, id: str | None = None) -> list[Problem]:
    await store.flush(id)
    problems: list[Problem] = []
    async with own_connection(store.path) as database:
        problems += [
            problem for problem in await database.run(_check_ledger) if id in (None, problem.session)
        ]
        if id is not None and not problems:
            await store.head(id)
        for head in await database.run(rows.heads, id):
            try:
                problems += await database.run(_check_session, head.id)
            except StoreError as error:
                problems.append(Problem(head.id, None, f"it cannot be read ({error.__cause__})"))
        if id is None:
            problems += await database.run(_check_file)
    return problems


def _check_file(db: sqlite3.Connection) -> list[Problem]:
    try:
        (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    return [] if verdict == "ok" else [Problem("", None, f"the file is damaged ({verdict.splitlines()[-1]})")]


def _check_ledger(db: sqlite3.Connection) -> list[Problem]:
    with snapshot(db):
        entries = db.execute(
            "SELECT entry, CAST(action AS BLOB), CAST(session AS BLOB), digest FROM ledger ORDER BY entry"
        ).fetchall()
        stored = [id for (id,) in db.execute("SELECT id FROM sessions ORDER BY key")]
        (ever_created,) = db.execute(
            "SELECT total(seq) FROM sqlite_sequence WHERE name = 'sessions'"
        ).fetchone()
    problems = list(_check_ledger_chain(entries))
    created = [session.decode(errors="replace") for _, action, session, _ in entries if action == b"created"]
    # An agent's log that is imported again after a prune gets the id that it had.
    latest = {session.decode(errors="replace"): action for _, action, session, _ in entries}
    pruned = {id for id, action in latest.items() if action == b"pruned"}
    if not problems and len(created) < ever_created:
        problems.append(Problem("", None, f"the ledger of sessions is cut off after entry {len(entries)}"))
    expected, present = set(created) - pruned, set(stored)
    problems += [
        Problem(id, None, "it was removed, and not by `cockpit prune`")
        for id in dict.fromkeys(created)
        if id in expected and id not in present
    ]
    problems += [Problem(id, None, "the ledger does not list it") for id in stored if id not in expected]
    return problems


def _check_ledger_chain(entries: list[tuple[int, bytes, bytes, bytes]]) -> Iterator[Problem]:
    digest = b""
    for expected, (entry, action, session, recorded) in enumerate(entries, 1):
        digest = chain.link(digest, action, session)
        if entry != expected or digest != recorded:
            fate = "changed" if entry == expected else "removed"
            yield Problem("", None, f"entry {expected} in the ledger of sessions was {fate}")
            return


def _check_session(db: sqlite3.Connection, session: str) -> list[Problem]:
    # One snapshot, so that a session which is being written or pruned is seen whole.
    with snapshot(db):
        faults = [_first_fault(db, head) for head in rows.heads(db, session)]
    return [Problem(session, *fault) for fault in faults if fault]


def _first_fault(db: sqlite3.Connection, head: Head) -> tuple[int, str] | None:
    records = db.execute(
        "SELECT seq, digest, CAST(events.data AS BLOB), CAST(bodies.data AS BLOB), "
        "command, gap, first_bytes, last_bytes "
        "FROM events LEFT JOIN bodies USING (session, seq) WHERE session = ? ORDER BY seq",
        (head.key,),
    )
    digest, count = chain.origin(head.id), 0
    for count, (seq, recorded, data, body, *columns) in enumerate(records, 1):
        if seq != count:
            return count, f"event {count} was removed"
        if seq > head.length:
            return seq, f"event {seq} was added after the recorded end"
        try:
            event = rows.event_decoder.decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return seq, f"event {seq} was changed, and cannot be read"
        digest = chain.link(digest, data, body or b"")
        if digest != recorded or (body and tuple(columns) != rows.output_columns(event, body)):
            name = snake_case(type(event).__name__)
            of = f" of command {n}" if (n := getattr(event, "n", None)) else ""
            return seq, f"event {seq} ({name}{of}) or its body was changed"
    if count < head.length:
        return count + 1, f"it is cut off: events {count + 1} to {head.length} are missing"
    if digest != head.digest:
        return count + 1, f"it is cut off or rewritten: event {count} is not the recorded end"
    return None
