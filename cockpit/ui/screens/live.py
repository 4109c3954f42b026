"""The main screen: the four panes on the agent that is shown, under a tab for each when there are several."""

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.screen import Screen

from cockpit.state import SessionState
from cockpit.state.live import LiveSession
from cockpit.ui.agents import Agents, name_of
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.panes import Panes
from cockpit.ui.panes.pane import hints
from cockpit.ui.text import MUTED, WARNING, one_line
from cockpit.ui.widgets.activity import activity_of
from cockpit.ui.widgets.canvas import Canvas
from cockpit.ui.widgets.key_bar import KeyBar
from cockpit.ui.widgets.wrapping import on_click

_WIDEST_NAME = 28
_AROUND_A_NAME = 4


class AgentTabs(Canvas):
    ALLOW_SELECT = False
    DEFAULT_CSS = "AgentTabs { height: 1; display: none; background: $surface; }"

    def __init__(self, agents: Agents) -> None:
        super().__init__()
        self._agents = agents

    def sync(self) -> None:
        self.display = len(self._agents.sessions) > 1
        self.redraw()

    def _tally(self) -> Content:
        waiting = len(self._agents.waiting())
        if not waiting:
            return hints(self, {"agent.next": "next "}, self.size.width)
        inbox = hints(self, {"app.inbox": "inbox "}, self.size.width)
        return Content.styled(f" {waiting} waiting  ", f"bold {WARNING}") + inbox

    def _tabs(self) -> list[Content]:
        """Names shrink to fit. If that is not enough, the first tabs give way to the one that is shown."""
        sessions, current = self._agents.sessions, self._agents.current
        room = self.size.width - self._tally().cell_length
        width = max(3, min(_WIDEST_NAME, room // max(1, len(sessions)) - _AROUND_A_NAME))
        fitting = max(1, room // (width + _AROUND_A_NAME))
        first = max(0, sessions.index(current) + 1 - fitting) if current else 0
        return [self._tab(session, width) for session in sessions[first : first + fitting]]

    def _tab(self, session: LiveSession, width: int) -> Content:
        activity, shown = activity_of(session.state), session is self._agents.current
        name = one_line(name_of(session.state), width, "bold underline" if shown else MUTED)
        tab = Content.assemble(" ", (activity.sign, activity.style), " ", name, " ")
        tab = on_click(tab, f"app.show_agent({session.id!r})")
        return tab.stylize_before("on $panel") if shown else tab

    def draw(self, width: int, height: int) -> list[Content]:
        tabs, tally = Content().join(self._tabs()), self._tally()
        return [tabs.truncate(max(0, width - tally.cell_length), pad=True) + tally]


class LiveScreen(Screen[None]):
    BLANK = True
    DEFAULT_CSS = "LiveScreen Panes { height: 1fr; }"

    def __init__(self, agents: Agents, expected: SessionState) -> None:
        """`expected` stands in for the session, so that the first frame waits for nothing."""
        super().__init__()
        self.panes = Panes(Feed(expected), None, starting=True)
        self._tabs = AgentTabs(agents)
        self._has_been_shown = False

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield self.panes
        yield KeyBar()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        # At its first showing every widget has only just been styled.
        event.refresh_styles &= self._has_been_shown
        self._has_been_shown = True

    def show(self, session: LiveSession) -> None:
        if session is not self.panes.session:
            self.panes.attach(Feed(session.state, session.client), session)
        self.sync()

    def sync(self) -> None:
        self._tabs.sync()
