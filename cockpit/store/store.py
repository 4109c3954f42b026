"""The store as its users see it: one file, shared by any number of cockpits."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path

import msgspec

from cockpit.protocol.events import Event
from cockpit.protocol.search import Hit, Query, resolve, unknown_session
from cockpit.protocol.values import Evidence, SessionSummary
from cockpit.store import rows, schema
from cockpit.store.claims import Claims
from cockpit.store.database import Database
from cockpit.store.errors import SessionBusy, StoreError, explained
from cockpit.store.rows import Head
from cockpit.store.search import in_a_process, on_a_thread
from cockpit.store.writer import SessionWriter


def fresh_id() -> str:
    return secrets.token_hex(6)


def decode_evidence(session: str, body: bytes) -> Evidence:
    try:
        return msgspec.json.decode(body, type=Evidence) if body else Evidence()
    except (msgspec.DecodeError, UnicodeError) as error:
        raise rows.unreadable(session, f"a command's effects cannot be read: {error}") from error


class Store:
    def __init__(self, path: Path, writing: Database, reading: Database) -> None:
        self.path = path
        self.claims = Claims(schema.locks_folder(path))
        self._writing = writing
        self._reading = reading
        self._writers: dict[str, SessionWriter] = {}

    @classmethod
    async def open(cls, path: Path) -> "Store":
        path = path.resolve()
        await asyncio.to_thread(schema.prepare, path)
        return cls(path, await Database.open(path), await Database.open(path))

    async def close(self) -> None:
        """Closes every writer too. Raises if one of them could not commit all that it held."""
        async with AsyncExitStack() as steps:
            steps.push_async_callback(self._writing.close)
            steps.push_async_callback(self._reading.close)
            for writer in self._writers.values():
                steps.callback(writer.abandon)
                steps.push_async_callback(writer.close)

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def create(self) -> SessionWriter:
        """The session is stored with its first event."""
        session = fresh_id()
        return self._writer(Head.empty(session), self._take(session))

    async def claim(self, id: str) -> SessionWriter:
        if id not in self._writers:
            await self.head(id)
        release = self._take(id)
        try:
            # Read again: the last writer may have committed more before it let go.
            return self._writer(await self.head(id), release)
        except BaseException:
            release()
            raise

    async def resolve(self, ref: str) -> str:
        return resolve(ref, [head.id for head in await self.heads()])

    async def summary(self, id: str) -> SessionSummary:
        live = await self.is_live(id)
        return (await self.head(id)).tally.summary(id, live or await self.is_live(id))

    async def sessions(self) -> list[SessionSummary]:
        # Looked at before and after, so that one which starts or ends meanwhile is not called crashed.
        live = self._live()
        heads = await self.heads()
        live |= self._live()
        return [head.tally.summary(head.id, head.id in live) for head in heads]

    async def flush(self, id: str | None = None) -> None:
        """Commits what this store's writers hold, if it can: on a full disk, reading must still work."""
        for writer in list(self._writers.values()):
            if id in (None, writer.id):
                with suppress(StoreError):
                    await writer.flush()

    async def heads(self, id: str | None = None) -> list[Head]:
        """Of one session or of all, the most recently active first."""
        await self.flush(id)
        return await self._reading.run(rows.heads, id)

    async def head(self, id: str) -> Head:
        if not (found := await self.heads(id)):
            raise unknown_session(id)
        return found[0]

    async def events(self, id: str, after: int = 0, *, limit: int | None = None) -> list[Event]:
        writer = self._writers.get(id)
        # Taken first, so that an event which is committed during the read is in one list or both.
        queued = writer.uncommitted(after) if writer else []
        if queued and queued[0].seq == after + 1:
            return queued[:limit]
        heads = await self._reading.run(rows.heads, id)
        if not heads and not writer:
            raise unknown_session(id)
        stored = await self._reading.run(rows.events, heads[0], after, limit) if heads else []
        end = after + len(stored)
        stored += [event for event in queued if event.seq > end]
        return stored[:limit]

    async def events_of(self, id: str, *kinds: type[Event]) -> list[Event]:
        return await self._reading.run(rows.events_of, await self.head(id), kinds)

    async def body(self, id: str, seq: int) -> bytes:
        return (await self.bodies(id, [seq]))[seq]

    async def bodies(self, id: str, seqs: Iterable[int]) -> dict[int, bytes]:
        writer = self._writers.get(id)
        queued = {seq: writer.uncommitted_body(seq) if writer else None for seq in seqs}
        missing = [seq for seq, body in queued.items() if body is None]
        stored = await self._reading.run(rows.bodies, id, missing) if missing else {}
        return {seq: stored[seq] if body is None else body for seq, body in queued.items()}

    async def evidence(self, id: str, seq: int) -> Evidence:
        return await asyncio.to_thread(decode_evidence, id, await self.body(id, seq))

    async def is_live(self, id: str) -> bool:
        return id in self._live()

    async def search(self, query: Query) -> AsyncGenerator[Hit]:
        """Sessions newest first, and each from its start. To stop it, cancel its task or close it."""
        query.check()
        await self.flush(query.session)
        search = in_a_process if query.regex and query.text else on_a_thread
        async with aclosing(search(self.path, query, self._live())) as hits:
            async for hit in hits:
                yield hit

    def _live(self) -> set[str]:
        with explained(self.path):
            return self.claims.taken()

    def _take(self, session: str) -> Callable[[], None]:
        with explained(self.path):
            release = self.claims.take(session)
        if release is None:
            raise SessionBusy(
                f"Session {session} is open in another cockpit. "
                f"Close it there, or watch it with `cockpit replay {session}`."
            )
        return release

    def _writer(self, head: Head, release_claim: Callable[[], None]) -> SessionWriter:
        def release() -> None:
            del self._writers[head.id]
            release_claim()

        writer = self._writers[head.id] = SessionWriter(self._writing, head, release)
        return writer
