"""The footer: the keys that work here and now, as many as fit, with the palette and help kept last."""

from textual.binding import Binding
from textual.content import Content

from cockpit.ui.keys.actions import KeyAction, abbreviate, working_keys
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.widgets.canvas import Canvas
from cockpit.ui.widgets.wrapping import on_click

_ALWAYS = ("app.palette", "app.help")
_GAP = Content("  ")


class KeyBar(Canvas):
    ALLOW_SELECT = False
    DEFAULT_CSS = "KeyBar { dock: bottom; height: 1; padding: 0 1; color: $text-muted; }"

    def __init__(self) -> None:
        super().__init__()
        self._actions: list[KeyAction] = []
        self._held: Binding | None = None
        self._words: dict[str | None, str] = {}

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._read_bindings())
        if isinstance(self.app, KeyboardApp):
            self.app.held_signal.subscribe(self, self._show_held)
        self._read_bindings()

    def _show_held(self, binding: Binding | None) -> None:
        self._held = binding
        self.redraw()

    def _read_bindings(self) -> None:
        keys = working_keys(self.screen)
        self._actions = [action for _, action in keys if action.binding.show]
        # A node's `key_words` name its actions after what they would act on just now.
        self._words = {id: word for node, _ in keys for id, word in getattr(node, "key_words", {}).items()}
        self.redraw()

    def draw(self, width: int, height: int) -> list[Content]:
        if held := self._held:
            doing = Content.styled(f" {abbreviate(held.key)} {self._word(held)}… ", "bold reverse $primary")
            return [Content.assemble(doing, "  ", ("esc", "bold $primary"), " cancel")]
        right = _GAP.join(self._label(action) for action in self._actions if action.id in _ALWAYS)
        edge, left = width - right.cell_length + len(_GAP) * (not right), Content()
        for action in self._actions:
            if action.id not in _ALWAYS and (longer := left + self._label(action) + _GAP).cell_length <= edge:
                left = longer
        return [left.pad_right(edge - left.cell_length) + right]

    def _word(self, binding: Binding) -> str:
        return self._words.get(binding.id) or binding.description.lower()

    def _label(self, action: KeyAction) -> Content:
        key = action.binding.key_display or abbreviate(action.keys[0])
        label = Content.assemble((key, "bold $primary"), " ", self._word(action.binding))
        return on_click(label, f"app.simulate_key({action.keys[0]!r})")
