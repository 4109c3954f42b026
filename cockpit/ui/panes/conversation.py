"""The Conversation pane: the transcript, the offer to go on after a pause, and the message box."""

from bisect import bisect_right
from collections.abc import Callable
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.ops import RunOwnCommand, SendMessage, WithdrawMessage
from cockpit.protocol.requests import FindFiles
from cockpit.state import Message, SessionState
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.keys.actions import bind, palette_only
from cockpit.ui.panes.message_box import Draft, MessageBox
from cockpit.ui.panes.pane import Pane, hints, key_for
from cockpit.ui.panes.suggestions import Suggestions
from cockpit.ui.panes.transcript import MessageRows
from cockpit.ui.text import WARNING, one_line
from cockpit.ui.widgets.clipboard import copy
from cockpit.ui.widgets.sources import RowSource, remark
from cockpit.ui.widgets.viewport import Scrolls, Viewport
from cockpit.ui.widgets.wrapping import BLANK

LONGEST_BANNER = 200


def was_left_mid_turn(state: SessionState) -> bool:
    said = (m for m in reversed(state.messages) if m.role != "shell" and m.status != "withdrawn")
    last = next(said, None)
    return state.status == "idle" and last is not None and (last.role == "user" or bool(last.commands))


class ConversationPane(Pane, Scrolls):
    NAME = "Conversation"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("pageup", "page(-1)", "conversation.page_up", "Scroll the conversation up", priority=True),
        bind("pagedown", "page(1)", "conversation.page_down", "Scroll the conversation down", priority=True),
        Binding("up,k", "rows(-1)", "Scroll the conversation up a line", False, id="conversation.up"),
        Binding("down,j", "rows(1)", "Scroll the conversation down a line", False, id="conversation.down"),
        Binding("ctrl+home", "start", "Go to the start of the conversation", False, id="conversation.start"),
        Binding("ctrl+end", "end", "Go to the end of the conversation", False, id="conversation.end"),
        bind("alt+up", "withdraw", "message.withdraw", "Take back", "Take the queued message back"),
        palette_only("conversation.copy", "copy_reply", "Copy the agent's last reply"),
    ]

    def __init__(
        self, feed: Feed, session: LiveSession | None, select: Callable[[int], None], *, starting: bool
    ) -> None:
        super().__init__(feed, session)
        self.view, self._banner = Viewport(id="transcript"), Static(id="banner")
        self._suggestions, self._select = Suggestions(self._find_files), select
        self._box = MessageBox(self._deliver, self._recall, self._suggestions)
        self._box.display = starting or session is not None
        self._banner.display = self._banner.auto_links = False
        self.can_focus = not self._box.display
        self._offer, self._has_queued = BLANK, False
        self._drafts: dict[str, str] = {}
        self._recalled: list[tuple[int, str]] = []
        """The way back through the history: where each step was taken from, and the text there."""

    def compose(self) -> ComposeResult:
        yield self.view
        yield self._banner
        yield self._suggestions
        yield self._box

    def entry(self) -> Widget:
        return self._box if self._box.display else self

    @property
    def is_suggesting(self) -> bool:
        return self._suggestions.is_open

    def has_draft(self, session: LiveSession | None) -> bool:
        if session is None:
            return any(text.strip() for text in (self._box.text, *self._drafts.values()))
        text = self._box.text if session is self.session else self._drafts.get(session.id, "")
        return bool(text.strip())

    def take_prose(self, text: str, *, erase: bool) -> bool:
        if self._box.display:
            self._box.take(text, erase=erase)
        return self._box.display

    def drop_draft(self, session: LiveSession) -> None:
        self._drafts.pop(session.id, None)

    def attach(self, feed: Feed, session: LiveSession | None) -> None:
        if self.session is not None and session is not self.session:
            self._drafts[self.session.id] = self._box.text
            self._box.replace_text(self._drafts.pop(session.id, "") if session else "")
        self._recalled = []
        self._box.display = session is not None
        self.can_focus = session is None
        super().attach(feed, session)

    def sync(self) -> None:
        state = self.state
        source = MessageRows(state) if state.messages else self._empty()
        self.view.present(source, (self.state.id, bool(state.messages)), follow=bool(state.messages))
        if not (offer := self._pause_offer()).is_same(self._offer):
            self._offer, self._banner.display = offer, bool(offer)
            self._banner.update(offer)
        if self._has_queued != bool(state.pending):
            self._has_queued = bool(state.pending)
            self.refresh_bindings()
        self.label(keys=BLANK if self.view.at_end else self.key_hints({"conversation.end": "latest"}))

    def reveal(self, seq: int) -> None:
        index = bisect_right(self.state.messages, seq, key=lambda message: message.seq) - 1
        if index >= 0:
            self.view.mark(index, min(index, 1), margin=1)
            self.view.cursor = None
            self.view.redraw()

    def _empty(self) -> RowSource:
        if not self._box.display:
            return remark("Nothing has been said yet.")
        return remark(
            f"Tell the agent what to do, and press {key_for(self._box, 'message.send')}.\n\n"
            "Each command that it runs appears under Commands, with what it changed.\n\n"
            "Type @ to attach a file, / for an action, or ! to run a command yourself."
        )

    def _pause_offer(self) -> Content:
        state = self.state
        if self.session is not None and state.closed:
            words = state.status_detail if state.status == "failed" else "This session has been closed."
            offer = hints(self, {"session.go_on": "resume"}, LONGEST_BANNER)
            return Content.assemble(one_line(words, LONGEST_BANNER, f"bold {WARNING}"), "\n", offer)
        if self.session is not None and not state.busy and was_left_mid_turn(state):
            offer = hints(self, {"session.go_on": "go on"}, LONGEST_BANNER)
            return Content.assemble(("Left unfinished.  ", f"bold {WARNING}"), offer)
        if state.status not in ("paused", "stopped", "failed") or state.closed or not state.messages:
            return BLANK
        words = state.status.capitalize() + (f": {state.pause.detail}" if state.pause else ".")
        banner = one_line(words, LONGEST_BANNER, f"bold {WARNING}")
        if self.session is None:
            return banner
        offers = {"session.go_on": "try again" if state.status == "failed" else "go on"}
        if state.pause and state.pause.undo_to:
            offers["session.undo"] = f"undo #{state.pause.undo_to}"
        return Content.assemble(banner, "\n" if state.pause else "  ", hints(self, offers, LONGEST_BANNER))

    async def _find_files(self, typed: str) -> list[str]:
        return await self.session.client.call(FindFiles(self.session.id, typed)) if self.session else []

    def _deliver(self, draft: Draft) -> bool:
        if self.session is None:
            self.notify("The session is still starting. Your message is kept: send it in a moment.")
            return False
        session, typed = self.session, self._box.text
        op = (
            RunOwnCommand(draft.text[1:].strip())
            if draft.is_command
            else SendMessage(draft.text, draft.mentions)
        )
        session.submit(op, on_refusal=lambda: self._give_back(session, typed))
        self._recalled = []
        self.view.to_end()
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "withdraw" or bool(self.session and self.state.pending and not self.state.closed)

    @work
    async def action_withdraw(self) -> None:
        if (session := self.session) and self.state.pending:
            message = self.state.messages[self.state.pending[-1]]
            try:
                await session.ask(WithdrawMessage(message.seq))
            except CockpitError as error:
                self.notify(visible(str(error)), severity="warning", markup=False)
            else:
                self._give_back(session, self._as_typed(message) + "\n" * self.has_draft(session))

    def _as_typed(self, message: Message) -> str:
        if message.role == "shell":
            return f"!{visible(self.state.command(message.commands[0]).text)}"
        # A message that begins with ! must not come back as a command.
        return " " * message.text.startswith("!") + self._box.folded(visible(message.text))

    def _give_back(self, session: LiveSession, text: str) -> None:
        if session is self.session:
            self._box.replace_text(text + self._box.text)
        else:
            self._drafts[session.id] = text + self._drafts.get(session.id, "")

    def _recall(self, step: int) -> None:
        if step > 0:
            if self._recalled:
                self._box.replace_text(self._recalled.pop()[1])
            return
        messages = self.state.messages
        for index in reversed(range(self._recalled[-1][0] if self._recalled else len(messages))):
            if messages[index].role not in ("user", "shell"):
                continue
            text = self._as_typed(messages[index])
            if self._box.unfolded(text) != self._box.unfolded(self._box.text):
                self._recalled.append((index, self._box.text))
                self._box.replace_text(text)
                return

    def on_viewport_picked(self, event: Viewport.Picked) -> None:
        if n := MessageRows(self.state).command_at(event.block, event.line):
            self._select(n)

    def action_copy_reply(self) -> None:
        replies = (m.text for m in reversed(self.state.messages) if m.role == "agent" and m.text)
        copy(self, "the reply", next(replies, ""))
