"""Ends a command. Its state and what the model is told are made in one place, so they agree."""

from collections.abc import Sequence

from cockpit.protocol import events as ev
from cockpit.protocol.values import DecidedBy, EndState
from cockpit.state import Command
from cockpit.supervisor.journal import Journal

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


def deny(journal: Journal, n: int, by: DecidedBy, reason: str, who: str = "") -> None:
    decision = ev.CommandDecided(n, False, by, reason, who)
    journal.emit(decision)
    _end_as_denied(journal, decision)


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
    verdict = _sentence(f"Exit code {exit_code}" if state == "finished" else _ENDS[state], note)
    told = _told(journal.state.command(n), verdict, *remarks, output)
    journal.emit(ev.CommandEnded(n, state, exit_code, duration, note), told)


def drop_queue(journal: Journal, why: str) -> None:
    for n in journal.state.open_commands:
        # A crash can fall between a denial and its end.
        if (decision := journal.state.command(n).decision) and not decision.approved:
            _end_as_denied(journal, decision)
        else:
            end(journal, n, "not_run", why)


def _end_as_denied(journal: Journal, decision: ev.CommandDecided) -> None:
    who = _DENIERS.get(decision.by, "The policy denied this command")
    told = _told(journal.state.command(decision.n), f"Not run. {_sentence(who, decision.reason)}")
    journal.emit(ev.CommandEnded(decision.n, "denied", note=decision.reason), told)


def _sentence(start: str, reason: str) -> str:
    return f"{start}: {reason}" if reason else start


def _told(command: Command, *paragraphs: str) -> bytes:
    # The call itself must stay as the model wrote it, so an edit is reported here.
    edit = f"The person changed your command to:\n{command.text}\n" if command.edited else ""
    return "\n".join(text for text in (edit, *paragraphs) if text).encode(errors="backslashreplace")
