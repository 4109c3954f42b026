"""What the screens have in common: a frame, a way back, and the keys of a list."""

from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Input

from cockpit.ui.text import literal
from cockpit.ui.widgets.key_bar import KeyBar
from cockpit.ui.widgets.rows import Rows

if TYPE_CHECKING:
    from cockpit.ui.app import CockpitApp

T = TypeVar("T")
Result = TypeVar("Result")


class LineInput(Input):
    """Leaves Enter to the screen. A priority binding there would overtake letters still on their way here."""

    def on_mount(self) -> None:
        self.cursor_blink = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "submit"


class Framed(Screen[Result | None]):
    """A page or a dialog: its parts in a titled frame, above the keys."""

    if TYPE_CHECKING:
        app: CockpitApp

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.frame = Vertical()
        self.frame.border_title = literal(heading)

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from self.parts()
        yield KeyBar()

    def parts(self) -> ComposeResult:
        return ()

    def finish(self, result: Result | None = None) -> None:
        """A second press can arrive before the first has taken the screen away."""
        if self.app.screen is self:
            self.dismiss(result)


class Page(Framed[Result]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back", tooltip="Close this screen", id="app.back"),
    ]
    DEFAULT_CSS = """
    Page { background: $background; }
    Page .frame {
        border: round $border; border-title-color: $primary; border-title-style: bold;
        border-subtitle-color: $text-muted;
    }
    Page Input, Page Input:focus {
        height: 2; padding: 0 2; border: none; border-bottom: solid $border-blurred;
        background: transparent; background-tint: transparent;
    }
    Page KeyBar { background: $background; }
    Page .words { height: auto; padding: 1 2; }
    """

    def action_back(self) -> None:
        # The first screen of the stack is Textual's own blank one, so there is nothing to go back to.
        if self.app.screen is self and len(self.app.screen_stack) <= 2 and not self.is_modal:
            self.app.exit()
        else:
            self.finish()


class ListPage(Page[Result], Generic[T, Result]):
    """The keys are the screen's, so that they work while a filter has the focus."""

    SCOPED_CSS = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "Select", tooltip="Open or choose the selected row", id="list.choose"),
        Binding("up,k", "move(-1)", "Previous row", show=False, id="list.up"),
        Binding("down,j", "move(1)", "Next row", show=False, id="list.down"),
        Binding("pageup", "turn(-1)", "Previous page", show=False, id="list.page_up"),
        Binding("pagedown", "turn(1)", "Next page", show=False, id="list.page_down"),
    ]

    def __init__(self, heading: str, rows: Rows[T]) -> None:
        super().__init__(heading)
        self.frame.set_class(not self.is_modal, "frame")
        self.rows = rows
        self.typed = ""

    def parts(self) -> ComposeResult:
        yield self.rows

    def narrow(self) -> None:
        """Brings the rows in line with `typed`, on a screen that has a filter."""

    def on_input_changed(self) -> None:
        """The keys call this too, as they can arrive before the news of the last letter."""
        if isinstance(box := self.focused, Input) and box.value != self.typed:
            self.typed = box.value
            self.narrow()

    def choose(self, item: T) -> None:
        """What Enter does with the selected item."""

    @property
    def selected(self) -> T | None:
        self.on_input_changed()
        return self.rows.selected

    def action_choose(self) -> None:
        if (item := self.selected) is not None:
            self.choose(item)

    def on_rows_chosen(self) -> None:
        self.action_choose()

    def action_move(self, rows: int) -> None:
        self.on_input_changed()
        self.rows.move_to(self.rows.cursor + rows)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(1, self.rows.size.height - 1))


def has_every_word(text: str, typed: str) -> bool:
    text = text.casefold()
    return all(word in text for word in typed.casefold().split())
