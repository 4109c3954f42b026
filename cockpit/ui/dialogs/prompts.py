"""Dialogs that ask for one line."""

from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.state import Command
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.dialogs.dialog import Decision, PaneDialog, Remark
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


class SwitchModel(PaneDialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "switch", "Switch", id="model.switch", tooltip="Switch to this model", priority=True)
    ]

    def __init__(self, session: LiveSession) -> None:
        super().__init__("Model")
        self._session = session
        self._model = Input(visible(session.state.model))
        self._remark = Remark(
            "anthropic:NAME, openai:NAME, chat:NAME or script:FILE. It takes over at the next turn."
        )

    def parts(self) -> ComposeResult:
        yield self._model
        yield self._remark

    def action_switch(self) -> None:
        self._model.call_later(self._switch)

    @work(exclusive=True)
    async def _switch(self) -> None:
        try:
            if (model := self._model.value.strip()) not in ("", self._session.state.model):
                await self._session.ask(ops.SetModel(model))
        except CockpitError as error:
            self._remark.refuse(str(error))
        else:
            self.finish()
