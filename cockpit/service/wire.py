"""`Client` over a pair of byte streams: a line of JSON for each frame.

The server speaks first, with `Hello`. A request's id comes back with each of its replies. A stream sends
only a few replies ahead of its reader's `More`, so neither side holds much for a reader that has stopped.
"""

import asyncio
import itertools
import os
import re
import socket
import traceback
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import cache
from typing import Any, TypeVar, cast, get_args

import msgspec

from cockpit import __version__
from cockpit.protocol.client import Client
from cockpit.protocol.encoding import encode
from cockpit.protocol.errors import CockpitError, ConnectionLost, UsageError, WorkspaceBusy
from cockpit.protocol.events import snake_case
from cockpit.protocol.requests import Call, Request, Stream

T = TypeVar("T")

PROTOCOL = 1
"""Goes up when two versions could no longer understand each other."""
LARGEST_REQUEST = 16 * 1024**2
_LARGEST_REPLY = 512 * 1024**2
_MOST_REQUESTS = 1000
_REPLIES_AHEAD = 32
_ERRORS = {kind.__name__: kind for kind in (UsageError, WorkspaceBusy, ConnectionLost)}
_HELLO = re.compile(rb'{"type":"hello","protocol":.*\n')
_MOST_CHATTER = 1024**2


class _Frame(msgspec.Struct, frozen=True, tag=snake_case):
    pass


class Hello(_Frame, frozen=True):
    protocol: int
    version: str
    pid: int
    host: str = ""
    refusal: str = ""


class Ask(_Frame, frozen=True):
    id: int
    request: msgspec.Raw


class More(_Frame, frozen=True):
    id: int


class Cancel(_Frame, frozen=True):
    id: int


class Reply(_Frame, frozen=True):
    id: int
    value: msgspec.Raw


class End(_Frame, frozen=True):
    """Of a stream."""

    id: int


class Failure(_Frame, frozen=True):
    id: int
    """0 for a frame that could not be read."""
    message: str
    kind: str = ""


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def _send(writer: asyncio.StreamWriter, frame: _Frame) -> None:
    if not writer.is_closing():
        writer.write(encode(frame) + b"\n")


def _hello(refusal: str = "") -> Hello:
    return Hello(PROTOCOL, __version__, os.getpid(), os.uname().nodename, refusal)


def refuse(writer: asyncio.StreamWriter, why: str) -> None:
    _send(writer, _hello(why))
    writer.close()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, client: Client) -> None:
    """Until the other side hangs up. What it has asked for is still carried out."""
    server = _Server(writer, client)
    _send(writer, _hello())
    try:
        with suppress(OSError):
            while line := await reader.readline():
                server.take(line)
                await writer.drain()
    except ValueError:
        _send(writer, Failure(0, f"A request may have at most {LARGEST_REQUEST >> 20} MB."))
    finally:
        await server.finish()
        writer.close()


class _Server:
    def __init__(self, writer: asyncio.StreamWriter, client: Client) -> None:
        self._writer = writer
        self._client = client
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._room: dict[int, asyncio.Semaphore] = {}
        """For each stream."""

    def take(self, line: bytes) -> None:
        id = 0
        try:
            frame = _decoder(Ask | More | Cancel).decode(line)
            id = frame.id
            if isinstance(frame, Ask):
                self._start(id, _decoder(Request).decode(frame.request))
            elif id in self._room:
                self._room[id].release() if isinstance(frame, More) else self._tasks[id].cancel()
        except (ValueError, RecursionError) as error:
            _send(self._writer, Failure(id, f"Cockpit {__version__} cannot take that request: {error}."))

    async def finish(self) -> None:
        for id in self._room:
            self._tasks[id].cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values())

    def _start(self, id: int, request: Request) -> None:
        if id in self._tasks or len(self._tasks) >= _MOST_REQUESTS:
            raise ValueError("its id is in use, or too many are under way")
        if isinstance(request, Stream):
            self._room[id] = asyncio.Semaphore(_REPLIES_AHEAD)
        self._tasks[id] = task = asyncio.create_task(self._answer(id, request))
        task.add_done_callback(lambda _: (self._tasks.pop(id), self._room.pop(id, None)))

    async def _answer(self, id: int, request: Call[Any] | Stream[Any]) -> None:
        try:
            if isinstance(request, Call):
                return await self._reply(id, await self._client.call(request))
            async with aclosing(self._client.stream(request)) as replies:
                async for reply in replies:
                    await self._room[id].acquire()
                    await self._reply(id, reply)
            _send(self._writer, End(id))
        except CockpitError as error:
            kind = next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), "")
            _send(self._writer, Failure(id, str(error), kind))
        except Exception as error:
            traceback.print_exc()
            _send(self._writer, Failure(id, f"Cockpit's service has a fault: {error!r}."))

    async def _reply(self, id: int, value: object) -> None:
        _send(self._writer, Reply(id, msgspec.Raw(encode(value))))
        with suppress(OSError):
            await self._writer.drain()


