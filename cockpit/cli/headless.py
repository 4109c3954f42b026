"""Sessions without the screen: their events go to standard output, and their outcome is the exit code."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable

from cockpit.cli import INTERRUPTED
from cockpit.cli.lifetime import open_hub, run_async
from cockpit.cli.output import complain
from cockpit.cli.printing import print_events, renderer, write
from cockpit.protocol import events as ev
from cockpit.service import Hub, Session
from cockpit.state import SessionState, wording

Starter = Callable[[Hub], Awaitable[list[Session]]]

OUT_OF_BUDGET = 3
_WORST_FIRST = (INTERRUPTED, 1, OUT_OF_BUDGET, 0)
_GATHER_SECONDS = 0.02
_LAST_WORDS_SECONDS = 3.0


def run_headless(start: Starter, *, as_json: bool) -> int:
    return run_async(_run(start, as_json))


async def _run(start: Starter, as_json: bool) -> int:
    async with open_hub() as hub:
        sessions = await start(hub)
        printer = _Printer(hub, sessions, as_json)
        printing = asyncio.create_task(printer.run())
        settling = asyncio.create_task(_settle(sessions))
        patience: float | None = _LAST_WORDS_SECONDS
        try:
            await asyncio.wait([printing, settling], return_when=asyncio.FIRST_COMPLETED)
            patience = None
        finally:
            await _stop(hub, settling)
            printer.finish()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(printing, patience)
        settling.result()
    codes = [await _conclude(session.state, as_json) for session in sessions]
    return min(codes, key=_WORST_FIRST.index)


async def _settle(sessions: list[Session]) -> None:
    await asyncio.gather(*(session.settled() for session in sessions))


async def _stop(hub: Hub, settling: asyncio.Task[None]) -> None:
    settling.cancel()
    await asyncio.gather(*(hub.close_session(session) for session in list(hub.sessions)))


async def _conclude(state: SessionState, as_json: bool) -> int:
    if not as_json and state.replies:
        await write(f"\n{_totals(state)}. To see it again: cockpit replay {state.id}\n".encode())
    if state.status == "failed":
        complain(state.status_detail)
        return 1
    if state.pause:
        complain(f"Paused: {state.pause.detail.rstrip('.')}. {_way_on(state, state.pause)}")
        return 1 if state.pause.undo_to else OUT_OF_BUDGET
    if state.check and not state.check.passed:
        complain(f"The task's check failed: {state.check.output[-300:] or 'it printed nothing'}")
        return 1
    return 0 if state.status == "idle" else INTERRUPTED


def _way_on(state: SessionState, pause: ev.SessionPaused) -> str:
    if pause.undo_to:
        return f"To take it back: cockpit undo {state.id} --to {pause.undo_to}"
    if pause.cause in ("tokens", "cost", "time") and not (pause.cause == "cost" and state.price_unknown):
        return f"To go on, give `cockpit resume {state.id}` a larger --max-{pause.cause}."
    return f"To go on: cockpit resume {state.id}"


def _totals(state: SessionState) -> str:
    totals = [wording.count(len(state.commands), "command")]
    if state.findings:
        totals.append(wording.count(state.findings, "finding"))
    if averted := sum(len(c.preview.findings) for c in state.commands if c.preview and not c.started):
        totals.append(f"{wording.count(averted, 'finding')} in what did not run")
    if not state.scripted:
        totals += [wording.count(state.tokens, "token"), wording.dollars(state.cost)]
    return ", ".join(totals)


class _Printer:
    """Falls behind a slow reader without holding the sessions up: it queues events, never their bodies."""

    def __init__(self, hub: Hub, sessions: list[Session], as_json: bool) -> None:
        self._store = hub.store
        self._wake = asyncio.Event()
        self._finished = False
        self._queues: dict[str, list[ev.Event]] = {session.id: [] for session in sessions}
        self._subscribed_at = {session.id: session.state.seq for session in sessions}
        among_others = len(sessions) > 1
        self._renderers = {
            id: renderer(
                id, functools.partial(hub.store.bodies, id), as_json=as_json, among_others=among_others
            )
            for id in self._queues
        }
        for session in sessions:
            session.subscribe(functools.partial(self._heard, session.id))

    def finish(self) -> None:
        self._finished = True
        self._wake.set()

    async def run(self) -> None:
        for id, seq in self._subscribed_at.items():
            await print_events(self._renderers[id], _of_this_run((await self._store.events(id))[:seq]))
        while not self._finished or any(self._queues.values()):
            if not self._finished:
                await self._wake.wait()
                await asyncio.sleep(_GATHER_SECONDS)
                self._wake.clear()
            for id, events in self._queues.items():
                self._queues[id] = []
                await print_events(self._renderers[id], events)

    def _heard(self, id: str, event: ev.Event) -> None:
        self._queues[id].append(event)
        self._wake.set()


def _of_this_run(events: list[ev.Event]) -> list[ev.Event]:
    resumes = [index for index, event in enumerate(events) if isinstance(event, ev.SessionResumed)]
    return events[resumes[-1] :] if resumes else events
