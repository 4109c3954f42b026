"""What the readable exports tell, in order. All of its text is outside text, for the format to escape."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from cockpit.protocol import events as ev
from cockpit.protocol.values import Change, DecidedBy, Level, Trace
from cockpit.state import Command, Message, describe, wording
from cockpit.state.describe import DECIDERS, describe_end, describe_sandbox, describe_undone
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
SPEAKERS = {"user": "User", "agent": "Agent", "cockpit": "Cockpit"}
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
    denied = sum(command.state == "denied" for command in state.commands)
    return [
        ("Outcome", f"{summary.outcome} (still open)" if summary.live else summary.outcome),
        ("Commands", f"{len(state.commands):,}"),
        ("Denied", "unknown" if unwatched and not denied else f"{denied:,}"),
        ("Findings", "unknown" if unwatched and not state.findings else f"{state.findings:,}"),
        ("Tokens", f"{state.tokens:,}"),
        ("Cost", "unknown" if state.cost is None else wording.dollars(state.cost)),
    ]


def result(command: Command) -> str:
    return describe_end(command.ended) if command.ended else command.state.replace("_", " ")


def command_facts(command: Command) -> Facts:
    proposal, judgement, decision = command.proposal, command.judgement, command.decision
    facts = [("Purpose", proposal.purpose), ("Claim", proposal.claim or ""), ("Folder", proposal.cwd or "")]
    if command.edited:
        facts.append(("Before the user's edit", proposal.command))
    if judgement:
        rule = f" (rule: {judgement.rule})" if judgement.rule else ""
        facts.append(("Policy", f"{judgement.verdict}: {judgement.reason}{rule}"))
    if preview := command.preview:
        notes = [finding.detail for finding in preview.findings]
        notes += [f"incomplete: {preview.incomplete}"] if preview.incomplete else []
        facts.append(("Preview", "; ".join([preview.changes.headline, *notes])))
    if decision:
        words = f"{'approved' if decision.approved else 'denied'} by {_DECIDERS[decision.by]}"
        facts.append(("Decision", f"{words}: {decision.reason}" if decision.reason else words))
    facts.append(("Result", result(command)))
    if effects := command.effects:
        facts.append(("Effects", effects.changes.headline))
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
    return {"pending": "never reached the model", "streaming": "cut short", "cut_short": "cut short"}.get(
        message.status, ""
    )
