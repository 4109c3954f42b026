"""Other machines, through a command such as `ssh HOST` that runs `cockpit serve --stdio` there.

Cockpit opens no port and has no login of its own: that command does both.
"""

import asyncio
import os
import shlex
import socket
import threading
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import TypeVar, cast

from msgspec.structs import replace

from cockpit.protocol import requests as r
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, ConnectionLost, UsageError
from cockpit.protocol.search import Hit, resolve
from cockpit.protocol.values import SessionSummary
from cockpit.service import wire
from cockpit.system.tasks import Chores

T = TypeVar("T")

_PING_SECONDS = 10
_ANSWER_SECONDS = 30
_EXIT_SECONDS = 2


async def serve_stdio(client: Client) -> None:
    """Threads do the copying, since these streams may be pipes, files, or one and the same socket."""
    ours, theirs = socket.socketpair()

    def copy_in() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                theirs.sendall(data)
            theirs.shutdown(socket.SHUT_WR)

    def copy_out() -> None:
        with suppress(OSError), open(1, "wb", closefd=False) as output:
            while data := theirs.recv(1 << 16):
                output.write(data)
                output.flush()
        theirs.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=copy_in, daemon=True).start()
    (copying := threading.Thread(target=copy_out, daemon=True)).start()
    await wire.serve(*await asyncio.open_connection(sock=ours, limit=wire.LARGEST_REQUEST), client)
    await asyncio.to_thread(copying.join, _EXIT_SECONDS)


class ViaClient:
    """One machine. Once the connection is lost, the next `Follow` makes a new one, and all else fails."""

    who = ""

    def __init__(self, command: str) -> None:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"--via {command!r} is not a command: {error}.") from None
        if not words:
            raise UsageError('--via needs a command, such as "ssh HOST".')
        self._argv, self._name = [*words, "cockpit", "serve", "--stdio"], f"`{command}`"
        self._remote: wire.RemoteClient | None = None
        self._connecting = asyncio.Lock()
        self._chores = Chores()

    async def call(self, request: r.Call[T]) -> T:
        return await (self._remote or await self._connect()).call(request)

    async def stream(self, request: r.Stream[T]) -> AsyncGenerator[T, None]:
        remote = await self._connect()
        async with aclosing(remote.stream(request)) as replies:
            async for reply in replies:
                yield replace(reply, machine=remote.host) if isinstance(reply, r.Batch) else reply

    async def close(self) -> None:
        await self._chores.cancel()

    async def _connect(self) -> wire.RemoteClient:
        async with self._connecting:
            if not (self._remote and self._remote.is_open):
                connected: asyncio.Future[wire.RemoteClient] = asyncio.get_running_loop().create_future()
                self._chores.start(self._run(connected, is_first=self._remote is None))
                self._remote = await asyncio.shield(connected)
            return self._remote

    async def _run(self, connected: asyncio.Future[wire.RemoteClient], *, is_first: bool) -> None:
        """The life of one connection. Only the first may ask for a password: later the screen is up."""
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *self._argv,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=wire.LARGEST_REPLY,
                start_new_session=not is_first,
            )
        except OSError as error:
            return connected.set_exception(UsageError(f"Cannot run {self._name}: {error.strerror}."))
        assert process.stdin and process.stdout and process.stderr
        said = bytearray()
        hearing = asyncio.create_task(_keep_tail(process.stderr, said))
        remote, failure = None, CockpitError()
        try:
            async with asyncio.timeout(None if is_first else _ANSWER_SECONDS):
                remote = await wire.RemoteClient.open(process.stdout, process.stdin, self._name)
            connected.set_result(remote)
            # A link that has silently died must not pass for an agent that has nothing to say.
            while True:
                await asyncio.sleep(_PING_SECONDS)
                await asyncio.wait_for(remote.call(r.ListLive()), _ANSWER_SECONDS)
        except (CockpitError, TimeoutError) as error:
            failure = error if isinstance(error, CockpitError) else ConnectionLost(f"{self._name} is silent.")
        finally:
            if remote:
                await remote.close()
            await asyncio.wait([hearing], timeout=_EXIT_SECONDS)
            hearing.cancel()
            with suppress(ProcessLookupError):
                process.kill()
        if not connected.done():
            last = said.decode(errors="replace").strip().rpartition("\n")[2]
            advice = f"It said: {last}" if last else "Check that `cockpit` is on the PATH there."
            is_lost = isinstance(failure, ConnectionLost)
            connected.set_exception(ConnectionLost(f"{failure} {advice}") if is_lost else failure)


async def _keep_tail(stream: asyncio.StreamReader, tail: bytearray) -> None:
    while data := await stream.read(4096):
        tail += data
        del tail[:-500]


class Machines:
    """Several machines as one. A new session starts on this one, which is listed only once it has one."""

    def __init__(self, here: Client, others: Sequence[Client]) -> None:
        self.who = here.who
        self._here = here
        self._listed = list(others)
        self._homes: dict[str, Client] = {}

    async def call(self, request: r.Call[T]) -> T:
        if isinstance(request, r.ListLive):
            return cast(T, await self._gather(request))
        if isinstance(request, r.ListSessions):
            return cast(T, await self._sessions())
        if isinstance(request, r.Resolve):
            return cast(T, resolve(request.ref, [summary.id for summary in await self._sessions()]))
        machine = self._home(getattr(request, "session", None))
        reply = await machine.call(request)
        if isinstance(request, r.Start | r.Resume | r.Fork):
            self._homes[cast(str, reply)] = machine
            self._listed += [machine] * (machine not in self._listed)
        return reply

    async def stream(self, request: r.Stream[T]) -> AsyncGenerator[T, None]:
        id = request.query.session if isinstance(request, r.Search) else getattr(request, "session", None)
        for machine in [self._home(id)] if id else self._listed:
            async with aclosing(machine.stream(request)) as replies:
                async for reply in replies:
                    if isinstance(reply, Hit):
                        self._homes.setdefault(reply.session, machine)
                    yield reply

    async def close(self) -> None:
        await asyncio.gather(*(machine.close() for machine in {self._here, *self._listed}))

    def _home(self, id: str | None) -> Client:
        return self._homes.get(id or "", self._here)

    async def _sessions(self) -> list[SessionSummary]:
        return sorted(await self._gather(r.ListSessions()), key=lambda summary: -summary.updated)

    async def _gather(self, request: r.Call[list[T]]) -> list[T]:
        """One machine after the other, so that their password prompts do not mix."""
        found: dict[str, T] = {}
        for machine in self._listed:
            for item in await machine.call(request):
                id = item.id if isinstance(item, SessionSummary) else str(item)
                self._homes.setdefault(id, machine)
                found.setdefault(id, item)
        return list(found.values())
