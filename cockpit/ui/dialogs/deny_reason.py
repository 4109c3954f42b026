"""The dialog that asks why a command is denied."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from cockpit.protocol import ops
from cockpit.state import Command
from cockpit.state.live import LiveSession
from cockpit.ui.dialogs.dialog import Decision, Remark
from cockpit.ui.widgets.facts import answers


class DenyWithReason(Decision):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "deny", "Deny", id="reason.deny", tooltip="Deny with this reason", priority=True)
    ]

    def __init__(self, session: LiveSession, command: Command) -> None:
        heading = f"Discard the changes of #{command.n}" if command.is_held else f"Deny #{command.n}"
        super().__init__(heading, session, command)
        self.key_words = {"reason.deny": answers(command)[1]}
        self._reason = Input(placeholder="Why not, or what to do instead")

    def parts(self) -> ComposeResult:
        yield self.excerpt
        yield self._reason
        yield Remark("The agent is told your reason, and goes on.")

    def action_deny(self) -> None:
        self._reason.call_later(self._deny)

    def _deny(self) -> None:
        if self.has_been_seen():
            self.session.submit(ops.DenyCommand(self.command.n, self._reason.value.strip()))
            self.finish()
