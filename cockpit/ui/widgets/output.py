"""A command's output as lines, read from the bodies of only those pieces that are in view.

A piece may end in the middle of a line. That line belongs to the piece in which it ends, unless it has
grown so long that finding its start would be slow.
"""

from collections.abc import Sequence
from functools import lru_cache

from textual.content import Content

from cockpit.protocol.events import PreviewFinished
from cockpit.state import Command, wording
from cockpit.ui.text import WARNING, literal, output_line
from cockpit.ui.widgets.bodies import BodyCache
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowSource, heading
from cockpit.ui.widgets.wrapping import BLANK, LONG_LINE, Wrapped

MOST_JOINED = 64

_short_line = lru_cache(1024)(output_line)
_long_line = lru_cache(4)(output_line)


def output_rows(line: str, width: int, prefix: Content = BLANK) -> Sequence[Content]:
    content = _long_line(line) if len(line) > LONG_LINE else _short_line(line)
    return Wrapped(content, width, prefix, prefix)


def printed_by(preview: PreviewFinished) -> RowSource:
    lines = preview.output.removesuffix("\n").split("\n")
    return Chain(heading("It printed"), Listing(lines, output_rows)) if preview.output else NOTHING


class Output:
    """A block for each stored piece, and one for the passing tail of output that is past the cap."""

    def __init__(self, command: Command, bodies: BodyCache, prefix: Content = BLANK) -> None:
        self._pieces, self._overflow = command.output, command.overflow
        self._bodies, self._prefix = bodies, prefix
        self._tail = command.overflow.tail.removesuffix("\n").split("\n") if command.overflow else []

    def blocks(self) -> int:
        return len(self._pieces) + bool(self._overflow)

    def lines(self, block: int) -> int:
        if block == len(self._pieces):
            return 1 + len(self._tail)
        piece = self._pieces[block]
        if not self._keeps_its_end(block):
            return bool(piece.gap) + piece.lines
        text = self._bodies.lines(piece.seq)
        # Until it is read, a large piece is taken to fill the view, or a flood would be read whole.
        unfinished = 1 + piece.size // 200 if text is None else bool(text[-1])
        return bool(piece.gap) + piece.lines + unfinished

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        if block == len(self._pieces) and self._overflow:
            if line:
                return output_rows(self._tail[line - 1], width, self._prefix)
            return self._note(f"{wording.size(self._overflow.total)} so far, past what is stored", width)
        piece = self._pieces[block]
        if piece.gap and not line:
            return self._note(f"{wording.size(piece.gap)} left out", width)
        line -= bool(piece.gap)
        text = self._bodies.lines(piece.seq)
        if text is None or line >= len(text):
            return (BLANK,)
        return output_rows(text[line] if line else self._carried(block) + text[0], width, self._prefix)

    def _note(self, words: str, width: int) -> Sequence[Content]:
        return Wrapped(literal(f"⋯ {words}", WARNING), width, self._prefix)

    def _keeps_its_end(self, block: int) -> bool:
        pieces = self._pieces
        if block == len(pieces) - 1 or pieces[block + 1].gap:
            return True
        if pieces[block].lines:
            return False
        return pieces[block].size > LONG_LINE or (
            block % MOST_JOINED == MOST_JOINED - 1
            and not any(piece.lines for piece in pieces[block + 1 - MOST_JOINED : block])
        )

    def _carried(self, block: int) -> str:
        start = ""
        for earlier in reversed(range(block)):
            if self._keeps_its_end(earlier):
                break
            start = (self._bodies.lines(self._pieces[earlier].seq) or [""])[-1] + start
            if self._pieces[earlier].lines:
                break
        return start
