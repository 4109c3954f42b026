"""The proxy: who is asking, whether they may, and the account of what went through.

A connection carries one request or one tunnel, so each is decided for itself. A name is not even
resolved before it is permitted, as a look-up is already a message to the outside.
"""

import asyncio
import base64
import hmac
import secrets
import socket
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import h11

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK, HostRules
from cockpit.workspace.sandbox.proxy.relay import Peer, Target, first_of, forward, pass_hop, splice, tunnel
from cockpit.workspace.sandbox.proxy.routes import (
    Connector,
    Hop,
    Refusal,
    Resolver,
    Router,
    Streams,
    Upstream,
    describe,
    resolve,
)

REQUEST_SECONDS = 60
# A sandbox must not be able to use up Cockpit's own file descriptors.
MOST_CONNECTIONS = 200
SETTLE_SECONDS = 1
SENDER_SECONDS = 20
NO_CREDENTIAL = "this command has no network access, as it ran as a read or without the proxy variables"
NO_COMMAND = "it came from a read, or from a process whose command is not known"

Sender = Callable[[], Awaitable[int | None]]
"""Finds the number of the command that made a connection. None if it may not use the network."""
Inside = Callable[[int], Awaitable[Streams]]
"""Connects to a command's server on this port of the sandbox's own loopback."""


@dataclass(frozen=True)
class Permit:
    id: int
    allowed: bool
    reason: str = ""


class Gate(Protocol):
    async def request(self, n: int, host: str, port: int) -> Permit:
        """May wait long for a person. It is cancelled if command `n` hangs up."""

    def would_ask(self, n: int, host: str, port: int) -> bool: ...

    async def reachable(self) -> HostRules:
        """Where plain clients should find a listener. Each connection is still requested."""

    def allows_address(self, address: str, port: int) -> bool:
        """Whether this loopback, private or link-local address was allowed as such."""

    def closed(self, id: int, sent: int, received: int, error: str) -> None:
        """Exactly once for each permit that allowed, also if the address rules then refused it."""

    def refused(self, host: str, port: int, reason: str) -> None:
        """A request came with no valid credential, or a connection from no known command."""


