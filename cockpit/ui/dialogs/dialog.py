"""The frame of every dialog, and the kinds of dialog that scroll or that are about one command."""

from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from cockpit.state import Command
from cockpit.state.live import LiveSession
from cockpit.ui.screens.base import Framed
from cockpit.ui.text import BAD, MUTED, literal
from cockpit.ui.widgets.excerpt import excerpt
from cockpit.ui.widgets.guard import GuardedView, subject
from cockpit.ui.widgets.sources import RowPosition, RowSource, rows_from
from cockpit.ui.widgets.viewport import Scrolls

Result = TypeVar("Result")
EXCERPT_ROWS = 6
WIDEST = 84


class Dialog(Framed[Result]):
    """It has no keys. A `PaneDialog` has its own for closing, and a question takes those of a `Page`."""

    SCOPED_CSS = False
    DEFAULT_CSS = Path(__file__).with_suffix(".tcss").read_text()

    def __init__(self, heading: str, **options: Any) -> None:
        super().__init__(heading, **options)
        self.frame.id = "dialog"

    @property
    def is_modal(self) -> bool:
        return True


class PaneDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "close", "Close", id="dialog.close", tooltip="Close the dialog", priority=True)
    ]

    def action_close(self) -> None:
        self.finish()


class Remark(Static):
    """A line of advice, which gives way to the reason when something is refused."""

    def __init__(self, advice: str) -> None:
        super().__init__(literal(advice, MUTED))

    def advise(self, advice: str) -> None:
        self.update(literal(advice, MUTED))

    def refuse(self, why: str) -> None:
        self.update(literal(why[:500], BAD))


class ScrollingDialog(PaneDialog, Scrolls):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "rows(1)", "Scroll down", False, id="dialog.down"),
        Binding("up,k", "rows(-1)", "Scroll up", False, id="dialog.up"),
        Binding("pagedown,space", "page(1)", "Scroll down a page", False, id="dialog.page_down"),
        Binding("pageup", "page(-1)", "Scroll up a page", False, id="dialog.page_up"),
        Binding("home,g", "start", "Go to the start", False, id="dialog.start"),
        Binding("end,G", "end", "Go to the end", False, id="dialog.end"),
    ]

    view: GuardedView

    def __init__(self, heading: str, view: GuardedView | None = None) -> None:
        super().__init__(heading)
        self.view = view or GuardedView()

    def parts(self) -> ComposeResult:
        yield self.view

    def show_snugly(self, source: RowSource, *, footing: int = 1) -> None:
        """Makes the frame no taller than the text needs, with `footing` rows below it."""
        width, height = self.app.size
        rows = rows_from(source, RowPosition(), min(width * 94 // 100, WIDEST) - 6)
        self.frame.styles.height = min(len(list(islice(rows, height))) + footing + 2, height - 2)
        self.view.present(source, object())


class _Excerpt(GuardedView):
    def __init__(self, command: Command) -> None:
        super().__init__(id="excerpt")
        self._command = command

    def head(self, width: int, height: int) -> list[Content]:
        rows = excerpt(self._command, width, EXCERPT_ROWS)
        if len(rows) != height:
            self.styles.height = len(rows)
        return rows


class Decision(PaneDialog):
    """Shows the command that it decides, under the same guard as the Commands pane."""

    def __init__(self, heading: str, session: LiveSession, command: Command) -> None:
        super().__init__(heading)
        self.session, self.command = session, command
        self.excerpt = _Excerpt(command)
        self.excerpt.guard.aim(subject(session.id, command))

    def has_been_seen(self) -> bool:
        now = self.session.state.command(self.command.n)
        if now.decision or (now.ended and not now.is_held):
            self.notify(f"#{now.n} no longer waits for a decision.", severity="warning")
            self.finish()
            return False
        return self.app.screen is self and self.excerpt.guard.admits(subject(self.session.id, self.command))
