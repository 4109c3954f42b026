"""Starts shells, and keeps one waiting for each view of the workspace."""

import asyncio
import itertools
from contextlib import suppress
from typing import Literal

from cockpit.system.processes import first_tag
from cockpit.system.tasks import Chores
from cockpit.workspace.sandbox.backend import Backend, BackendSetup
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.channel import Channel
from cockpit.workspace.sandbox.shell import START_SECONDS, SUPERVISOR_ARGUMENTS, Shell

# Long enough for a small command to be over, so that starting its successor does not slow it.
_REFILL_SECONDS = 0.1
_CALLS = (
    "execve,execveat,clone,?clone3,?fork,?vfork,chdir,fchdir,"
    "?open,openat,?openat2,?creat,truncate,?mkdir,mkdirat,?rmdir,?unlink,unlinkat,"
    "?rename,?renameat,renameat2,?link,linkat,?symlink,symlinkat,?mknod,mknodat,"
    "?chmod,fchmod,fchmodat,?fchmodat2,?chown,?lchown,fchownat,utimensat,"
    "connect,bind,listen,sendto,sendmsg,sendmmsg,kill"
)
_PROBES = "?stat,?lstat,?newfstatat,statx,?access,faccessat,?faccessat2"
# strace reports a process's death only by a signal that is listed. Runtimes use the others by the thousand.
_DEATHS = "SIGKILL,SIGTERM,SIGPIPE,SIGINT,SIGHUP,SIGABRT"


class Shells:
    def __init__(
        self, backend: Backend, setting: BackendSetup, trace: Literal["off", "on", "probes"]
    ) -> None:
        self._backend = backend
        self._setting = setting
        self._trace = trace
        self.traced = trace != "off" and setting.tracer is not None
        self._tags = itertools.count(first_tag())
        self._waiting: dict[bool, tuple[int, asyncio.Task[Shell]]] = {}
        self._open: set[Shell] = set()
        self._chores = Chores()
        self._closed = False

    @property
    def argv(self) -> list[str]:
        shell = [self._setting.bash, *SUPERVISOR_ARGUMENTS]
        if not self.traced or self._setting.tracer is None:
            return shell
        options = strace_options(probes=self._trace == "probes")
        return [self._setting.tracer, *options, "-o", "/dev/stderr", *shell]

    async def try_tracing(self) -> str:
        """Gives tracing up if strace does not work here, and then says why."""
        if not self.traced:
            return "" if self._trace == "off" else self._setting.why_untraced
        self.refill()
        try:
            await self._waiting[False][1]
        except SandboxError as error:
            self.traced = False
            self._waiting.clear()
            return f"Commands are not traced, because strace does not work here ({error})."
        return ""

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


def strace_options(*, probes: bool) -> list[str]:
    """All but the output file. `cockpit.workspace.trace` parses what they make it print."""
    calls = f"{_CALLS},{_PROBES}" if probes else _CALLS
    return ["-f", "--seccomp-bpf", "-q", "-y", "-s", "96", "-e", f"signal={_DEATHS}", "-e", f"trace={calls}"]
