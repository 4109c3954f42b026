"""Other machines, through a command such as `ssh HOST` that runs `cockpit serve --stdio` there.

Cockpit opens no port and has no login of its own: that command does both.
"""

import asyncio
import shlex
import socket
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
from cockpit.service.stdio import copy_stdio
from cockpit.system.tasks import Chores, to_the_end, within

T = TypeVar("T")

_PING_SECONDS = 10
_ANSWER_SECONDS = 30
_LOGIN_SECONDS = 120
"""As long as sshd waits for a password."""
_EXIT_SECONDS = 2
_LONGEST_PAUSE = 10


async def serve_stdio(client: Client) -> None:
    ours, theirs = socket.socketpair()
    copying = copy_stdio(theirs)
    await wire.serve(*await asyncio.open_connection(sock=ours, limit=wire.LARGEST_REQUEST), client)
    await asyncio.to_thread(copying.join, _EXIT_SECONDS)


class ViaClient:
    """One machine. While the connection is lost, requests fail, and it keeps trying to make a new one."""

    who = ""

    def __init__(self, command: str) -> None:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"--via {command!r} is not a command: {error}.") from None
        if not words:
            raise UsageError('--via needs a command, such as "ssh HOST".')
        self._argv, self._name = [*words, "cockpit", "serve", "--stdio"], f"`{command}`"
        self._latest: wire.RemoteClient | CockpitError | None = None
        self._absence: CockpitError | None = None
        self._has_tried = asyncio.Event()
        self._chores = Chores()
        self._keeping: asyncio.Task[None] | None = None

    async def call(self, request: r.Call[T]) -> T:
        if isinstance(request, r.PlanResume):
            request = cast(r.Call[T], replace(request, config_file=None))
        return await (await self._remote()).call(request)

    async def stream(self, request: r.Stream[T]) -> AsyncGenerator[T, None]:
        remote = await self._remote()
        async with aclosing(remote.stream(request)) as replies:
            async for reply in replies:
                yield replace(reply, machine=remote.host) if isinstance(reply, r.Batch) else reply

    async def close(self) -> None:
        await self._chores.cancel()

    async def absence(self) -> CockpitError | None:
        """Why the first connection failed. Then no other is tried, as it might need a password."""
        self._keeping = self._keeping or self._chores.start(self._keep_connected())
        await self._has_tried.wait()
        return self._absence

    async def _remote(self) -> wire.RemoteClient:
        await self.absence()
        if isinstance(self._latest, wire.RemoteClient):
            return self._latest
        assert self._latest
        raise self._latest.with_traceback(None)

    async def _keep_connected(self) -> None:
        pause = 0
        while True:
            try:
                await self._connect(is_first=self._latest is None)
                pause = 1
            except CockpitError as error:
                if self._latest is None:
                    self._latest = self._absence = error
                    return self._has_tried.set()
                self._latest, pause = error, min(pause + 1, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    async def _connect(self, *, is_first: bool) -> None:
        """The life of one connection. Only the first may ask for a password: later the screen is up."""
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *self._argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=asyncio.subprocess.PIPE,
                    start_new_session=not is_first,
                )
        except OSError as error:
            ours.close()
            raise UsageError(f"Cannot run {self._name}: {error.strerror}.") from None
        assert process.stderr
        said = bytearray()
        hearing = asyncio.create_task(_keep_tail(process.stderr, said))
        try:
            async with asyncio.timeout(_LOGIN_SECONDS if is_first else _ANSWER_SECONDS):
                remote = await wire.RemoteClient.open(ours, self._name)
            self._latest = remote
            self._has_tried.set()
            await _watch(remote)
        except TimeoutError:
            raise ConnectionLost(f"{self._name} is silent.") from None
        except ConnectionLost as error:
            await asyncio.wait([hearing], timeout=_EXIT_SECONDS)
            last = said.decode(errors="replace").strip().rpartition("\n")[2]
            advice = f"It said: {last}" if last else "Check that `cockpit` is on the PATH there."
            raise ConnectionLost(f"{error} {advice}") from None
        finally:
            await to_the_end(_end(process))
            hearing.cancel()


async def _watch(remote: wire.RemoteClient) -> None:
    """Until it is lost. A link that has silently died must not pass for an agent with nothing to say."""
    try:
        with suppress(CockpitError, TimeoutError):
            while await remote.stays_open(_PING_SECONDS):
                await within(_ANSWER_SECONDS, remote.call(r.ListLive()))
    finally:
        await remote.close()


async def _end(process: asyncio.subprocess.Process) -> None:
    """Its input is closed, so it has a moment to leave by itself."""
    try:
        await within(_EXIT_SECONDS, process.wait())
    except TimeoutError:
        with suppress(ProcessLookupError, TimeoutError):
            process.kill()
            await within(_EXIT_SECONDS, process.wait())


async def _keep_tail(stream: asyncio.StreamReader, tail: bytearray) -> None:
    while data := await stream.read(4096):
        tail += data
        del tail[:-500]


class Machines:
    """Several machines as one. A new session starts on this one, which is listed only once it has one."""

    def __init__(self, here: Client, others: Sequence[ViaClient]) -> None:
        self.who = here.who
        self._here = here
        self._others = others
        self._homes: dict[str, Client] = {}

    async def call(self, request: r.Call[T]) -> T:
        if isinstance(request, r.ListLive):
            return cast(T, await self._gather(request))
        if isinstance(request, r.ListAbsent):
            return cast(T, [f"{why} Going on without that machine." for why in await self._absences()])
        if isinstance(request, r.ListSessions):
            return cast(T, await self._sessions())
        if isinstance(request, r.Resolve):
            return cast(T, resolve(request.ref, [summary.id for summary in await self._sessions()]))
        machine = self._home(getattr(request, "session", None))
        reply = await machine.call(request)
        if isinstance(request, r.Start | r.Resume | r.Fork):
            self._homes[cast(str, reply)] = machine
        return reply

    async def stream(self, request: r.Stream[T]) -> AsyncGenerator[T, None]:
        id = getattr(request, "session", None)
        for machine in [self._home(id)] if id else await self._listed():
            async with aclosing(machine.stream(request)) as replies:
                async for reply in replies:
                    if isinstance(reply, Hit):
                        self._homes.setdefault(reply.session, machine)
                    yield reply

    async def close(self) -> None:
        await asyncio.gather(*(machine.close() for machine in (self._here, *self._others)))

    def _home(self, id: str | None) -> Client:
        return self._homes.get(id or "", self._here)

    async def _absences(self) -> list[CockpitError]:
        """Raises if no machine answers. One after the other, so that their password prompts do not mix."""
        errors = [error for machine in self._others if (error := await machine.absence())]
        if len(errors) == len(self._others):
            raise type(errors[0])(" ".join(map(str, errors)))
        return errors

    async def _listed(self) -> list[Client]:
        await self._absences()
        here = [self._here] if self._here in self._homes.values() else []
        return [*[machine for machine in self._others if not await machine.absence()], *here]

    async def _sessions(self) -> list[SessionSummary]:
        return sorted(await self._gather(r.ListSessions()), key=lambda summary: -summary.updated)

    async def _gather(self, request: r.Call[list[T]]) -> list[T]:
        found: dict[str, T] = {}
        for machine in await self._listed():
            try:
                items = await machine.call(request)
            except CockpitError:
                # A machine that has dropped out must not hide what begins to wait on the others.
                if isinstance(request, r.ListLive):
                    continue
                raise
            for item in items:
                id = item.id if isinstance(item, SessionSummary) else str(item)
                self._homes.setdefault(id, machine)
                found.setdefault(id, item)
        return list(found.values())
