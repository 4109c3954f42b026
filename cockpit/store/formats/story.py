"""What the readable exports tell, in order. All of its text is outside text, for the format to escape."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from cockpit.protocol import events as ev
from cockpit.protocol.values import Change, DecidedBy, Level, Trace
from cockpit.state import Command, Message, describe, wording
from cockpit.state.describe import (
    DECIDERS,
    describe_end,
    describe_harms,
    describe_hold,
    describe_left,
    describe_sandbox,
    describe_undone,
)
from cockpit.store.transcript import Transcript

# The reader of a report is not the "you" of the screen.
_DECIDERS: dict[DecidedBy, str] = DECIDERS | {"user": "the user"}
_REMARKED = (
    ev.SessionResumed
    | ev.SessionPaused
    | ev.ModeChanged
    | ev.ModelChanged
    | ev.NoticeRaised
    | ev.NoteQueued
    | ev.TurnAborted
    | ev.GrantAdded
    | ev.GrantRevoked
    | ev.UndoApplied
)
_ACCESSES = {
    "exec": "Ran",
    "write": "Wrote",
    "read": "Read",
    "connect": "Connected to",
    "probe": "Looked for",
    "signal": "Signalled",
}

SMALL_PRINT = "Times are in UTC. Well-known shapes of tokens are masked with asterisks."
UNAPPLIED = "Held, and not applied"
SPEAKERS = {"user": "User", "shell": "User", "agent": "Agent", "cockpit": "Cockpit"}
Facts = list[tuple[str, str]]


class StoryNote(NamedTuple):
    at: float
    text: str
    level: Level


def entries(transcript: Transcript) -> list[Message | Command | StoryNote]:
    state = transcript.state
    told: dict[int, Message | Command | StoryNote] = {c.proposal.seq: c for c in state.commands}
    told |= {message.seq: message for message in state.messages if message.text or message.reasoning}
    for event in state.log:
        if isinstance(event, _REMARKED) and (line := describe(event)):
            told[event.seq] = StoryNote(event.at, line.text, line.level)
        elif isinstance(event, ev.ConnectionDecided):
            words = f"connection to {state.connections[event.id].address} "
            words += f"{'allowed' if event.allowed else 'refused'} by {_DECIDERS[event.by]}"
            told[event.seq] = StoryNote(event.at, words, "info" if event.allowed else "warning")
    return [told[seq] for seq in sorted(told)]


def clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%H:%M:%S}"


def session_facts(transcript: Transcript) -> Facts:
    state, summary = transcript.state, transcript.summary
    assert state.started
    began = f"{datetime.fromtimestamp(summary.started, UTC):%Y-%m-%d %H:%M:%S} UTC"
    facts = [
        ("Session", summary.id),
        ("Started", began),
        ("Workspace", state.workspace),
        ("Model", f"{state.model} (scripted)" if state.scripted else state.model),
        # With no sandbox on record, as in another agent's run, the mode is only a default.
        ("Sandbox", describe_sandbox(state.sandbox) if state.sandbox else ""),
        ("Mode", state.started.mode if state.sandbox else ""),
        ("Forked from", state.started.forked_from),
        ("Imported from", state.started.imported_from),
    ]
    return [fact for fact in facts if fact[1]]


def session_figures(transcript: Transcript) -> Facts:
    state, summary = transcript.state, transcript.summary
    # Nothing watched another agent's commands, so a zero would be false comfort.
    unwatched = summary.imported and not any(command.judgement for command in state.commands)
    denied = sum(command.state == "denied" and not command.discarded for command in state.commands)
    discarded = sum(bool(c.hold_end and not c.hold_end.applied) for c in state.commands)
    return [
        ("Outcome", f"{summary.outcome} (still open)" if summary.live else summary.outcome),
        ("Commands", f"{len(state.commands):,}"),
        ("Denied", "unknown" if unwatched and not denied else f"{denied:,}"),
        *[("Discarded", f"{discarded:,}")] * bool(discarded),
        ("Findings", "unknown" if unwatched and not state.findings else f"{state.findings:,}"),
        ("Tokens", f"{state.tokens:,}"),
        ("Cost", "unknown" if state.cost is None else wording.dollars(state.cost)),
    ]


def result(command: Command) -> str:
    if command.discarded:
        return "discarded"
    return describe_end(command.ended) if command.ended else command.state.replace("_", " ")


def _decided(decision: ev.CommandDecided | None) -> str:
    if decision is None:
        return ""
    words = f"{'approved' if decision.approved else 'denied'} by {_DECIDERS[decision.by]}"
    return f"{words}: {decision.reason}" if decision.reason else words


def _hold_facts(command: Command) -> Facts:
    if (held := command.held) is None:
        return []
    end, decision = command.hold_end, command.decision
    failed = end and not end.applied and (decision is None or decision.approved)
    return [
        ("Held because", f"it {describe_harms(held.harms)}"),
        ("Review", describe_hold(command)),
        ("Answer", _decided(decision)),
        ("Discarded because", end.reason if end and failed else ""),
        ("Not taken back", describe_left(held)),
        ("Processes", "those that it had left running were ended" * held.stopped),
    ]


def command_facts(command: Command) -> Facts:
    proposal, judgement = command.proposal, command.judgement
    facts = [("Purpose", proposal.purpose), ("Claim", proposal.claim or ""), ("Folder", proposal.cwd or "")]
    if command.edited:
        facts.append(("Before the user's edit", proposal.command))
    if judgement:
        rule = f" (rule: {judgement.rule})" if judgement.rule else ""
        facts.append(("Policy", f"{judgement.verdict}: {judgement.reason}{rule}"))
    if preview := command.preview:
        notes = [each.detail for each in preview.losses] + [each.detail for each in preview.findings]
        notes += [f"incomplete: {preview.incomplete}"] if preview.incomplete else []
        facts.append(("Preview", "; ".join([preview.changes.headline, *notes])))
    facts += [
        ("Decision", _decided(command.run_decision)),
        *_hold_facts(command),
        ("Result", result(command)),
    ]
    if effects := command.effects:
        facts.append(("What stands" if command.discarded else "Effects", effects.changes.headline))
        facts.append(("Trace", "" if effects.trace == "complete" else effects.trace.replace("_", " ")))
    if command.undone:
        facts.append(("Undone", describe_undone(command.undone_in_part)))
    return [fact for fact in facts if fact[1]]


def change_note(change: Change) -> str:
    notes = [change.change, f"+{change.added} −{change.removed}" if change.added or change.removed else ""]
    notes.append("was here before the session" if change.preexisting and change.change == "deleted" else "")
    notes.append("perhaps not by this command" if change.meanwhile else "")
    notes.append("in the background" if change.background else "")
    notes.append("someone else wrote it too" if change.doubt == "shared" else "")
    return ", ".join(filter(None, notes))


def touched(trace: Trace) -> Iterator[tuple[str, list[str]]]:
    """By kind of access, without the noise of libraries."""
    for kind, label in _ACCESSES.items():
        targets = dict.fromkeys(
            f"{access.target} (failed: {access.error})" if access.error else access.target
            for access in trace.accesses
            if access.kind == kind and not access.routine
        )
        if targets:
            yield label, list(targets)


def message_note(message: Message) -> str:
    notes = {"pending": "never reached the model", "withdrawn": "taken back before it reached the model"}
    note = "cut short" if message.status in ("streaming", "cut_short") else notes.get(message.status, "")
    return "; ".join(filter(None, (note, *(f"attached {file.path}" for file in message.files))))
