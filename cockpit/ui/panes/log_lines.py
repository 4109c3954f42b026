"""The lines of the Log pane: a session's events with their output, or the hits of a search."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.protocol.search import Hit
from cockpit.state import SessionState, describe
from cockpit.ui.text import ACCENT, BAD, FAINT, MUTED, WARNING, literal, one_line
from cockpit.ui.widgets.bodies import BodyCache
from cockpit.ui.widgets.output import Output
from cockpit.ui.widgets.wrapping import BLANK, Wrapped, clip

WIDE = 56
MOST_ROWS = 3
_LEVELS = {"info": "", "warning": WARNING, "error": BAD}


def _stamp(at: float, source: str, width: int) -> Content:
    clock = Content.styled(time.strftime("%H:%M:%S ", time.localtime(at)), FAINT)
    return clock + literal(source.ljust(9), MUTED) if width >= WIDE else clock


def latest_line(state: SessionState) -> Content:
    if not (state.log and (described := describe(state.log[-1]))):
        return BLANK
    return _stamp(state.log[-1].at, "", 0) + one_line(described.text, 300, _LEVELS[described.level] or MUTED)


class EventLines:
    def __init__(self, state: SessionState, bodies: BodyCache) -> None:
        self._state, self._count, self._bodies = state, len(state.log), bodies
        self._output_of = lru_cache(100)(self._new_output)

    def blocks(self) -> int:
        return self._count

    def lines(self, block: int) -> int:
        event = self._state.log[block]
        if isinstance(event, ev.OutputReceived):
            output, index = self._output(event, 0)
            return output.lines(index)
        return 1

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        event = self._state.log[block]
        if isinstance(event, ev.OutputReceived):
            output, index = self._output(event, _stamp(event.at, "", width).cell_length)
            return output.rows(index, line, width)
        if (described := describe(event)) is None:
            return (BLANK,)
        style = _LEVELS[described.level]
        text = one_line(described.text, width * MOST_ROWS, style)
        marked = Content.styled("! ", f"bold {style}") + text if style else text
        stamp = _stamp(event.at, described.source, width)
        if not style:
            return ((stamp + marked).truncate(width, ellipsis=True),)
        return clip(Wrapped(marked, width, stamp), MOST_ROWS, width)

    def _output(self, event: ev.OutputReceived, indent: int) -> tuple[Output, int]:
        index = bisect_left(self._state.command(event.n).output, event.seq, key=lambda piece: piece.seq)
        return self._output_of(event.n, indent), index

    def _new_output(self, n: int, indent: int) -> Output:
        prefix = Content.styled(f"#{n} │ ".rjust(indent + 2), FAINT)
        return Output(self._state.command(n), self._bodies, prefix)


def hit_row(hit: Hit, width: int, *, chosen: bool) -> Content:
    """The match stays in view, however long its line is."""
    start, end = hit.span
    pointer = Content.styled("▌", ACCENT) if chosen else Content(" ")
    left = pointer + _stamp(hit.at, hit.kind, width)
    if hit.n and not hit.line.startswith(f"#{hit.n} "):
        left += literal(f"#{hit.n} ", MUTED)
    room = max(width - left.cell_length, 4)
    skipped = max(start - room // 4, 0) if end > room - 1 else 0
    return Content.assemble(
        left,
        "…" * bool(skipped),
        one_line(hit.line[skipped:start], room),
        one_line(hit.line[start:end], room, f"bold reverse {WARNING}"),
        one_line(hit.line[end:], room),
    ).truncate(width, ellipsis=True)
