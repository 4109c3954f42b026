"""A window on a source of any length.

It remembers which row is at the top and never measures the rest, so a frame costs the same in the
longest session as in an empty one, nothing jumps as text arrives, and scrolling causes no layout.
"""

from collections.abc import Hashable
from itertools import islice

from textual import events
from textual.content import Content
from textual.message import Message

from cockpit.ui.feeds.feed import Feed
from cockpit.ui.widgets.bodies import BodyCache
from cockpit.ui.widgets.canvas import Canvas
from cockpit.ui.widgets.sources import NOTHING, DrawnRow, RowPosition, RowSource, rows_before, rows_from
from cockpit.ui.widgets.timers import once

FRAME = 0.05
"""Seconds between repaints while text streams in."""
BUSY_FRAME = 0.125
"""The same for output and commands, which repaint whole panes. The first of a burst is drawn at once."""
WHEEL_ROWS = 3
_THUMB = Content.styled("▐", "$foreground 25%")
_CURSOR = "bold on $primary 20%"


class Viewport(Canvas):
    class Picked(Message):
        def __init__(self, view: "Viewport", position: RowPosition, *, twice: bool) -> None:
            super().__init__()
            self.view, self.block, self.line, self.twice = view, position.block, position.line, twice

    class CrossedEnd(Message):
        """The end came into view, or went out of it."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor: tuple[int, int] | None = None
        """The block and line to mark."""
        self._source = NOTHING
        self._next_source: RowSource | None = None
        self._topic: Hashable = None
        self._follows = False
        self._top: RowPosition | None = RowPosition()
        """None keeps the end in view."""
        self._seen: list[DrawnRow] = []
        self._more = (False, False)
        self._room = 1
        self._head_rows = 0
        self._bodies: BodyCache | None = None

    @property
    def at_end(self) -> bool:
        return not self._more[1]

    def bodies(self, feed: Feed) -> BodyCache:
        if self._bodies is None or self._bodies.feed is not feed:
            self._bodies = BodyCache(feed, self, self.bodies_loaded)
        return self._bodies

    def present(self, source: RowSource, topic: Hashable, *, follow: bool = False) -> None:
        """Keeps its place while the topic stays the same. With `follow` it starts and stays at the end."""
        if topic != self._topic:
            self._topic, self._follows, self._seen, self.cursor = topic, follow, [], None
            self._top = None if follow else RowPosition()
        elif self._fetching:
            # In a flood each new source wants newer bodies, so none would ever be complete.
            self._next_source = source
            self.redraw()
            return
        self._source, self._next_source = source, None
        self.redraw()

    def bodies_loaded(self) -> None:
        self.redraw()
        if self._next_source is not None:
            once(self, BUSY_FRAME, self._catch_up)

    def _catch_up(self) -> None:
        if self._next_source is not None:
            self.present(self._next_source, self._topic)

    @property
    def _fetching(self) -> bool:
        return self._bodies is not None and self._bodies.loading

    @property
    def _text_width(self) -> int:
        return max(self.size.width - 1, 3)

    def head(self, width: int, height: int) -> list[Content]:
        """Rows that stay above those that scroll."""
        return []

    def draw(self, width: int, height: int) -> list[Content]:
        head = self.head(width - 1, height)[:height]
        self._head_rows, self._room = len(head), height - len(head)
        seen, more = self._window(width - 1)
        if not self._fetching:
            if more[1] != self._more[1] and self._follows:
                self.post_message(self.CrossedEnd())
            self._seen, self._more = seen, more
            if self._top is not None and not more[1] and self._follows and self.cursor is None:
                self._top = None
        rows = [self._marked(row, width - 1) for row in self._seen[: self._room]]
        for y in self._thumb(len(rows)):
            rows[y] = rows[y].truncate(width - 1, pad=True) + _THUMB
        return head + rows

    def _window(self, width: int) -> tuple[list[DrawnRow], tuple[bool, bool]]:
        """The rows in view, and whether there are more above and below them."""
        if self._top is not None:
            rows = list(islice(rows_from(self._source, self._top, width), self._room + 1))
            if len(rows) > self._room:
                return rows[:-1], (self._top != RowPosition(), True)
        end = RowPosition(self._source.blocks())
        rows = list(islice(rows_before(self._source, end, width), self._room + 1))
        return rows[: self._room][::-1], (len(rows) > self._room, False)

    def _marked(self, row: DrawnRow, width: int) -> Content:
        position, content = row
        if position[:2] != self.cursor:
            return content
        return content.truncate(width, pad=True).stylize_before(_CURSOR)

    def _thumb(self, height: int) -> range:
        above, below = self._more
        if height < 2 or not (above or below):
            return range(0)
        first, last = self._seen[0][0], self._seen[-1][0]
        blocks = max(self._source.blocks(), 1)
        length = max(1, min(height // 2, round(height * (last.block - first.block) / blocks)))
        start = height - length
        if below:
            lines = self._source.lines(first.block) if first.block < self._source.blocks() else 1
            share = (first.block + first.line / max(lines, 1)) / blocks
            start = min(max(round(share * height), above), start)
        return range(start, start + length)

    def scroll_rows(self, rows: int) -> None:
        if not self._seen:
            return
        top = self._seen[0][0]
        if rows > 0:
            passed = list(islice(rows_from(self._source, top, self._text_width), rows + 1))
        else:
            passed = list(islice(rows_before(self._source, top, self._text_width), -rows))
        if passed:
            self._top = passed[-1][0]
            self.redraw()

    def scroll_pages(self, pages: int) -> None:
        self.scroll_rows(pages * max(self._room - 1, 1))

    def to_start(self) -> None:
        self.to_line(0, 0)

    def to_line(self, block: int, line: int) -> None:
        self._top = RowPosition(block, line)
        self.redraw()

    def to_end(self) -> None:
        self._top = None
        self.redraw()

    def mark(self, block: int, line: int = 0, *, margin: int = 0) -> None:
        """Puts the cursor on a line, and scrolls no more than is needed to show it."""
        self.cursor, target = (block, line), RowPosition(block, line)
        if not any(position == target for position, _ in self._seen):
            is_below = bool(self._seen) and target > self._seen[0][0] and not margin
            above = self._room - 1 if is_below else min(margin, self._room // 2)
            passed = list(islice(rows_before(self._source, target, self._text_width), max(above, 0)))
            self._top = passed[-1][0] if passed else target
        elif self._top is None:
            self._top = self._seen[0][0]
        self.redraw()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(WHEEL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or not 0 <= (y := offset.y - self._head_rows) < len(self._seen):
            return
        if offset.x < self._text_width or not any(self._more):
            self.post_message(self.Picked(self, self._seen[y][0], twice=event.chain == 2))
        elif y == self._room - 1:
            self.to_end()
        else:
            block, rest = divmod(self._source.blocks() * y, self._room)
            self._top = RowPosition(block, self._source.lines(block) * rest // self._room)
            self.redraw()


class Scrolls:
    """The actions of a pane or a dialog whose keys scroll its view."""

    view: Viewport

    def action_rows(self, rows: int) -> None:
        self.view.scroll_rows(rows)

    def action_page(self, pages: int) -> None:
        self.view.scroll_pages(pages)

    def action_start(self) -> None:
        self.view.to_start()

    def action_end(self) -> None:
        self.view.to_end()
