"""Runs a command's coroutine so that a signal unwinds it, and its `finally` blocks close what is open."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from cockpit.cli.parser import Args, Handler

if TYPE_CHECKING:
    from cockpit.protocol.client import Client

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


def new_client(via: Sequence[str] = (), *, in_process: bool = False) -> "Client":
    """What it starts runs in the background service, unless it is `in_process` and so ends with Cockpit."""
    from cockpit.service.local import LocalClient
    from cockpit.service.machine import MachineClient

    if not via:
        return LocalClient() if in_process else MachineClient()
    from cockpit.service.via import Machines, ViaClient

    return Machines(MachineClient(), [ViaClient(command) for command in dict.fromkeys(via)])


@asynccontextmanager
async def open_client(via: Sequence[str] = (), *, in_process: bool = False) -> AsyncIterator["Client"]:
    from cockpit.system.tasks import to_the_end

    client = new_client(via, in_process=in_process)
    try:
        yield client
    finally:
        await to_the_end(client.close())
