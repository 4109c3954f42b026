"""The header and the four panes, with the keys that work in all of them.

Events only mark the panes as stale; they are redrawn at most once a frame. Nothing here moves the focus
unless the person pressed a key or clicked.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widget import Widget

from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.search import Hit
from cockpit.state import Command, describe, wording
from cockpit.state.describe import describe_allowing
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.keys.actions import palette_only
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.panes.commands import CommandsPane
from cockpit.ui.panes.conversation import ConversationPane, was_left_mid_turn
from cockpit.ui.panes.header import Header
from cockpit.ui.panes.log import LogPane
from cockpit.ui.panes.offer import Offer
from cockpit.ui.panes.pane import Pane
from cockpit.ui.panes.sandbox import SandboxPane
from cockpit.ui.panes.selection import awaited
from cockpit.ui.widgets.timers import once
from cockpit.ui.widgets.viewport import BUSY_FRAME, FRAME

VERY_WIDE, LOW, SHORT = 160, 30, 21
LONGEST_NOTICE = 500
TYPING_FRAME = 0.25
"""Seconds between frames while the person writes, as a letter has to wait for a frame that is under way."""


def _anywhere(keys: str, action: str, id: str, description: str, tooltip: str, show: bool = True) -> Binding:
    return Binding(keys, action, description, show=show, tooltip=tooltip, id=id, priority=True)


class _Grid(Container):
    BLANK = True
    """Its children cover it, as do those of `Panes`. So a paint need not go through its lines."""


class Panes(Widget):
    BLANK = True
    DEFAULT_CSS = Path(__file__).with_suffix(".tcss").read_text()
    BINDINGS: ClassVar[list[BindingType]] = [
        _anywhere(
            "ctrl+y",
            "decide(True)",
            "command.approve",
            "Approve",
            "Approve what waits, or apply it",
            show=False,
        ),
        _anywhere(
            "ctrl+n", "decide(False)", "command.deny", "Deny", "Deny what waits, or discard it", show=False
        ),
        _anywhere(
            "f6", "details", "command.details", "Details", "Open the command that is shown", show=False
        ),
        _anywhere("escape", "close", "pane.close", "Close", "Close the search, or leave the zoom"),
        _anywhere("escape", "stop", "session.stop", "Stop", "Stop the agent and its running command"),
        _anywhere("ctrl+g", "go_on", "session.go_on", "Go on", "Let the agent go on"),
        _anywhere("f8", "undo", "session.undo", "Undo", "Undo the latest change", show=False),
        _anywhere("f7", "allow", "need.allow", "Allow", "Allow the need that is on show", show=False),
        _anywhere("shift+f7,f19", "next_need", "need.next", "Next need", "Show the next need", show=False),
        _anywhere(
            "ctrl+f7,f31", "hide_need", "need.dismiss", "Hide need", "Hide the need on show", show=False
        ),
        _anywhere("tab", "turn(1)", "pane.next", "Panes", "Go to the next pane"),
        _anywhere("shift+tab", "turn(-1)", "pane.previous", "Back", "Go to the previous pane", show=False),
        _anywhere("ctrl+f", "search", "log.search", "Search", "Search this session"),
        _anywhere(
            "ctrl+s", "changes", "session.diff", "Changes", "Review the session's changes, file by file"
        ),
        _anywhere("f9,z", "zoom", "pane.zoom", "Zoom", "Give this pane the whole screen, or put it back"),
        _anywhere("f5", "mode", "session.mode", "Mode", "Switch the approval mode"),
        _anywhere("ctrl+l", "model", "session.model", "Model", "Switch the model", show=False),
        palette_only("session.grants", "grants", "Grants", "List and revoke what you have always allowed"),
    ]

    def __init__(self, feed: Feed, session: LiveSession | None, *, starting: bool = False) -> None:
        """`starting` shows the message box before there is a session, for one that is about to attach."""
        super().__init__()
        self.feed, self.session = feed, session
        self._header, self._offer = Header(feed.state), Offer()
        self.conversation = ConversationPane(feed, session, self.select, starting=starting)
        self._commands, self._log_pane = CommandsPane(feed, session), LogPane(feed, session, self._jump_to)
        self._sandbox = sandbox = SandboxPane(feed, session)
        self._panes = (self.conversation, self._commands, sandbox, self._log_pane)
        # The events that come in floods. Any other makes every pane stale.
        self._concerned: dict[type, tuple[Pane, ...]] = {
            ev.ResourcesSampled: (sandbox,),
            ev.TextStreamed: (self.conversation,),
            ev.OutputReceived: (self._commands, self._log_pane),
            ev.OutputOverflowed: (self._commands,),
        }
        self._stale: set[Pane] = set()
        self._zoomed: Pane | None = None
        self._before_search: Pane | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self._due = False
        self._synced_at = 0.0
        self._possible: frozenset[str] = frozenset()

    def compose(self) -> ComposeResult:
        # Before there are children, or each class would make them all work out their styles again.
        self._fit()
        self._sandbox.folded = self._log_pane.folded = True
        yield self._header
        yield _Grid(*self._panes, id="grid")
        yield self._offer

    def on_mount(self) -> None:
        self._clock = self.set_interval(1, self._commands.sync, pause=True)
        self._subscribe()
        self.sync()
        self._go_to(self._commands if self.conversation.can_focus else self.conversation)

    def on_unmount(self) -> None:
        self._unsubscribe()

    def on_resize(self) -> None:
        self._fit()
        self._make_room()

    def _fit(self) -> None:
        width, height = self.app.size
        self.set_class(width >= VERY_WIDE, "very-wide")
        self.set_class(height < LOW, "low")
        self.set_class(height < SHORT, "short")

    def _make_room(self) -> None:
        """A quiet pane is one line. News opens it only while nothing waits, so that nothing jumps."""
        waits, focused = awaited(self.feed.state) is not None, self._focused_pane()
        for pane in (self._sandbox, self._log_pane):
            is_open = pane is focused or pane.is_in_use or (pane.has_news and not waits)
            self.set_class(is_open, f"{pane.id}-open")
            if pane.folded == is_open:
                pane.folded = not is_open
                pane.sync()
        are_quiet = self._sandbox.folded and self._log_pane.folded
        self.set_class(waits and are_quiet and self.has_class("low"), "cramped")

    def on_descendant_focus(self) -> None:
        self._make_room()

    def attach(self, feed: Feed, session: LiveSession | None) -> None:
        """Shows another session in the same widgets. Each one keeps its draft."""
        self.feed, self.session = feed, session
        for pane in self._panes:
            pane.attach(feed, session)
        if self.is_mounted:
            self._subscribe()
            self.sync()

    def _subscribe(self) -> None:
        self._unsubscribe()
        self._unsubscribe = self.session.subscribe(self._heard) if self.session else lambda: None

    def _heard(self, event: ev.Event) -> None:
        match event:
            case ev.NoticeRaised(level="error"):
                self.notify(visible(event.text[:LONGEST_NOTICE]), severity="error", markup=False)
            case ev.NoticeRaised(level="warning", source="cockpit" | "effects"):
                self.notify(visible(event.text[:LONGEST_NOTICE]), severity="warning", markup=False)
            case ev.CommandDecided() | ev.ConnectionDecided() if self._was_answered_elsewhere(event):
                line = describe(event)
                self.notify(visible(line.text[:LONGEST_NOTICE] if line else ""), markup=False)
            case ev.NeedAllowed():
                allowed = f"Allowed for this session: {describe_allowing(event.need)}."
                self.notify(visible(allowed[:LONGEST_NOTICE]), timeout=3, markup=False)
            case ev.UndoApplied():
                done = "Took back the undo" if event.reverted else "Partly undone" if event.left else "Undone"
                self.notify(f"{done}: {wording.count(event.paths, 'path')} put back.", timeout=3)
        self._stale.update(self._concerned.get(type(event), self._panes))
        if not self._due:
            # By a message, as this runs in the session's task, where a timer would not find the app.
            self._due = True
            self.call_later(self._book_frame, FRAME if isinstance(event, ev.TextStreamed) else BUSY_FRAME)

    def _was_answered_elsewhere(self, decision: ev.CommandDecided | ev.ConnectionDecided) -> bool:
        return self.session is not None and decision.who not in ("", self.session.client.who)

    def _book_frame(self, pace: float) -> None:
        if isinstance(self.app, KeyboardApp) and self.app.is_typing:
            pace = TYPING_FRAME
        once(self, self._synced_at + pace - time.monotonic(), self._booked_frame)

    def _booked_frame(self) -> None:
        self._due = False
        self._frame()

    def sync(self) -> None:
        """Brings everything up to date with the feed's state."""
        self._stale.update(self._panes)
        self._frame()

    def _frame(self) -> None:
        self._synced_at = time.monotonic()
        self._header.state = self.feed.state
        self._header.redraw()
        self._offer.show(self.feed.state, live=self.session is not None)
        self._make_room()
        while self._stale:
            self._stale.pop().sync()
        (self._clock.resume if self.session and self.feed.state.running else self._clock.pause)()
        if (possible := self._possible_actions()) != self._possible:
            self._possible = possible
            self.refresh_bindings()

    def reveal(self, seq: int, line_in_body: int = 0) -> None:
        self._log_pane.reveal(seq, line_in_body)
        self._make_room()
        self.conversation.reveal(seq)

    @property
    def selected(self) -> int | None:
        return self._commands.selected_n

    def has_draft(self, session: LiveSession | None) -> bool:
        return self.conversation.has_draft(session)

    def take_prose(self, text: str, *, erase: bool) -> bool:
        taken = self.conversation.take_prose(text, erase=erase)
        if taken and self.screen is self.app.screen:
            self._go_to(self.conversation)
        return taken

    def select(self, n: int) -> None:
        self._commands.select(n)

    def _jump_to(self, hit: Hit) -> None:
        self.reveal(hit.seq, hit.line_in_body)
        self.select(hit.n or 0)

    def _possible_actions(self) -> frozenset[str]:
        state, session = self.feed.state, self.session
        is_open = self._zoomed is not None or self._log_pane.searching
        # A list of suggestions has escape and tab for itself.
        free = not self.conversation.is_suggesting
        possible: dict[str, object] = {"close": is_open and free, "turn": free, "search": True, "zoom": True}
        possible["details"] = possible["changes"] = state.commands
        if session is not None and state.closed:
            possible["go_on"] = True
        elif session is not None:
            possible |= {
                "decide": awaited(state),
                **dict.fromkeys(("allow", "hide_need"), self._offer.offers),
                "next_need": self._offer.offers[1:],
                "stop": (state.busy or state.running) and free and not is_open,
                "go_on": state.status in ("paused", "stopped", "failed") or was_left_mid_turn(state),
                "undo": state.commands,
                **dict.fromkeys(("mode", "model", "grants"), True),
            }
        return frozenset(name for name, can in possible.items() if can)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in self._possible_actions()

    def _focused_pane(self) -> Pane:
        focused = self.screen.focused
        around = focused.ancestors_with_self if focused else []
        return next((pane for pane in self._panes if pane in around), self.conversation)

    def _zoom(self, pane: Pane | None) -> None:
        self._zoomed = pane
        self.set_class(pane is not None, "zoomed")
        for other in self._panes:
            other.display = pane in (None, other)
        self._commands.card.guard.restart()
        self.sync()

    def _go_to(self, pane: Pane) -> None:
        if self._zoomed:
            self._zoom(pane)
        self.screen.set_focus(pane.entry(), scroll_visible=False)
        self._make_room()

    def action_decide(self, approve: bool) -> None:
        if self._zoomed not in (None, self._commands):
            self._zoom(None)
        self._commands.decide_what_waits(approve)

    def action_allow(self) -> None:
        if need := self._offer.seen():
            self._commands.submit(ops.AllowNeed(need))
            self._offer.guard.restart()

    def action_next_need(self) -> None:
        self._offer.turn()

    def action_hide_need(self) -> None:
        self._offer.dismiss()
        self.sync()

    def action_details(self) -> None:
        self._commands.action_details()

    def action_turn(self, step: int) -> None:
        self._go_to(self._panes[(self._panes.index(self._focused_pane()) + step) % len(self._panes)])

    def action_zoom(self) -> None:
        self._zoom(None if self._zoomed else self._focused_pane())

    def action_search(self) -> None:
        if not self._log_pane.searching:
            self._before_search = self._focused_pane()
        self._go_to(self._log_pane)
        self._log_pane.open_search()
        self.sync()

    def action_close(self) -> None:
        if not self._log_pane.searching or self._zoomed not in (None, self._log_pane):
            self._zoom(None)
            return
        if self._before_search and self._focused_pane() is self._log_pane:
            self._go_to(self._before_search)
        self._log_pane.close_search()
        self.sync()

    def action_stop(self) -> None:
        self._commands.submit(ops.Interrupt())

    async def action_go_on(self) -> None:
        if self.feed.state.closed:
            await self.run_action(f"app.resume_agent({self.feed.state.id!r})")
        else:
            self._commands.submit(ops.GoOn())

    def action_undo(self) -> None:
        state = self.feed.state
        changing = (c.n for c in reversed(state.commands) if _changed_files(c) and not c.undone)
        n = (state.pause and state.pause.undo_to) or next(changing, None)
        if n is None:
            self.notify("No command has changed a file, so there is nothing to undo.")
        else:
            self._commands.undo(n)

    def action_changes(self) -> None:
        from cockpit.ui.dialogs.session_changes import SessionChanges

        if client := self.feed.client:
            self.app.push_screen(SessionChanges(client, self.feed.id, self.feed.state, self.session))

    def action_mode(self) -> None:
        from cockpit.ui.dialogs.choices import SwitchMode

        self._commands.ask(SwitchMode)

    def action_model(self) -> None:
        from cockpit.ui.dialogs.switch_model import SwitchModel

        self._commands.ask(SwitchModel)

    def action_grants(self) -> None:
        from cockpit.ui.dialogs.choices import Grants

        self._commands.ask(Grants)


def _changed_files(command: Command) -> bool:
    changes = command.effects.changes if command.effects and not command.proposal.by_person else None
    return bool(changes and (changes.created or changes.modified or changes.deleted or changes.folded))
