"""The list of commands, with each connection that waits under the command that wants it."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace
from textual.content import Content

from cockpit.state import Command, Connection, SessionState, wording
from cockpit.ui.text import ACCENT, BAD, MUTED, WARNING, literal, one_line
from cockpit.ui.widgets.diff import line_counts
from cockpit.ui.widgets.facts import all_findings, command_line, standing
from cockpit.ui.widgets.wrapping import BLANK, spread

QueuePlace = tuple[int, int]
"""A command's index, and 0 for the command itself or the count of a connection under it."""

WIDE, VERY_WIDE = 60, 80
_DECIDERS = {"policy": "policy", "preview": "preview", "mode": "", "user": "you", "headless": "script"}
_NEEDS = {"network": "network", "secret": "a secret", "read": "to read", "write": "to write"}


class Queue:
    def __init__(self, state: SessionState, selected: QueuePlace | None = None) -> None:
        self._commands, self._count = state.commands, len(state.commands)
        self.selected = selected
        self._connections: dict[int, list[Connection]] = {}
        for id in state.waiting_connections:
            connection = state.connections[id]
            self._connections.setdefault((connection.request.n or self._count) - 1, []).append(connection)

    def blocks(self) -> int:
        return self._count

    def lines(self, block: int) -> int:
        return 1 + len(self._connections.get(block, ()))

    def record(self, place: QueuePlace) -> Command | Connection:
        block, line = place
        return self._connections[block][line - 1] if line else self._commands[block]

    def place(self, record: Command | Connection) -> QueuePlace:
        if isinstance(record, Command):
            return record.n - 1, 0
        block = (record.request.n or self._count) - 1
        return block, 1 + self._connections[block].index(record)

    def moved(self, place: QueuePlace, steps: int) -> QueuePlace:
        block, line = place
        if abs(steps) == 1 and 0 <= line + steps < self.lines(block):
            return block, line + steps
        target = max(0, min(block + steps, self._count - 1))
        return place if target == block else (target, self.lines(target) - 1 if steps == -1 else 0)

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        record = self.record((block, line))
        pointer = Content.styled("▌", ACCENT) if (block, line) == self.selected else Content(" ")
        digits = len(str(self._count))
        if isinstance(record, Command):
            return (pointer + _command_row(replace(record, output=(), overflow=None), digits, width - 1),)
        wants = one_line(f"{' ' * digits}  ↳ {record.address}", width, exact=True)
        left = Content.styled("?", f"bold {WARNING}") + wants
        return (pointer + spread(left, literal("waiting", f"bold {WARNING}"), width - 1),)


@lru_cache(128)
def _command_row(command: Command, digits: int, width: int) -> Content:
    """Given a command without its output, so that a flood does not make the row anew."""
    sign, words, style = standing(command)
    findings = len(all_findings(command))
    flag = wording.count(findings, "finding") if width >= VERY_WIDE else str(findings)
    taken = command.ended.duration if command.ended else None
    if words == "finished":
        words, style = "" if taken is None else wording.duration(taken), MUTED
    marks = [
        literal(f"⚑ {flag}", f"bold {BAD}") if findings else BLANK,
        literal(_need(command), WARNING) if width >= WIDE else BLANK,
        literal(_fate(command, words), WARNING),
        literal("undone", ACCENT) if command.undone else _changes(command),
    ]
    if width >= WIDE:
        marks += [literal(_decider(command).ljust(7) * (width >= VERY_WIDE), MUTED)]
    marks.append(literal(words.rjust(9) if width >= WIDE else words, style))
    right = Content("  " if width >= WIDE else " ").join(mark for mark in marks if mark)
    left = Content.assemble((sign, style), (f" {command.n:>{digits}} ", MUTED))
    room = width - left.cell_length - right.cell_length - 1
    # The purpose of an edited command is that of another one.
    purpose = "" if command.edited else command.proposal.purpose.strip()
    text = one_line(purpose, room) if purpose else command_line(command.text, room)
    if command.undone or command.state in ("denied", "not_run"):
        text = text.without_spans.stylize(f"strike {MUTED}")
    return spread(left + text, right, width)


def _fate(command: Command, words: str) -> str:
    """Of held changes, where the command's own state does not tell it."""
    if command.hold_end is None:
        return ""
    fate = "applied" if command.hold_end.applied else "discarded"
    return "" if fate == words else f"later: {fate}" if command.held_later else fate


def _need(command: Command) -> str:
    return f"needs {_NEEDS[command.needs[0].kind]}" if command.needs else ""


def _decider(command: Command) -> str:
    if command.started and command.started.read_only:
        return "read"
    decision = command.run_decision if command.held_later else command.decision
    return _DECIDERS[decision.by] if decision else ""


def _changes(command: Command) -> Content:
    event = command.held if command.is_held else command.effects
    if event is None:
        return BLANK
    changes = event.changes
    if changes.deleted:
        return literal(f"{changes.deleted:,} deleted", BAD)
    files = changes.created + changes.modified
    if not files and changes.folded:
        return literal(" + ".join(folded.group for folded in changes.folded), MUTED)
    return line_counts(changes) or literal(f"{files:,} changed" if files else "", WARNING)
