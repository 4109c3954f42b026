"""Past sessions, newest first, filtered as the person types."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.widgets import Static

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import ListSessions
from cockpit.protocol.values import SessionSummary
from cockpit.state import wording
from cockpit.ui.agents import Agents
from cockpit.ui.keys.actions import bind
from cockpit.ui.screens.base import LineInput, ListPage, has_every_word
from cockpit.ui.text import ACCENT, BAD, MUTED
from cockpit.ui.widgets.cells import cost_cell, line, model_cell, path_cell, time_cell
from cockpit.ui.widgets.rows import Column, Rows

_FAILURES = ("failed", "check failed")
"""Values of `outcome`, as `sessions --json` gives them."""


def _outcome(summary: SessionSummary) -> Content:
    if summary.live:
        return Content.styled("● live", ACCENT)
    return line(summary.outcome, BAD if summary.outcome in _FAILURES else "")


def _findings(summary: SessionSummary) -> Content:
    return Content.styled(f"⚑ {summary.findings}", f"bold {BAD}") if summary.findings else Content()


def _words(summary: SessionSummary) -> str:
    shown = (_outcome(summary).plain, time_cell(summary.started).plain, model_cell(summary.model).plain)
    flags = "findings " * bool(summary.findings) + "imported" * summary.imported
    return " ".join((summary.id, summary.title, summary.workspace, *shown, flags))


_COLUMNS: list[Column[SessionSummary]] = [
    Column("Task", lambda summary: line(summary.title or "untitled"), 16, grow=5),
    Column("Started", lambda summary: time_cell(summary.started), 12),
    Column(
        "Workspace", lambda summary: path_cell(summary.workspace), 12, grow=3, keep_end=True, from_width=96
    ),
    Column("Model", lambda summary: model_cell(summary.model), 12, grow=2, from_width=116),
    Column("Outcome", _outcome, 12),
    Column("Commands", lambda summary: Content(f"{summary.commands:,}"), 8, right=True, from_width=136),
    Column("Cost", lambda summary: cost_cell(summary.cost), 7, right=True),
    Column("Findings", _findings, 8, right=True),
]


class BrowserScreen(ListPage["SessionSummary", None]):
    OPENED_BY = "browse"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("enter", "choose", "sessions.replay", "Replay", "Replay the selected session"),
        bind("ctrl+g", "resume", "sessions.resume", "Resume", "Go on with the selected session"),
        bind("ctrl+f", "fork", "sessions.fork", "Fork", "Fork the selected session"),
    ]
    DEFAULT_CSS = """
    BrowserScreen #about { height: 3; padding: 0 2; border-top: solid $border-blurred; text-wrap: nowrap;
        text-overflow: ellipsis; }
    """

    def __init__(self, agents: Agents) -> None:
        super().__init__("Sessions", Rows(_COLUMNS, lambda summary: summary.id, "Reading…"))
        self._agents = agents
        self._summaries: list[SessionSummary] | None = None
        self._about = Static(id="about")

    def parts(self) -> ComposeResult:
        yield LineInput(placeholder="Filter by task, workspace, model or outcome")
        yield self.rows
        yield self._about

    def on_screen_resume(self) -> None:
        self.run_worker(self._read(), exclusive=True)

    async def _read(self) -> None:
        try:
            self._summaries = await self._agents.client.call(ListSessions())
        except CockpitError as error:
            self.rows.empty = line(str(error)).plain
            self.rows.refresh()
        self._list(from_top=False)

    def narrow(self) -> None:
        self._list(from_top=True)

    def _list(self, *, from_top: bool) -> None:
        if self._summaries is None:
            return
        typed, total = self.typed, len(self._summaries)
        matches = [
            summary for summary in self._summaries if not typed or has_every_word(_words(summary), typed)
        ]
        self.rows.empty = (
            "No session matches." if total else "No sessions yet. `cockpit demo` makes a first one."
        )
        self.rows.show(matches, from_top=from_top)
        self.frame.border_subtitle = f"{len(matches):,} of " * bool(typed) + wording.count(total, "session")

    def on_rows_moved(self) -> None:
        summary = self.rows.selected
        if summary is None:
            self._about.update()
            return
        facts = [
            line(summary.id),
            model_cell(summary.model),
            line(wording.count(summary.commands, "command"), MUTED),
            line(wording.count(summary.tokens, "token") + " · imported" * summary.imported, MUTED),
        ]
        self._about.update(Content.styled(" · ", MUTED).join(facts) + "\n" + path_cell(summary.workspace))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("choose", "resume", "fork") or bool(self.rows.items)

    def choose(self, item: SessionSummary) -> None:
        self.app.attempt(self.app.navigation.replay, item.id)

    def action_resume(self) -> None:
        if summary := self.selected:
            self.app.action_resume_agent(summary.id)

    def action_fork(self) -> None:
        if summary := self.selected:
            self.app.attempt(self.app.launcher.choose_fork, summary.id, None)
