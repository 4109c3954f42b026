"""The base of every widget that draws rows itself. Only a row that changed is painted again.

Textual keeps a widget's lines by their place, so a view that scrolls by one row would style them all anew.
A canvas keeps them by their content instead. It can have padding at the sides, but no border.
"""

from collections.abc import Hashable
from itertools import zip_longest

from rich.segment import Segment
from textual.color import TRANSPARENT
from textual.content import Content
from textual.geometry import Region
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from cockpit.ui.widgets.wrapping import BLANK

_MOST_STRIPS = 200


class Canvas(Widget):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._rows: list[Content] = []
        self._strips: dict[Hashable, Strip] = {}
        self._look: object = None

    def begin_with(self, row: Content) -> None:
        """For the first frame, which is painted before the widget knows its size."""
        self._rows = [row]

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

    def render_lines(self, crop: Region) -> list[Strip]:
        look = (self.visual_style, self.size, self.gutter, self.app.theme_variables)
        if look != self._look or len(self._strips) > _MOST_STRIPS:
            self._look, self._strips = look, {}
        selection = self.text_selection
        return [self._padded(self._row(y, selection)).crop(*crop.column_span) for y in crop.line_range]

    def render_line(self, y: int) -> Strip:
        """Textual asks for this only to learn which character is under the mouse."""
        strip = self._styled(self._row(y, None))
        return strip.apply_offsets(0, y) if self.ALLOW_SELECT else strip

    def _row(self, y: int, selection: Selection | None) -> Content:
        row = self._rows[y] if y < len(self._rows) else BLANK
        if selection and (span := selection.get_span(y)):
            selected = Style.from_styles(self.screen.get_component_styles("screen--selection"))
            return row.stylize(selected, span[0], len(row) if span[1] < 0 else span[1])
        return row

    def _styled(self, row: Content) -> Strip:
        base = self.visual_style
        segments = [Segment(text, style.rich_style) for text, style in row.render(base, end="") if text]
        return Strip(segments).adjust_cell_length(self.size.width, base.rich_style)

    def _padded(self, row: Content) -> Strip:
        if (key := (row.plain, *row.spans)) not in self._strips:
            strip, gutter, base = self._styled(row), self.gutter, self.visual_style
            strip = strip.crop_pad(strip.cell_length, gutter.left, gutter.right, base.rich_style)
            for filter in self.get_line_filters():
                strip = strip.apply_filter(filter, base.background or TRANSPARENT)
            self._strips[key] = strip
        return self._strips[key]

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        text = "\n".join(row.plain.rstrip("▐ ") for row in self._rows)
        return selection.extract(text), "\n"
