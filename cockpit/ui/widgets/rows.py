"""A table of one-line rows with a cursor. It draws only the rows in view, however many there are."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from msgspec import Struct
from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

T = TypeVar("T")
_GAP = 2


class Column(Struct, Generic[T], frozen=True):
    title: str
    cell: Callable[[T], Content]
    width: int = 0
    grow: int = 0
    """Its share of the room that the widths leave."""
    right: bool = False
    keep_end: bool = False
    """Cut at the start, as suits a path."""
    from_width: int = 0
    """Left out of a narrower table."""

    def fit(self, content: Content, width: int) -> Content:
        if self.keep_end and content.cell_length > width:
            content = Content("…") + content[len(content) - width + 1 :]
        content = content.truncate(width, ellipsis=True)
        spare = width - content.cell_length
        return content.pad_left(spare) if self.right else content.pad_right(spare)


class Rows(ScrollView, Generic[T], can_focus=False):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    DEFAULT_CSS = """
    Rows { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 1; text-wrap: nowrap; }
    Rows > .rows--cursor { background: $block-cursor-background; text-style: $block-cursor-text-style; }
    """

    class Moved(Message):
        """Another item, or none, is under the cursor."""

    class Chosen(Message):
        """The item under the cursor was clicked."""

    def __init__(
        self, columns: Sequence[Column[T]], identity: Callable[[T], Hashable] = id, empty: str = ""
    ) -> None:
        super().__init__()
        self.items: Sequence[T] = ()
        self.cursor = 0
        self.empty = empty
        self._columns = columns
        self._identity = identity
        self._header = int(any(column.title for column in columns))

    @property
    def selected(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[T], *, from_top: bool = False) -> None:
        """The cursor stays on its item if that is still there."""
        before = self._selected_identity()
        kept = (index for index, item in enumerate(items) if self._identity(item) == before)
        cursor = 0 if from_top else next(kept, min(self.cursor, max(0, len(items) - 1)))
        self.items = items
        self.virtual_size = Size(0, max(1, len(items)) + self._header)
        self._place(cursor, before)

    def move_to(self, index: int) -> None:
        self._place(max(0, min(index, len(self.items) - 1)), self._selected_identity())

    def _place(self, cursor: int, before: Hashable) -> None:
        moved, self.cursor = cursor != self.cursor, cursor
        if moved:
            self._reveal_cursor()
        if self._selected_identity() != before:
            self.post_message(self.Moved())
            self.refresh_bindings()
        self.refresh()

    def _selected_identity(self) -> Hashable:
        return self._identity(self.items[self.cursor]) if self.items else None

    def _reveal_cursor(self) -> None:
        if self.size.height:
            row = Region(0, self.cursor, 1, 1 + self._header)
            self.scroll_to_region(row, animate=False, force=True, immediate=True)

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal_cursor)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self._header:
            return
        index = offset.y - self._header + self.scroll_offset.y
        if index == self.cursor and self.items:
            self.post_message(self.Chosen())
        elif index < len(self.items):
            self.move_to(index)

    def render_line(self, y: int) -> Strip:
        width, style = self.scrollable_content_region.width, self.visual_style
        index = y - self._header + self.scroll_offset.y
        if y < self._header and self.items:
            line = self._line(" ", lambda column: Content.styled(column.title, "$text-muted"), width)
        elif 0 <= index < len(self.items):
            item, marker = self.items[index], " "
            if index == self.cursor:
                marker, style = "›", self.get_visual_style("rows--cursor")
            line = self._line(marker, lambda column: column.cell(item), width)
        elif y == 0:
            line = Content.styled(f"  {self.empty}", "$text-muted")
        else:
            return Strip.blank(width, style.rich_style)
        return Visual.to_strips(self, line.truncate(width, pad=True), width, 1, style)[0]

    def _line(self, marker: str, cell: Callable[[Column[T]], Content], width: int) -> Content:
        columns = [column for column in self._columns if width >= column.from_width]
        spare = max(0, width - 1 - sum(column.width + _GAP for column in columns))
        shares = sum(column.grow for column in columns) or 1
        cells = [column.fit(cell(column), column.width + spare * column.grow // shares) for column in columns]
        return Content.assemble((f"{marker} ", "bold $primary"), Content(" " * _GAP).join(cells))
