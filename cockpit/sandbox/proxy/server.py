"""The proxy on its unix socket: who is asking, whether they may, and the account of what went through.

A connection carries one request or one tunnel, so each is decided for itself. A name is not even
resolved before it is permitted, as a look-up is already a message to the outside.
"""

import asyncio
import base64
import hmac
import os
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import h11

from cockpit.protocol.errors import CockpitError
from cockpit.sandbox.proxy.relay import Peer, Target, first_of, forward, tunnel
from cockpit.sandbox.proxy.routes import Connector, Refusal, Resolver, Router, Upstream, describe, resolve

REQUEST_SECONDS = 60
# A sandbox must not be able to use up Cockpit's own file descriptors.
MOST_CONNECTIONS = 200
LONGEST_SOCKET_PATH = 103
NO_CREDENTIAL = "this command has no network access, as it ran as a read or without the proxy variables"


@dataclass(frozen=True)
class Permit:
    id: int
    allowed: bool
    reason: str = ""


class Gate(Protocol):
    async def request(self, n: int, host: str, port: int) -> Permit:
        """May wait long for a person. It is cancelled if command `n` hangs up."""

    def allows_address(self, address: str, port: int) -> bool:
        """Whether this loopback, private or link-local address was allowed as such."""

    def closed(self, id: int, sent: int, received: int, error: str) -> None:
        """Exactly once for each permit that allowed, also if the address rules then refused it."""

    def refused(self, host: str, port: int, reason: str) -> None:
        """A request came with no valid credential."""


class EgressProxy:
    def __init__(
        self,
        socket_path: Path,
        gate: Gate,
        *,
        resolver: Resolver = resolve,
        connector: Connector = asyncio.open_connection,
        upstream: Upstream | None = None,
    ) -> None:
        self._path = socket_path
        self._gate = gate
        self._router = Router(
            resolver, connector, upstream or Upstream.from_environment(), gate.allows_address
        )
        self._secret = secrets.token_bytes(32)
        self._server: asyncio.Server | None = None
        self._connections: set[asyncio.Task[None]] = set()

    def credential(self, n: int) -> str:
        return f"{n}:{hmac.digest(self._secret, str(n).encode(), 'sha256')[:16].hex()}"

    async def start(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.unlink(missing_ok=True)
            _bind(listener, self._path)
            # A container's user may be mapped to another id. The credential is what guards the socket.
            self._path.chmod(0o666)
        except OSError as error:
            listener.close()
            raise CockpitError(
                f"The network proxy cannot listen on {self._path}: {describe(error)}. "
                "Mend that, or use `--network off`."
            ) from None
        self._server = await asyncio.start_unix_server(self._accept, sock=listener, backlog=MOST_CONNECTIONS)

    async def close(self) -> None:
        if self._server is None:
            return
        self._server.close()
        self._server = None
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
        self._path.unlink(missing_ok=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._server is None or len(self._connections) >= MOST_CONNECTIONS:
            return writer.close()
        command = Peer((reader, writer), is_command=True)
        task = asyncio.create_task(self._serve(command))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: command.close(abort=task.cancelled()))

    async def _serve(self, command: Peer) -> None:
        target, head_only = None, False
        with suppress(OSError, h11.ProtocolError):
            try:
                if not (asking := await self._authenticate(command)):
                    return
                n, request, target = asking
                head_only = request.method == b"HEAD"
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
                        self._gate.refused(challenged.host, challenged.port, NO_CREDENTIAL)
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
                self._gate.refused(challenged.host, challenged.port, NO_CREDENTIAL)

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

    async def _carry(self, command: Peer, n: int, request: h11.Request, target: Target) -> None:
        permit: Permit | None = None
        server: Peer | None = None
        error = "the session ended"

        async def ask() -> None:
            nonlocal permit
            permit = await self._gate.request(n, target.host, target.port)

        try:
            await first_of(ask(), command.gone())
            if permit is None:
                return
            if not permit.allowed:
                raise Refusal(403, permit.reason or "it is not allowed")
            streams, hop = await self._router.open(target.host, target.port, tunnel=target.path is None)
            server = Peer(streams, is_command=False)
            if target.path is None:
                await command.next_event()
                await tunnel(command, server, target, hop)
            else:
                await forward(command, server, request, target, hop)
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
                self._gate.closed(
                    permit.id, server.sent if server else 0, server.received if server else 0, error
                )


def _bind(listener: socket.socket, path: Path) -> None:
    if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH:
        return listener.bind(str(path))
    # A deep data folder does not fit in a socket's address, but its descriptor's name does.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
