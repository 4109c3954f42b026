"""Small dialogs: pick one of a list, say yes or no, fill in a few lines."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, Static

from cockpit.protocol.errors import CockpitError
from cockpit.ui.dialogs.dialog import Dialog, Remark
from cockpit.ui.screens.base import LineInput, ListPage, Page, has_every_word
from cockpit.ui.text import MUTED, literal
from cockpit.ui.widgets.rows import Column, Rows

T = TypeVar("T")


class Picker(Dialog[T], ListPage[T, T]):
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
        super().__init__(title, rows=Rows(columns, empty="Nothing matches."))
        self._items, self._intro = items, intro
        self._words, self._start_at, self._on_move = words, start_at, on_move

    def parts(self) -> ComposeResult:
        if self._intro:
            yield Static(self._intro, classes="words")
        if self._words:
            yield LineInput(placeholder="Type to filter")
        yield self.rows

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


class Confirmation(Dialog[bool], Page[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "answer(True)", "Yes", id="app.yes"),
        Binding("n", "answer(False)", "No", id="app.no"),
    ]
    ANSWERS = "yes or no?"

    def __init__(self, title: str, words: Content) -> None:
        super().__init__(title)
        self.frame.border_subtitle = self.ANSWERS
        self._words = words

    def parts(self) -> ComposeResult:
        yield Static(self._words)

    def action_answer(self, answer: bool | None) -> None:
        self.finish(answer)


class StopOrLeave(Confirmation):
    """Gives whether to stop the agents that are working, or None to stay."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "answer(True)", "Stop and quit", tooltip="Yes", id="app.yes"),
        Binding(
            "l", "answer(False)", "Leave running", tooltip="Quit, and leave them running", id="app.leave"
        ),
        Binding("n", "answer(None)", "Stay", tooltip="No", id="app.no"),
    ]
    ANSWERS = "stop, leave running, or stay?"


class Field(NamedTuple):
    label: str
    value: str = ""
    hint: str = ""


class Form(Dialog[T], Page[T]):
    """`accept` turns the values into the result. If it refuses them, they stay, with its reason."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", "Done", tooltip="Accept what is typed", id="app.submit"),
        Binding("tab", "app.focus_next", "Next field", id="app.next_field"),
    ]

    def __init__(self, title: str, fields: Sequence[Field], accept: Callable[..., Awaitable[T]]) -> None:
        super().__init__(title)
        self._fields, self._accept = fields, accept

    def parts(self) -> ComposeResult:
        for field in self._fields:
            yield Static(literal(field.label, MUTED))
            yield LineInput(literal(field.value).plain, placeholder=field.hint)
        yield Remark("")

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
            self.query_one(Remark).refuse(str(error))
