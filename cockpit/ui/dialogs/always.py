"""Approves a command and adds rules that allow its like. The rules start narrow, and can be edited."""

from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.state import Command
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.dialogs.dialog import Decision, Remark

ADVICE = (
    "One rule a line: a program and its first arguments, with * as a wildcard. "
    "A final $ allows no more arguments. What matches runs unasked."
)


class AllowAlwaysDialog(Decision):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "enter",
            "allow('session')",
            "For this session",
            id="always.session",
            tooltip="Approve, and keep the rules for this session",
            priority=True,
        ),
        Binding(
            "ctrl+s",
            "allow('always')",
            "For good",
            id="always.for_good",
            tooltip="Approve, and keep the rules for this workspace",
            priority=True,
        ),
        Binding("ctrl+j", "new_line", "Add a rule", id="always.new_line", priority=True),
    ]

    def __init__(self, session: LiveSession, command: Command) -> None:
        super().__init__(f"Approve #{command.n}, and always allow", session, command)
        suggestions = command.request.suggestions if command.request else ()
        self._rules = TextArea(visible("\n".join(suggestions), exact=True), highlight_cursor_line=False)
        self._rules.move_cursor(self._rules.document.end)
        self._remark = Remark(ADVICE if suggestions else f"No narrow rule fits this command. {ADVICE}")

    def parts(self) -> ComposeResult:
        yield self.excerpt
        yield self._rules
        yield self._remark

    def on_text_area_changed(self) -> None:
        self._remark.advise(ADVICE)

    def action_new_line(self) -> None:
        self._rules.call_later(self._rules.insert, "\n")

    def action_allow(self, scope: Literal["session", "always"]) -> None:
        self._rules.call_later(self._allow, scope)

    async def _allow(self, scope: Literal["session", "always"]) -> None:
        if not self.has_been_seen():
            return
        patterns = tuple(filter(None, map(str.strip, self._rules.text.split("\n"))))
        try:
            await self.session.ask(
                ops.AllowAlways(self.command.n, patterns, scope, ops.Shown(self.command.text))
            )
        except CockpitError as error:
            self._remark.refuse(str(error))
        else:
            self.finish()
