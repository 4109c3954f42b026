"""Choosing another model: typed, or from those that the servers report."""

from contextlib import aclosing, suppress
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import ListModels
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.dialogs.dialog import PaneDialog, Remark
from cockpit.ui.screens.base import has_every_word
from cockpit.ui.text import literal
from cockpit.ui.widgets.rows import Column, Rows

_ADVICE = (
    "anthropic:NAME, openai:NAME, chat:NAME, SERVER:NAME or script:FILE. It takes over at the next turn."
)


class SwitchModel(PaneDialog):
    DEFAULT_CSS = "SwitchModel #dialog Rows { height: 8; margin-top: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "enter", "switch", "Switch", id="model.switch", tooltip="Switch to this model", priority=True
        ),
        Binding("down", "pick(1)", "Next model", id="model.next", priority=True),
        Binding("up", "pick(-1)", "Previous model", False, id="model.previous", priority=True),
    ]

    def __init__(self, session: LiveSession) -> None:
        super().__init__("Model")
        self._session = session
        self._model = Input(visible(session.state.model))
        self._rows: Rows[str] = Rows([Column("", self._row, grow=1)], str, "Asking the servers…")
        self._remark = Remark(_ADVICE)
        self._offered: list[str] = []
        self._typed = ""

    def parts(self) -> ComposeResult:
        yield self._model
        yield self._rows
        yield self._remark

    def on_mount(self) -> None:
        self._ask_the_servers()

    @work
    async def _ask_the_servers(self) -> None:
        troubles = []
        with suppress(CockpitError):
            async with aclosing(self._session.client.stream(ListModels(self._session.id))) as answers:
                async for answer in answers:
                    self._offered += answer.models
                    if answer.trouble:
                        troubles.append(f"{answer.server}: {answer.trouble}")
                        self._remark.advise("\n".join([_ADVICE, *troubles]))
                    self._narrow()
        self._rows.empty = "No server reports such a model."
        self._narrow()

    def _row(self, name: str) -> Content:
        return literal(f"{'●' if name == self._session.state.model else ' '} {name}")

    def _narrow(self) -> None:
        self._rows.show([name for name in self._offered if has_every_word(name, self._typed)])

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value not in (self._session.state.model, self._rows.selected):
            self._typed = event.value
            self._narrow()

    def on_rows_chosen(self) -> None:
        self.action_pick(0)

    def action_pick(self, step: int) -> None:
        if self._rows.selected == self._model.value:
            self._rows.move_to(self._rows.cursor + step)
        if name := self._rows.selected:
            self._model.value = visible(name)
            self._model.cursor_position = len(name)

    def action_switch(self) -> None:
        self._model.call_later(self._switch)

    @work(exclusive=True, group="switch")
    async def _switch(self) -> None:
        try:
            if (model := self._model.value.strip()) not in ("", self._session.state.model):
                await self._session.ask(ops.SetModel(model))
        except CockpitError as error:
            self._remark.refuse(str(error))
        else:
            self.finish()
