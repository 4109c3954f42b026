"""Sockets that belong to the sandbox's network but are held by Cockpit, from `inside/sockets.py`.

A socket stays in the network that it was made in. So whatever Cockpit does with one, it is no way out:
the sandbox has no file, descriptor or process that leads to this machine.
"""

import asyncio
import json
import os
import socket
from contextlib import suppress
from typing import Any

from cockpit.system.processes import tag_in
from cockpit.system.tasks import within
from cockpit.workspace.sandbox.backend import Backend
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.channel import readable
from cockpit.workspace.sandbox.network.tcp_table import SocketAddress

_ANSWER_SECONDS = 5
_IP_FREEBIND = 15


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Namespace:
    """The helper starts when it is first needed, and again if it has died."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._helper: socket.socket | None = None
        self._helper_of: object = None
        self._asking = asyncio.Lock()

    async def new_socket(self, address: str, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """Unbound, and of the family of this address."""
        _, (made,) = await self._ask({"socket": [family_of(address), kind]})
        made.setblocking(False)
        return made

    async def listen(self, at: SocketAddress, kind: int = socket.SOCK_STREAM) -> socket.socket:
        listener = await self.new_socket(at[0], kind)
        try:
            # An address may be the loopback's by a route alone.
            listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
            listener.bind(at)
            if kind == socket.SOCK_STREAM:
                listener.listen(socket.SOMAXCONN)
        except OSError:
            listener.close()
            raise
        return listener

    async def holder(self, client: SocketAddress, server: SocketAddress) -> tuple[bool, int | None]:
        """Whether a process still has the client's end of this connection open, and that process's tag."""
        answer, _ = await self._ask({"holder": [client, server]})
        return bool(answer["limits"]), tag_in(answer["limits"].encode())

    async def route(self, address: str) -> None:
        """Makes this address lead to the sandbox's loopback."""
        with await self._backend.open_helper(routing=True) as helper:
            await _exchange(helper, {"route": address})

    def close(self) -> None:
        if self._helper:
            self._helper.close()
            self._helper = None

    async def _ask(self, request: object) -> tuple[Any, list[socket.socket]]:
        async with self._asking:
            if self._helper and self._helper_of is self._backend.network_id:
                with suppress(SandboxError):
                    return await _exchange(self._helper, request)
            self.close()
            self._helper_of = self._backend.network_id
            self._helper = await self._backend.open_helper(routing=False)
            return await _exchange(self._helper, request)


async def _exchange(helper: socket.socket, request: object) -> tuple[Any, list[socket.socket]]:
    """Raises the OSError that the helper met, or SandboxError if it is gone."""
    try:
        helper.send(json.dumps(request).encode())
        await within(_ANSWER_SECONDS, readable(helper.fileno()))
        message, descriptors, _, _ = socket.recv_fds(helper, 8192, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        answer = json.loads(message)
    except BaseException as error:
        # A late answer must not be taken for the next request's.
        helper.close()
        if isinstance(error, OSError | ValueError):
            raise SandboxError("The sandbox's network does not answer.") from error
        raise
    if "errno" in answer:
        raise OSError(answer["errno"], os.strerror(answer["errno"]))
    return answer, [socket.socket(fileno=descriptor) for descriptor in descriptors]
