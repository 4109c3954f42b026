"""A running container whose main process answers Cockpit on stdin, and ends when that is closed."""

import asyncio
import socket
import struct
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import docker

from cockpit.system.tasks import to_the_end, within
from cockpit.workspace.sandbox.base import SandboxError, Sink
from cockpit.workspace.sandbox.channel import CHUNK
from cockpit.workspace.sandbox.docker.engine import Engine, remove_container, take_socket

_HEADER = struct.Struct(">B3xI")
_STDOUT = 1
_ANSWER_SECONDS = 10


class DockerChannel:
    """A process's streams as Docker carries them: one socket, with stdout and stderr in labelled frames."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def on(cls, connection: socket.socket) -> "DockerChannel":
        return cls(*await asyncio.open_connection(sock=connection, limit=CHUNK))

    @property
    def is_open(self) -> bool:
        return not self._writer.is_closing()

    def send(self, data: bytes) -> None:
        if self.is_open:
            self._writer.write(data)

    async def pump(self, stdout: Sink, stderr: Sink) -> None:
        held = b""
        with suppress(OSError):
            while data := await self._reader.read(CHUNK):
                out, err, held = _split(held + data)
                if out:
                    await stdout(out)
                if err:
                    await stderr(err)
                # A reader with bytes in hand never yields, and a flood would starve the loop.
                await asyncio.sleep(0)
        await stdout(b"")
        await stderr(b"")

    def close(self) -> None:
        self._writer.transport.abort()


def _split(data: bytes) -> tuple[bytes, bytes, bytes]:
    """The whole frames of stdout, those of stderr, and the rest."""
    out: list[bytes] = []
    err: list[bytes] = []
    at = 0
    while at + _HEADER.size <= len(data):
        stream, length = _HEADER.unpack_from(data, at)
        if (end := at + _HEADER.size + length) > len(data):
            break
        (out if stream == _STDOUT else err).append(data[at + _HEADER.size : end])
        at = end
    return b"".join(out), b"".join(err), data[at:]


class Container:
    def __init__(self, engine: Engine, identifier: str, channel: DockerChannel) -> None:
        self.id = identifier
        self.dismissed = False
        """Cockpit is ending it, so its death is no news."""
        self._engine = engine
        self._channel = channel
        self._asked: deque[asyncio.Future[list[bytes]]] = deque()
        self._executing: set[DockerChannel] = set()
        self._fields: list[bytes] = []
        self._held = self._complaint = b""
        self._listening = asyncio.create_task(channel.pump(self._hear, self._overhear))
        self._listening.add_done_callback(self._hang_up)

    @classmethod
    async def start(cls, engine: Engine, recipe: Mapping[str, Any]) -> "Container":
        def start(api: docker.APIClient) -> tuple[str, socket.socket]:
            identifier = api.create_container(**recipe)["Id"]
            try:
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                with take_socket(api.attach_socket(identifier, streams)) as connection:
                    api.start(identifier)
                    return identifier, connection.dup()
            except BaseException:
                with suppress(Exception):
                    remove_container(api, identifier)
                raise

        identifier, connection = await engine.call("start a container", start)
        return cls(engine, identifier, await DockerChannel.on(connection))

    @property
    def alive(self) -> bool:
        return not self._listening.done()

    async def ask(self, request: str) -> list[bytes]:
        if not self.alive:
            raise self._gone()
        answer: asyncio.Future[list[bytes]] = asyncio.get_running_loop().create_future()
        self._asked.append(answer)
        self._channel.send(f"{request}\n".encode())
        try:
            return await within(_ANSWER_SECONDS, answer)
        except TimeoutError as error:
            raise SandboxError("The sandbox's container does not answer.") from error

    async def execute(self, argv: Sequence[str], *, user: str, variables: Mapping[str, str]) -> DockerChannel:
        """The program must print nothing before it is sent something: the SDK could swallow that."""

        def execute(api: docker.APIClient) -> socket.socket:
            made = api.exec_create(self.id, list(argv), stdin=True, user=user, environment=dict(variables))
            return take_socket(api.exec_start(made["Id"], socket=True))

        async def connect() -> DockerChannel:
            channel = await DockerChannel.on(await self._engine.call("start a shell", execute))
            self._executing = {channel, *(other for other in self._executing if other.is_open)}
            return channel

        return await to_the_end(connect(), cancel_wins=True)

    async def remove(self) -> None:
        self.dismissed = True
        await self._engine.remove(self.id)
        self._listening.cancel()
        await asyncio.wait([self._listening])

    async def _hear(self, data: bytes) -> None:
        *fields, self._held = (self._held + data).split(b"\0")
        for field in fields:
            if field != b"end":
                self._fields.append(field[1:])
                continue
            if self._asked and not (answer := self._asked.popleft()).done():
                answer.set_result(self._fields)
            self._fields = []

    async def _overhear(self, data: bytes) -> None:
        self._complaint = (self._complaint + data)[-300:]

    def _hang_up(self, _: object) -> None:
        # The engine can leave an exec's stream open after its container has died.
        for channel in (self._channel, *self._executing):
            channel.close()
        for answer in self._asked:
            if not answer.done():
                answer.set_exception(self._gone())

    def _gone(self) -> SandboxError:
        said = " ".join(self._complaint.decode(errors="replace").split())
        return SandboxError(f"The sandbox's container has ended{': ' if said else '.'}{said}")
