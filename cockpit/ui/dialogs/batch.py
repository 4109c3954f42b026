"""One decision for parallel calls. They can be approved only once every row of each has been on screen."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from cockpit.protocol import ops
from cockpit.state import Command, wording
from cockpit.state.live import LiveSession
from cockpit.ui.dialogs.dialog import Remark, ScrollingDialog
from cockpit.ui.widgets.excerpt import full_text
from cockpit.ui.widgets.facts import can_be_decided, command_facts, fact_rows
from cockpit.ui.widgets.guard import GuardedView
from cockpit.ui.widgets.sources import Chain, Listing, RowPosition, heading


class _Checklist(GuardedView):
    def __init__(self) -> None:
        super().__init__()
        self.read_through = False
        self._unseen = RowPosition()

    def draw(self, width: int, height: int) -> list[Content]:
        rows = super().draw(width, height)
        # Jumping to the end skips rows, so only a view that joins on to what was seen counts.
        if self._seen and not self.read_through and self._seen[0][0] <= self._unseen:
            self._unseen = max(self._unseen, self._seen[-1][0])
            if self.at_end:
                self.read_through = True
                self.guard.aim("all")
        return rows


class DecideBatch(ScrollingDialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "decide(True)", "Approve all", id="batch.approve"),
        Binding("n", "decide(False)", "Deny all", id="batch.deny"),
    ]

    def __init__(self, session: LiveSession, commands: Sequence[Command]) -> None:
        self._checklist = _Checklist()
        super().__init__(f"Decide {wording.count(len(commands), 'command')}", self._checklist)
        self._session, self._commands = session, commands
        self._remark = Remark("They run in order. Deny rules still hold.")

    def parts(self) -> ComposeResult:
        yield self.view
        yield self._remark

    def on_mount(self) -> None:
        state = self._session.state
        sections = (
            Chain(heading(f"#{c.n}"), full_text(c), Listing(command_facts(c, state), fact_rows))
            for c in self._commands
        )
        self.show_snugly(Chain(*sections), footing=2)

    def action_decide(self, approve: bool) -> None:
        if approve and not self._checklist.read_through:
            self._remark.refuse("Not all have been shown yet. Scroll through to the end first.")
            return
        if approve and not self.view.guard.admits("all"):
            return
        for shown in self._commands:
            now = self._session.state.command(shown.n)
            if now.is_held:
                self.notify(f"#{now.n} has run meanwhile. Its changes still wait for you.")
            elif can_be_decided(now) and now.text == shown.text:
                self._session.submit(
                    ops.ApproveCommand(now.n, ops.Shown(shown.text)) if approve else ops.DenyCommand(now.n)
                )
        self.finish()
