"""Edits the waiting command. Saving approves nothing: the new text is judged, shown, and waits."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.state import Command
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.dialogs.dialog import PaneDialog, Remark
from cockpit.ui.dialogs.editor import edit_outside

LONGEST_EDITED_HERE = 50_000


class EditCommandDialog(PaneDialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "save", "Save", id="edit.save", tooltip="Save the edited command", priority=True),
        Binding("ctrl+j,shift+enter", "new_line", "New line", id="edit.new_line", priority=True),
        Binding("ctrl+g", "outside", "Editor", id="edit.editor", tooltip="Edit it in $EDITOR", priority=True),
    ]

    def __init__(self, session: LiveSession, command: Command) -> None:
        super().__init__(f"Edit #{command.n}")
        self._session, self._command = session, command
        self._shown = visible(command.text, exact=True)
        self._box = TextArea(highlight_cursor_line=False)
        self._box.display = len(self._shown) <= LONGEST_EDITED_HERE
        self._box.can_focus = self._box.display
        advice = "Your edit is judged again, and waits for your approval."
        if self._shown != command.text:
            advice += " Hidden characters are spelled out here, and an edit keeps that spelling."
        self._remark = Remark(
            advice if self._box.display else "This is too long to edit here. Use your editor."
        )

    def parts(self) -> ComposeResult:
        yield self._box
        yield self._remark

    def on_mount(self) -> None:
        if self._box.display:
            self._box.load_text(self._shown)
            self._box.move_cursor(self._box.document.end)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._box.display or action not in ("save", "new_line")

    def action_new_line(self) -> None:
        self._box.call_later(self._box.insert, "\n")

    def action_save(self) -> None:
        self._box.call_later(lambda: self._save(self._box.text))

    def action_outside(self) -> None:
        # Not awaited here, which would hold up the app's own messages for as long as the editor is open.
        self._box.call_later(self._edit_outside)

    async def _edit_outside(self) -> None:
        try:
            text = await edit_outside(self.app, self._box.text if self._box.display else self._shown)
        except CockpitError as error:
            self._remark.refuse(str(error))
            return
        if len(text) <= LONGEST_EDITED_HERE:
            self._box.load_text(visible(text))
        self._save(text)

    def _save(self, text: str) -> None:
        if not text.strip():
            self._remark.refuse("A command cannot be empty. To drop it, close this and deny it.")
        elif self._session.state.command(self._command.n).state != "waiting":
            self._remark.refuse(f"#{self._command.n} no longer waits, so it cannot be edited.")
        else:
            if text != self._shown:
                self._session.submit(ops.EditCommand(self._command.n, text))
            self.finish()
