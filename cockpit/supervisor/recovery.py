"""Ends what a crash left open, saying no more than is known."""

import asyncio

import msgspec
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import Evidence, UndoObstacle
from cockpit.state import wording
from cockpit.state.describe import describe_harms
from cockpit.store import Store
from cockpit.supervisor import results
from cockpit.supervisor.background import in_words
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.output import Excerpt
from cockpit.workspace import effects


async def recover(journal: Journal, store: Store, checkpoints: effects.Checkpoints) -> None:
    state = journal.state
    if state.commands and not state.closed:
        await asyncio.to_thread(checkpoints.rescue)
        await _tell_of_rescue(journal, store, checkpoints)
    if running := state.running:
        if not running.effects and (changes := await asyncio.to_thread(checkpoints.recover, running.n)):
            headline = f"{wording.count(len(changes), 'path')} changed while it ran, or since"
            event = ev.EffectsRecorded(running.n, replace(effects.summarise(changes), headline=headline))
            journal.emit(event, msgspec.json.encode(Evidence(changes)))
        excerpt = Excerpt()
        for chunk in running.output:
            excerpt.add(await store.body(state.id, chunk.seq))
        note = "Cockpit ended while it ran, so it may have done none, part or all of its work"
        results.end(journal, running.n, "interrupted", note, output=excerpt.text())
    await _recover_background(journal, store, checkpoints)
    close_what_is_open(journal, "Cockpit ended first")


async def _tell_of_rescue(journal: Journal, store: Store, checkpoints: effects.Checkpoints) -> None:
    state = journal.state
    for n in state.held:
        # The log lags behind the checkpoints, which know whether a yes was carried out.
        if await asyncio.to_thread(checkpoints.trials.was_applied, n):
            journal.emit(ev.HoldEnded(n, True))
            await record_anew(journal, store, checkpoints, n)
    for rescued in await asyncio.to_thread(checkpoints.trials.harmful):
        n, harms = rescued.n, tuple(map(journal.scrubber.record, rescued.harms))
        if n > len(state.commands) or ((held := state.command(n).held) and held.harms == harms):
            continue
        if not rescued.held:
            text = f"Perhaps it was #{n} that {describe_harms(harms)}. Undo with force takes that back."
            journal.notice(f"Cockpit ended before it could tell. {text}", source="effects")
            continue
        left = tuple(UndoObstacle(effects.spell(path), "it may be someone else's") for path in rescued.left)
        journal.emit(ev.ChangesHeld(n, harms, left=left))
        journal.emit(ev.ApprovalRequested(n))
        await record_anew(journal, store, checkpoints, n)


async def record_anew(journal: Journal, store: Store, checkpoints: effects.Checkpoints, n: int) -> None:
    """What stands of a command's changes, where a review or a crash has made the log out of date."""
    command = journal.state.command(n)
    changes = await asyncio.to_thread(checkpoints.changes_of, n)
    earlier = command.effects
    evidence = await store.evidence(journal.state.id, earlier.seq) if earlier else Evidence()
    words = in_words([change for change in changes if change.background]) if command.ended else ""
    event = ev.EffectsRecorded(
        n, effects.summarise(changes), (), earlier.trace if earlier else "not_traced", words
    )
    journal.emit(event, msgspec.json.encode(replace(evidence, changes=changes)))


async def _recover_background(journal: Journal, store: Store, checkpoints: effects.Checkpoints) -> None:
    state = journal.state
    if state.closed or not state.commands:
        return
    await asyncio.to_thread(checkpoints.recover_background)
    for n in checkpoints.take_news():
        changes = await asyncio.to_thread(checkpoints.changes_of, n)
        earlier = state.command(n).effects
        evidence = await store.evidence(state.id, earlier.seq) if earlier else Evidence()
        words = in_words([change for change in changes if change.background])
        event = ev.EffectsRecorded(n, effects.summarise(changes), trace="cut_short", background=words)
        journal.emit(event, msgspec.json.encode(replace(evidence, changes=changes)))


def close_what_is_open(journal: Journal, why: str) -> None:
    state = journal.state
    if state.turn_started_at is not None:
        journal.emit(ev.TurnAborted(why, unobserved=True))
    for id in state.waiting_connections:
        journal.emit(ev.ConnectionDecided(id, False, "policy", reason=why))
    results.discard_held(journal, f"It got no answer: {why}")
    if state.running:
        results.end(journal, state.running.n, "interrupted", why)
    results.drop_queue(journal, why)
