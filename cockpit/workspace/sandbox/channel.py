"""The three standard streams of a process in a sandbox, however they travel."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from cockpit.workspace.sandbox.base import Sink

CHUNK = 256 * 1024


class Channel(Protocol):
    def send(self, data: bytes) -> None:
        """Queues bytes for stdin. They are dropped if the process is gone."""

    async def pump(self, stdout: Sink, stderr: Sink) -> None:
        """Feeds the sinks until both streams end. Each sink's last call is with `b""`."""

    def close(self) -> None: ...


class PipeChannel:
    def __init__(self, stdin: int, stdout: int, stderr: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._stdin, self._stdout, self._stderr = self._open = [stdin, stdout, stderr]
        self._unsent = memoryview(b"")
        for descriptor in self._open:
            os.set_blocking(descriptor, False)

    def send(self, data: bytes) -> None:
        if self._open:
            self._unsent = memoryview(bytes(self._unsent) + data)
            self._write()

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin, self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if self._unsent:
            self._loop.add_writer(self._stdin, self._write)
        else:
            self._loop.remove_writer(self._stdin)

    async def pump(self, stdout: Sink, stderr: Sink) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._drain(self._stdout, stdout))
            group.create_task(self._drain(self._stderr, stderr))

    async def _drain(self, descriptor: int, sink: Sink) -> None:
        data = None
        while data != b"":
            await readable(descriptor)
            data = os.read(descriptor, CHUNK)
            await sink(data)

    def close(self) -> None:
        if self._open:
            self._loop.remove_writer(self._stdin)
        while self._open:
            os.close(self._open.pop())


@contextmanager
def pipes() -> Iterator[tuple[PipeChannel, tuple[int, int, int]]]:
    """A channel, and the far ends to hand to a process before the context ends."""
    stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
    channel = PipeChannel(stdin[1], stdout[0], stderr[0])
    far_ends = (stdin[0], stdout[1], stderr[1])
    try:
        yield channel, far_ends
    except BaseException:
        channel.close()
        raise
    finally:
        for descriptor in far_ends:
            os.close(descriptor)


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
