"""Everything that the session's commands changed, as one diff."""

from collections.abc import Sequence
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import ReadChanges
from cockpit.protocol.values import Change
from cockpit.state.live import LiveSession
from cockpit.ui.dialogs.dialog import ScrollingDialog
from cockpit.ui.dialogs.evidence import changes_view
from cockpit.ui.text import WARNING
from cockpit.ui.widgets.clipboard import copy
from cockpit.ui.widgets.diff import as_patch
from cockpit.ui.widgets.sources import remark


class SessionChanges(ScrollingDialog):
    DEFAULT_CLASSES = "full"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "copy", "Copy", id="changes.copy", tooltip="Copy the session's diff")
    ]

    def __init__(self, session: LiveSession) -> None:
        super().__init__("Changes in this session")
        self._session = session
        self._changes: Sequence[Change] = ()

    def on_mount(self) -> None:
        self.view.present(remark("Comparing…"), "comparing")
        self._compare()

    @work
    async def _compare(self) -> None:
        try:
            self._changes = await self._session.client.call(ReadChanges(self._session.id))
        except CockpitError as error:
            self.view.present(remark(str(error), WARNING), "refused")
        else:
            self.view.present(changes_view(self._changes), "changes")

    def action_copy(self) -> None:
        copy(self, "the session's diff", as_patch(self._changes))
