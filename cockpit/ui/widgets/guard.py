"""Holds a decision back until its subject has been on screen long enough to be seen."""

import time
from collections.abc import Hashable

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from cockpit.protocol import ops
from cockpit.protocol.values import Scope
from cockpit.state import Command, Connection
from cockpit.state.live import LiveSession
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.widgets.viewport import Viewport

SEEN_AFTER = 0.4
WARNING_LASTS = 2


def subject(session: str, record: Command | Connection) -> Hashable:
    """What a decision is about. An edit, or a new request for the same command, is another subject."""
    if isinstance(record, Connection):
        return session, record.request.id
    return session, record.n, record.text, record.request.seq if record.request else 0


class DecisionGuard:
    """The clock starts at a paint, not at an event, and only while nothing covers the widget."""

    def __init__(self, widget: Widget) -> None:
        self._widget = widget
        self._subject: Hashable = None
        self._since: float | None = None
        self._warned_at = float("-inf")

    def aim(self, subject: Hashable) -> None:
        if subject != self._subject:
            self._subject = subject
            self.restart()

    def painted(self) -> None:
        if self._since is None and self._subject is not None and self._uncovered:
            self._since = time.monotonic()

    def restart(self) -> None:
        self._since = None
        if self._subject is not None:
            self._widget.refresh()

    @property
    def ready(self) -> bool:
        if self._since is None or not self._uncovered:
            return False
        app, shown_for = self._widget.app, time.monotonic() - self._since
        return (app.looked_for(shown_for) if isinstance(app, KeyboardApp) else shown_for) >= SEEN_AFTER

    def admits(self, subject: Hashable) -> bool:
        """Tells the person if not. The state can move on between frames, so the caller names a subject."""
        if self.ready and subject == self._subject:
            return True
        if time.monotonic() - self._warned_at > WARNING_LASTS:
            self._warned_at = time.monotonic()
            self._widget.notify(
                "That had only just appeared. Have a look, then press again.", timeout=WARNING_LASTS
            )
        return False

    @property
    def _uncovered(self) -> bool:
        widget = self._widget
        on_top = widget.app.screen_stack[-1:] == [widget.screen]
        return on_top and all(node.display for node in widget.ancestors_with_self)


class GuardedView(Viewport):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.guard = DecisionGuard(self)

    def on_mount(self) -> None:
        self.app.screen_change_signal.subscribe(self, lambda _: self.guard.restart(), immediate=True)
        self.app.app_resume_signal.subscribe(self, lambda _: self.guard.restart(), immediate=True)

    def decide(
        self, session: LiveSession, record: Command | Connection, approve: bool, scope: Scope = "once"
    ) -> bool:
        """Says whether the guard let it through."""
        if not self.guard.admits(subject(session.id, record)):
            return False
        if isinstance(record, Connection):
            session.submit(ops.DecideConnection(record.request.id, approve, scope))
        else:
            session.submit(
                ops.ApproveCommand(record.n, record.shown) if approve else ops.DenyCommand(record.n)
            )
        self.guard.restart()
        return True

    def on_hide(self) -> None:
        self.guard.restart()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._rows:
            self.guard.painted()
        return super().render_lines(crop)
