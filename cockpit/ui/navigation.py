"""The stack of screens. While any agent is open the live screen is at the bottom."""

from typing import Any

from textual.app import App
from textual.screen import Screen

from cockpit.protocol.search import Hit
from cockpit.state import SessionState
from cockpit.state.live import LiveSession
from cockpit.ui.agents import Agents
from cockpit.ui.screens.live import LiveScreen


class Navigation:
    def __init__(self, app: App[Any], agents: Agents) -> None:
        self._app, self._agents = app, agents
        self._live: LiveScreen | None = None

    async def live_screen(self, expected: SessionState) -> LiveScreen:
        """Draws the panes, empty, if there is no session to put in them yet."""
        if self._live is None:
            self._live = LiveScreen(self._agents, expected)
            self._clear_down_to(None)
            await self._app.push_screen(self._live)
        return self._live

    async def show_agent(self, session: LiveSession, *, in_front: bool = True) -> LiveScreen:
        self._agents.show(session)
        live = await self.live_screen(session.state)
        # A start can come to its end just as the app is taking its widgets down.
        if self._app.is_running:
            live.show(session)
            if in_front:
                self._clear_down_to(live)
        return live

    def has_draft(self, session: LiveSession | None = None) -> bool:
        """Whether there is unsent text for this agent, or for any that is open."""
        return self._live is not None and self._live.panes.has_draft(session)

    async def drop_agent(self, session: LiveSession) -> None:
        self._agents.remove(session)
        if self._agents.current:
            live = await self.show_agent(self._agents.current, in_front=False)
            live.panes.conversation.drop_draft(session)
        else:
            from cockpit.ui.screens.overview import OverviewScreen

            self._live = None
            self._clear_down_to(None)
            await self._app.push_screen(OverviewScreen(self._agents))

    def open(self, screen: Screen[Any]) -> None:
        """Goes back to a screen of this kind if one is open, so that the stack cannot pile up."""
        known = next((other for other in self._app.screen_stack if type(other) is type(screen)), None)
        if known:
            self._clear_down_to(known)
        else:
            self._app.push_screen(screen)

    async def replay(self, id: str, at: Hit | None = None, why: str = "") -> None:
        from cockpit.ui.screens.replay import ReplayScreen, load_playback

        playback = await load_playback(self._agents.client, id)
        await self._app.push_screen(ReplayScreen(self._agents.client, id, playback, at=at, why=why))

    async def jump_to(self, hit: Hit) -> None:
        if session := self._agents.find(hit.session):
            live = await self.show_agent(session)
            if hit.n:
                live.panes.select(hit.n)
            live.call_after_refresh(live.panes.reveal, hit.seq, hit.line_in_body)
        else:
            await self.replay(hit.session, hit)

    def sync(self) -> None:
        for screen in self._app.screen_stack:
            if screen.is_mounted and (sync := getattr(screen, "sync", None)):
                sync()

    def _clear_down_to(self, kept: Screen[Any] | None) -> None:
        while len(self._app.screen_stack) > 1 and (top := self._app.screen) is not kept:
            top.dismiss(None)