class RemoteClient:
    who = ""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, name: str, host: str
    ) -> None:
        self.host = host
        self._writer = writer
        self._why_lost = f"The connection to {name} was lost."
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Queue[Reply | End | Failure]] = {}
        self._reading = asyncio.create_task(self._read(reader))

    @classmethod
    async def open(cls, connection: socket.socket, name: str) -> "RemoteClient":
        """Passes over whatever comes before the greeting, such as a login's banner."""
        reader, writer = await asyncio.open_connection(sock=connection, limit=_LARGEST_REPLY)
        try:
            heard = b""
            # In pieces, as chatter need not have lines. Nothing follows the greeting unasked.
            while not (greeting := _HELLO.search(heard)):
                if len(heard) > _MOST_CHATTER:
                    raise CockpitError(f"{name} prints and prints, but not Cockpit's greeting.")
                if not (more := await reader.read(1 << 16)):
                    raise ConnectionLost(f"There is no answer from {name}.")
                heard += more
            hello = _decoder(Hello).decode(greeting[0])
            if hello.refusal:
                raise CockpitError(hello.refusal)
            if hello.protocol != PROTOCOL:
                raise CockpitError(
                    f"This Cockpit, {__version__}, cannot talk to {name}, which is Cockpit {hello.version}. "
                    f"Use that version, or end its process, {hello.pid}, and resume its sessions."
                )
        except BaseException as error:
            writer.close()
            if isinstance(error, OSError | ValueError):
                raise ConnectionLost(f"There is no sensible answer from {name}: {error}.") from error
            raise
        return cls(reader, writer, name, hello.host)

    @property
    def is_open(self) -> bool:
        return not self._reading.done()

    async def stays_open(self, seconds: float) -> bool:
        await asyncio.wait([self._reading], timeout=seconds)
        return self.is_open

    async def call(self, request: Call[T]) -> T:
        id = self._ask(request)
        try:
            return cast(T, self._value(await self._replies[id].get(), request))
        finally:
            del self._replies[id]

    async def stream(self, request: Stream[T]) -> AsyncGenerator[T, None]:
        id = self._ask(request)
        try:
            while not isinstance(frame := await self._replies[id].get(), End):
                yield self._value(frame, request)
                _send(self._writer, More(id))
        finally:
            del self._replies[id]
            _send(self._writer, Cancel(id))

    async def close(self) -> None:
        self._reading.cancel()
        await asyncio.wait([self._reading])
        self._writer.close()

    def _ask(self, request: object) -> int:
        if not self.is_open:
            raise ConnectionLost(self._why_lost)
        if len(encoded := encode(request)) > LARGEST_REQUEST - 100:
            raise UsageError(f"That is more than the {LARGEST_REQUEST >> 20} MB that can be sent at once.")
        self._replies[id := next(self._ids)] = asyncio.Queue()
        _send(self._writer, Ask(id, msgspec.Raw(encoded)))
        return id

    def _value(self, frame: Reply | End | Failure, request: Any) -> Any:
        if isinstance(frame, Failure):
            raise _ERRORS.get(frame.kind, CockpitError)(frame.message)
        (kind,) = get_args(type(request).__orig_bases__[-1])
        try:
            return _decoder(kind).decode(cast(Reply, frame).value)
        except (ValueError, AttributeError) as error:
            raise CockpitError(f"The reply cannot be read: {error}. Use one version of Cockpit.") from None

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(OSError, ValueError, RecursionError):
                while line := await reader.readline():
                    frame = _decoder(Reply | End | Failure).decode(line)
                    if frame.id in self._replies:
                        self._replies[frame.id].put_nowait(frame)
        finally:
            self._writer.close()
            for id, replies in self._replies.items():
                replies.put_nowait(Failure(id, self._why_lost, ConnectionLost.__name__))
