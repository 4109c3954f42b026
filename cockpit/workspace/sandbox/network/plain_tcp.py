"""For clients that know no proxy: listens in the sandbox wherever they would look for a reachable host.

That is at the address itself, or for a name at the address that stands in for it. Only the host's
reachable ports are listened on, so the kernel refuses all others.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from ipaddress import IPv4Address, ip_address

from cockpit.system.processes import Process
from cockpit.system.tasks import Chores
from cockpit.workspace.sandbox.base import RunRequest, SandboxError, SandboxListener
from cockpit.workspace.sandbox.network.names import Answer, serve_names
from cockpit.workspace.sandbox.network.namespace import Namespace
from cockpit.workspace.sandbox.network.tcp_table import SocketAddress
from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK, HostRules, authority, is_address
from cockpit.workspace.sandbox.proxy.routes import describe
from cockpit.workspace.sandbox.proxy.server import EgressProxy

USUAL_PORTS = (22, 80, 443)
"""For a host that has no port. Each listener keeps a server in the sandbox from that port, so few."""
_STAND_INS = IPv4Address("127.77.0.1")
# A wildcard allows any number of names, and each takes descriptors of Cockpit's.
_MOST_NAMES, _MOST_NAMES_AT_ONCE = 60_000, 50


class Senders:
    """Finds the command behind a connection that carries no credential, by the tag of its process."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._commands: dict[int, int] = {}
        """The number, by tag, of each command that may use the network."""
        self._barred: set[int] = set()
        """The tags of the others, while they may have a process."""
        self._latest: int | None = None

    def begin(self, tag: int, request: RunRequest) -> None:
        if request.read_only or request.pristine or not request.n:
            self._barred.add(tag)
        else:
            self._commands[tag] = self._latest = request.n

    async def forget_ended(self, processes: Callable[[], Awaitable[Sequence[Process]]]) -> None:
        if before := set(self._barred):
            self._barred -= before - {process.tag for process in await processes()}

    def finder(self, client: SocketAddress, server: SocketAddress) -> Callable[[], Awaitable[int | None]]:
        """Call it as the connection arrives. The finder gives None for what must get no network."""
        # `echo x >/dev/tcp/...` has closed its socket before anyone can look.
        presumed = None if self._barred else self._latest

        async def find() -> int | None:
            try:
                found, tag = await self._namespace.holder(client, server)
            except (OSError, SandboxError):
                return None
            return self._commands.get(tag or 0) if found else presumed

        return find


def listened_on(rules: HostRules, host: str) -> set[int]:
    """A port of the loopback is taken only if it is named, since the sandbox's own servers are there."""
    on_loopback = host == "localhost" or (is_address(host) and ip_address(host).is_loopback)
    usual = () if on_loopback else USUAL_PORTS
    return {port for given in rules.ports(host) for port in ((given,) if given else usual)}


class PlainTcp:
    """For one life of the sandbox."""

    def __init__(
        self, namespace: Namespace, proxy: EgressProxy, senders: Senders, listener: SandboxListener
    ) -> None:
        self.names: dict[str, str] = {}
        """By the address that stands in for each."""
        self._namespace = namespace
        self._proxy = proxy
        self._senders = senders
        self._listener = listener
        self._stand_ins: dict[str, str] = {}
        """By name, the latest looked up last."""
        self._hosts: dict[SocketAddress, str] = {}
        self._servers: dict[SocketAddress, asyncio.Server] = {}
        self._routed: set[str] = set()
        self._said: set[str] = set()
        self._updating = asyncio.Lock()
        self._chores = Chores()

    @property
    def inodes(self) -> set[int]:
        return {os.fstat(server.sockets[0].fileno()).st_ino for server in self._servers.values()}

    def listens_at(self, at: SocketAddress) -> bool:
        return at in self._servers

    async def start(self) -> None:
        try:
            listener = await self._namespace.listen(("127.0.0.1", 53), socket.SOCK_DGRAM)
        except OSError as error:
            self._say(f"Programs that ignore the proxy cannot look up names: port 53: {describe(error)}.")
        else:
            self._chores.start(serve_names(listener, self._answer))

    async def update(self) -> None:
        async with self._updating:
            self._hosts = self._wanted(await self._proxy.gate.reachable())
            for at in self._servers.keys() - self._hosts.keys():
                self._servers.pop(at).close()
            for at in self._hosts.keys() - self._servers.keys():
                await self._listen(at)

    async def close(self) -> None:
        await self._chores.cancel()
        while self._servers:
            self._servers.popitem()[1].close()

    def _wanted(self, rules: HostRules) -> dict[SocketAddress, str]:
        recent = list(self._stand_ins.items())[-_MOST_NAMES_AT_ONCE:]
        hosts = [(host, host) for host in rules.addresses if not ip_address(host).is_unspecified]
        # A client settles for the first address that takes its connection, so both must lead to either.
        hosts += [("localhost", address) for address in LOOPBACK]
        return {
            (address, port): host for host, address in (*hosts, *recent) for port in listened_on(rules, host)
        }

    async def _listen(self, at: SocketAddress) -> None:
        address = at[0]
        try:
            if not ip_address(address).is_loopback and address not in self._routed:
                self._routed.add(address)
                await self._namespace.route(address)
            listener = await self._namespace.listen(at)
        except (OSError, SandboxError) as error:
            why = describe(error) if isinstance(error, OSError) else str(error).rstrip(".")
            self._say(
                f"Programs that ignore the proxy cannot reach {self._words(at)}: in the sandbox, {why}."
            )
        else:
            accept = partial(self._accept, at)
            self._servers[at] = await asyncio.start_server(accept, sock=listener, backlog=socket.SOMAXCONN)

    def _accept(self, at: SocketAddress, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = writer.get_extra_info("peername")
        if not client or at not in self._hosts:
            return writer.close()
        sender = self._senders.finder(client[:2], at)
        self._proxy.take_plain((reader, writer), self._hosts[at], at[1], sender)

    async def _answer(self, name: str) -> Answer:
        if not name or is_address(name) or not (ports := (await self._proxy.gate.reachable()).ports(name)):
            return "unknown"
        if name not in self._stand_ins and len(self.names) >= _MOST_NAMES:
            return "failed"
        address = self._stand_ins.pop(name, None) or str(_STAND_INS + len(self.names))
        self._stand_ins[name], self.names[address] = address, name
        await self.update()
        # Where a server of the sandbox's own has the port, the client would take it for that host.
        reached = None in ports or any((address, port) in self._servers for port in ports)
        return IPv4Address(address) if reached else "failed"

    def _words(self, at: SocketAddress) -> str:
        return authority(self._hosts[at], at[1])

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._listener.noticed(text, "warning")
