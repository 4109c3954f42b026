"""What differs between the kinds of sandbox. Everything about running a command is shared."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from cockpit.protocol.values import Sample, SandboxInfo
from cockpit.system.processes import Process
from cockpit.workspace.sandbox import previews
from cockpit.workspace.sandbox.base import Layout, SandboxError
from cockpit.workspace.sandbox.channel import Channel
from cockpit.workspace.sandbox.mounts import View
from cockpit.workspace.sandbox.network.tcp_table import TcpSocket
from cockpit.workspace.sandbox.tracers import Tracer

NO_PREVIEWS = "Commands on the host cannot be previewed; use --sandbox local or docker."


@dataclass(frozen=True)
class BackendSetup:
    """What a started backend offers to its shells."""

    info: SandboxInfo
    bash: str
    tracers: Sequence[Tracer]
    """The best first."""
    state_folder: str
    variables: Mapping[str, str]
    lacks_tracer: str = ""
    """Why one is missing from them."""


@dataclass(frozen=True)
class Stage:
    """A shell in a throw-away sandbox."""

    channel: Channel
    stop: Callable[[], Awaitable[None]]
    """Ends every process on the stage."""


@dataclass(frozen=True)
class Excess:
    """Processes that the watchdog wants ended."""

    tag: int
    of: Literal["memory", "processes"]


class Backend(Protocol):
    epoch: int
    """Goes up whenever shells that were started beforehand can no longer be used."""

    async def start(self, view: View) -> BackendSetup: ...

    async def prepare(self, view: View) -> None:
        """Before each command: replaces what has died, and renews the guards. Cheap if all is well."""

    async def open_shell(self, argv: Sequence[str], *, read_only: bool) -> Channel: ...

    def stage(
        self, argv: Sequence[str], folder: Path, layout: Layout, view: View
    ) -> AbstractAsyncContextManager[Stage]:
        """`folder` is laid out by `cockpit.workspace.sandbox.previews`."""
        raise SandboxError(NO_PREVIEWS)

    async def clear(self, folder: Path) -> None:
        """Removes what a stage left in its folder."""
        await asyncio.to_thread(previews.remove, folder)

    async def processes(self) -> list[Process]:
        """Raises SandboxError if the sandbox does not answer."""

    async def kill(self, pids: Collection[int]) -> None:
        """With SIGKILL. A negative number is a process group."""

    @property
    def network_id(self) -> object:
        """Changes when the sandbox is replaced. None if its commands are in this machine's network."""

    async def open_helper(self, *, routing: bool) -> socket.socket:
        """A connection to a new helper. Only one for `routing` need be able to add a route."""

    async def listeners(self, pids: Collection[int]) -> list[TcpSocket]:
        """Those of these processes at least, and none from outside the sandbox."""

    async def excess(self, processes: Sequence[Process]) -> Excess | None:
        """For a backend whose limits the kernel does not hold."""
        return None

    def sample(self, processes: Sequence[Process], of_commands: Sequence[Process]) -> Sample: ...

    async def ran_out_of_memory(self, since: float, *, likely: bool) -> bool:
        """Whether the kernel has killed for memory since then, on the clock of `time.time`."""
        return False

    async def has_died(self) -> bool: ...

    async def abandon(self) -> None:
        """Ends everything by force. The next `prepare` starts afresh."""

    async def close(self) -> None: ...
