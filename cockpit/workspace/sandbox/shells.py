"""Starts shells, and keeps one waiting for each view of the workspace."""

import asyncio
import itertools
from contextlib import suppress

from cockpit.system.processes import first_tag
from cockpit.system.tasks import Chores
from cockpit.workspace.sandbox.backend import Backend, BackendSetup
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.channel import Channel
from cockpit.workspace.sandbox.shell import START_SECONDS, SUPERVISOR_ARGUMENTS, Shell

# Long enough for a small command to be over, so that starting its successor does not slow it.
_REFILL_SECONDS = 0.1


class Shells:
    def __init__(self, backend: Backend, setting: BackendSetup, *, trace: bool) -> None:
        self._backend = backend
        self._setting = setting
        self._tracers = list(setting.tracers) if trace else []
        """The first is in use."""
        self._wants_trace = trace
        self._tags = itertools.count(first_tag())
        self._waiting: dict[bool, tuple[int, asyncio.Task[Shell]]] = {}
        self._open: set[Shell] = set()
        self._chores = Chores()
        self._closed = False

    @property
    def traced(self) -> bool:
        return bool(self._tracers)

    @property
    def argv(self) -> list[str]:
        return [*(self._tracers[0].argv if self._tracers else ()), self._setting.bash, *SUPERVISOR_ARGUMENTS]

    async def choose_tracer(self) -> str:
        """Takes the first that works here, and says what is lost by that."""
        reasons = list(filter(None, [self._setting.lacks_tracer]))
        while self._tracers:
            self.refill()
            try:
                await self._waiting[False][1]
                return self._tracers[0].caveat
            except SandboxError as error:
                reasons.append(error.cause.removeprefix("No shell starts in the sandbox: "))
            del self._tracers[0]
            self._waiting.pop(True)[1].add_done_callback(_discard)
            self._waiting.clear()
        lost = "Their changes to the workspace are recorded, but not what they read, run, reach or try."
        return f"Commands are not traced ({'; '.join(reasons)}). {lost}" * self._wants_trace

    async def take(self, *, read_only: bool) -> Shell:
        asyncio.get_running_loop().call_later(_REFILL_SECONDS, self.refill)
        epoch, waiting = self._waiting.pop(read_only, (None, None))
        taken = False
        try:
            if waiting and epoch == self._backend.epoch:
                with suppress(SandboxError):
                    shell = await asyncio.shield(waiting)
                    if taken := await shell.answers():
                        return shell
        finally:
            if waiting and not taken:
                waiting.add_done_callback(_discard)
        return await self.engage(await self._backend.open_shell(self.argv, read_only=read_only))

    async def engage(self, channel: Channel) -> Shell:
        """A new shell on this channel, for use at once."""
        shell = await self._adopt(channel)
        try:
            if not await shell.answers(START_SECONDS):
                raise SandboxError("A new shell in the sandbox ended at once; end its background processes.")
        except BaseException:
            shell.close()
            raise
        return shell

    def refill(self) -> None:
        for read_only in () if self._closed else (True, False):
            epoch, waiting = self._waiting.get(read_only, (None, None))
            if epoch != self._backend.epoch:
                if waiting:
                    waiting.add_done_callback(_discard)
                self._waiting[read_only] = self._backend.epoch, self._chores.start(self._start(read_only))

    async def _adopt(self, channel: Channel) -> Shell:
        folder = self._setting.state_folder
        shell = Shell(channel, tag=next(self._tags), state_folder=folder, traced=self.traced)
        self._open.add(shell)
        shell.drained.add_done_callback(lambda _: self._open.discard(shell))
        try:
            await shell.started()
        except BaseException:
            shell.close()
            raise
        return shell

    async def close(self) -> None:
        self._closed = True
        await self._chores.cancel()
        for shell in self._open:
            shell.close()
        await asyncio.gather(*(shell.drained for shell in self._open), return_exceptions=True)

    async def _start(self, read_only: bool) -> Shell:
        return await self._adopt(await self._backend.open_shell(self.argv, read_only=read_only))


def _discard(waiting: asyncio.Task[Shell]) -> None:
    if not waiting.cancelled() and not waiting.exception():
        waiting.result().close()
