"""Where the panes read a session from: a running one, one that is yet to start, or a replay."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import Struct

from cockpit.protocol.requests import ReadBodies, Search
from cockpit.state import SessionState

if TYPE_CHECKING:
    from cockpit.protocol.client import Client
    from cockpit.protocol.search import Hit, Query
    from cockpit.ui.feeds.playback import Playback


class LiveFeed(Struct):
    state: SessionState
    client: Client | None = None
    """None until the session exists."""

    async def body(self, seq: int) -> bytes:
        return (await self.client.call(ReadBodies(self.state.id, (seq,))))[seq] if self.client else b""

    async def search(self, query: Query) -> AsyncGenerator[Hit, None]:
        if self.client:
            async with aclosing(self.client.stream(Search(replace(query, session=self.state.id)))) as hits:
                async for hit in hits:
                    yield hit


class ReplayFeed(Struct):
    """Gives nothing from beyond the playhead."""

    client: Client
    id: str
    playback: Playback

    @property
    def state(self) -> SessionState:
        return self.playback.state

    async def body(self, seq: int) -> bytes:
        return (await self.client.call(ReadBodies(self.id, (seq,))))[seq]

    async def search(self, query: Query) -> AsyncGenerator[Hit, None]:
        async with aclosing(self.client.stream(Search(replace(query, session=self.id)))) as hits:
            async for hit in hits:
                if hit.seq <= self.playback.position:
                    yield hit
