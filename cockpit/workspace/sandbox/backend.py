"""What differs between the kinds of sandbox. Everything about running a command is shared."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from cockpit.protocol.values import Sample, SandboxInfo
from cockpit.system.processes import Process
from cockpit.workspace.sandbox.channel import Channel
from cockpit.workspace.sandbox.mounts import View
from cockpit.workspace.sandbox.network.namespace import NetworkBackend

Layout = Literal["overlay", "copy"]


@dataclass(frozen=True)
class BackendSetup:
    """What a started backend offers to its shells."""

    info: SandboxInfo
    bash: str
    tracer: str | None
    why_untraced: str
    state_folder: str
    variables: Mapping[str, str]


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


class Backend(NetworkBackend, Protocol):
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

    async def clear(self, folder: Path) -> None:
        """Removes what a stage left in its folder."""

    async def processes(self) -> list[Process]:
        """Raises SandboxError if the sandbox does not answer."""

    async def kill(self, pids: Collection[int]) -> None:
        """With SIGKILL. A negative number is a process group."""

    async def excess(self, processes: Sequence[Process]) -> Excess | None:
        """For a backend whose limits the kernel does not hold."""

    def sample(self, processes: Sequence[Process], of_commands: Sequence[Process]) -> Sample: ...

    async def ran_out_of_memory(self, since: float, *, likely: bool) -> bool:
        """Whether the kernel has killed for memory since then, on the clock of `time.time`."""

    async def has_died(self) -> bool: ...

    async def abandon(self) -> None:
        """Ends everything by force. The next `prepare` starts afresh."""

    async def close(self) -> None: ...
