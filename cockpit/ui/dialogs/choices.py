"""Dialogs that are a list: the approval mode, and the grants."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.values import Grant, Mode
from cockpit.ui.dialogs.dialog import Dialog, Remark
from cockpit.ui.text import literal

if TYPE_CHECKING:
    from cockpit.state.live import LiveSession

MODES: dict[Mode, str] = {
    "manual": "every command asks",
    "guarded": "reads run unasked",
    "effects": "asks only when the preview shows harm",
    "auto": "nothing asks",
}


class Choices(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "cursor_down", "Next choice", False, id="dialog.next_choice"),
        Binding("up,k", "cursor_up", "Previous choice", False, id="dialog.previous_choice"),
        # Textual's own paging fails on a list that is empty or not yet laid out.
        Binding("pageup,home", "first", "First choice", False, id="dialog.first_choice"),
        Binding("pagedown,end", "last", "Last choice", False, id="dialog.last_choice"),
        Binding("enter", "select", "Choose", id="dialog.choose"),
    ]

    def __init__(self, *options: Option, choosable: bool = True) -> None:
        super().__init__(*options)
        self._choosable = choosable

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._choosable or action != "select"


class SwitchMode(Dialog):
    def __init__(self, session: LiveSession) -> None:
        super().__init__("Mode")
        self._session = session

    def parts(self) -> ComposeResult:
        state = self._session.state
        on_host = self._session.state.settings.get("sandbox") == "host"
        choices = Choices(
            *(
                Option(
                    Content.assemble("● " if mode == state.mode else "  ", (f"{mode:9}", "bold"), meaning),
                    disabled=on_host and mode in ("effects", "auto"),
                )
                for mode, meaning in MODES.items()
            )
        )
        choices.highlighted = list(MODES).index(state.mode)
        yield choices
        yield Remark("Deny rules hold in every mode." + " The last two need a sandbox." * on_host)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if (mode := list(MODES)[event.option_index]) != self._session.state.mode:
            self._session.submit(ops.SetMode(mode))
        self.action_close()


class Grants(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x,delete", "revoke", "Revoke", id="grants.revoke", tooltip="Revoke the selected grant")
    ]

    def __init__(self, session: LiveSession) -> None:
        super().__init__("Grants")
        self._session = session
        self._listed: tuple[Grant, ...] = ()
        self._choices, self._remark = Choices(choosable=False), Remark("")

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
        self._listed, place = self._session.state.grants, self._choices.highlighted or 0
        self._choices.set_options(map(_describe, self._listed))
        self._choices.highlighted = min(place, len(self._listed) - 1) if self._listed else None
        self._remark.advise(
            "These run, or connect, without asking you."
            if self._listed
            else "Nothing is granted. Choose “always” on a waiting command or connection to add a grant."
        )
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "revoke" or bool(self._listed)

    def action_revoke(self) -> None:
        if (index := self._choices.highlighted) is not None:
            self._session.submit(ops.RevokeGrant(self._listed[index]))


def _describe(grant: Grant) -> Content:
    lasting = "for good" if grant.scope == "always" else "this session"
    return Content.assemble(f"{lasting:14}{grant.kind:9}", literal(grant.pattern, "bold", exact=True))
