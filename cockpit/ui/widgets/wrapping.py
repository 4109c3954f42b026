"""Lines into rows of a given width. No character is lost, and a huge line costs only the rows read."""

from collections.abc import Sequence
from typing import overload

from rich.cells import cell_len, get_character_cell_size
from textual.content import Content
from textual.style import Style

BLANK = Content("")
LONG_LINE = 4_000
"""Past this a line is cut by arithmetic, not between words."""


def row_starts(line: str, width: int) -> Sequence[int]:
    width = max(width, 2)
    if len(line) > LONG_LINE:
        return range(0, len(line), width if line.isascii() else width // 2)
    starts = [0]
    while (end := _row_end(line, starts[-1], width)) < len(line):
        space = line.rfind(" ", starts[-1] + (end - starts[-1]) // 3, end)
        starts.append(end if space < 0 else space + 1)
    return starts


def _row_end(line: str, start: int, width: int) -> int:
    if line.isascii():
        return start + width
    end, cells = start, 0
    while end < len(line) and (cells := cells + get_character_cell_size(line[end])) <= width:
        end += 1
    # An emoji sequence can be wider than its characters add up to.
    while end > start + 1 and cell_len(line[start:end]) > width:
        end -= 1
    return end


class Wrapped(Sequence[Content]):
    """The rows of one line, after a prefix. `rest` is the prefix of all but the first."""

    def __init__(self, line: Content, width: int, first: Content = BLANK, rest: Content | None = None):
        self._line = line
        self._first = first
        self._rest = Content.blank(first.cell_length) if rest is None else rest
        self._starts = row_starts(line.plain, width - first.cell_length)

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> Content: ...
    @overload
    def __getitem__(self, index: slice) -> list[Content]: ...
    def __getitem__(self, index: int | slice) -> Content | list[Content]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        start = self._starts[index]
        end = self._starts[index % len(self) + 1] if index % len(self) + 1 < len(self) else len(self._line)
        row = self._line if len(self) == 1 else self._line[start:end]
        return (self._rest if start else self._first) + row if self._first else row


def wrap(text: Content, width: int, first: Content = BLANK, rest: Content | None = None) -> list[Content]:
    """For text of a bounded size, which may hold line breaks."""
    rest = Content.blank(first.cell_length) if rest is None else rest
    rows: list[Content] = []
    for line in text.split(allow_blank=True) if "\n" in text.plain else (text,):
        rows += Wrapped(line, width, rest if rows else first, rest)
    return rows


def clip(rows: Sequence[Content], most: int, width: int) -> list[Content]:
    if len(rows) <= most:
        return list(rows)
    return [*rows[: most - 1], rows[most - 1].rstrip().truncate(width - 1) + "…"]


def spread(left: Content, right: Content, width: int) -> Content:
    """One row with `right` against the edge. The left side gives way."""
    if not right:
        return left.truncate(width, ellipsis=True)
    room = max(width - right.cell_length - 1, 0)
    return Content.assemble(left.truncate(room, ellipsis=True, pad=True), " ", right)


def on_click(content: Content, action: str) -> Content:
    return content.stylize(Style.from_meta({"@click": action}))


def dotted(*parts: Content) -> Content:
    return Content.styled(" · ", "$text-disabled").join(part for part in parts if part)
