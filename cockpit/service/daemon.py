"""The background service: `python -m cockpit.service.daemon`, with its starter on standard input.

Each cockpit that starts a session starts a service of its own. So a session has the variables, the keys and
the folder of the terminal that it came from, and an upgrade or a crash touches no other terminal's sessions.
"""

import asyncio
import os
import signal
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar, cast

from cockpit.protocol import requests as r
from cockpit.protocol.errors import CockpitError
from cockpit.service import sockets, wire
from cockpit.service.local import LocalClient
from cockpit.system.tasks import Chores

if TYPE_CHECKING:
    from cockpit.service.session import Session

T = TypeVar("T")

_LOOK_SECONDS = 1.0
_LAST_WORDS_SECONDS = 1.0


class Service(LocalClient):
    def __init__(self) -> None:
        super().__init__()
        self._servers: dict[str, asyncio.Server] = {}
        self._connections = Chores()
        self._chores = Chores()
        self._stopping = False

    async def run(self, starter: socket.socket) -> None:
        """Until its starter and its last session are gone, or it is told to end."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, setattr, self, "_stopping", True)
        streams = await asyncio.open_connection(sock=starter, limit=wire.LARGEST_REQUEST)
        serving = self._connections.start(wire.serve(*streams, self))
        unused: set[str] = set()
        while not self._stopping and (self.sessions or not serving.done()):
            await (
                asyncio.sleep(_LOOK_SECONDS)
                if serving.done()
                else asyncio.wait([serving], timeout=_LOOK_SECONDS)
            )
            # Twice in a row, so that a screen which reconnects at once finds its session.
            before, unused = unused, self._unused(starter_may_attach=not serving.done())
            for id in before & unused:
                self._chores.start(self.call(r.Close(id)))
        await asyncio.gather(*(self.call(r.Close(id)) for id in self.sessions), return_exceptions=True)
        await self._chores.finish()
        if self._hub:
            await self._hub.wait_for_closing()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connections.finish(), _LAST_WORDS_SECONDS)
        await self._connections.cancel()
        await self.close()

    async def call(self, request: r.Call[T]) -> T:
        reply = await super().call(request)
        if isinstance(request, r.Start | r.Resume | r.Fork):
            await self._offer(cast(str, reply))
        return reply

    async def _close(self, session: "Session") -> None:
        # The socket goes first: once the session is closed, the name may be its next holder's.
        if server := self._servers.pop(session.id, None):
            sockets.remove(session.id)
            server.close()
        await super()._close(session)

    def _unused(self, *, starter_may_attach: bool) -> set[str]:
        idle = (id for id, session in self.sessions.items() if session.is_idle and not self.attached[id])
        return {id for id in idle if id in self.attached or not starter_may_attach}

    async def _offer(self, id: str) -> None:
        try:
            listener = sockets.listen(id)
        except OSError as error:
            await self.call(r.Close(id))
            raise CockpitError(f"Cannot make a socket in {sockets.folder()}: {error.strerror}.") from None
        self._servers[id] = await asyncio.start_server(
            self._accept, sock=listener, limit=wire.LARGEST_REQUEST
        )

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if why := sockets.why_refused(writer.get_extra_info("socket")):
            wire.refuse(writer, why)
        else:
            self._connections.start(wire.serve(reader, writer, self))


def main(service: Service) -> None:
    # No longer its starter's child, so that what ends that process tree does not end the sessions.
    if os.fork():
        os._exit(0)
    starter = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    asyncio.run(service.run(starter))


if __name__ == "__main__":
    main(Service())
