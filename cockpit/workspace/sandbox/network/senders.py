"""Finds the command behind a connection that carries no credential, by the tag of its process."""

from collections.abc import Awaitable, Callable, Sequence

from cockpit.system.processes import Process
from cockpit.workspace.sandbox.base import RunRequest, SandboxError
from cockpit.workspace.sandbox.network.namespace import Namespace
from cockpit.workspace.sandbox.network.tcp_table import SocketAddress


class Senders:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._commands: dict[int, int] = {}
        """The number, by tag, of each command that may use the network."""
        self._barred: set[int] = set()
        """The tags of the others, while they may have a process."""
        self._latest: int | None = None

    def begin(self, tag: int, request: RunRequest) -> None:
        if request.read_only or request.pristine or not request.n:
            self._barred.add(tag)
        else:
            self._commands[tag] = self._latest = request.n

    async def forget_ended(self, processes: Callable[[], Awaitable[Sequence[Process]]]) -> None:
        if before := set(self._barred):
            self._barred -= before - {process.tag for process in await processes()}

    def finder(self, client: SocketAddress, server: SocketAddress) -> Callable[[], Awaitable[int | None]]:
        """Call it as the connection arrives. The finder gives None for what must get no network."""
        # `echo x >/dev/tcp/...` has closed its socket before anyone can look.
        presumed = None if self._barred else self._latest

        async def find() -> int | None:
            try:
                found, tag = await self._namespace.holder(client, server)
            except (OSError, SandboxError):
                return None
            return self._commands.get(tag or 0) if found else presumed

        return find
