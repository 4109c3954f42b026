"""Copies a session's past, up to just before a command, into a new session."""

from collections.abc import Sequence

from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.state import SessionState
from cockpit.store import Store
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.undo import commands_in_words

_BATCH = 256


def events_before(events: Sequence[ev.Event], state: SessionState, at: int) -> Sequence[ev.Event]:
    """Before the reply that proposed the command, so that the model chooses afresh; but if that reply
    had earlier commands, after those."""
    if (proposal := state.command(at).proposal).by_person:
        return events[: proposal.seq - 1]
    reply = next((message for message in state.messages if at in message.commands), None)
    siblings = [state.command(n) for n in reply.commands] if reply else [state.command(at)]
    proposed = siblings[-1].proposal.seq
    if earlier := [command for command in siblings if command.n < at]:
        return events[: max(proposed, *(c.ended.seq if c.ended else len(events) for c in earlier))]
    turns = (event.seq for event in reversed(events[:proposed]) if isinstance(event, ev.TurnStarted))
    return events[: next(turns, proposed) - 1]


async def copy_events(store: Store, parent: str, events: Sequence[ev.Event], journal: Journal) -> None:
    """Each keeps its number and its time."""
    first = events[0]
    assert isinstance(first, ev.SessionStarted)
    journal.emit(replace(first, session=journal.writer.id, forked_from=parent))
    for start in range(1, len(events), _BATCH):
        batch = events[start : start + _BATCH]
        bodies = await store.bodies(parent, [event.seq for event in batch])
        for event in batch:
            journal.emit(event, bodies.get(event.seq, b""))
        await journal.writer.flush()


def carry_over(parent: SessionState, journal: Journal) -> None:
    """What the person has taken back since that moment stays taken back: grants, and commands' changes."""
    state = journal.state
    for grant in state.grants:
        if grant not in parent.grants:
            journal.emit(ev.GrantRevoked(grant))
    moved = [c for c in state.commands if c.started and c.undone != parent.command(c.n).undone]
    for reverted in (False, True):
        if commands := tuple(command.n for command in moved if command.undone == reverted):
            journal.emit(ev.UndoApplied(commands, 0, reverted))
            journal.emit(ev.NoteQueued(commands_in_words(state, commands, reverted)))