class EgressProxy:
    def __init__(
        self,
        gate: Gate,
        *,
        resolver: Resolver = resolve,
        connector: Connector = asyncio.open_connection,
        upstream: Upstream | None = None,
        tunnelled: Collection[int] = (),
    ) -> None:
        """A plain connection to one of the `tunnelled` ports goes through the user's proxy all the same."""
        self.gate = gate
        self._tunnelled = tunnelled
        self._router = Router(resolver, connector, gate.allows_address)
        self._upstream = upstream or Upstream.from_environment()
        self._secret = secrets.token_bytes(32)
        self._server: asyncio.Server | None = None
        self._inside: Inside | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self._plain: set[asyncio.Task[None]] = set()
        self._finding_senders: set[asyncio.Future[int | None]] = set()

    def credential(self, n: int) -> str:
        return f"{n}:{hmac.digest(self._secret, str(n).encode(), 'sha256')[:16].hex()}"

    async def serve(self, listener: socket.socket, inside: Inside | None = None) -> None:
        """In place of the listener before, if any."""
        self._inside = inside
        if self._server:
            self._server.close()
        self._server = await asyncio.start_server(self._accept, sock=listener, backlog=MOST_CONNECTIONS)

    def take_plain(self, streams: Streams, host: str, port: int, sender: Sender) -> None:
        """Carries a connection whose client takes Cockpit for the host itself."""
        serve = partial(self._serve_plain, target=Target(host, port, None), sender=sender)
        if task := self._take(streams, serve):
            self._plain.add(task)
            task.add_done_callback(self._plain.discard)

    async def settle(self) -> None:
        """A plain client may send and exit before its connection is even decided. This waits for those."""
        if arrived := self._plain.copy():
            self._plain.clear()
            # Finding whose they are can be slow on a busy machine. The short wait is for the rest.
            await asyncio.sleep(0)
            if self._finding_senders:
                await asyncio.wait(self._finding_senders, timeout=SENDER_SECONDS)
            await asyncio.wait(arrived, timeout=SETTLE_SECONDS)

    async def close(self) -> None:
        if self._server is None:
            return
        self._server.close()
        self._server = None
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._take((reader, writer), self._serve)

    def _take(
        self, streams: Streams, serve: Callable[[Peer], Coroutine[Any, Any, None]]
    ) -> asyncio.Task[None] | None:
        command = Peer(streams, is_command=True)
        if self._server is None or len(self._connections) >= MOST_CONNECTIONS:
            command.close()
            return None
        task = asyncio.create_task(serve(command))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: command.close(abort=task.cancelled()))
        return task

    async def _serve_plain(self, command: Peer, target: Target, sender: Sender) -> None:
        self._finding_senders.add(finding := asyncio.ensure_future(sender()))
        finding.add_done_callback(self._finding_senders.discard)
        if (n := await finding) is None:
            return self.gate.refused(target.host, target.port, NO_COMMAND)
        with suppress(Refusal):
            await self._carry(command, n, None, target)

    async def _serve(self, command: Peer) -> None:
        target, head_only = None, False
        with suppress(OSError, h11.ProtocolError):
            try:
                if not (asking := await self._authenticate(command)):
                    return
                n, request, target = asking
                head_only = request.method == b"HEAD"
                if not await self._keep_inside(command, request, target):
                    await self._carry(command, n, request, target)
            except Refusal as refusal:
                text = f"Cockpit did not connect{f' to {target}' if target else ''}: {refusal}"
                await command.refuse(refusal.status, text, head_only=head_only)
            except h11.RemoteProtocolError:
                await command.refuse(400, "Cockpit did not connect: the request is not valid HTTP")

    async def _authenticate(self, command: Peer) -> tuple[int, h11.Request, Target] | None:
        """git sends its credential only when challenged, so one request without is not yet a refusal."""
        challenged: Target | None = None
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                while isinstance(request := await command.next_event(), h11.Request):
                    target = Target.of(request)
                    if (n := self._command_of(request)) is not None:
                        challenged = None if challenged == target else challenged
                        return n, request, target
                    if challenged:
                        self.gate.refused(challenged.host, challenged.port, NO_CREDENTIAL)
                    challenged = target
                    text = f"Cockpit did not connect to {target}: {NO_CREDENTIAL}"
                    await command.refuse(407, text, head_only=request.method == b"HEAD")
                    if command.http.our_state is not h11.DONE:
                        break
                    while isinstance(await command.next_event(), h11.Data):
                        pass
                    command.http.start_next_cycle()
            return None
        finally:
            if challenged:
                self.gate.refused(challenged.host, challenged.port, NO_CREDENTIAL)

    def _command_of(self, request: h11.Request) -> int | None:
        scheme, _, token = dict(request.headers).get(b"proxy-authorization", b"").partition(b" ")
        try:
            login = base64.b64decode(token)
            n = int(login.partition(b":")[0])
        except ValueError:
            return None
        return (
            n
            if scheme.lower() == b"basic" and hmac.compare_digest(login, self.credential(n).encode())
            else None
        )

    async def _keep_inside(self, command: Peer, request: h11.Request, target: Target) -> bool:
        """Allowing a database on `localhost` must not put the sandbox's own servers out of reach."""
        if not self._inside or target.host not in ("localhost", *LOOPBACK):
            return False
        try:
            server = Peer(await self._inside(target.port), is_command=False)
        except (OSError, CockpitError):
            return False
        with closing(server):
            await _relay(command, server, request, target, None)
        return True

    async def _carry(self, command: Peer, n: int, request: h11.Request | None, target: Target) -> None:
        """Without a `request` it is a plain connection, which skips the user's proxy as in a terminal."""
        permit: Permit | None = None
        server: Peer | None = None
        error = "the session ended"

        async def ask() -> None:
            nonlocal permit
            permit = await self.gate.request(n, target.host, target.port)

        try:
            # A plain client that has sent its all and hung up still expects it to arrive.
            if request or self.gate.would_ask(n, target.host, target.port):
                await first_of(ask(), command.gone())
            else:
                await ask()
            if permit is None:
                return
            if not permit.allowed:
                raise Refusal(403, permit.reason or "it is not allowed")
            by_proxy = request or target.port in self._tunnelled
            hop = self._upstream.hop(target.host, target.port, target.path is None) if by_proxy else None
            streams, hop = await self._router.open(target.host, target.port, hop)
            server = Peer(streams, is_command=False)
            await _relay(command, server, request, target, hop)
            error = ""
        except Refusal as refusal:
            error = str(refusal)
            raise
        except (OSError, h11.ProtocolError) as failure:
            error = describe(failure) if isinstance(failure, OSError) else "the HTTP was broken or cut short"
            raise Refusal(502, error) from None
        finally:
            if server:
                server.close(abort=bool(error))
            if permit and permit.allowed:
                self.gate.closed(
                    permit.id, server.sent if server else 0, server.received if server else 0, error
                )


async def _relay(
    command: Peer, server: Peer, request: h11.Request | None, target: Target, hop: Hop | None
) -> None:
    if request is None:
        await pass_hop(server, target, hop)
        await splice(command, server)
    elif target.path is None:
        await command.next_event()
        await tunnel(command, server, target, hop)
    else:
        await forward(command, server, request, target, hop)
