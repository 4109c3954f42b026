"""All that a front end knows of the rest: it sends requests, and each gets its reply."""

from collections.abc import AsyncGenerator
from typing import Protocol, TypeVar

from cockpit.protocol.requests import Call, Stream

T = TypeVar("T")


class Client(Protocol):
    """A request that fails raises `CockpitError`. Those for one session start in the order given."""

    who: str
    """Where the person who answers through this client sits. Empty if nobody else could answer."""

    async def call(self, request: Call[T]) -> T: ...

    def stream(self, request: Stream[T]) -> AsyncGenerator[T, None]:
        """It goes no faster than it is read. Close it to stop it."""

    async def close(self) -> None: ...
