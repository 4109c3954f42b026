"""The sessions that this cockpit drives, which of them is shown, and what in them waits for the person."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cockpit.protocol import events as ev
from cockpit.state import Command, Connection, SessionState
from cockpit.text import visible

if TYPE_CHECKING:
    from cockpit.service import Hub, Session

# The bulk of a busy session's events, none of which changes what an agent is called, does or waits for.
_ROUTINE = (ev.TextStreamed, ev.OutputReceived, ev.OutputOverflowed, ev.ResourcesSampled)
_SETTLING_TIME = 0.05


@dataclass(frozen=True)
class Waiting:
    session: Session
    subject: Command | Connection | ev.SessionPaused
    request: ev.Event

    @property
    def identity(self) -> tuple[str, int]:
        return self.session.id, self.request.seq


def waiting_in(session: Session) -> list[Waiting]:
    state = session.state
    connections = [state.connections[id] for id in state.waiting_connections]
    items = [Waiting(session, connection, connection.request) for connection in connections]
    if (command := state.waiting) and command.request:
        items.append(Waiting(session, command, command.request))
    if state.pause:
        items.append(Waiting(session, state.pause, state.pause))
    return items


def name_of(state: SessionState) -> str:
    return state.title or "untitled"


async def _open_hub() -> Hub:
    """The engine loads after the first frame and off the loop, so that typing does not wait for it."""
    engine = await asyncio.to_thread(importlib.import_module, "cockpit.service.hub")
    hub: Hub = await engine.Hub.open()
    return hub


class Agents:
    def __init__(self, on_change: Callable[[], object]) -> None:
        self.sessions: list[Session] = []
        self.current: Session | None = None
        self._on_change = on_change
        self._opening: asyncio.Task[Hub] | None = None
        self._announcement: asyncio.TimerHandle | None = None
        self._unsubscribe: dict[str, Callable[[], None]] = {}
        self._driven: dict[str, SessionState] = {}

    async def hub(self) -> Hub:
        self._opening = self._opening or asyncio.create_task(_open_hub())
        return await asyncio.shield(self._opening)

    def find(self, id: str) -> Session | None:
        return next((session for session in self.sessions if session.id == id), None)

    def add(self, session: Session) -> None:
        self.sessions.append(session)
        self._driven[session.id] = session.state
        self._unsubscribe[session.id] = session.subscribe(self._hear)
        self._announce_soon()

    def show(self, session: Session) -> None:
        self.current = session
        self._announce_soon()

    def after(self, session: Session, steps: int = 1) -> Session:
        return self.sessions[(self.sessions.index(session) + steps) % len(self.sessions)]

    def remove(self, session: Session) -> None:
        if session is self.current:
            self.current = self.after(session) if len(self.sessions) > 1 else None
        self.sessions.remove(session)
        self._unsubscribe.pop(session.id)()
        self._announce_soon()

    def waiting(self) -> list[Waiting]:
        """Oldest first."""
        items = [item for session in self.sessions for item in waiting_in(session)]
        return sorted(items, key=lambda item: item.request.at)

    def ways_back(self) -> list[str]:
        """How to resume each session in which something was said."""
        return [
            f"To go on with “{' '.join(visible(name_of(state)).split())}”: cockpit resume {id}"
            for id, state in self._driven.items()
            if state.messages
        ]

    async def close(self) -> None:
        for session in list(self.sessions):
            self.remove(session)
        if self._announcement:
            self._announcement.cancel()
        if self._opening:
            await asyncio.wait([self._opening])
            if not self._opening.exception():
                await self._opening.result().close()

    def _hear(self, event: ev.Event) -> None:
        if not isinstance(event, _ROUTINE):
            self._announce_soon()

    def _announce_soon(self) -> None:
        if self._announcement is None:
            self._announcement = asyncio.get_running_loop().call_later(_SETTLING_TIME, self._announce)

    def _announce(self) -> None:
        self._announcement = None
        self._on_change()
