"""A port of this machine's loopback whose connections are passed to a server in the sandbox."""

import asyncio
import errno
import resource
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing, suppress

from cockpit.protocol.errors import CockpitError
from cockpit.system.tasks import Chores
from cockpit.workspace.sandbox.network.namespace import family_of
from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK
from cockpit.workspace.sandbox.proxy.relay import Peer, splice
from cockpit.workspace.sandbox.proxy.routes import Streams, describe

_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_TRIES = 20
_RETRY_SECONDS = 0.1


class PortUnavailable(CockpitError):
    """Its text completes "Port N ..."."""


class PublishedPort:
    def __init__(self, host_port: int) -> None:
        """Takes the port on both loopback addresses, as a browser may try either. 0 takes any."""
        try:
            self._listeners = _listen(host_port)
        except OSError as error:
            words = {
                errno.EADDRINUSE: "is taken on this machine",
                errno.EACCES: "is privileged on this machine, so only root may listen on it",
            }
            why = words.get(error.errno or 0, f"cannot be used on this machine ({describe(error)})")
            raise PortUnavailable(why) from None
        self.host_port: int = self._listeners[0].getsockname()[1]
        self._chores = Chores()
        # Each connection takes two of Cockpit's descriptors. Further ones wait in the kernel's queue.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._room = asyncio.Semaphore(descriptors // 4 if descriptors > 0 else 4096)

    @classmethod
    def near(cls, wanted: int) -> "PublishedPort":
        """At the next free port, which is easier to remember than one of the kernel's choice."""
        first = wanted + 1 if wanted >= 1024 else wanted + 8000
        for host_port in range(first, min(first + _TRIES, 65536)):
            with suppress(PortUnavailable):
                return cls(host_port)
        return cls(0)

    def serve(self, connect: Callable[[], Awaitable[Streams]]) -> None:
        for listener in self._listeners:
            self._chores.start(self._accept(listener, connect))

    def release(self) -> None:
        """For one that is not being served."""
        for listener in self._listeners:
            listener.close()

    async def close(self) -> None:
        """Its open connections end too."""
        await self._chores.cancel()
        self.release()

    async def _accept(self, listener: socket.socket, connect: Callable[[], Awaitable[Streams]]) -> None:
        while True:
            await self._room.acquire()
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                self._room.release()
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._chores.start(_pass_on(client, connect)).add_done_callback(
                    lambda _: self._room.release()
                )


async def _pass_on(client: socket.socket, connect: Callable[[], Awaitable[Streams]]) -> None:
    with closing(Peer(await asyncio.open_connection(sock=client), is_command=True)) as visitor:
        server = Peer(await connect(), is_command=False)
        with closing(server):
            await splice(visitor, server)


def _listen(port: int) -> list[socket.socket]:
    listeners: list[socket.socket] = []
    with ExitStack() as undo:
        for address in LOOPBACK:
            try:
                listener = socket.create_server(
                    (address, port), family=family_of(address), backlog=socket.SOMAXCONN
                )
            except OSError as error:
                if listeners and error.errno in _NO_IPV6:
                    break
                raise
            listeners.append(undo.enter_context(listener))
            listener.setblocking(False)
            port = listener.getsockname()[1]
        undo.pop_all()
    return listeners
