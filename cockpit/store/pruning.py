"""Frees space by removing whole sessions, the oldest first. A live session is never removed."""

import sqlite3
import time
from collections.abc import Mapping, Sequence

from cockpit.store import chain, rows
from cockpit.store.database import own_connection, transaction
from cockpit.store.errors import explained
from cockpit.store.rows import Head
from cockpit.store.store import Store

_PAGES_IN_A_STEP = 512
_CHECKPOINT_PATIENCE_MS = 200


async def choose(
    store: Store,
    heads: Sequence[Head],
    older_than: float | None = None,
    max_size: int | None = None,
    extra_sizes: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """The sessions idle for `older_than` seconds, then others until the rest fit in `max_size` bytes.

    `extra_sizes` is what each takes up outside the store. Returns what each takes up inside it.
    """
    cutoff = -1.0 if older_than is None else time.time() - older_than
    async with own_connection(store.path) as database:
        shares = await database.run(_shares_of_the_file, heads)
    sizes = {id: size + (extra_sizes or {}).get(id, 0) for id, size in shares.items()}
    total, chosen = sum(sizes.values()), {}
    for head in reversed(heads):
        due = head.active <= cutoff or (max_size is not None and total > max_size)
        if due and not await store.is_live(head.id):
            chosen[head.id] = shares[head.id]
            total -= sizes[head.id]
    return chosen


async def remove(store: Store, heads: Sequence[Head]) -> list[str]:
    """Returns the ids that were removed: not those that have been opened or have grown since."""
    removed = []
    async with own_connection(store.path) as database:
        for head in heads:
            with explained(store.path):
                release = store.claims.take(head.id)
            if release is None:
                continue
            try:
                if await database.run(_remove, head):
                    removed.append(head.id)
            finally:
                release()
        while await database.run(_shrink):
            pass
    return removed


async def pruned_sessions(store: Store) -> set[str]:
    def read(db: sqlite3.Connection) -> set[str]:
        return {id for (id,) in db.execute("SELECT session FROM ledger WHERE action = 'pruned'")}

    async with own_connection(store.path) as database:
        return await database.run(read)


def _shares_of_the_file(db: sqlite3.Connection, heads: Sequence[Head]) -> dict[str, int]:
    """Indexes and slack take room too, so the pages beyond an empty store's are shared out by content."""
    (used,) = db.execute(
        "SELECT (page_count - freelist_count - (SELECT count(*) + 2 FROM sqlite_master)) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    content = sum(head.size for head in heads) or 1
    return {head.id: max(1, used * head.size // content) for head in heads}


def _remove(db: sqlite3.Connection, head: Head) -> bool:
    # Zeroing the freed pages would first need as much room again, on a disk that may be full.
    db.execute("PRAGMA secure_delete = OFF")
    with transaction(db):
        if [now.length for now in rows.heads(db, head.id)] != [head.length]:
            return False
        for table in ("bodies", "words", "events"):
            db.execute(f"DELETE FROM {table} WHERE session = ?", (head.key,))
        db.execute("DELETE FROM sessions WHERE key = ?", (head.key,))
        chain.enter_in_ledger(db, "pruned", head.id)
    return True


def _shrink(db: sqlite3.Connection) -> bool:
    """Gives some free pages back to the disk, and says whether there may be more."""
    with transaction(db, durable=False):
        (free,) = db.execute("PRAGMA freelist_count").fetchone()
        # Python steps a statement that returns no columns only once, and each step frees one page.
        for _ in range(min(free, _PAGES_IN_A_STEP)):
            db.execute("PRAGMA incremental_vacuum(1)")
        (left,) = db.execute("PRAGMA freelist_count").fetchone()
    if 0 < left < free:
        return True
    # This holds writers up while it waits for readers. If it gives up, a later checkpoint does the job.
    db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_PATIENCE_MS}")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return False
