"""A comment on a line of a diff. It reaches the agent as a message of the person's."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from cockpit.protocol import ops
from cockpit.state.live import LiveSession
from cockpit.ui.dialogs.dialog import PaneDialog, Remark
from cockpit.ui.text import one_line
from cockpit.ui.widgets.file_review import Line

_LONGEST_QUOTE = 200


class Comment(PaneDialog):
    DEFAULT_CSS = "Comment .quote { margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send", "Send", id="comment.send", tooltip="Send it to the agent", priority=True)
    ]

    def __init__(self, session: LiveSession, path: str, line: Line) -> None:
        removed = ", which you removed" * line.text.startswith("-")
        self._place = f"{path}, line {line.number}{removed}" if line.number else path
        super().__init__(f"Comment on {path}:{line.number}" if line.number else f"Comment on {path}")
        self._session = session
        self._quote = line.text[1 : _LONGEST_QUOTE + 1].rstrip() if line.number else ""
        self._comment = Input(placeholder="What should the agent know, or change?")

    def parts(self) -> ComposeResult:
        if self._quote:
            yield Static(one_line(self._quote.strip(), _LONGEST_QUOTE), classes="quote")
        yield self._comment
        yield Remark("The agent gets it as a message, with the place that it is about.")

    def action_send(self) -> None:
        self._comment.call_later(self._send)

    def _send(self) -> None:
        if (text := self._comment.value.strip()) and self.app.screen is self:
            quote = f"\n> {self._quote}" if self._quote else ""
            self._session.submit(ops.SendMessage(f"On {self._place}:{quote}\n\n{text}"))
            self.notify("Sent to the agent.", timeout=2)
            self.finish()
