"""What the screen says about a command or a connection, in the same words wherever it is shown."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.protocol.values import Claim, Finding, Harm, Mode, Need
from cockpit.state import Command, Connection, SessionState
from cockpit.state.describe import DECIDERS, describe_left, describe_need, describe_undone
from cockpit.ui.text import ACCENT, BAD, GOOD, MUTED, WARNING, literal, one_line
from cockpit.ui.widgets.activity import Badge
from cockpit.ui.widgets.cells import from_home
from cockpit.ui.widgets.diff import line_counts
from cockpit.ui.widgets.highlight import shell
from cockpit.ui.widgets.wrapping import wrap

LABEL_WIDTH = 8
LONGEST_FACT = 4_000
RECENT_CONNECTIONS = 200
TRACE_GAPS = {"complete": "", "cut_short": "trace cut short", "not_traced": "not traced"}


class Fact(NamedTuple):
    label: str
    text: str
    style: str = ""
    minor: bool = False
    """The first to go when there is no room."""
    hearsay: bool = False
    """The model's own account, which is worth the least."""


_CLAIMS: dict[Claim | None, str] = {"read": "(only reads)", "network": "(uses the network)"}
_STANDINGS = {
    "waiting": Badge("?", "waiting", f"bold {WARNING}"),
    "running": Badge("▶", "running", ACCENT),
    "denied": Badge("⊘", "denied", BAD),
    "not_run": Badge("–", "not run", MUTED),
    "killed": Badge("■", "killed", BAD),
    "timed_out": Badge("■", "timed out", BAD),
    "interrupted": Badge("■", "interrupted", BAD),
}


def standing(command: Command) -> Badge:
    if command.discarded:
        return Badge("⊘", "discarded", BAD)
    if command.state == "queued" and command.held and command.decision:
        return Badge("·", "applying" if command.decision.approved else "discarding", MUTED)
    if command.state == "queued":
        if command.decision:
            return Badge("·", "approved" if command.decision.approved else "denied", MUTED)
        return Badge("·", "previewing" if command.previewing else "queued", MUTED)
    if command.state != "finished":
        return _STANDINGS[command.state]
    code = command.ended.exit_code if command.ended else None
    words = "applied" if command.held and not command.held_later else "finished"
    return Badge("✗", f"exit {code}", BAD) if code else Badge("✓", words, GOOD)


def answers(record: object) -> tuple[str, str]:
    """What a yes and a no do to it."""
    return ("apply", "discard") if isinstance(record, Command) and record.is_held else ("approve", "deny")


def can_be_decided(command: Command) -> bool:
    """It waits, or it is queued and nothing has settled it yet."""
    asks = command.judgement is None or command.judgement.verdict != "deny"
    return command.state == "waiting" or (command.state == "queued" and not command.decision and asks)


def all_findings(command: Command) -> tuple[Finding, ...]:
    """Until it has run, those of its preview count."""
    foreseen = command.preview.findings if command.preview and not command.started else ()
    return tuple(dict.fromkeys((*command.real_findings, *foreseen)))


@lru_cache(512)
def _command_line(start: str, width: int) -> Content:
    return shell(one_line(start, width, exact=True))


def command_line(text: str, width: int) -> Content:
    return _command_line(text[: max(width, 0) + 2], width)


def fact_rows(fact: Fact, width: int) -> list[Content]:
    text = fact.text[:LONGEST_FACT] + "…" * (len(fact.text) > LONGEST_FACT)
    label = Content.styled(fact.label.ljust(LABEL_WIDTH + 2 * (width >= 60)), fact.style or MUTED)
    return wrap(literal(text, fact.style), width, label)


def command_facts(command: Command, state: SessionState) -> list[Fact]:
    proposal = command.proposal
    claim = _CLAIMS.get(proposal.claim, "")
    harms = {harm.detail for harm in command.held.harms} if command.held else set()
    facts = [
        *hold_facts(command),
        Fact("Says", f"{proposal.purpose} {claim}".strip(), hearsay=True),
        Fact("Step", f"{proposal.tool} {proposal.step}" if proposal.step else ""),
        Fact("In", proposal.cwd or ""),
        Fact("Edited", "by you" * command.edited, minor=True),
        *_verdict(command, state.mode),
        *finding_facts([finding for finding in all_findings(command) if finding.detail not in harms]),
        *(Fact("Needs", describe_need(shortened(need)), WARNING) for need in command.needs),
        *(_outcome(command) if command.started or command.ended else preview_facts(command)),
        *_connections(command, state),
    ]
    return [fact for fact in facts if fact.text]


def shortened(need: Need) -> Need:
    """For showing only."""
    return Need(need.kind, from_home(need.target))


def finding_facts(findings: Sequence[Finding]) -> list[Fact]:
    return [
        Fact("No undo" if finding.kind == "not_undoable" else "Finding", finding.detail, BAD)
        for finding in findings
    ]


def _harm_facts(label: str, harms: Sequence[Harm], style: str) -> Iterator[Fact]:
    return (Fact(label * (index == 0), harm.detail, style) for index, harm in enumerate(harms))


