"""One changed file for review: the commands behind it and its diff, with what each line stands for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from cockpit.protocol.values import ChangedFile, Part
from cockpit.state import SessionState
from cockpit.ui.text import ACCENT, FAINT, MUTED, literal, one_line
from cockpit.ui.widgets.diff import Diff
from cockpit.ui.widgets.facts import command_line
from cockpit.ui.widgets.wrapping import BLANK

NEW = literal("●", ACCENT)
_COMMANDS_ABOVE = 3
"""Earlier ones go below the diff, so that they cannot push it out of view."""
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


class Line(NamedTuple):
    in_diff: int = 0
    """Its place in the `Diff`, which starts with the file's name."""
    command: int = 0
    hunk: int = 0
    number: int = 0
    """In the new file, or for a removed line in the old."""
    text: str = ""


class FileReview:
    """A source of one block."""

    def __init__(self, file: ChangedFile, state: SessionState, *, marks_new: bool) -> None:
        self.file, self._state, self._diff = file, state, Diff([file.change])
        self._new_hunks = set(file.new_hunks if marks_new else ())
        commands = [Line(command=n) for n in file.commands if n <= len(state.commands)]
        self.entries = [Line(), *commands[-_COMMANDS_ABOVE:], *self._numbered(), *commands[:-_COMMANDS_ABOVE]]
        self.hunk_starts = [at for at, line in enumerate(self.entries) if line.text.startswith("@@")]
        self._digits = len(str(max(line.number for line in self.entries)))

    def _numbered(self) -> list[Line]:
        lines, hunk, old, new = [], 0, 0, 0
        for at, text in enumerate(self._diff.texts(0), 1):
            number = 0
            if match := _HUNK.match(text):
                hunk, old, new = hunk + 1, int(match[1]), int(match[2])
            elif hunk and text.startswith(("-", "+", " ")):
                number = old if text[0] == "-" else new
                old, new = old + (text[0] != "+"), new + (text[0] != "-")
            lines.append(Line(at, hunk=hunk, number=number, text=text))
        return lines

    def part(self, line: Line) -> Part:
        change = self.file.change
        if line.command:
            return Part(line.command)
        if line.hunk and change.change == "modified":
            return Part(path=change.path, hunk=line.hunk, version=self.file.version)
        return Part(path=change.path)

    def blocks(self) -> int:
        return 1

    def lines(self, block: int) -> int:
        return len(self.entries)

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        entry = self.entries[line]
        if entry.command:
            return [self._command_row(entry.command, width)]
        if not entry.hunk:
            return self._diff.rows(0, entry.in_diff, width)
        if entry.text.startswith("@@"):
            new = (
                Content.assemble("  ", NEW, literal(" new", ACCENT))
                if entry.hunk in self._new_hunks
                else BLANK
            )
            title = f"hunk {entry.hunk} of {len(self.hunk_starts)} "
            return [(literal(title, MUTED) + literal(entry.text, FAINT) + new).truncate(width)]
        rows = self._diff.rows(0, entry.in_diff, width - self._digits - 1)
        number = literal(f"{entry.number or '':>{self._digits}} ", FAINT)
        return [row.pad_left(len(number)) if at else number + row for at, row in enumerate(rows)]

    def _command_row(self, n: int, width: int) -> Content:
        command, number = self._state.command(n), literal(f"  #{n} ", MUTED)
        row = number + command_line(command.text, width - len(number))
        room, purpose = width - row.cell_length - 2, command.proposal.purpose
        return Content.assemble(row, "  ", one_line(purpose, room, MUTED)) if purpose and room > 10 else row
