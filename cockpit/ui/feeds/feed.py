"""What the panes draw from, so that a live session and a replay look the same to them."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from cockpit.protocol.search import Hit, Query
    from cockpit.state import SessionState


class Feed(Protocol):
    @property
    def state(self) -> SessionState:
        """In a replay this may become another object, of an earlier or a later moment."""

    async def body(self, seq: int) -> bytes: ...

    def search(self, query: Query) -> AsyncGenerator[Hit, None]: ...
