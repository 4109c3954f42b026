"""Every agent of this cockpit at a glance."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from cockpit.protocol.values import Sample
from cockpit.state import SessionState, wording
from cockpit.state.live import LiveSession
from cockpit.ui.agents import Agents, name_of
from cockpit.ui.screens.base import ListPage
from cockpit.ui.text import MUTED
from cockpit.ui.widgets.activity import activity_of
from cockpit.ui.widgets.cells import cost_cell, line, path_cell
from cockpit.ui.widgets.rows import Column, Rows


def _sampled(session: LiveSession, say: Callable[[Sample], str]) -> Content:
    samples = session.state.samples
    return Content(say(samples[-1])) if samples else Content.styled("–", MUTED)


def _doing(state: SessionState) -> str:
    command = state.waiting or state.running
    return command.text if command else state.status_detail


_COLUMNS: list[Column[LiveSession]] = [
    Column("Agent", lambda session: line(name_of(session.state)), 12, grow=3),
    Column("State", lambda session: activity_of(session.state).label, 10),
    Column("On", lambda session: line(_doing(session.state), MUTED), 8, grow=3, from_width=110),
    Column("Workspace", lambda session: path_cell(session.state.place), 10, grow=3, keep_end=True),
    Column(
        "Commands", lambda session: Content(f"{len(session.state.commands):,}"), 8, right=True, from_width=96
    ),
    Column("Cost", lambda session: cost_cell(session.state.cost), 7, right=True),
    Column("CPU", lambda session: _sampled(session, lambda sample: f"{sample.cpu:.0%}"), 4, right=True),
    Column("Memory", lambda session: _sampled(session, lambda s: wording.size(s.memory)), 7, right=True),
]


class OverviewScreen(ListPage["LiveSession", None]):
    OPENED_BY = "overview"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "app.new_agent", "New", tooltip="Start another agent", id="overview.new"),
        Binding("r", "rename", "Rename", tooltip="Rename the selected agent", id="overview.rename"),
        Binding("x", "close", "Close", tooltip="Close the selected agent", id="overview.close"),
    ]

    def __init__(self, agents: Agents) -> None:
        empty = "No agent is open. Start a new one, or resume a past session."
        super().__init__("Agents", Rows(_COLUMNS, empty=empty))
        self._agents = agents

    def on_mount(self) -> None:
        self.sync()
        if self._agents.current:
            self.rows.move_to(self._agents.sessions.index(self._agents.current))
        self.set_interval(1, self.sync)

    def sync(self) -> None:
        sessions = list(self._agents.sessions)
        self.rows.show(sessions)
        spent = wording.dollars(sum(session.state.known_cost for session in sessions))
        unpriced = any(session.state.unpriced for session in sessions)
        self.frame.border_subtitle = (
            f"{wording.count(len(sessions), 'agent')} · {'at least ' * unpriced}{spent}"
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("rename", "close", "choose") or bool(self.rows.items)

    def choose(self, item: LiveSession) -> None:
        self.app.attempt(self.app.navigation.show_agent, item)

    def action_rename(self) -> None:
        if session := self.rows.selected:
            self.app.attempt(self.app.launcher.rename, session)

    def action_close(self) -> None:
        if session := self.rows.selected:
            self.app.attempt(self.app.launcher.close, session)
