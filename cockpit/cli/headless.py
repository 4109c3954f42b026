"""Sessions without the screen: their events go to standard output, and their outcome is the exit code."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from cockpit.cli import INTERRUPTED
from cockpit.cli.output import complain
from cockpit.cli.printing import print_session, write
from cockpit.cli.wiring import new_client, run_with
from cockpit.protocol import events as ev
from cockpit.protocol.client import Client
from cockpit.protocol.requests import Close, Settle
from cockpit.state import SessionState, wording

OUT_OF_BUDGET = 3
_WORST_FIRST = (INTERRUPTED, 1, OUT_OF_BUDGET, 0)
_LAST_WORDS_SECONDS = 3.0


def run_headless(start: Callable[[Client], Awaitable[list[str]]], *, as_json: bool) -> int:
    return run_with(new_client(in_process=True), _run, start, as_json)


async def _run(client: Client, start: Callable[[Client], Awaitable[list[str]]], as_json: bool) -> int:
    ids = await start(client)
    printing = asyncio.gather(
        *(print_session(client, id, as_json=as_json, among_others=len(ids) > 1, this_run=True) for id in ids)
    )
    settling = asyncio.gather(*(client.call(Settle(id)) for id in ids))
    try:
        either: list[asyncio.Future[Any]] = [printing, settling]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        await _close(client, ids)
        await asyncio.wait([printing], timeout=_LAST_WORDS_SECONDS)
        raise
    else:
        await _close(client, ids)
        states = await printing
    finally:
        printing.cancel()
        await asyncio.gather(printing, settling, return_exceptions=True)
    codes = [await _conclude(state, as_json) for state in states]
    return min(codes, key=_WORST_FIRST.index)


async def _close(client: Client, ids: list[str]) -> None:
    await asyncio.gather(*(client.call(Close(id)) for id in ids))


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
    if discarded := sum(bool(c.hold_end and not c.hold_end.applied) for c in state.commands):
        totals.append(f"{discarded:,} discarded")
    if state.findings:
        totals.append(wording.count(state.findings, "finding"))
    if averted := sum(len(c.preview.findings) for c in state.commands if c.preview and not c.started):
        totals.append(f"{wording.count(averted, 'finding')} in what did not run")
    if not state.scripted:
        totals += [wording.count(state.tokens, "token"), wording.dollars(state.cost)]
    return ", ".join(totals)
