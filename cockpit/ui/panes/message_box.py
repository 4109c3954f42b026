"""Where the person writes to the agent."""

import re
from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from cockpit.text import visible

_CONTROLS = re.compile("[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]")


def _as_typed(text: str) -> str:
    """Spells out only what steers a terminal. The joiners of the person's own script or emoji stay."""
    return _CONTROLS.sub(lambda match: visible(match[0]), text.replace("\r\n", "\n").replace("\r", "\n"))


class MessageBox(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send", "Send", id="message.send", tooltip="Send the message", priority=True),
        Binding(
            "ctrl+j,shift+enter,alt+enter",
            "new_line",
            "New line",
            id="message.new_line",
            tooltip="Start a new line in the message",
            priority=True,
        ),
    ]

    def __init__(self, deliver: Callable[[str], bool], recall: Callable[[int], None]) -> None:
        """`deliver` says whether it took the message. If not, the text stays.

        `recall` hears when the cursor is moved past the first line (-1) or the last (1).
        """
        super().__init__(placeholder="Message the agent", highlight_cursor_line=False)
        self._deliver, self._recall = deliver, recall
        # A blinking cursor would repaint an idle screen twice a second.
        self.cursor_blink = False

    def replace_text(self, text: str) -> None:
        self.load_text(text)
        self.move_cursor(self.document.end)

    # A priority binding overtakes letters that are still in this widget's queue, so these join the queue.
    def take(self, text: str, *, erase: bool) -> None:
        self.call_later(self.insert, _as_typed(text))
        if erase:
            self.call_later(self.action_delete_left)

    def action_send(self) -> None:
        self.call_later(self._send)

    def action_new_line(self) -> None:
        self.call_later(self.insert, "\n")

    def _send(self) -> None:
        if self.text.strip() and self._deliver(self.text.strip("\n").rstrip()):
            self.load_text("")

    def action_cursor_up(self, select: bool = False) -> None:
        if not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._recall(-1)
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if not select and self.navigator.is_last_wrapped_line(self.cursor_location):
            self._recall(1)
        else:
            super().action_cursor_down(select)

    def on_paste(self, event: events.Paste) -> None:
        event.text = _as_typed(event.text)
