"""All that passes between this machine's network and a sandbox's. Nothing starts until it is needed."""

import asyncio
import os
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress

from cockpit.workspace.sandbox.backend import Backend
from cockpit.workspace.sandbox.base import RunRequest, SandboxError, SandboxListener, SandboxSpec
from cockpit.workspace.sandbox.network.namespace import Namespace, family_of
from cockpit.workspace.sandbox.network.plain_tcp import PlainTcp, Senders
from cockpit.workspace.sandbox.network.tcp_table import ports_at
from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK, PROXY_PORT, proxy_variables
from cockpit.workspace.sandbox.proxy.routes import Streams, describe
from cockpit.workspace.sandbox.proxy.server import EgressProxy


class NetworkLink:
    def __init__(self, backend: Backend, spec: SandboxSpec, listener: SandboxListener) -> None:
        self.mode = spec.network
        self._backend = backend
        self._spec = spec
        self._listener = listener
        self._namespace = Namespace(backend)
        self._senders = Senders(self._namespace)
        self._proxy: EgressProxy | None = None
        self._plain: PlainTcp | None = None
        self._proxy_inode = 0
        self._opened_in: object = None
        self._opening = asyncio.Lock()

    @property
    def is_the_machines(self) -> bool:
        return self._backend.network_id is None

    @property
    def names(self) -> Mapping[str, str]:
        return self._plain.names if self._plain else {}

    async def start(self) -> None:
        if self._spec.proxy:
            await self.turn_on(self._spec.proxy)

    async def turn_on(self, proxy: EgressProxy) -> None:
        await self._open(proxy)
        self._proxy, self.mode = proxy, "ask"

    async def update(self) -> None:
        if self._proxy:
            await self._open(self._proxy)

    async def prepare(self, request: RunRequest) -> None:
        """Before a command. The sandbox may have been replaced, and other hosts allowed."""
        await self.update()
        if self._proxy and not request.read_only:
            with suppress(SandboxError):
                await self._senders.forget_ended(self._backend.processes)

    def begin(self, tag: int, request: RunRequest) -> dict[str, str]:
        """Returns the command's proxy variables."""
        self._senders.begin(tag, request)
        return proxy_variables(request.proxy_credential, self._spec.allowed_hosts) if self._proxy else {}

    async def check(self) -> None:
        (await self._new_socket(LOOPBACK[0])).close()

    async def connect(self, port: int) -> Streams:
        for address in LOOPBACK:
            # Cockpit's own listeners lead out, and a connection must not come in only to leave by them.
            if self._plain and (port == PROXY_PORT or self._plain.listens_at((address, port))):
                continue
            with suppress(OSError):
                return await _connect(await self._new_socket(address), address, port)
        raise ConnectionRefusedError

    async def ports(self, pids: Collection[int] | None = None) -> tuple[int, ...]:
        if pids is None:
            pids = [process.pid for process in await self._backend.processes()]
        own = {self._proxy_inode, *(self._plain.inodes if self._plain else ())}
        found = await self._backend.listeners(pids) if pids else []
        own |= self._plain.inodes if self._plain else set()
        return tuple(sorted(ports_at(listener for listener in found if listener.inode not in own)))

    async def close(self) -> None:
        async with self._opening:
            self._proxy = None
            if self._plain:
                await self._plain.close()
            self._namespace.close()

    async def _open(self, proxy: EgressProxy) -> None:
        async with self._opening:
            if not self._plain or self._opened_in is not self._backend.network_id:
                opened_in = self._backend.network_id
                if self._plain:
                    await self._plain.close()
                await self._serve(proxy)
                self._plain = PlainTcp(self._namespace, proxy, self._senders, self._listener)
                self._opened_in = opened_in
                await self._plain.start()
            await self._plain.update()

    async def _serve(self, proxy: EgressProxy) -> None:
        try:
            listener = await self._namespace.listen((LOOPBACK[0], PROXY_PORT))
        except OSError as error:
            raise SandboxError(
                f"The proxy cannot listen on the sandbox's port {PROXY_PORT}: {describe(error)}."
            ) from error
        self._proxy_inode = os.fstat(listener.fileno()).st_ino
        await proxy.serve(listener, self.connect)

    async def _new_socket(self, address: str) -> socket.socket:
        if self.is_the_machines:
            return socket.socket(family_of(address))
        return await self._namespace.new_socket(address)


async def _connect(client: socket.socket, address: str, port: int) -> Streams:
    try:
        client.setblocking(False)
        await asyncio.get_running_loop().sock_connect(client, (address, port))
        return await asyncio.open_connection(sock=client)
    except BaseException:
        client.close()
        raise
