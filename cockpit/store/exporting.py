"""A session in one of the formats, off the event loop and a piece at a time."""

import sqlite3
from collections.abc import AsyncGenerator, Callable, Iterator
from importlib import import_module

from cockpit.protocol.errors import UsageError
from cockpit.store import rows
from cockpit.store.database import own_connection
from cockpit.store.store import Store
from cockpit.store.transcript import Transcript

# Imported on demand: the report's Markdown parser is slow to load.
_MODULES = {
    "audit": "audit_lines",
    "events": "event_lines",
    "markdown": "markdown",
    "html": "report",
    "atif": "atif_export",
}

_BLOCK = 256 * 1024
_Writer = Callable[[Transcript], Iterator[str]]


async def export(store: Store, id: str, format: str) -> AsyncGenerator[bytes, None]:
    if format not in _MODULES:
        raise UsageError(f"There is no format {format!r}. Choose one of {', '.join(_MODULES)}.")
    await store.head(id)
    live = await store.is_live(id)

    def begin(db: sqlite3.Connection) -> Iterator[str]:
        write: _Writer = import_module(f"cockpit.store.formats.{_MODULES[format]}").write
        # One snapshot to the end, so that a prune meanwhile cannot leave holes.
        db.execute("BEGIN")
        if not (heads := rows.heads(db, id)):
            raise UsageError(f"Session {id} has just been pruned. `cockpit sessions` lists the others.")
        return write(
            Transcript(heads[0], live, rows.events(db, heads[0]), lambda seq: rows.body(db, id, seq))
        )

    async with own_connection(store.path) as database:
        pieces = await database.run(begin)
        while block := await database.run(_next_block, pieces):
            yield block


def _next_block(_: sqlite3.Connection, pieces: Iterator[str]) -> bytes:
    block = bytearray()
    for piece in pieces:
        block += piece.encode()
        if len(block) >= _BLOCK:
            break
    return bytes(block)
