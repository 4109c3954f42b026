"""Gives a command its `Client` and its event loop. No other part of the command line knows the service."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from cockpit.cli.parser import Args, Handler
from cockpit.config.launch import Launch
from cockpit.protocol.client import Client
from cockpit.protocol.requests import Call
from cockpit.system.tasks import to_the_end

T = TypeVar("T")


def new_client(via: Sequence[str] = (), *, in_process: bool = False, store: Path | None = None) -> Client:
    """What it starts runs in the background service, unless it is `in_process` and so ends with Cockpit."""
    from cockpit.service.local import LocalClient

    if in_process:
        return LocalClient(store)
    from cockpit.service.machine import MachineClient

    if not via:
        return MachineClient()
    from cockpit.service.via import Machines, ViaClient

    return Machines(MachineClient(), [ViaClient(command) for command in dict.fromkeys(via)])


def run_with(client: Client, work: Callable[..., Awaitable[T]], *arguments: object) -> T:
    """Runs `work(client, *arguments)` and closes the client, also when a signal unwinds it."""

    async def run() -> T:
        try:
            return await work(client, *arguments)
        finally:
            await to_the_end(client.close())

    return _until_a_signal(run)


def _until_a_signal(work: Callable[[], Awaitable[T]]) -> T:
    """Raises KeyboardInterrupt after SIGINT, SIGTERM or SIGHUP. A second one does not cut closing short."""

    async def run() -> T:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                task.get_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        return await work()

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def ask(request: Call[T]) -> T:
    client = new_client()
    return run_with(client, lambda _: client.call(request))


def with_client(handler: Callable[[Client, Args], Awaitable[int]], *, in_process: bool = False) -> Handler:
    return lambda args: run_with(new_client(in_process=in_process), handler, args)


in_this_process = partial(with_client, in_process=True)


async def serve_stdio(client: Client) -> None:
    from cockpit.service import via

    await via.serve_stdio(client)


def serve_mcp(launch: Launch, remark: Callable[[str], None]) -> None:
    from cockpit.service.mcp_relay import relay

    _until_a_signal(partial(relay, launch, remark))
