"""Work that must not be dropped halfway."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def to_the_end(
    work: Coroutine[Any, Any, T], on_cancel: Callable[[], None] = lambda: None, *, cancel_wins: bool = False
) -> T:
    """Holds a cancellation back until the work is done, so that it can be recorded or cleared away.

    If the work fails too, that failure is raised, unless `cancel_wins`.
    """
    task = asyncio.create_task(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    failed = task.cancelled() or task.exception()
    if cancelled and (cancel_wins or not failed):
        raise cancelled
    return task.result()


async def within(seconds: float, work: Awaitable[T]) -> T:
    """As `asyncio.wait_for`, which in Python 3.11 loses a cancellation that comes just as the work ends."""
    async with asyncio.timeout(seconds):
        return await work


class Chores:
    """Background tasks whose failure is of no consequence, or is met again by whoever awaits them."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()

    async def finish(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.finish()
