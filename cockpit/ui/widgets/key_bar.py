"""The footer: the keys that work here and now, as many as fit, with the palette and help kept last."""

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget

from cockpit.ui.keys.actions import KeyAction, abbreviate, working_keys
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.widgets.wrapping import on_click

_ALWAYS = ("app.palette", "app.help")
_GAP = 2


class KeyBar(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = """
    KeyBar { dock: bottom; height: 1; padding: 0 1; color: $text-muted; text-wrap: nowrap; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False
        self._actions: list[KeyAction] = []
        self._held: Binding | None = None

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._read_bindings())
        if isinstance(self.app, KeyboardApp):
            self.app.held_signal.subscribe(self, self._show_held)
        self._read_bindings()

    def _show_held(self, binding: Binding | None) -> None:
        self._held = binding
        self.refresh()

    def _read_bindings(self) -> None:
        actions = [action for _, action in working_keys(self.screen) if action.binding.show]
        if actions != self._actions:
            self._actions = actions
            self.refresh()

    def _placed(self) -> list[tuple[int, KeyAction]]:
        """Each action that fits, with its column."""
        right = [action for action in self._actions if action.id in _ALWAYS]
        edge = self.size.width + _GAP - sum(_width(action) for action in right)
        placed, column = [], 0
        for action in self._actions:
            if action not in right and column + _width(action) <= edge:
                placed.append((column, action))
                column += _width(action)
        for action in right:
            placed.append((edge, action))
            edge += _width(action)
        return placed

    def render(self) -> Content:
        if held := self._held:
            doing = Content.styled(
                f" {abbreviate(held.key)} {held.description.lower()}… ", "bold reverse $primary"
            )
            return Content.assemble(doing, "  ", ("esc", "bold $primary"), " cancel")
        line = Content()
        for column, action in self._placed():
            line += " " * (column - line.cell_length)
            line += on_click(_label(action), f"app.simulate_key({action.keys[0]!r})")
        return line


def _label(action: KeyAction) -> Content:
    key = action.binding.key_display or abbreviate(action.keys[0])
    return Content.assemble((key, "bold $primary"), " ", action.binding.description.lower())


def _width(action: KeyAction) -> int:
    return _label(action).cell_length + _GAP
