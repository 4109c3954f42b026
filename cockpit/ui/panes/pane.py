"""What the four panes share: a session to draw, and a border that names it and its keys."""

from collections.abc import Callable
from typing import Any

from textual import events
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import Screen
from textual.widget import Widget

from cockpit.protocol.ops import Op
from cockpit.state import SessionState
from cockpit.state.live import LiveSession
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.keys.actions import abbreviate, inherited_by
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.text import MUTED
from cockpit.ui.widgets.sources import Listing, RowSource
from cockpit.ui.widgets.wrapping import BLANK, on_click


def key_for(node: DOMNode, id: str) -> str:
    return abbreviate(_first_key(node, id))


def _first_key(node: DOMNode, id: str) -> str:
    """The first key of an action of this node or of one around it, after the person's rebinding."""
    if isinstance(app := node.app, KeyboardApp) and (rebound := app.own_keys.get(id)):
        return rebound.split(",")[0]
    actions = (action for owner in node.ancestors_with_self for action in inherited_by(type(owner)))
    return next((action.binding.key for action in actions if action.id == id), "")


def hints(node: DOMNode, labels: dict[str, str], width: int) -> Content:
    """As many as fit, for the actions with these ids. A click on one presses its key."""
    line = BLANK
    for id, label in labels.items():
        key = _first_key(node, id)
        hint = Content.assemble((abbreviate(key), "bold"), (f" {label}", MUTED))
        if line and line.cell_length + 2 + hint.cell_length > width:
            break
        line = Content.assemble(line, "  " if line else "", on_click(hint, f"app.simulate_key({key!r})"))
    return line


class Pane(Widget):
    NAME = ""

    def __init__(self, feed: Feed, session: LiveSession | None) -> None:
        super().__init__(id=self.NAME.lower())
        self.feed, self.session = feed, session
        self._labels = (BLANK, BLANK)

    @property
    def state(self) -> SessionState:
        return self.feed.state

    @property
    def folded(self) -> bool:
        """Down to one line, without a border."""
        return self.has_class("folded")

    @folded.setter
    def folded(self, folded: bool) -> None:
        self.set_class(folded, "folded")

    @property
    def is_in_use(self) -> bool:
        """The person has asked it for something, so it stays open without the focus."""
        return False

    @property
    def has_news(self) -> bool:
        return False

    def gist(self, words: Content) -> RowSource:
        """The one line that stands for it while it is folded."""
        line = Content.assemble((self.NAME.ljust(9), MUTED), words)
        return Listing([line], lambda line, width: [line.truncate(width, ellipsis=True)])

    def attach(self, feed: Feed, session: LiveSession | None) -> None:
        self.feed, self.session = feed, session

    def sync(self) -> None:
        """Brings the pane up to date with the state."""

    def entry(self) -> Widget:
        """What takes the focus for this pane."""
        return self

    def submit(self, op: Op) -> None:
        if self.session is not None:
            self.session.submit(op)

    def ask(self, dialog: Callable[..., Screen[Any]], *arguments: object) -> None:
        """Opens a dialog that acts on the session."""
        if self.session is not None:
            self.app.push_screen(dialog(self.session, *arguments))

    def label(self, note: Content = BLANK, keys: Content = BLANK) -> None:
        title = Content.assemble(self.NAME, "  " if note else "", note.stylize_before("not bold"))
        if not (title.is_same(self._labels[0]) and keys.is_same(self._labels[1])):
            self._labels = (title, keys)
            self.border_title, self.border_subtitle = title, keys or None

    def key_hints(self, labels: dict[str, str]) -> Content:
        return hints(self, labels, self.outer_size.width - 6)

    def on_resize(self) -> None:
        self.sync()

    def on_viewport_crossed_end(self) -> None:
        self.sync()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if not self.has_focus_within:
            self.entry().focus()
