"""The sessions that this screen is attached to, which is shown, and what in them waits for the person."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from msgspec import Struct

from cockpit.protocol import events as ev
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, ConnectionLost
from cockpit.protocol.requests import Close
from cockpit.state import Command, Connection, SessionState, wording
from cockpit.state.live import LiveSession
from cockpit.text import visible

# The bulk of a busy session's events, none of which changes what an agent is called, does or waits for.
_ROUTINE = (ev.TextStreamed, ev.OutputReceived, ev.OutputOverflowed, ev.ResourcesSampled)
_SETTLING_TIME = 0.05


class Waiting(Struct, frozen=True):
    session: LiveSession
    subject: Command | Connection | ev.SessionPaused
    request: ev.Event

    @property
    def identity(self) -> tuple[str, int]:
        return self.session.id, self.request.seq


def waiting_in(session: LiveSession) -> list[Waiting]:
    state = session.state
    if state.closed:
        return []
    connections = [state.connections[id] for id in state.waiting_connections]
    items = [Waiting(session, connection, connection.request) for connection in connections]
    if (command := state.waiting) and command.request:
        items.append(Waiting(session, command, command.request))
    if state.pause:
        items.append(Waiting(session, state.pause, state.pause))
    return items


def name_of(state: SessionState) -> str:
    return state.title or "untitled"


class Agents:
    def __init__(self, client: Client, on_change: Callable[[], object]) -> None:
        self.client = client
        self.stops_on_quitting = False
        """Otherwise an agent that works is left to it."""
        self.sessions: list[LiveSession] = []
        self.current: LiveSession | None = None
        self._on_change = on_change
        self._announcement: asyncio.TimerHandle | None = None
        self._driven: dict[str, SessionState] = {}
        self._left_running: set[str] = set()
        self._unanswered: list[str] = []

    def find(self, id: str) -> LiveSession | None:
        return next((session for session in self.sessions if session.id == id), None)

    async def attach(self, id: str) -> LiveSession:
        """A session that has been resumed takes the place of the one that had ended."""
        session = await LiveSession.attach(self.client, id)
        if (known := self.find(id)) and not known.state.closed:
            await session.detach()
            return known
        if known:
            self.sessions[self.sessions.index(known)] = session
            await known.detach()
        else:
            self.sessions.append(session)
        self._driven[session.id] = session.state
        session.subscribe(self._hear)
        self._announce_soon()
        return session

    def show(self, session: LiveSession) -> None:
        self.current = session
        self._announce_soon()

    def after(self, session: LiveSession, steps: int = 1) -> LiveSession:
        return self.sessions[(self.sessions.index(session) + steps) % len(self.sessions)]

    def remove(self, session: LiveSession) -> None:
        if session is self.current:
            self.current = self.after(session) if len(self.sessions) > 1 else None
        self.sessions.remove(session)
        self._announce_soon()

    def waiting(self) -> list[Waiting]:
        """Oldest first."""
        items = [item for session in self.sessions for item in waiting_in(session)]
        return sorted(items, key=lambda item: item.request.at)

    def window_title(self) -> str:
        sessions, waiting = self.sessions, len(self.waiting())
        subject = name_of(sessions[0].state) if len(sessions) == 1 else wording.count(len(sessions), "agent")
        return f"({waiting} waiting) " * bool(waiting) + "cockpit" + f" · {subject}" * bool(sessions)

    def ways_back(self) -> list[str]:
        """How to get back to each session in which something was said."""
        return self._unanswered + [
            f"{title} is still open. To come back{there}: cockpit attach {id}"
            if id in self._left_running
            else f"To go on with {title}{there}: cockpit resume {id}"
            for id, state in self._driven.items()
            for title in [f"“{' '.join(visible(name_of(state)).split())}”"]
            for there in [f", on {' '.join(visible(state.machine).split())}" if state.machine else ""]
            if state.messages
        ]

    async def close(self) -> None:
        sessions = list(self.sessions)
        for session in sessions:
            self.remove(session)
        try:
            await asyncio.gather(*map(self._leave, sessions))
        finally:
            if self._announcement:
                self._announcement.cancel()
            await self.client.close()

    async def _leave(self, session: LiveSession) -> None:
        state = session.state
        stops = self.stops_on_quitting and state.busy
        try:
            if not (state.closed or await self.client.call(Close(session.id, unless_in_use=not stops))):
                self._left_running.add(session.id)
        except ConnectionLost as error:
            self._driven.pop(session.id, None)
            why = " ".join(visible(str(error)).split())
            self._unanswered.append(f"{why} Session {session.id} may still be open.")
        except CockpitError:
            # Another screen may have closed it just now.
            if not state.closed:
                raise
        finally:
            await session.detach()

    def _hear(self, event: ev.Event) -> None:
        if not isinstance(event, _ROUTINE):
            self._announce_soon()

    def _announce_soon(self) -> None:
        if self._announcement is None:
            self._announcement = asyncio.get_running_loop().call_later(_SETTLING_TIME, self._announce)

    def _announce(self) -> None:
        self._announcement = None
        self._on_change()