def hold_facts(command: Command) -> Iterator[Fact]:
    """Why its changes were held, and what has become of them."""
    held, end, answer = command.held, command.hold_end, command.decision
    if held is None:
        return
    if command.held_later:
        yield Fact("Later", "a process that it left running made these changes")
    yield from _harm_facts("Held", held.harms, WARNING if end else f"bold {WARNING}")
    if held.left and command.unapplied:
        yield Fact("No undo", f"could not take back {describe_left(held)}", BAD)
    if end is None:
        yield Fact("Now", f"{'the rest is ' * bool(held.left)}taken back until you apply", minor=True)
    elif answer and answer.approved == end.applied:
        words = f"by {DECIDERS[answer.by]}{f': {answer.reason}' if answer.reason else ''}"
        yield Fact("Applied", words) if end.applied else Fact("Answer", f"discarded {words}")
    else:
        yield Fact("Applied", "yes") if end.applied else Fact("Answer", f"not applied. {end.reason}", BAD)
    if held.stopped:
        yield Fact("Stopped", "its processes were ended" + ", and stay so if you apply" * (end is None))


def _why_ask_anyway(command: Command, mode: Mode) -> str:
    if command.edited:
        return "an edited command always asks"
    return "manual mode asks about every command" if mode == "manual" else "this one always asks"


def _verdict(command: Command, mode: Mode) -> Iterator[Fact]:
    judgement, decision = command.judgement, command.run_decision
    if command.unapplied:
        # That it was allowed to run would read as the answer on its changes.
        return
    reason = judgement.reason if judgement else ""
    if judgement and judgement.rule:
        reason += f" (rule: {judgement.rule})"
    if decision is None:
        label = "Asks" if command.state == "waiting" else "Policy"
        unasked = command.state == "waiting" and judgement is not None and judgement.verdict == "allow"
        outweighed = bool(command.preview and command.preview.losses and judgement and not judgement.insists)
        yield Fact(label, _why_ask_anyway(command, mode) if unasked else reason, minor=outweighed)
        return
    if command.proposal.by_person and decision.approved:
        yield Fact("By", "you. Its changes are yours, so undo leaves them.", minor=True)
        return
    why = {"policy": decision.reason or reason, "mode": "", "preview": ""}.get(decision.by, decision.reason)
    words = f"by {DECIDERS[decision.by]}{f': {why}' if why else ''}"
    yield Fact("Allowed", words, minor=True) if decision.approved else Fact("Denied", words)


def preview_facts(command: Command) -> Iterator[Fact]:
    if command.previewing:
        yield Fact("Preview", "running on a throw-away copy…", MUTED)
    elif (preview := command.preview) is None:
        yield Fact("Preview", f"none: {command.no_preview}" if command.no_preview else "", MUTED)
    else:
        failed = f", and exits {preview.exit_code}" if preview.exit_code else ""
        counts = "" if preview.changes.deleted else line_counts(preview.changes).plain
        is_told = bool(preview.losses) and not failed and preview.trace == "complete"
        yield Fact("Preview", f"{_headline(preview)} {counts}".rstrip() + failed, minor=is_told)
        yield from _harm_facts("Harm", preview.losses, f"bold {WARNING}")
        yield Fact("", f"incomplete: {preview.incomplete}" if preview.incomplete else "", WARNING)


def _headline(event: ev.PreviewFinished | ev.EffectsRecorded) -> str:
    gap = TRACE_GAPS[event.trace]
    return (event.changes.headline or "no file changed") + (f" ({gap})" if gap else "")


def _outcome(command: Command) -> Iterator[Fact]:
    if effects := command.effects:
        changes = effects.changes
        quiet = not (changes.created or changes.modified or changes.deleted) and effects.trace == "complete"
        if not command.unapplied:
            yield Fact("Effect", _headline(effects), minor=quiet)
            yield Fact("", "with what its background processes did later" * bool(effects.background), WARNING)
        elif changes.notable or changes.folded:
            yield Fact("Stands", _headline(effects))
        if paths := [change.path for change in changes.notable if change.meanwhile]:
            yield Fact("", f"changed meanwhile, maybe by you: {', '.join(paths)}", WARNING)
    yield Fact("Undone", describe_undone(command.undone_in_part) * command.undone, ACCENT)
    if command.ended and command.state != "denied":
        yield Fact("Note", command.ended.note, WARNING)


def _connections(command: Command, state: SessionState) -> Iterator[Fact]:
    recent = islice(reversed(state.connections.values()), RECENT_CONNECTIONS)
    outcomes = {
        f"{connection.address} {'allowed' if decision.allowed else 'refused'} by {DECIDERS[decision.by]}"
        for connection in recent
        if connection.request.n == command.n and (decision := connection.decision)
    }
    yield Fact("Network", "; ".join(sorted(outcomes)), minor=True)


def connection_facts(connection: Connection, state: SessionState) -> list[Fact]:
    n = connection.request.n
    purpose = state.command(n).proposal.purpose if n else ""
    return [
        Fact("Wants", connection.address, f"bold {WARNING}"),
        Fact("Asks", "this host is not on the allowed list"),
        *[Fact("Says", purpose, minor=True, hearsay=True)] * bool(purpose),
    ]
