"""A live session as a front end has it: a fold over the events that a `Client` brings."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from cockpit.protocol import events as ev
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, ConnectionLost
from cockpit.protocol.ops import Op
from cockpit.protocol.requests import Batch, Follow
from cockpit.protocol.values import SessionSummary
from cockpit.state.fold import apply
from cockpit.state.session import SessionState

Listener = Callable[[ev.Event], None]

_LONGEST_RETRY_PAUSE = 5.0


async def follow(
    client: Client, request: Follow, on_trouble: Callable[[str], None] = lambda _: None
) -> AsyncGenerator[Batch, None]:
    """Each event exactly once, however often the connection drops. `on_trouble("")` says that it is back."""
    last: ev.Event | None = None
    failures = 0
    while True:
        # The last one is asked for again: a service that was killed may have sent it and never stored it.
        again = Follow(request.session, last.seq - 1, request.attach) if last else request
        repeated = last
        try:
            async with aclosing(client.stream(again)) as batches:
                async for batch in batches:
                    if repeated and batch.events[:1] != [repeated]:
                        return
                    events, repeated = batch.events[bool(repeated) :], None
                    if failures > 1:
                        on_trouble("")
                    last, failures = events[-1] if events else last, 0
                    yield Batch(events, batch.is_latest, batch.machine)
            return
        except ConnectionLost as error:
            if last is None:
                raise
            # A service that ends drops its connections too, and then the first retry finds the store.
            if (failures := failures + 1) == 2:
                on_trouble(str(error))
            await asyncio.sleep(min((failures - 1) / 2, _LONGEST_RETRY_PAUSE))


async def events_so_far(client: Client, session: str) -> list[ev.Event]:
    events: list[ev.Event] = []
    async with aclosing(client.stream(Follow(session))) as batches:
        async for batch in batches:
            events += batch.events
            if batch.is_latest:
                break
    return events


async def failure_to_start(client: Client, session: str, seconds: float) -> str:
    """Empty if it has started, or is still starting after that long."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), aclosing(client.stream(Follow(session))) as batches:
            async for batch in batches:
                for event in batch.events:
                    if isinstance(event, ev.StatusChanged) and event.status != "starting":
                        return event.detail if event.status == "failed" else ""
    return ""


async def attachable(client: Client, ref: str | None) -> list[str]:
    """The session that `ref` names, or all that are live. Raises why there is none."""
    live = await client.call(requests.ListLive())
    if ref is None:
        if not live:
            raise CockpitError("No session is live. `cockpit sessions` lists those that can be resumed.")
        return live
    if (id := ref if ref in live else await client.call(requests.Resolve(ref))) in live:
        return [id]
    raise CockpitError(why_not_live(await client.call(requests.Describe(id))))


def why_not_live(summary: SessionSummary) -> str:
    if not summary.live:
        return f"Session {summary.id} is not running. To go on with it: cockpit resume {summary.id}"
    return (
        f"Session {summary.id} takes no requests: it is closing, or is a headless run. "
        f"Watch it with `cockpit replay {summary.id}`."
    )


def ended_abruptly(state: SessionState) -> str:
    on_host = state.settings.get("sandbox") == "host"
    rest = "but what it had started on the host may still run" if on_host else "and its sandbox with it"
    return f"The process that ran session {state.id} has died, {rest}."


class LiveSession:
    """Listeners also hear what only this front end is told, such as a refusal. Such an event has no `seq`."""

    def __init__(self, client: Client, id: str) -> None:
        self.client = client
        self.id = id
        self.state = SessionState()
        self._listeners: list[Listener] = []
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    async def attach(cls, client: Client, id: str) -> "LiveSession":
        session = cls(client, id)
        batches = follow(client, Follow(id, attach=True), session._report_trouble)
        try:
            async for batch in batches:
                session.state.machine = batch.machine
                for event in batch.events:
                    apply(session.state, event)
                if batch.is_latest:
                    break
        except BaseException:
            await batches.aclose()
            raise
        session._keep(asyncio.create_task(session._follow(batches)))
        return session

    async def detach(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    async def ask(self, op: Op) -> None:
        await self.client.call(requests.Submit(self.id, op, self.client.who))

    def submit(self, op: Op, on_refusal: Callable[[], None] = lambda: None) -> None:
        """Without waiting. Listeners hear a refusal as a notice."""

        async def ask() -> None:
            try:
                await self.ask(op)
            except CockpitError as error:
                self._tell(ev.NoticeRaised("cockpit", str(error), "warning"))
                on_refusal()

        self._keep(asyncio.create_task(ask()))

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _tell(self, event: ev.Event) -> None:
        for listener in self._listeners.copy():
            listener(event)

    def _report_trouble(self, why: str) -> None:
        self.state.unreachable = bool(why)
        text = f"{why} Trying again." if why else "Connected again."
        self._tell(ev.NoticeRaised("cockpit", text, "error" if why else "warning"))

    async def _follow(self, batches: AsyncGenerator[Batch, None]) -> None:
        why = ""
        try:
            async with aclosing(batches):
                async for batch in batches:
                    for event in batch.events:
                        apply(self.state, event)
                        self._tell(event)
                        if isinstance(event, ev.SessionClosed):
                            return
        except CockpitError as error:
            why = str(error)
        if not self.state.closed:
            self._give_up(why or ended_abruptly(self.state))

    def _give_up(self, why: str) -> None:
        state, now = self.state, time.time()
        state.settle()
        state.unreachable = False
        for event in (
            ev.StatusChanged("failed", why, seq=state.seq, at=now),
            ev.SessionClosed(seq=state.seq, at=now),
        ):
            apply(state, event)
            self._tell(event)
