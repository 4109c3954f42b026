"""What a viewport scrolls over: blocks of lines, each of which wraps into rows only when it is seen."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Generic, NamedTuple, Protocol, TypeVar

from textual.content import Content

from cockpit.ui.text import MUTED, literal
from cockpit.ui.widgets.wrapping import BLANK, Wrapped

T = TypeVar("T")


class RowSource(Protocol):
    def blocks(self) -> int: ...

    def lines(self, block: int) -> int: ...

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        """At least one, and none wider than `width`."""


class RowPosition(NamedTuple):
    block: int = 0
    line: int = 0
    row: int = 0


DrawnRow = tuple[RowPosition, Content]


def rows_from(source: RowSource, start: RowPosition, width: int) -> Iterator[DrawnRow]:
    _, first_line, first_row = start
    for block in range(start.block, source.blocks()):
        for line in range(first_line, source.lines(block)):
            rows = source.rows(block, line, width)
            for row in range(min(first_row, len(rows) - 1), len(rows)):
                yield RowPosition(block, line, row), rows[row]
            first_row = 0
        first_line = first_row = 0


def rows_before(source: RowSource, end: RowPosition, width: int) -> Iterator[DrawnRow]:
    """Nearest first. `end` may lie past the last row."""
    for block in range(min(end.block, source.blocks() - 1), -1, -1):
        lines = source.lines(block)
        for line in reversed(range(min(lines, end.line + 1) if block == end.block else lines)):
            rows = source.rows(block, line, width)
            for row in reversed(range(min(len(rows), end.row) if (block, line) == end[:2] else len(rows))):
                yield RowPosition(block, line, row), rows[row]


class Listing(Generic[T]):
    """One block for each item that there is now."""

    def __init__(self, items: Sequence[T], draw: Callable[[T, int], Sequence[Content]]) -> None:
        self._items, self._count, self._draw = items, len(items), draw

    def blocks(self) -> int:
        return self._count

    def lines(self, block: int) -> int:
        return 1

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        return self._draw(self._items[block], width) or (BLANK,)


class Chain:
    def __init__(self, *sources: RowSource) -> None:
        self._sources = sources
        self._starts = [0, *accumulate(source.blocks() for source in sources)]

    def blocks(self) -> int:
        return self._starts[-1]

    def lines(self, block: int) -> int:
        index = bisect_right(self._starts, block) - 1
        return self._sources[index].lines(block - self._starts[index])

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        index = bisect_right(self._starts, block) - 1
        return self._sources[index].rows(block - self._starts[index], line, width)


def paragraphs(*lines: Content) -> RowSource:
    return Listing(lines, Wrapped)


def remark(text: str, style: str = MUTED) -> RowSource:
    return Listing(text.split("\n"), lambda line, width: Wrapped(literal(line, style), width))


def heading(text: str) -> RowSource:
    return paragraphs(BLANK, literal(text, "bold"))


NOTHING = paragraphs()
