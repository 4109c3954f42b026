"""What the panes draw from, so that a live session and a replay look the same to them."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

from cockpit.protocol.client import Client
from cockpit.protocol.requests import ReadBodies, Search
from cockpit.state import SessionState

if TYPE_CHECKING:
    from cockpit.protocol.search import Hit, Query
    from cockpit.ui.feeds.playback import Playback


class Feed:
    def __init__(self, source: SessionState | Playback, client: Client | None = None, id: str = "") -> None:
        """There is no client until the session exists. A replay has its id before its state does."""
        self._source, self.client, self._id = source, client, id

    @property
    def state(self) -> SessionState:
        """In a replay this may become another object, of an earlier or a later moment."""
        return self._source if isinstance(self._source, SessionState) else self._source.state

    @property
    def id(self) -> str:
        return self._id or self.state.id

    async def body(self, seq: int) -> bytes:
        request = ReadBodies(self.id, (seq,))
        return (await self.client.call(request))[seq] if self.client else b""

    async def search(self, query: Query) -> AsyncGenerator[Hit, None]:
        """A replay gives nothing from beyond its playhead."""
        if self.client:
            request = Search(replace(query, session=self.id))
            async with aclosing(self.client.stream(request)) as hits:
                async for hit in hits:
                    if self.state is self._source or hit.seq <= self.state.seq:
                        yield hit
