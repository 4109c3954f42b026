"""The base of every widget that draws rows itself. Only a row that changed is painted again."""

from itertools import zip_longest

from rich.segment import Segment
from textual.content import Content
from textual.geometry import Region
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from cockpit.ui.widgets.wrapping import BLANK


class Canvas(Widget):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._rows: list[Content] = []

    def draw(self, width: int, height: int) -> list[Content]:
        """The rows as they should be now."""
        return self._rows

    def redraw(self) -> None:
        width, height = self.size
        if width < 4 or height < 1:
            return
        before, self._rows = self._rows, self.draw(width, height)
        changed = [
            y
            for y, (old, new) in enumerate(zip_longest(before, self._rows, fillvalue=BLANK))
            if not old.is_same(new)
        ]
        if changed:
            self.refresh(Region(0, changed[0], width, changed[-1] - changed[0] + 1))

    def on_resize(self) -> None:
        self.redraw()

    def on_show(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        base = self.visual_style
        row = self._rows[y] if y < len(self._rows) else BLANK
        if (selection := self.text_selection) and (span := selection.get_span(y)):
            selected = Style.from_styles(self.screen.get_component_styles("screen--selection"))
            row = row.stylize(selected, span[0], len(row) if span[1] < 0 else span[1])
        segments = [Segment(text, style.rich_style) for text, style in row.render(base, end="") if text]
        strip = Strip(segments).adjust_cell_length(self.size.width, base.rich_style)
        return strip.apply_offsets(0, y) if self.ALLOW_SELECT else strip

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        text = "\n".join(row.plain.rstrip("▐ ") for row in self._rows)
        return selection.extract(text), "\n"
