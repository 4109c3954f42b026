"""Small dialogs: pick one of a list, say yes or no, fill in a few lines."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input, Static

from cockpit.protocol.errors import CockpitError
from cockpit.ui.screens.base import LineInput, ListPage, Page, has_every_word
from cockpit.ui.text import literal
from cockpit.ui.widgets.key_bar import KeyBar
from cockpit.ui.widgets.rows import Column, Rows

T = TypeVar("T")


def frame(title: str) -> Vertical:
    box = Vertical(classes="frame")
    box.border_title = literal(title)
    return box


class Picker(ListPage[T, T]):
    """With `words`, which gives an item's text, the list is filtered as the person types."""

    def __init__(
        self,
        title: str,
        items: Sequence[T],
        columns: Sequence[Column[T]],
        *,
        intro: Content | None = None,
        words: Callable[[T], str] | None = None,
        start_at: int = 0,
        on_move: Callable[[T], None] | None = None,
    ) -> None:
        super().__init__(Rows(columns, empty="Nothing matches."), classes="dialog")
        self._heading, self._items, self._intro = title, items, intro
        self._words, self._start_at, self._on_move = words, start_at, on_move

    def compose(self) -> ComposeResult:
        with frame(self._heading):
            if self._intro:
                yield Static(self._intro, classes="words")
            if self._words:
                yield LineInput(placeholder="Type to filter")
            yield self.rows
        yield KeyBar()

    def on_mount(self) -> None:
        self.rows.show(self._items)
        self.rows.move_to(self._start_at)
        self.on_resize()

    def on_resize(self) -> None:
        """The height does not follow the filter, so that the dialog holds still while the person types."""
        self.rows.styles.height = max(1, min(len(self._items), self.app.size.height * 9 // 10 - 5))

    def narrow(self) -> None:
        if words := self._words:
            matches = [item for item in self._items if has_every_word(words(item), self.typed)]
            phrase = self.typed.casefold().strip()
            matches.sort(key=lambda item: phrase not in words(item).casefold())
            self.rows.show(matches, from_top=True)

    def on_rows_moved(self) -> None:
        if self._on_move and (item := self.rows.selected) is not None:
            self._on_move(item)

    def choose(self, item: T) -> None:
        self.finish(item)


def choice(title: str, intro: Content, answers: Sequence[str]) -> Picker[str]:
    return Picker(title, answers, [Column("", literal, grow=1)], intro=intro)


class Confirmation(Page[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "answer(True)", "Yes", id="app.yes"),
        Binding("n", "answer(False)", "No", id="app.no"),
    ]

    def __init__(self, title: str, words: Content) -> None:
        super().__init__(classes="dialog")
        self._heading, self._words = title, words

    def compose(self) -> ComposeResult:
        with frame(self._heading) as box:
            yield Static(self._words, classes="words")
        box.border_subtitle = "yes or no?"
        yield KeyBar()

    def action_answer(self, yes: bool) -> None:
        self.finish(yes)


class StopOrLeave(Page[bool]):
    """Gives whether to stop the agents that are working, or None to stay."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "answer(True)", "Stop and quit", tooltip="Yes", id="app.yes"),
        Binding(
            "l", "answer(False)", "Leave running", tooltip="Quit, and leave them running", id="app.leave"
        ),
        Binding("n", "answer(None)", "Stay", tooltip="No", id="app.no"),
    ]

    def __init__(self, words: Content) -> None:
        super().__init__(classes="dialog")
        self._words = words

    def compose(self) -> ComposeResult:
        with frame("Quit?") as box:
            yield Static(self._words, classes="words")
        box.border_subtitle = "stop, leave running, or stay?"
        yield KeyBar()

    def action_answer(self, stops: bool | None) -> None:
        self.finish(stops)


class Field(NamedTuple):
    label: str
    value: str = ""
    hint: str = ""


class Form(Page[T]):
    """`accept` turns the values into the result. If it refuses them, they stay, with its reason."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", "Done", tooltip="Accept what is typed", id="app.submit"),
        Binding("tab", "app.focus_next", "Next field", id="app.next_field"),
    ]
    DEFAULT_CSS = """
    Form .label { height: 2; padding: 1 2 0 2; color: $text-muted; }
    Form #refusal { height: auto; padding: 0 2; color: $error; }
    Form .frame Input, Form .frame Input:focus { margin: 0 2; padding: 0; }
    Form .frame Input:focus { border-bottom: solid $border; }
    """

    def __init__(self, title: str, fields: Sequence[Field], accept: Callable[..., Awaitable[T]]) -> None:
        super().__init__(classes="dialog")
        self._heading, self._fields, self._accept = title, fields, accept

    def compose(self) -> ComposeResult:
        with frame(self._heading):
            for field in self._fields:
                yield Static(literal(field.label), classes="label")
                yield LineInput(literal(field.value).plain, placeholder=field.hint)
            yield Static(id="refusal")
        yield KeyBar()

    async def action_submit(self) -> None:
        typed = (box.value for box in self.query(Input))
        # A value that had to be spelled out for the screen is handed back as it was, if left alone.
        values = [
            field.value if text == literal(field.value).plain else text.strip()
            for field, text in zip(self._fields, typed, strict=True)
        ]
        try:
            self.finish(await self._accept(*values))
        except CockpitError as error:
            self.query_one("#refusal", Static).update(literal(str(error)))
