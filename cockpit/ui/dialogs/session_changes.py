"""The review of a session: its changed files, one diff at a time, and the keys that take a part back."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import ChangedFile, FoldedChanges, Part
from cockpit.state import SessionState, describe_folded, fold_changes, wording
from cockpit.state.describe import describe_applied
from cockpit.state.live import LiveSession
from cockpit.text import visible
from cockpit.ui.dialogs.comment import Comment
from cockpit.ui.dialogs.dialog import ScrollingDialog
from cockpit.ui.dialogs.questions import Confirmation
from cockpit.ui.dialogs.undo_plan import ConfirmUndo
from cockpit.ui.keys.actions import bind
from cockpit.ui.text import MUTED, WARNING, literal
from cockpit.ui.widgets.clipboard import copy
from cockpit.ui.widgets.diff import SIGNS, as_patch, line_counts, path_text
from cockpit.ui.widgets.file_review import NEW, FileReview, Line
from cockpit.ui.widgets.rows import Column, Rows
from cockpit.ui.widgets.sources import NOTHING, remark
from cockpit.ui.widgets.viewport import Viewport
from cockpit.ui.widgets.wrapping import BLANK, dotted

Item = ChangedFile | FoldedChanges

_SIDE_BY_SIDE = 120
_LOOK_SECONDS = 0.2
_RELOAD_PAUSE = 0.5
_CHANGES_FILES = (ev.EffectsRecorded, ev.UndoApplied, ev.ChangesHeld, ev.HoldEnded)


class SessionChanges(ScrollingDialog):
    DEFAULT_CLASSES = "full"
    DEFAULT_CSS = """
    SessionChanges #dialog #review Rows { background: $background; border-bottom: solid $border-blurred; }
    SessionChanges.wide #review { layout: horizontal; }
    SessionChanges.wide #dialog #review Rows {
        width: 38%; max-width: 64; margin-right: 1; border-bottom: none; border-right: solid $border-blurred;
    }
    SessionChanges #review Viewport { width: 1fr; }
    SessionChanges.reading Rows > .rows--cursor { background: $block-cursor-blurred-background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("enter,right,tab", "open", "changes.open", "Diff", "Go into the file's diff"),
        bind("left,tab", "leave", "changes.files", "Files", "Go back to the list of files"),
        bind("u", "undo('file')", "changes.undo_file", "Undo file", "Take back the changes to this file"),
        bind("u", "undo('hunk')", "changes.undo_hunk", "Undo hunk", "Take back this hunk"),
        bind("u", "undo('command')", "changes.undo_command", "Undo command", "Take back only this command"),
        bind("enter", "comment", "changes.comment", "Comment", "Send the agent a comment on this line"),
        bind("a", "apply(False)", "changes.apply", "Apply", "Merge the copy's work into the original folder"),
        bind("A", "apply(True)", "changes.revert_apply", "Take the copy's work back out of the original"),
        bind("n", "next_new", "changes.next_new", "Next new", "Go to the next file that you have not seen"),
        bind("]", "hunk(1)", "changes.leap_down", "Next hunk", "Go to the next hunk, or the next file"),
        bind("[", "hunk(-1)", "changes.leap_up", "Go to the previous hunk, or the previous file"),
        bind("U", "redo", "changes.redo", "Take back the latest undo"),
        bind("c", "copy", "changes.copy", "Copy", "Copy the session's diff"),
    ]

    def __init__(self, client: Client, id: str, state: SessionState, session: LiveSession | None) -> None:
        """With no `session` it is a replay's, which shows the commands so far and changes nothing."""
        self._last = (
            None if session else max((c.n for c in state.commands if c.ended or c.effects), default=0)
        )
        super().__init__("Changes in this session" + ("" if session else f", up to #{self._last}"))
        self._client, self._session_id, self._state, self._session = client, id, state, session
        self._seen: set[str] = set()
        """The versions that were looked at since the list was read."""
        self._review: FileReview | None = None
        self._line = 0
        self._stale = asyncio.Event()
        columns: list[Column[Item]] = [
            Column("", lambda item: NEW if self._is_new(item) else BLANK, width=1),
            Column("", _name, grow=1, keep_end=True),
            Column("", _counts, width=11, right=True),
        ]
        self.rows = Rows(columns, _identity)
        self._unsubscribe = session.subscribe(self._heard) if session else lambda: None

    def parts(self) -> ComposeResult:
        yield Container(self.rows, self.view, id="review")

    def on_mount(self) -> None:
        self.view.present(remark("Comparing…"), "comparing")
        self._fit()
        self._keep_up()
        self.set_interval(_LOOK_SECONDS, self._note_a_look)

    def on_unmount(self) -> None:
        self._unsubscribe()

    def on_resize(self) -> None:
        self._fit()

    def _fit(self) -> None:
        """On a narrow screen the list lends its rows to the diff that is being read."""
        width, height = self.app.size
        self.set_class(width >= _SIDE_BY_SIDE, "wide")
        most = 1 if self._is_reading else height // 4
        self.rows.display = bool(self.rows.items)
        self.rows.styles.height = "1fr" if width >= _SIDE_BY_SIDE else min(len(self.rows.items), most) + 1

    def _heard(self, event: ev.Event) -> None:
        if isinstance(event, _CHANGES_FILES):
            self._stale.set()

    @work
    async def _keep_up(self) -> None:
        while True:
            self._stale.clear()
            try:
                self._list(await self._client.call(requests.ListChangedFiles(self._session_id, self._last)))
            except CockpitError as error:
                self._say(str(error), WARNING)
            await asyncio.sleep(_RELOAD_PAUSE)
            await self._stale.wait()

    def _list(self, files: list[ChangedFile]) -> None:
        _, groups = fold_changes(file.change for file in files)
        self.rows.show([*(file for file in files if not file.change.group), *groups])
        self._fit()
        self._tally()
        self.on_rows_moved()

    def _tally(self) -> None:
        files = [item for item in self.rows.items if isinstance(item, ChangedFile)]
        kinds, new = Counter(file.change.change for file in files), sum(map(self._is_new, files))
        counts = literal(", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items())))
        news = NEW + f" {new:,} new since you looked" if new else BLANK
        self.frame.border_subtitle = dotted(counts, news, BLANK if self._session else literal("read-only"))

    def _is_new(self, item: Item) -> bool:
        if self._session is None or not isinstance(item, ChangedFile):
            return False
        return item.is_new and item.version not in self._seen

    def on_rows_moved(self) -> None:
        item = self.rows.selected
        if item is None:
            self._say("No file has changed.")
        elif isinstance(item, FoldedChanges):
            self._say(f"{describe_folded(item)}. Tools keep these by themselves, so there is no diff.")
        elif not self._shown:
            if not (self._review and self._review.file.change.path == item.change.path):
                self._review = None
                self.view.present(NOTHING, "reading")
            self._read(item.change.path)

    def _say(self, text: str, style: str = MUTED) -> None:
        self._review = None
        self.view.present(remark(text, style), text)
        self.action_leave()

    @work(exclusive=True, group="file")
    async def _read(self, path: str) -> None:
        try:
            file = await self._client.call(requests.ReadChangedFile(self._session_id, path, self._last))
        except CockpitError as error:
            return self._say(str(error), WARNING)
        item = self.rows.selected
        if file is None or not isinstance(item, ChangedFile) or item.change.path != path:
            return
        line = self._line if self._review else 0
        self._review = FileReview(file, self._state, marks_new=self._session is not None)
        self.view.present(self._review, path)
        self.view.guard.aim(file.version)
        self._go_to(line)

    @property
    def _shown(self) -> FileReview | None:
        """None until the diff of the selected file has arrived, so that no key acts on another's."""
        item, review = self.rows.selected, self._review
        if not (review and isinstance(item, ChangedFile)):
            return None
        return (
            review if (review.file.version, review.file.commands) == (item.version, item.commands) else None
        )

    @property
    def _is_reading(self) -> bool:
        return self.has_class("reading")

    @property
    def _under_cursor(self) -> Line:
        return self._review.entries[self._line] if self._review and self._is_reading else Line()

    def aimed_at(self) -> Hashable:
        return self._shown and (self._shown.file.version, self._under_cursor)

    def _note_a_look(self) -> None:
        """A file counts as seen once the end of its diff has been in view."""
        if (shown := self._shown) and self._is_new(shown.file) and self.view.guard.ready and self.view.at_end:
            self._seen.add(shown.file.version)
            self.rows.refresh()
            self._tally()
            self.refresh_bindings()
            self._remember(shown.file)

    @work
    async def _remember(self, file: ChangedFile) -> None:
        # At worst the file is marked as new once more.
        with suppress(CockpitError):
            await self._client.call(requests.MarkSeen(self._session_id, file.change.path, file.version))

    def _go_to(self, line: int) -> None:
        if self._review:
            self._line = max(0, min(line, len(self._review.entries) - 1))
            if self._is_reading:
                self.view.mark(0, self._line)
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        can_act = self._session is not None and not self._state.closed
        if action == "undo":
            part = self._shown.part(self._under_cursor) if self._shown else None
            return can_act and part is not None and parameters == (_kind_of(part),)
        possible = {
            "open": isinstance(self.rows.selected, ChangedFile) and not self._is_reading,
            "leave": self._is_reading,
            "comment": can_act and self._is_reading,
            "redo": can_act,
            "apply": self._session is not None and bool(self._state.copy_of),
            "next_new": action == "next_new" and any(map(self._is_new, self.rows.items)),
            "copy": self._session is not None,
        }
        return possible.get(action, True)

    def action_open(self) -> None:
        if isinstance(self.rows.selected, ChangedFile):
            self.add_class("reading")
            self._fit()
            self._go_to(self._line)

    def action_leave(self) -> None:
        self.remove_class("reading")
        self.view.cursor = None
        self.view.redraw()
        self._fit()
        self.refresh_bindings()

    def on_rows_chosen(self) -> None:
        (self.action_leave if self._is_reading else self.action_open)()

    def on_viewport_picked(self, event: Viewport.Picked) -> None:
        self._line = event.line
        self.action_open()

    def action_rows(self, rows: int) -> None:
        if self._is_reading:
            self._go_to(self._line + rows)
        else:
            self.rows.move_to(self.rows.cursor + rows)

    def action_page(self, pages: int) -> None:
        height = (self.view if self._is_reading else self.rows).size.height
        self.action_rows(pages * max(1, height - 1))

    def action_start(self) -> None:
        self.action_rows(-self._line if self._is_reading else -self.rows.cursor)

    def action_end(self) -> None:
        self.action_rows(len(self._review.entries if self._review and self._is_reading else self.rows.items))

    def action_hunk(self, step: int) -> None:
        line = self._line if self._is_reading else 0
        starts = self._shown.hunk_starts[::step] if self._shown else []
        self.action_open()
        if (start := next((at for at in starts if (at - line) * step > 0), None)) is not None:
            self._go_to(start)
            self.view.to_line(0, start)
        else:
            self.rows.move_to(self.rows.cursor + step)

    def action_next_new(self) -> None:
        items, cursor = self.rows.items, self.rows.cursor
        later = (*range(cursor + 1, len(items)), *range(cursor))
        self.rows.move_to(next((at for at in later if self._is_new(items[at])), cursor))

    def action_undo(self, kind: str) -> None:
        if self._session and self._shown:
            self.app.push_screen(ConfirmUndo(self._session, self._shown.part(self._under_cursor)))

    def action_redo(self) -> None:
        if self._session:
            self.app.push_screen(ConfirmUndo(self._session, None))

    @work(exclusive=True, group="apply")
    async def action_apply(self, revert: bool) -> None:
        question = "Take the work back out?" if revert else "Apply the copy's work?"
        words = Content.assemble("This changes files in\n", path_text(self._state.copy_of, "bold"))
        if not await self.app.push_screen_wait(Confirmation(question, words)):
            return
        try:
            work = await self._client.call(requests.ApplyCopy(self._session_id, revert))
        except CockpitError as error:
            self.notify(visible(str(error)), severity="error", timeout=30, markup=False)
        else:
            self.notify("Taken back." if revert else visible(describe_applied(work)), timeout=8, markup=False)

    def action_comment(self) -> None:
        if self._session and self._shown:
            self.app.push_screen(Comment(self._session, self._shown.file.change.path, self._under_cursor))

    @work
    async def action_copy(self) -> None:
        try:
            copy(
                self,
                "the session's diff",
                as_patch(await self._client.call(requests.ReadChanges(self._session_id))),
            )
        except CockpitError as error:
            self.notify(visible(str(error)), severity="error", markup=False)


def _kind_of(part: Part) -> str:
    return "command" if part.command else "hunk" if part.hunk else "file"


def _identity(item: Item) -> Hashable:
    return item.change.path if isinstance(item, ChangedFile) else (item.group,)


def _name(item: Item) -> Content:
    if isinstance(item, FoldedChanges):
        return path_text(f"· {describe_folded(item).partition(': ')[0]}", MUTED)
    change = item.change
    return literal(*SIGNS[change.change]) + path_text(change.path + "/" * (change.kind == "folder"))


def _counts(item: Item) -> Content:
    if isinstance(item, ChangedFile):
        return line_counts(item.change)
    return literal(wording.count(item.created + item.modified + item.deleted, "file"), MUTED)
