"""The service behind `cockpit mcp`. Its one session lasts as long as the client's connection."""

import asyncio
import socket
import sys
from collections.abc import AsyncGenerator
from typing import Any

from cockpit.agents.mcp.agent import McpAgent, instructions
from cockpit.agents.mcp.desk import Desk
from cockpit.agents.mcp.server import Progress, Result, serve
from cockpit.agents.tools import offered_tools
from cockpit.config.launch import Launch
from cockpit.protocol import ops
from cockpit.protocol import requests as r
from cockpit.protocol.errors import WorkspaceBusy
from cockpit.protocol.values import ToolCall
from cockpit.service.daemon import Service, main
from cockpit.service.session import Session
from cockpit.system.tasks import to_the_end


class McpService(Service):
    def __init__(self, client: socket.socket) -> None:
        super().__init__()
        self._client = client

    async def _answer(self, request: r.Request) -> Any:
        if isinstance(request, r.ServeMcp):
            return self._serve(Launch.from_data(request.launch))
        if isinstance(request, r.Close) and request.unless_in_use:
            return False
        return await super()._answer(request)

    async def _serve(self, launch: Launch) -> AsyncGenerator[str, None]:
        connection = _Connection(self, launch)
        try:
            try:
                yield f"To watch this session: cockpit attach {(await connection.open()).id}"
            except WorkspaceBusy as error:
                yield f"{error} Until then each call is refused."
            await serve(*await asyncio.open_connection(sock=self._client), connection)
        finally:
            await to_the_end(connection.close())

    async def _close(self, session: Session) -> None:
        _desk_of(session).is_closed = True
        await super()._close(session)

    def _unused(self, *, starter_may_attach: bool) -> set[str]:
        return set()


class _Connection:
    """The client's `Tools`. While another session has the workspace, each call tries to start this one."""

    def __init__(self, service: Service, launch: Launch) -> None:
        self.specs = offered_tools(launch.settings)
        self._service, self._launch = service, launch
        self._session: Session | None = None
        self._opening = asyncio.Lock()
        self._title = ""

    async def open(self) -> Session:
        async with self._opening:
            return self._session or await to_the_end(self._start())

    async def close(self) -> None:
        if not (session := self._session):
            return
        if session.state.status == "working":
            _desk_of(session).finish()
            await session.settled()
        # The person may have closed it.
        if session.id in self._service.sessions:
            await self._service.call(r.Close(session.id))

    def greet(self, client: str) -> str:
        self._title = f"{client.strip()} over MCP" if client.strip() else ""
        self._rename()
        id = self._session.id if self._session else ""
        return instructions(self._launch.settings, id, attended=self._launch.attended)

    async def call(self, call: ToolCall) -> Result:
        return await _desk_of(await self.open()).call(call)

    def progress(self, call: ToolCall) -> Progress:
        if not (session := self._session):
            return Progress("Cockpit is starting")
        progress = _desk_of(session).progress(call)
        if progress.needs_person and not self._service.attached[session.id]:
            way_in = f"No one is attached. In another terminal, run: cockpit attach {session.id}"
            return progress._replace(text=f"{progress.text}. {way_in}")
        return progress

    async def _start(self) -> Session:
        id = await self._service.call(r.Start(self._launch.as_data()))
        self._session = self._service.sessions[id]
        self._rename()
        return self._session

    def _rename(self) -> None:
        if self._session:
            self._session.submit(ops.Rename(self._title))


def _desk_of(session: Session) -> Desk:
    assert isinstance(session.agent, McpAgent)
    return session.agent.desk


if __name__ == "__main__":
    connection = socket.socket(fileno=int(sys.argv[1]))
    # No command may speak for the agent.
    connection.set_inheritable(False)
    main(McpService(connection))
