"""Where the panes read a session from: a running one, one that is yet to start, or a replay."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cockpit.state import SessionState

if TYPE_CHECKING:
    from cockpit.store import Hit, Query, Store
    from cockpit.ui.feeds.playback import Playback


@dataclass
class LiveFeed:
    state: SessionState
    store: Store | None = None
    """None until the session exists."""

    async def body(self, seq: int) -> bytes:
        return await self.store.body(self.state.id, seq) if self.store else b""

    async def search(self, query: Query) -> AsyncGenerator[Hit, None]:
        if self.store:
            async with aclosing(self.store.search(replace(query, session=self.state.id))) as hits:
                async for hit in hits:
                    yield hit


@dataclass
class ReplayFeed:
    """Gives nothing from beyond the playhead."""

    store: Store
    id: str
    playback: Playback

    @property
    def state(self) -> SessionState:
        return self.playback.state

    async def body(self, seq: int) -> bytes:
        return await self.store.body(self.id, seq)

    async def search(self, query: Query) -> AsyncGenerator[Hit, None]:
        async with aclosing(self.store.search(replace(query, session=self.id))) as hits:
            async for hit in hits:
                if hit.seq <= self.playback.position:
                    yield hit
