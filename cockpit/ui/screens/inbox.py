"""Everything that waits for the person, from every agent, oldest first.

A key decides only the item on the card, and only once the card's guard says that it has been seen.
"""

from __future__ import annotations

import time
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static

from cockpit.protocol import events as ev
from cockpit.state import Command, Connection, wording
from cockpit.ui.agents import Agents, Waiting, name_of
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.screens.base import ListPage
from cockpit.ui.text import MUTED, WARNING, literal
from cockpit.ui.widgets.card import Card
from cockpit.ui.widgets.cells import line, path_cell
from cockpit.ui.widgets.facts import answers
from cockpit.ui.widgets.rows import Column, Rows


def _wish(item: Waiting) -> Content:
    match item.subject:
        case Command(is_held=True) as command:
            return line(f"#{command.n} changes of {command.text}")
        case Command() as command:
            return line(f"#{command.n} {command.text}")
        case Connection() as connection:
            return line(f"connect to {connection.address}")
        case pause:
            return line(f"paused: {pause.detail}", WARNING)


def _age(item: Waiting) -> Content:
    seconds = max(1, int(time.time() - item.request.at))
    return Content.styled(wording.duration(seconds if seconds < 60 else seconds - seconds % 60), MUTED)


_COLUMNS: list[Column[Waiting]] = [
    Column("Agent", lambda item: line(name_of(item.session.state)), 10, grow=2),
    Column("Workspace", lambda item: path_cell(item.session.state.place), 10, grow=2, keep_end=True),
    Column("Waits with", _wish, 16, grow=5),
    Column("For", _age, 6, right=True),
]


class InboxScreen(ListPage[Waiting, None]):
    OPENED_BY = "inbox"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "decide(True)", "Approve", tooltip="Approve what the card shows", id="inbox.approve"),
        Binding("n", "decide(False)", "Deny", tooltip="Deny what the card shows", id="inbox.deny"),
        Binding("pagedown", "scroll_card(1)", "More", tooltip="Scroll the card down", id="inbox.page_down"),
        Binding("pageup", "scroll_card(-1)", "Scroll the card up", show=False, id="inbox.page_up"),
        Binding("enter", "choose", "Open", tooltip="Show that agent, to edit or say more", id="inbox.open"),
        Binding(
            "ctrl+y", "decide(True)", "Approve what waits, or apply it", show=False, id="command.approve"
        ),
        Binding("ctrl+n", "decide(False)", "Deny what waits, or discard it", show=False, id="command.deny"),
    ]
    DEFAULT_CSS = """
    InboxScreen #list { height: auto; }
    InboxScreen Rows { height: auto; max-height: 30vh; }
    InboxScreen #shown { height: 1fr; border: round $warning; border-title-color: $warning; }
    InboxScreen #whose { height: auto; max-height: 3; padding: 0 1; }
    InboxScreen Card { height: 1fr; padding-left: 1; }
    """

    def __init__(self, agents: Agents) -> None:
        empty = "Nothing waits for you: no command, connection or pause."
        super().__init__("Inbox", Rows(_COLUMNS, lambda item: item.identity, empty))
        self._agents = agents
        self._card = Card()
        self._whose = Static(id="whose")
        self._pause = Static(classes="words")
        self._shown = Vertical(self._whose, self._card, self._pause, id="shown", classes="frame")

    def compose(self) -> ComposeResult:
        self.frame.id = "list"
        yield from super().compose()
        yield self._shown

    def on_mount(self) -> None:
        self.sync()
        self.set_interval(1, self._tick)

    @property
    def key_words(self) -> dict[str, str]:
        item = self.rows.selected
        return dict(zip(("inbox.approve", "inbox.deny"), answers(item and item.subject), strict=True))

    def _tick(self) -> None:
        self.rows.refresh()
        self._card.redraw()

    def sync(self) -> None:
        self.rows.show(self._agents.waiting())
        self.on_rows_moved()

    def on_rows_moved(self) -> None:
        item = self.rows.selected
        self._shown.display = item is not None
        if item is None:
            return
        state, record = item.session.state, item.subject
        self._shown.border_title = line(name_of(state))
        self._whose.update(Content.assemble(("In ", MUTED), path_cell(state.place, "")))
        paused = isinstance(record, ev.SessionPaused)
        self._card.display, self._pause.display = not paused, paused
        if isinstance(record, ev.SessionPaused):
            self._pause.update(literal(f"Paused: {record.detail}\n\nOpen this agent to let it go on."))
        self._card.show(
            Feed(state, self._agents.client), None if isinstance(record, ev.SessionPaused) else record
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        item = self.rows.selected
        if action == "decide":
            return item is not None and not isinstance(item.subject, ev.SessionPaused)
        return action not in ("choose", "scroll_card") or item is not None

    def action_decide(self, approve: bool) -> None:
        self.sync()
        item = self.rows.selected
        if item and not isinstance(item.subject, ev.SessionPaused):
            self._card.decide(item.session, item.subject, approve)

    def action_scroll_card(self, pages: int) -> None:
        self._card.scroll_pages(pages)

    def choose(self, item: Waiting) -> None:
        self.app.attempt(self.app.navigation.show_agent, item.session)
