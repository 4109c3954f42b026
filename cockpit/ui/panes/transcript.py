"""The conversation as a source: a block for each message, and a last one for what is going on now."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from textual.content import Content

from cockpit.state import Message, SessionState, wording
from cockpit.state.describe import describe_step
from cockpit.state.turns import summarise_turn
from cockpit.ui.text import ACCENT, BAD, FAINT, MUTED, WARNING, literal
from cockpit.ui.widgets.facts import command_line, standing
from cockpit.ui.widgets.markdown import MarkdownPiece, piece_rows, pieces
from cockpit.ui.widgets.wrapping import BLANK, Wrapped

MOST_LINES = 20
"""Of a message of the person's. A longer one is mostly a paste, which they know."""
_SPEAKERS = {
    "user": ("you", ACCENT),
    "shell": ("you ran", ACCENT),
    "agent": ("agent", "$text-accent"),
    "cockpit": ("cockpit", MUTED),
}
_REMARKS = {"pending": "waits for the agent's next turn", "withdrawn": "taken back", "cut_short": "cut short"}
_RECORD = Content.styled("▎", ACCENT)
_THOUGHT = Content.styled("┆ ", FAINT)


class _Plain(NamedTuple):
    text: str
    style: str
    margin: Content = BLANK


_Line = Content | MarkdownPiece | _Plain | int
"""A number stands for that command."""


class MessageRows:
    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._count = len(state.messages)
        self._lines_of = lru_cache(200)(self._block)

    def blocks(self) -> int:
        return self._count + 1

    def lines(self, block: int) -> int:
        return len(self._lines_of(block))

    def command_at(self, block: int, line: int) -> int | None:
        lines = self._lines_of(block) if block <= self._count else []
        return n if line < len(lines) and isinstance(n := lines[line], int) else None

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        match self._lines_of(block)[line]:
            case int(n):
                return (self._reference(n, width),)
            case Content() as content:
                return Wrapped(content, width)
            case MarkdownPiece() as piece:
                return piece_rows(piece, width)
            case _Plain(text, style, margin):
                return Wrapped(literal(text, style), width, margin, margin)

    def _block(self, block: int) -> list[_Line]:
        if block == self._count:
            return [*self._activity(), *self._plan()]
        return [*self._message(block), *self._turn_end(block)]

    def _turn_end(self, index: int) -> list[_Line]:
        if (end := self._state.turn_ends.get(index)) is None:
            return []
        lines = summarise_turn(self._state, end)
        styles = {"info": MUTED, "warning": WARNING, "error": BAD}
        return [BLANK, *(_Plain(" ".join(text.split("\n")), styles[level], _RECORD) for text, level in lines)]

    def _message(self, index: int) -> list[_Line]:
        message = self._state.messages[index]
        thoughts = filter(str.strip, message.reasoning.replace("**", "").split("\n"))
        lines: list[_Line] = [_Plain(line, f"italic {MUTED}", _THOUGHT) for line in thoughts]
        lines += _text(message)
        lines += (_Plain(f"attached {file.path}", MUTED, Content("  ")) for file in message.files)
        continues = index > 0 and message.role == self._state.messages[index - 1].role == "agent"
        continues &= index - 1 not in self._state.turn_ends
        gap = [BLANK] * (index > 0 and (bool(lines) or not continues))
        if continues and message.status != "cut_short":
            return [*gap, *lines, *message.commands]
        name, style = _SPEAKERS[message.role]
        speaker = literal(name, f"bold {BAD if message.status == 'error' else style}")
        if remark := _REMARKS.get(message.status):
            speaker += literal(f"  {remark}", f"italic {WARNING}")
        return [*gap, speaker, *lines, *message.commands]

    def _activity(self) -> list[_Line]:
        state = self._state
        if retry := state.retry:
            words = f"↻ {retry.reason}; retry {retry.attempt} in {wording.duration(retry.delay)}"
            return [BLANK, *(_Plain(line, WARNING) for line in words.split("\n"))]
        if state.turn_started_at is not None and state.streaming is None and not state.closed:
            return [BLANK, _Plain("thinking…", f"italic {MUTED}")]
        return []

    def _plan(self) -> list[_Line]:
        """Once it is done, only the log has it."""
        plan = self._state.plan
        if all(step.status == "completed" for step in plan):
            return []
        steps = (_Plain(describe_step(step), "" if step.status == "in_progress" else MUTED) for step in plan)
        return [BLANK, literal("plan", f"bold {MUTED}"), *steps]

    def _reference(self, n: int, width: int) -> Content:
        command = self._state.command(n)
        sign, _, style = standing(command)
        start = Content.assemble((sign, style), (f" #{n} ", FAINT))
        return start + command_line(command.text, width - start.cell_length).without_spans.stylize(MUTED)


def _text(message: Message) -> list[_Line]:
    if not message.text.strip():
        return []
    if message.role == "agent":
        return [*pieces(message.text)]
    lines = message.text.split("\n")
    style = {"error": BAD, "withdrawn": f"strike {MUTED}"}.get(message.status, "")
    if message.role == "user" and len(lines) > MOST_LINES:
        rest = literal(f"⋯ {wording.count(len(lines) - MOST_LINES // 2, 'more line')}, sent whole", MUTED)
        return [*(_Plain(line, style) for line in lines[: MOST_LINES // 2]), rest]
    return [_Plain(line, style) for line in lines]
