"""The process that an MCP client starts. It only copies bytes to and from a service of its own.

Clients kill their servers at short notice. The service is out of their reach, and so can still end the
running command, record what it did, and close the session.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from cockpit.config.launch import Launch
from cockpit.protocol.requests import ServeMcp
from cockpit.service.machine import start_service
from cockpit.service.stdio import copy_stdio

_CLOSING_SECONDS = 30
_EXIT_SECONDS = 2


async def relay(launch: Launch, remark: Callable[[str], None]) -> None:
    """Until the client hangs up and the session has closed. Raises why a session cannot start."""
    ours, theirs = socket.socketpair()
    with theirs:
        service = await start_service("cockpit.service.mcp_service", theirs.fileno())
    copying = copy_stdio(ours)

    async def serve() -> None:
        async for words in service.stream(ServeMcp(launch.as_data())):
            remark(words)

    serving = asyncio.create_task(serve())
    try:
        await asyncio.shield(serving)
        await asyncio.to_thread(copying.join, _EXIT_SECONDS)
    except asyncio.CancelledError:
        with suppress(OSError):
            ours.shutdown(socket.SHUT_WR)
        await asyncio.wait([serving], timeout=_CLOSING_SECONDS)
        raise
    finally:
        serving.cancel()
        await service.close()
