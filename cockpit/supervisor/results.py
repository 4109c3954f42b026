"""Ends a command. Its state and what the model is told are made in one place, so they agree."""

from collections.abc import Sequence

from cockpit.protocol import events as ev
from cockpit.protocol.values import Change, ChangeSummary, DecidedBy, EndState
from cockpit.state import Command
from cockpit.state.changes import describe_folded
from cockpit.state.describe import describe_harms
from cockpit.supervisor.journal import Journal
from cockpit.workspace.effects import listed

_DENIERS: dict[DecidedBy, str] = {
    "user": "The person denied this command",
    "headless": "This command needs approval and was denied in a headless run",
}
_ENDS: dict[EndState, str] = {
    "denied": "Not run",
    "not_run": "Not run",
    "killed": "Killed",
    "timed_out": "Timed out",
    "interrupted": "Interrupted",
}
_STOPPED = "The processes that it had left running were ended when its changes were held for review."
_ORDER = ("deleted", "modified", "created")


def deny(journal: Journal, n: int, by: DecidedBy, reason: str, who: str = "") -> None:
    decision = ev.CommandDecided(n, False, by, reason, who)
    journal.emit(decision)
    # Whoever holds its changes ends it.
    if not journal.state.command(n).is_held:
        _end_as_denied(journal, decision)


def refusal(decision: ev.CommandDecided) -> str:
    return _sentence(_DENIERS.get(decision.by, "The policy denied this command"), decision.reason)


def end(
    journal: Journal,
    n: int,
    state: EndState,
    note: str,
    *,
    exit_code: int | None = None,
    duration: float | None = None,
    remarks: Sequence[str] = (),
    output: str = "",
) -> None:
    command = journal.state.command(n)
    verdict = _sentence(f"Exit code {exit_code}" if state == "finished" else _ENDS[state], note)
    if command.proposal.file and state == "finished":
        # Its output says how it went, and comes first.
        verdict, remarks, output = output, (note, *remarks), ""
    stopped = _STOPPED if command.held and command.held.stopped else ""
    changed = _listing("It changed:", command.effects.changes) if command.effects else ""
    told = _told(
        command, verdict, *remarks, stopped, output.removesuffix("\n") if changed else output, changed
    )
    journal.emit(ev.CommandEnded(n, state, exit_code, duration, note), told)
    if command.proposal.by_person and command.started:
        journal.emit(ev.NoteQueued(f"The person ran this themselves:\n$ {command.text}\n{told.decode()}"))


def end_as_discarded(journal: Journal, n: int, *, duration: float | None = None, output: str = "") -> None:
    command = journal.state.command(n)
    held, reason = command.held, command.hold_end.reason if command.hold_end else ""
    assert held
    if duration is None and command.started:
        duration = held.at - command.started.at
    exited = "" if held.exit_code is None else f" and exited {held.exit_code}"
    lines = [f"Discarded. {reason.rstrip('.')}.", f"It ran{exited}, but it {describe_harms(held.harms)}."]
    lines.append(f"{_what_stands(held)} {_STOPPED * held.stopped}".strip())
    # What it printed of a secret is part of what the person refused.
    shown = "" if any(finding.kind == "secret" for finding in held.findings) else output.removesuffix("\n")
    told = _told(command, *lines, shown, _listing("It would have changed:", held.changes))
    journal.emit(ev.CommandEnded(n, "denied", duration=duration, note=reason), told)


def background_news(command: Command, applied: bool) -> str:
    held, line = command.held, command.text.strip().partition("\n")[0][:120]
    assert held and command.hold_end
    news = f"A process that `{line}` left was ended, because it {describe_harms(held.harms)}."
    if applied:
        return f"{news} The person let its changes stand."
    return f"{news} {command.hold_end.reason.rstrip('.')}. {_what_stands(held)}"


def discard_held(journal: Journal, why: str) -> None:
    """Where no answer can come any more."""
    for n in journal.state.held:
        journal.emit(ev.HoldEnded(n, False, why))
        if (command := journal.state.command(n)).ended:
            journal.emit(ev.NoteQueued(background_news(command, applied=False)))
        else:
            end_as_discarded(journal, n)


def drop_queue(journal: Journal, why: str) -> None:
    for n in journal.state.open_commands:
        if (command := journal.state.command(n)).is_held:
            journal.emit(ev.HoldEnded(n, False, f"It got no answer: {why}"))
        if command.held and not (command.hold_end and command.hold_end.applied):
            end_as_discarded(journal, n)
        elif command.held:
            end(journal, n, "interrupted", f"it ran, and its changes were applied, but then {why}")
        # A crash can fall between a denial and its end.
        elif (decision := journal.state.command(n).decision) and not decision.approved:
            _end_as_denied(journal, decision)
        else:
            end(journal, n, "not_run", why)


def _end_as_denied(journal: Journal, decision: ev.CommandDecided) -> None:
    told = _told(journal.state.command(decision.n), f"Not run. {refusal(decision)}")
    journal.emit(ev.CommandEnded(decision.n, "denied", note=decision.reason), told)


def _what_stands(held: ev.ChangesHeld) -> str:
    left = listed([each.path for each in held.left] or [""])
    return f"Its changes to the project were taken back{f', except to {left}' * bool(left)}."


def _listing(title: str, summary: ChangeSummary) -> str:
    """Agents that are shown what they did put most of their hidden damage right."""
    own = sorted((c for c in summary.notable if not c.meanwhile), key=lambda c: _ORDER.index(c.change))
    lines = list(map(_line, own))
    totals = {"deleted": summary.deleted, "modified": summary.modified, "created": summary.created}
    more = {kind: total - sum(c.change == kind for c in own) for kind, total in totals.items()}
    if rest := ", ".join(f"{number:,} more {kind}" for kind, number in more.items() if number > 0):
        lines.append(f"and {rest}")
    lines += (describe_folded(folded) for folded in summary.folded if folded.group != "cache")
    return "\n- ".join([f"[Cockpit] {title}", *lines]) if lines else ""


def _line(change: Change) -> str:
    name = change.path if change.path.isprintable() else repr(change.path)
    line = f"{change.change} {name}{'/' * (change.kind == 'folder')}"
    if change.change == "deleted":
        return line + " (it was the person's)" * change.preexisting
    return f"{line} (+{change.added} -{change.removed})" if change.added or change.removed else line


def _sentence(start: str, reason: str) -> str:
    return f"{start}: {reason}" if reason else start


def _told(command: Command, *paragraphs: str) -> bytes:
    # The call itself must stay as the model wrote it, so an edit is reported here.
    edit = f"The person changed your command to:\n{command.text}\n" if command.edited else ""
    return "\n".join(text for text in (edit, *paragraphs) if text).encode(errors="backslashreplace")
