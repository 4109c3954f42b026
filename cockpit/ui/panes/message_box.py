"""Where the person writes to the agent."""

import re
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from cockpit.protocol.errors import CockpitError
from cockpit.state import wording
from cockpit.text import visible
from cockpit.ui.keys.actions import bind
from cockpit.ui.panes.suggestions import Suggestions

LONGEST_UNFOLDED, MOST_LINES_UNFOLDED = 1000, 8
_INVITATION, _HINTS = "Message the agent", "  @file /action !shell"
_CONTROLS = re.compile("[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]")
_FOLDED = re.compile(r"\[Paste \d+: [\d,]+ \w+\]")
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|(\S+))')
_MENTION_SO_FAR = re.compile(r"(?<![^\s(])@(\S{0,200})\Z")


class Draft(NamedTuple):
    text: str
    """With its pastes unfolded."""
    mentions: tuple[str, ...]
    is_command: bool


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
        bind("tab", "complete", "message.complete", "Complete", "Take the suggestion", priority=True),
        bind("escape", "dismiss", "message.dismiss", "Close", "Close the suggestions", priority=True),
        bind("ctrl+x", "outside", "message.editor", "Write the message in $EDITOR"),
        # Its usual key suspends Cockpit.
        bind("ctrl+underscore", "undo", "message.undo", "Undo the latest typing"),
    ]

    def __init__(
        self, deliver: Callable[[Draft], bool], recall: Callable[[int], None], suggestions: Suggestions
    ) -> None:
        """`deliver` says whether it took the message. If not, the text stays.

        `recall` hears when the cursor is moved past the first line (-1) or the last (1).
        """
        super().__init__(placeholder=_INVITATION, highlight_cursor_line=False)
        self._deliver, self._recall, self._suggestions = deliver, recall, suggestions
        self._pastes: dict[str, str] = {}
        self._suggests_nothing = False
        """After a recall or an escape, until the next letter."""
        # A blinking cursor would repaint an idle screen twice a second.
        self.cursor_blink = False

    def replace_text(self, text: str) -> None:
        self.load_text(text)
        self.move_cursor(self.document.end)
        self._suggests_nothing = True

    def folded(self, text: str) -> str:
        """A long text as one line, which stands for it until the message is sent."""
        text = _as_typed(text)
        lines = text.removesuffix("\n").count("\n") + 1
        if len(text) <= LONGEST_UNFOLDED and lines <= MOST_LINES_UNFOLDED:
            return text
        extent = wording.count(lines, "line") if lines > 1 else wording.count(len(text), "character")
        label = f"[Paste {len(self._pastes) + 1}: {extent}]"
        self._pastes[label] = text
        return label

    def unfolded(self, text: str) -> str:
        return _FOLDED.sub(lambda label: self._pastes.get(label[0], label[0]), text)

    @property
    def _before_cursor(self) -> str:
        row, column = self.cursor_location
        return self.document.get_line(row)[:column]

    @property
    def _mention_so_far(self) -> re.Match[str] | None:
        return _MENTION_SO_FAR.search(self._before_cursor[-300:])

    def on_text_area_selection_changed(self) -> None:
        self._suggest()

    def on_text_area_changed(self) -> None:
        title = "Your own command" if self.document.get_line(0).startswith("!") else None
        if bool(title) != bool(self.border_title):
            self.border_title = title
        self._suggest()

    def on_resize(self) -> None:
        self.placeholder = _INVITATION + _HINTS * (self.size.width > len(_INVITATION + _HINTS))

    def on_blur(self) -> None:
        self._suggestions.close()

    def _suggest(self) -> None:
        """Not for a recalled text, where the arrow keys must go on through the history."""
        first = self.document.get_line(0)
        mention = self._mention_so_far
        if self._suggests_nothing or first.startswith("!") or not self.has_focus:
            self._suggestions.close()
        elif mention:
            self._suggestions.offer_files(mention[1])
        elif first.startswith("/") and self.document.line_count == 1:
            self._suggestions.offer_actions(first[1:])
        else:
            self._suggestions.close()

    def on_key(self, event: events.Key) -> None:
        self._suggests_nothing &= not event.is_printable

    @property
    def key_words(self) -> dict[str, str]:
        return {"message.send": "choose"} if self._suggestions.is_open else {}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("complete", "dismiss") or self._suggestions.is_open

    # A priority binding overtakes letters that are still in this widget's queue, so these join the queue.
    def take(self, text: str, *, erase: bool) -> None:
        self.call_later(self.insert, self.folded(text))
        if erase:
            self.call_later(self.action_delete_left)

    def action_send(self) -> None:
        self.call_later(self._send)

    def action_new_line(self) -> None:
        self.call_later(self.insert, "\n")

    def action_complete(self) -> None:
        self.call_later(self._complete, sending=False)

    def action_dismiss(self) -> None:
        self._suggests_nothing = True
        self._suggestions.close()

    def _complete(self, *, sending: bool) -> bool:
        """Says whether a suggestion was taken. Those for what was typed a moment ago are not."""
        self._suggest()
        if (chosen := self._suggestions.chosen) is None:
            return False
        mention = self._mention_so_far
        if callable(chosen):
            self.load_text("")
            self._suggestions.close()
            chosen()
        elif mention and not (sending and self._suggestions.has(mention[1])):
            row, column = self.cursor_location
            spelled = f'"{chosen}"' if " " in chosen else chosen
            self.replace(f"{spelled} ", (row, column - len(mention[1])), (row, column))
        else:
            return False
        return True

    def _send(self) -> None:
        if not self.text.strip() or self._complete(sending=True):
            return
        # Only what was typed counts: an @ or a ! in a folded paste is text.
        typed = self.text.strip("\n").rstrip()
        mentions = tuple(quoted or plain for quoted, plain in _MENTION.findall(typed))
        if self._deliver(Draft(self.unfolded(typed), mentions, self.text.startswith("!"))):
            self.load_text("")

    def action_outside(self) -> None:
        # Not awaited here, which could hold up the app's own messages for as long as the editor is open.
        self.call_later(self._edit_outside)

    async def _edit_outside(self) -> None:
        from cockpit.ui.dialogs.editor import edit_outside

        try:
            self.replace_text(_as_typed(await edit_outside(self.app, self.unfolded(self.text), "message.md")))
        except CockpitError as error:
            self.notify(visible(str(error)), severity="error", markup=False)

    def action_delete_left(self) -> None:
        """A folded paste goes whole."""
        before, (row, column) = self._before_cursor, self.cursor_location
        label = next((label for label in self._pastes if before.endswith(label)), "")
        if label and self.selection.is_empty:
            self.delete((row, column - len(label)), (row, column))
        else:
            super().action_delete_left()

    def action_cursor_up(self, select: bool = False) -> None:
        if self._suggestions.is_open:
            self._suggestions.move(-1)
        elif not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._recall(-1)
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if self._suggestions.is_open:
            self._suggestions.move(1)
        elif not select and self.navigator.is_last_wrapped_line(self.cursor_location):
            self._recall(1)
        else:
            super().action_cursor_down(select)

    def on_paste(self, event: events.Paste) -> None:
        event.text = self.folded(event.text)
