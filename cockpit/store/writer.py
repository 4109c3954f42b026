"""The one writer of a session.

An entry leaves the queue only once it is committed, so a failed commit drops nothing. A writer has
one bounded batch in flight at a time, so a flood takes turns with the other sessions.
"""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from cockpit.protocol.events import Event
from cockpit.store import rows
from cockpit.store.database import Database
from cockpit.store.errors import StoreError
from cockpit.store.rows import EventRow, Head

_GATHER_SECONDS = 0.05
_RETRY_SECONDS = 1.0
_BATCH_BYTES = 1024**2
_BATCH_EVENTS = 512


class SessionWriter:
    def __init__(self, database: Database, head: Head, release: Callable[[], None]) -> None:
        self.id = head.id
        self.backlog = 0
        """Bytes that are queued and not yet committed."""
        self._database = database
        self._head = head
        self._release: Callable[[], None] | None = release
        self._queue: list[EventRow] = []
        self._synced = head.length
        self._latest = head.tally.updated
        self._commit: asyncio.Task[None] | None = None
        self._background: asyncio.Task[None] | None = None

    def append(self, event: Event, body: bytes = b"") -> Event:
        """Stamps and queues the event. A time that is already set is kept as it is."""
        if self._release is None:
            raise StoreError(f"Session {self.id} is closed. Resume it to go on.")
        at = event.at or max(time.time(), self._latest)
        entry = EventRow.of(replace(event, seq=self._length + 1, at=at), body)
        self._latest = max(at, self._latest)
        self._queue.append(entry)
        self.backlog += entry.size
        if self._background is None or self._background.done():
            self._background = asyncio.create_task(self._commit_in_background())
        return entry.event

    async def flush(self, durable: bool = False) -> None:
        """Returns once all that was appended survives a kill or, if `durable`, a power cut."""
        target = self._length
        while (self._synced if durable else self._head.length) < target:
            if self._commit is None or self._commit.done():
                self._commit = asyncio.create_task(self._commit_batch(target if durable else None))
            # A caller that is cancelled must not leave a commit unaccounted for.
            await asyncio.shield(self._commit)

    async def close(self) -> None:
        """If it raises, the writer is still open with all that it had queued."""
        while self._release is not None and self._synced < self._length:
            await self.flush(durable=True)
        self.abandon()

    def abandon(self) -> None:
        """Gives up the session without committing any more."""
        if self._background:
            self._background.cancel()
        if self._release:
            self._release()
            self._release = None

    def uncommitted(self, after: int = 0) -> list[Event]:
        return [entry.event for entry in self._queue[max(0, after - self._head.length) :]]

    def uncommitted_body(self, seq: int) -> bytes | None:
        index = seq - self._head.length - 1
        return self._queue[index].body if 0 <= index < len(self._queue) else None

    @property
    def _length(self) -> int:
        return self._head.length + len(self._queue)

    async def _commit_batch(self, sync_from: int | None) -> None:
        batch, size = [], 0
        for entry in self._queue[:_BATCH_EVENTS]:
            batch.append(entry)
            size += entry.size
            if size >= _BATCH_BYTES:
                break
        durable = sync_from is not None and self._head.length + len(batch) >= sync_from
        self._head = await self._database.run(rows.append, self._head, batch, durable=durable)
        del self._queue[: len(batch)]
        self.backlog -= size
        if durable:
            self._synced = self._head.length

    async def _commit_in_background(self) -> None:
        while self._queue:
            if self.backlog < _BATCH_BYTES:
                await asyncio.sleep(_GATHER_SECONDS)
            try:
                await self.flush()
            except StoreError:
                # Nobody waits here to be told. The next flush meets the same failure and raises it.
                await asyncio.sleep(_RETRY_SECONDS)
