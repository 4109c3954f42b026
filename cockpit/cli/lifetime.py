"""Runs a command's coroutine so that a signal unwinds it, and its `finally` blocks close what is open."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from cockpit.cli.parser import Args, Handler
from cockpit.system.paths import store_path

if TYPE_CHECKING:
    from cockpit.service import Hub
    from cockpit.store import Store

T = TypeVar("T")


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Raises KeyboardInterrupt after SIGINT, SIGTERM or SIGHUP. A second one does not cut closing short."""

    async def supervised() -> T:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                task.get_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return asyncio.run(supervised())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def asynchronous(handler: Callable[[Args], Coroutine[Any, Any, int]]) -> Handler:
    return lambda args: run_async(handler(args))


@asynccontextmanager
async def open_hub() -> AsyncIterator["Hub"]:
    from cockpit.service import Hub
    from cockpit.supervisor.tasks import to_the_end

    hub = await Hub.open()
    try:
        yield hub
    finally:
        await to_the_end(hub.close())


@asynccontextmanager
async def open_store() -> AsyncIterator["Store"]:
    from cockpit.store import Store

    async with await Store.open(store_path()) as store:
        yield store
