"""Events onto standard output, as plain progress or as JSON Lines, without ever blocking the event loop."""

import asyncio
import contextlib
import os
import select
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import aclosing

from cockpit.cli.output import complain
from cockpit.cli.progress import Progress
from cockpit.protocol import events as ev
from cockpit.protocol.client import Client
from cockpit.protocol.encoding import event_line
from cockpit.protocol.errors import ConnectionLost
from cockpit.protocol.requests import Follow, ReadBodies
from cockpit.state import SessionState, apply
from cockpit.state.live import follow

_BATCH_EVENTS = 32
_RETRY_SECONDS = 1


async def print_session(
    client: Client, id: str, *, as_json: bool, among_others: bool = False, this_run: bool = False
) -> SessionState:
    """Follows it to its end. With `this_run`, what came before its latest resume is left out."""

    async def bodies(seqs: list[int]) -> dict[int, bytes]:
        while True:
            try:
                return await client.call(ReadBodies(id, tuple(seqs)))
            except ConnectionLost:
                await asyncio.sleep(_RETRY_SECONDS)

    async def json_lines(events: Sequence[ev.Event]) -> bytes:
        found = await bodies([event.seq for event in events])
        return await asyncio.to_thread(b"".join, (_json_line(id, each, found[each.seq]) for each in events))

    render = json_lines if as_json else Progress(id, bodies, among_others=among_others).render
    state = SessionState()
    held: list[ev.Event] = []
    async with aclosing(
        follow(client, Follow(id), lambda why: complain(why or "Connected again."))
    ) as batches:
        async for batch in batches:
            for event in batch.events:
                apply(state, event)
                if this_run and isinstance(event, ev.SessionResumed):
                    held.clear()
                held.append(event)
            if batch.is_latest or not this_run:
                # A few at a time, so that memory stays flat however much the commands printed.
                for start in range(0, len(held), _BATCH_EVENTS):
                    if data := await render(held[start : start + _BATCH_EVENTS]):
                        await write(data)
                held, this_run = [], False
    return state


def _json_line(session: str, event: ev.Event, body: bytes) -> bytes:
    line = event_line(event, body.decode(errors="replace"))
    return (
        line if isinstance(event, ev.SessionStarted) else f'{line[:-2]},"session":"{session}"}}\n'
    ).encode()


async def write(data: bytes) -> None:
    """On a thread that cannot keep the process alive, since a reader that stalls blocks the write."""
    written: Future[None] = Future()
    written.set_running_or_notify_cancel()

    def write_all() -> None:
        rest = memoryview(data)
        try:
            while rest:
                select.select([], [sys.stdout], [])
                with contextlib.suppress(BlockingIOError):
                    rest = rest[os.write(sys.stdout.fileno(), rest) :]
        except OSError as error:
            written.set_exception(error)
        else:
            written.set_result(None)

    threading.Thread(target=write_all, daemon=True).start()
    await asyncio.wrap_future(written)
