"""The list above the message box: files after `@`, and the palette's actions after `/`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from textual import work
from textual.content import Content

from cockpit.protocol.errors import CockpitError
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.text import ACCENT, MUTED, literal
from cockpit.ui.widgets.canvas import Canvas
from cockpit.ui.widgets.wrapping import BLANK, spread

ROWS = 6
Choice = str | Callable[[], object]
"""A file's path, or what carries out an action."""


class _Suggestion(NamedTuple):
    words: str
    keys: str
    choice: Choice


class Suggestions(Canvas):
    """Its height does not follow the matches, so that nothing moves while the person types."""

    ALLOW_SELECT = False

    def __init__(self, find_files: Callable[[str], Awaitable[list[str]]]) -> None:
        super().__init__(id="suggestions")
        self.display, self.styles.height = False, ROWS
        self._find_files = find_files
        self._wanted = self._answered = ""
        """What is typed, with its @ or /, and what the list is for."""
        self._items: list[_Suggestion] = []
        self._cursor = 0

    @property
    def is_open(self) -> bool:
        return bool(self._items)

    @property
    def chosen(self) -> Choice | None:
        return self._items[self._cursor].choice if self._items and self._wanted == self._answered else None

    def has(self, path: str) -> bool:
        """Typed in full, and the cursor has not been moved to another."""
        return self._cursor == 0 and any(item.choice == path for item in self._items)

    def move(self, step: int) -> None:
        self._cursor = (self._cursor + step) % len(self._items)
        self.redraw()

    def close(self) -> None:
        if self._wanted:
            self._wanted = ""
            self._show("", [])

    def offer_files(self, typed: str) -> None:
        if self._wanted != f"@{typed}":
            self._wanted = f"@{typed}"
            self._fetch(typed)

    @work(exclusive=True)
    async def _fetch(self, typed: str) -> None:
        paths: list[str] = []
        # The name can still be typed in full, and sending it says what is wrong.
        with suppress(CockpitError):
            paths = await self._find_files(typed)
        self._show(f"@{typed}", [_Suggestion(path, "", path) for path in paths])

    def offer_actions(self, typed: str) -> None:
        from cockpit.ui.screens.actions import actions_named

        if self._wanted != f"/{typed}":
            self._wanted, app = f"/{typed}", self.app
            offers = actions_named(typed, self.screen, app.own_keys if isinstance(app, KeyboardApp) else {})
            items = [
                _Suggestion(
                    a.meaning,
                    a.spelled_keys,
                    partial(node.call_later, app.run_action, a.binding.action, node),
                )
                for node, a in offers
            ]
            self._show(self._wanted, items)

    def _show(self, answered: str, items: list[_Suggestion]) -> None:
        if answered == self._wanted:
            self._answered, self._items, self._cursor = answered, items, 0
            if self.display != bool(items):
                self.display = bool(items)
                self.refresh_bindings()
            self.redraw()

    def draw(self, width: int, height: int) -> list[Content]:
        first = max(0, self._cursor + 1 - height)
        rows = []
        for index, item in enumerate(self._items[first : first + height], first):
            words = literal(item.words, "bold" * (index == self._cursor), exact=True)
            if isinstance(item.choice, str) and len(words) > width - 2:
                words = "…" + words[len(words) - width + 3 :]
            pointer = Content.styled("▌", ACCENT) if index == self._cursor else Content(" ")
            rows.append(spread(pointer + words, literal(item.keys, MUTED) if item.keys else BLANK, width))
        return rows
