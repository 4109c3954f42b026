"""Moves one request, one tunnel or one plain connection between a client and a server.

Plain HTTP is parsed and written out anew, so nothing that follows a request's end reaches the server:
neither a second request nor the credential in it.
"""

import asyncio
import re
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import h11

from cockpit.workspace.sandbox.proxy.hosts import authority, split_authority
from cockpit.workspace.sandbox.proxy.routes import Hop, Refusal, Streams

CHUNK = 64 * 1024
READ_AHEAD = 1024 * 1024
LINGER_SECONDS = 30
HALF_CLOSED_SECONDS = 600
_URL = re.compile(r"http://(?:[^/?#@]*@)?(?P<authority>[^/?#]+)(?P<path>[^#]*)", re.IGNORECASE)
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"upgrade", b"host"}


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    path: str | None
    """None for a tunnel."""

    @classmethod
    def of(cls, request: h11.Request) -> "Target":
        text = request.target.decode("latin-1")
        try:
            if request.method == b"CONNECT":
                host, port = split_authority(text)
                return cls(host, port or 443, None)
            if url := _URL.fullmatch(text):
                host, port = split_authority(url["authority"])
                return cls(host, port or 80, "/" + url["path"].removeprefix("/"))
        except ValueError:
            raise Refusal(400, "the host or the port is not valid") from None
        raise Refusal(400, "this proxy takes only http:// URLs and CONNECT")

    def __str__(self) -> str:
        return authority(self.host, self.port)


class _Unheard(OSError):
    """A write failed, as against a read."""


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _Unheard(*error.args) from error


class Peer:
    """One end of a relay, with the bytes that have gone each way."""

    def __init__(self, streams: Streams, *, is_command: bool) -> None:
        self._reader, self._writer = streams
        self.http = h11.Connection(h11.SERVER if is_command else h11.CLIENT)
        self.sent = 0
        self.received = 0

    async def read(self) -> bytes:
        data = await self._reader.read(CHUNK)
        self.received += len(data)
        return data

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        self.sent += len(data)
        await self._writer.drain()

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        return event

    async def send(self, event: h11.Event) -> None:
        await self.write(self.http.send(event) or b"")

    async def gone(self) -> None:
        """Returns when the peer hangs up. What it sends meanwhile is kept, up to a limit."""
        while len(self.http.trailing_data[0]) < READ_AHEAD:
            if not (data := await self.read()):
                return
            self.http.receive_data(data)
        await asyncio.Event().wait()

    async def pour_into(self, other: "Peer") -> None:
        data = self.http.trailing_data[0] or await self.read()
        while data:
            with _writing():
                await other.write(data)
            data = await self.read()
        with _writing():
            other._writer.write_eof()

    async def refuse(self, status: int, text: str, *, head_only: bool = False) -> None:
        """The reason is in the status line too, as a client shows nothing else of a failed CONNECT."""
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        line = " ".join(text.split())
        body = f"{line}\n".encode(errors="replace")
        headers = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
        challenge = ("Proxy-Authenticate", 'Basic realm="cockpit"')
        headers.append(challenge if status == 407 else ("Connection", "close"))
        reason = re.sub(r"[^ -~]", "?", f"{HTTPStatus(status).phrase}: {line[:400]}")
        await self.send(h11.Response(status_code=status, reason=reason, headers=headers))
        if not head_only:
            await self.send(h11.Data(data=body))
        await self.send(h11.EndOfMessage())

    def close(self, *, abort: bool = False) -> None:
        if abort:
            self._writer.transport.abort()
        self._writer.close()


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Runs these until one ends. The others are cancelled, and have ended too when this returns."""
    tasks = [asyncio.create_task(item) for item in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()


async def pass_hop(server: Peer, target: Target, hop: Hop | None) -> None:
    """Has the user's proxy, if that is what `server` is, open a tunnel to the target."""
    if hop:
        headers = [(b"Host", str(target).encode()), *_login(hop)]
        await server.send(h11.Request(method="CONNECT", target=str(target), headers=headers))
        await server.send(h11.EndOfMessage())
        while not isinstance(answer := await server.next_event(), h11.Response):
            if not isinstance(answer, h11.InformationalResponse):
                raise Refusal(502, "the upstream proxy did not answer")
        if answer.status_code >= 300:
            raise Refusal(502, f"the upstream proxy answered {answer.status_code}")


async def tunnel(command: Peer, server: Peer, target: Target, hop: Hop | None) -> None:
    await pass_hop(server, target, hop)
    await command.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
    await first_of(server.pour_into(command), _pour_outward(command, server))


async def splice(client: Peer, server: Peer) -> None:
    """Either may close its sending half and go on listening."""
    halves = asyncio.Barrier(2)

    async def pour(source: Peer, target: Peer) -> None:
        # What the target sent before it stopped listening, such as the reason, must still arrive.
        with suppress(_Unheard):
            await source.pour_into(target)
        await first_of(halves.wait(), _silence(target, HALF_CLOSED_SECONDS))

    await first_of(pour(client, server), pour(server, client))


async def _pour_outward(command: Peer, server: Peer) -> None:
    with suppress(OSError):
        await command.pour_into(server)
    await _silence(server, LINGER_SECONDS)


async def _silence(peer: Peer, seconds: float) -> None:
    """The other end is gone, or closed only its sending half and awaits the answer. Silence tells which."""
    heard = -1
    while heard != peer.received:
        heard = peer.received
        await asyncio.sleep(seconds)


async def forward(command: Peer, server: Peer, request: h11.Request, target: Target, hop: Hop | None) -> None:
    # The Host header comes from the URL, so that it cannot name another site on the same server.
    host = str(target).removesuffix(":80")
    headers = [(b"Host", host.encode()), *_end_to_end(request), *_login(hop)]
    path = f"http://{host}{target.path}" if hop else f"{target.path}"
    await server.send(h11.Request(method=request.method, target=path, headers=headers))
    await first_of(_pass_response(server, command), _pass_request_body(command, server))


async def _pass_request_body(command: Peer, server: Peer) -> None:
    while isinstance(event := await command.next_event(), h11.Data):
        await server.send(event)
    await server.send(h11.EndOfMessage())
    await command.gone()


async def _pass_response(server: Peer, command: Peer) -> None:
    while True:
        match await server.next_event():
            case h11.InformationalResponse(status_code=status):
                await command.send(h11.InformationalResponse(status_code=status, headers=[]))
            case h11.Response(status_code=407):
                raise Refusal(502, "the upstream proxy answered 407")
            case h11.Response(status_code=status, reason=reason) as response:
                await command.send(
                    h11.Response(status_code=status, reason=reason, headers=_end_to_end(response))
                )
            case h11.Data() as data:
                await command.send(data)
            case _:
                return await command.send(h11.EndOfMessage())


def _end_to_end(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    dropped = _HOP_BY_HOP | ({b"content-length"} if chunked else set())
    kept = [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]
    return [*kept, (b"Connection", b"close")]


def _login(hop: Hop | None) -> list[tuple[bytes, bytes]]:
    return [(b"Proxy-Authorization", hop.authorization.encode())] if hop and hop.authorization else []
