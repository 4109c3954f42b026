"""Dialogs that are a list: the approval mode, and the grants."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.values import Grant, Mode
from cockpit.state.live import LiveSession
from cockpit.ui.dialogs.dialog import PaneDialog, Remark
from cockpit.ui.text import MUTED, literal, one_line
from cockpit.ui.widgets.rows import Column, Rows

T = TypeVar("T")
_WIDEST_PATTERN = 40
_KINDS = {"command": "command", "host": "host", "changes_by": "changes of", "changes_in": "changes"}
MODES: dict[Mode, str] = {
    "manual": "every command asks",
    "guarded": "reads run unasked",
    "review": "runs at once; what harms your work waits",
    "effects": "asks only when the preview shows harm",
    "auto": "nothing asks",
}


class Choices(Rows[T], can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "step(1)", "Next choice", False, id="dialog.next_choice"),
        Binding("up,k", "step(-1)", "Previous choice", False, id="dialog.previous_choice"),
        Binding("pageup,home", "go(0)", "First choice", False, id="dialog.first_choice"),
        Binding("pagedown,end", "go(-1)", "Last choice", False, id="dialog.last_choice"),
        Binding("enter", "screen.choose", "Choose", id="dialog.choose"),
    ]

    def action_go(self, index: int) -> None:
        self.move_to(index % max(len(self.items), 1))

    def action_step(self, rows: int) -> None:
        self.action_go(self.cursor + rows)


class SwitchMode(PaneDialog):
    def __init__(self, session: LiveSession) -> None:
        super().__init__("Mode")
        self._session = session
        self._choices = Choices([Column("", self._describe, grow=1)])

    def _describe(self, mode: Mode) -> Content:
        mark = "● " if mode == self._session.state.mode else "  "
        return Content.assemble(mark, (f"{mode:9}", "bold"), MODES[mode])

    def parts(self) -> ComposeResult:
        state = self._session.state
        on_host = state.settings.get("sandbox") == "host"
        self._choices.show(list(MODES)[: 3 if on_host else None])
        self._choices.move_to(list(MODES).index(state.mode))
        yield self._choices
        yield Remark("Deny rules hold in every mode." + " Effects and auto need a sandbox." * on_host)

    def action_choose(self) -> None:
        if (mode := self._choices.selected) and mode != self._session.state.mode:
            self._session.submit(ops.SetMode(mode))
        self.finish()

    def on_rows_chosen(self) -> None:
        self.action_choose()


class Grants(PaneDialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x,delete", "revoke", "Revoke", id="grants.revoke", tooltip="Revoke the selected grant")
    ]

    def __init__(self, session: LiveSession) -> None:
        super().__init__("Grants")
        self._session = session
        self._choices = Choices([Column("", _describe, grow=1)], identity=lambda grant: grant)
        self._remark = Remark("")

    def parts(self) -> ComposeResult:
        yield self._choices
        yield self._remark

    def on_mount(self) -> None:
        self._unsubscribe = self._session.subscribe(self._heard)
        self._list()

    def on_unmount(self) -> None:
        self._unsubscribe()

    def _heard(self, event: ev.Event) -> None:
        if isinstance(event, ev.GrantAdded | ev.GrantRevoked):
            self.call_later(self._list)

    def _list(self) -> None:
        self._choices.show(self._session.state.grants)
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        advice = "These run, connect or stay without asking you."
        if (grant := self._choices.selected) is None:
            self._remark.advise(
                "Nothing is granted. Choose “always” on a waiting command or connection to add a grant."
            )
        elif (whole := literal(grant.pattern, exact=True)).plain != _pattern(grant).plain:
            self._remark.update(Content.assemble(whole, "\n\n", (advice, MUTED)))
        else:
            self._remark.advise(advice)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "choose" and (action != "revoke" or bool(self._choices.items))

    def action_revoke(self) -> None:
        if grant := self._choices.selected:
            self._session.submit(ops.RevokeGrant(grant))


def _pattern(grant: Grant) -> Content:
    return one_line(grant.pattern, _WIDEST_PATTERN, "bold", exact=True)


def _describe(grant: Grant) -> Content:
    lasting = "for good" if grant.scope == "always" else "this session"
    return Content.assemble(f"{lasting:14}{_KINDS[grant.kind]:12}", _pattern(grant))
