"""Ends what a crash left open, saying no more than is known."""

import asyncio

import msgspec
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import Evidence
from cockpit.state import wording
from cockpit.store import Store
from cockpit.supervisor import results
from cockpit.supervisor.background import in_words
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.output import Excerpt
from cockpit.workspace import effects


async def recover(journal: Journal, store: Store, checkpoints: effects.Checkpoints) -> None:
    state = journal.state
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
    if state.running:
        results.end(journal, state.running.n, "interrupted", why)
    results.drop_queue(journal, why)
