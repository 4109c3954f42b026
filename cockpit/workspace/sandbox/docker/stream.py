"""A process's streams as Docker carries them: one socket, with stdout and stderr in labelled frames."""

import asyncio
import socket
import struct
from contextlib import suppress

from cockpit.workspace.sandbox.base import Sink
from cockpit.workspace.sandbox.channel import CHUNK

_HEADER = struct.Struct(">B3xI")
_STDOUT = 1


class DockerChannel:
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
