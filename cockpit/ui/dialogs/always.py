"""Approves a command and adds rules that allow its like. They come in a few widths, and can be edited."""

from typing import ClassVar, Literal

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static, TextArea

from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import ListWidths
from cockpit.protocol.values import RuleKind, Width
from cockpit.state import Command
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.dialogs.dialog import Decision, Remark
from cockpit.ui.text import ACCENT, MUTED, WARNING, literal
from cockpit.ui.widgets.facts import command_line, standing
from cockpit.ui.widgets.wrapping import BLANK

_PATTERNS = (
    "One rule a line: a program and its first arguments, with * as a wildcard. "
    "A final $ allows no more arguments."
)
ADVICE: dict[RuleKind, str] = {
    "command": f"{_PATTERNS} What matches runs unasked.",
    "changes_by": f"{_PATTERNS} Whatever it changes stays unasked, but for a finding.",
    "changes_in": "What does no more than this will not ask, but for a finding. ./ is the whole project.",
}
_MOST_LISTED = 3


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
        Binding(
            "down,tab", "turn(1)", "Wider", id="always.next", tooltip="Choose the next width", priority=True
        ),
        Binding(
            "up,shift+tab",
            "turn(-1)",
            "Choose the previous width",
            False,
            id="always.previous",
            priority=True,
        ),
    ]

    def __init__(self, session: LiveSession, command: Command) -> None:
        verb = "Apply" if command.is_held else "Approve"
        super().__init__(f"{verb} #{command.n}, and always allow", session, command)
        suggestions = command.request.suggestions if command.request else ()
        self._widths = [Width("This command", "command", suggestions, ())] * bool(suggestions)
        self._chosen, self._offered = 0, ""
        self._is_known = False
        """What each would have let through is."""
        self._list, self._rules = Static(id="widths"), TextArea(highlight_cursor_line=False)
        self._remark = Remark("")

    def parts(self) -> ComposeResult:
        yield self.excerpt
        yield self._list
        yield self._rules
        yield self._remark

    def on_mount(self) -> None:
        self._choose(0)
        self._ask_for_widths()

    @work
    async def _ask_for_widths(self) -> None:
        try:
            self._widths = await self.session.client.call(ListWidths(self.session.id, self.command.n))
        except CockpitError as error:
            return self._remark.refuse(str(error))
        self._is_known = True
        if self._widths and any(rule.endswith(" in ./") for rule in self._widths[0].rules):
            # The whole project is never allowed by a mere enter.
            self._chosen = -1
        elif not self._is_edited:
            self._choose(0)
        self._show()

    @property
    def _kind(self) -> RuleKind:
        if self._widths:
            return self._widths[self._chosen].kind
        return "changes_by" if self.command.is_held else "command"

    @property
    def _is_edited(self) -> bool:
        return self._rules.text != self._offered

    def _choose(self, index: int) -> None:
        self._chosen = index % max(len(self._widths), 1)
        self._offered = visible(
            "\n".join(self._widths[self._chosen].rules if self._widths else ()), exact=True
        )
        self._rules.load_text(self._offered)
        self._rules.move_cursor(self._rules.document.end)
        self._show()

    def _show(self) -> None:
        rows = [self._row(width, index == self._chosen) for index, width in enumerate(self._widths)]
        if self._widths and self._chosen >= 0 and not self._is_edited:
            through = self._widths[self._chosen].through
            rows += map(self._earlier, through[-_MOST_LISTED:])
            rows += [BLANK] * (min(max(len(w.through) for w in self._widths), _MOST_LISTED) - len(through))
        elif self._is_known and not self._widths:
            rows.append(literal("No narrow rule fits this command.", MUTED))
        self._list.update(Content("\n").join(rows))
        self._remark.advise(ADVICE[self._kind] if self._chosen >= 0 else "Choose it with ↓, or write a rule.")

    def _row(self, width: Width, is_chosen: bool) -> Content:
        refused = sum(self.session.state.command(n).state == "denied" for n in width.through)
        tally = f"would have let {len(width.through)} through"
        tally = "edited" if is_chosen and self._is_edited else tally * self._is_known
        return Content.assemble(
            (f"{'●' if is_chosen else '○'} {width.name:36}", f"bold {ACCENT}" if is_chosen else ""),
            (tally, MUTED),
            (f"\n  You said no to {refused} of them." * bool(refused), WARNING),
        )

    def _earlier(self, n: int) -> Content:
        command = self.session.state.command(n)
        sign, _, style = standing(command)
        return Content.assemble("    ", (sign, style), (f" #{n} ", MUTED), command_line(command.text, 56))

    def on_text_area_changed(self) -> None:
        self._show()

    def action_turn(self, step: int) -> None:
        self._rules.call_later(lambda: self._choose(self._chosen + step))

    def action_new_line(self) -> None:
        self._rules.call_later(self._rules.insert, "\n")

    def action_allow(self, scope: Literal["session", "always"]) -> None:
        self._rules.call_later(self._allow, scope)

    async def _allow(self, scope: Literal["session", "always"]) -> None:
        if not self.has_been_seen():
            return
        command, patterns = self.command, tuple(filter(None, map(str.strip, self._rules.text.split("\n"))))
        shown = ops.Shown(command.text) if self._kind == "command" else command.shown
        try:
            await self.session.ask(ops.AllowAlways(command.n, patterns, scope, shown, self._kind))
        except CockpitError as error:
            self._remark.refuse(str(error))
        else:
            self.finish()
