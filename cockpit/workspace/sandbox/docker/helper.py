"""Meets the container that runs `inside/sockets.py`, on a unix socket that exists only until then."""

import asyncio
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from cockpit.system.descriptors import closed_after
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.docker.container import Container
from cockpit.workspace.sandbox.proxy.relay import first_of

SOCKET = "socket"


async def meet_helper(folder: Path, start: Callable[[], Awaitable[Container]]) -> socket.socket:
    """`start` starts the container, which has `folder` mounted."""
    met: list[socket.socket] = []

    async def accept(listener: socket.socket) -> None:
        met.append((await asyncio.get_running_loop().sock_accept(listener))[0])

    try:
        with _listen(folder) as listener:
            # The helper answers no request, so this ends only if it dies or never comes.
            await first_of(accept(listener), (await start()).ask("ping"))
    except (OSError, SandboxError) as error:
        raise SandboxError(
            f"The container cannot reach Cockpit ({str(error).rstrip('.')}), as with an engine in a virtual "
            "machine, so there is no proxy and no published port.",
            "Use --sandbox local.",
        ) from error
    finally:
        (folder / SOCKET).unlink(missing_ok=True)
    return met[0]


def _listen(folder: Path) -> socket.socket:
    if sys.platform != "linux":
        raise OSError("a container shares no socket with this system")
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        # A deep folder does not fit in a socket's address, but its descriptor's name does.
        with closed_after(os.open(folder, os.O_RDONLY)) as descriptor:
            listener.bind(f"/proc/self/fd/{descriptor}/{SOCKET}")
        # The container's user may be another. The folder above keeps this machine's other users out.
        folder.chmod(0o755)
        (folder / SOCKET).chmod(0o666)
        listener.listen()
        listener.setblocking(False)
    except OSError:
        listener.close()
        raise
    return listener
