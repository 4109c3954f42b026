"""`Client` for this whole machine: each live session through its service, and the rest from the store."""

import asyncio
import getpass
import os
import socket
import subprocess
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TypeVar, cast

from cockpit.protocol import requests as r
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, ConnectionLost
from cockpit.service import sockets
from cockpit.service.local import LocalClient
from cockpit.service.wire import RemoteClient
from cockpit.system import paths
from cockpit.system.tasks import within

T = TypeVar("T")

_ANSWER_SECONDS = 10
_SILENT = "The service of session {} does not answer. Is it stopped?"
_READS = (r.Describe, r.ReadSettings, r.ReadBodies, r.ReadEvidence)


class MachineClient:
    def __init__(self) -> None:
        self.who = _whereabouts()
        self._store = LocalClient()
        self._own: RemoteClient | None = None
        """The service that this client has started."""
        self._services: dict[tuple[str, object], RemoteClient] = {}
        """By a session and its socket, since a session that is resumed moves to another service."""
        self._connecting: dict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def call(self, request: r.Call[T]) -> T:
        if isinstance(request, r.Start | r.Resume | r.Fork):
            service = await self._own_service()
            id = await service.call(request)
            self._services[id, sockets.identity(id)] = service
            return cast(T, id)
        if isinstance(request, r.ListLive):
            return cast(T, sockets.session_ids())
        if isinstance(request, r.PlanResume):
            # With this terminal's config, and not that of a service which still has the session.
            return cast(T, await self._store.call(request))
        if isinstance(request, r.Close):
            return cast(T, await _close(await self._holder(request), request))
        try:
            return await (await self._holder(request)).call(request)
        except CockpitError:
            # Its service may have ended just now.
            if type(request) not in _READS:
                raise
        return await self._store.call(request)

    async def stream(self, request: r.Stream[T]) -> AsyncGenerator[T, None]:
        try:
            holder = await self._holder(request)
        except CockpitError:
            # Whatever its service says, the store can still be read.
            if isinstance(request, r.Follow) and request.attach:
                raise
            holder = self._store
        async with aclosing(holder.stream(request)) as replies:
            async for reply in replies:
                yield reply

    async def close(self) -> None:
        for service in {*self._services.values(), *filter(None, [self._own])}:
            await service.close()
        await self._store.close()

    async def _holder(self, request: object) -> Client:
        id = getattr(request, "session", None)
        return (await self._service_of(id) if id else None) or self._store

    async def _service_of(self, id: str) -> RemoteClient | None:
        async with self._connecting[id]:
            key = id, sockets.identity(id)
            self._services = {other: each for other, each in self._services.items() if each.is_open}
            if key[1] and (known := self._services.get(key)):
                return known
            try:
                if (connection := sockets.connect(id)) is None:
                    return None
                async with asyncio.timeout(_ANSWER_SECONDS):
                    service = await RemoteClient.open(connection, f"the service of session {id}")
            except ConnectionLost:
                return None
            except (TimeoutError, BlockingIOError):
                raise CockpitError(_SILENT.format(id)) from None
            self._services[key] = service
            return service

    async def _own_service(self) -> RemoteClient:
        async with self._connecting[None]:
            if not (self._own and self._own.is_open):
                self._own = await start_service("cockpit.service.daemon")
            return self._own


async def _close(holder: Client, request: r.Close) -> bool:
    """Closing may rightly take long, so it is waited for as long as the service answers something else."""
    closing = asyncio.create_task(holder.call(request))
    try:
        while not closing.done():
            with suppress(ConnectionLost):
                await within(_ANSWER_SECONDS, holder.call(r.ListLive()))
            await asyncio.wait([closing], timeout=1)
        return closing.result()
    except TimeoutError:
        raise ConnectionLost(_SILENT.format(request.session)) from None
    finally:
        closing.cancel()


async def start_service(module: str, *descriptors: int) -> RemoteClient:
    """It inherits those descriptors, and has their numbers as its arguments."""
    try:
        connection = await asyncio.to_thread(_spawn, module, descriptors)
        return await RemoteClient.open(connection, "Cockpit's service")
    except ConnectionLost:
        raise CockpitError(f"Cockpit's service did not start. See {paths.faults_log()}.") from None


def _spawn(module: str, descriptors: tuple[int, ...]) -> socket.socket:
    ours, theirs = socket.socketpair()
    try:
        paths.data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        paths.faults_log().touch(0o600)
        with theirs, paths.faults_log().open("ab") as log:
            # With -P, a folder named like one of Cockpit's modules cannot stand in for it.
            argv = [sys.executable, "-P", "-m", module, *map(str, descriptors)]
            subprocess.call(
                argv,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                pass_fds=descriptors,
                start_new_session=True,
            )
    except OSError as error:
        ours.close()
        raise CockpitError(f"Cannot start Cockpit's service: {error}.") from None
    return ours


def _whereabouts() -> str:
    user, place = "", f"process {os.getpid()}"
    with suppress(OSError, KeyError):
        user = f"{getpass.getuser()}@"
    with suppress(OSError):
        place = os.ttyname(0).removeprefix("/dev/")
    return f"{user}{socket.gethostname()}, {place}"
