"""Watches the processes of a sandbox: gauges, background jobs, limits, and ending whole trees."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import msgspec

from cockpit.protocol.values import Limits
from cockpit.state.wording import size
from cockpit.system.processes import Process, background_jobs, family
from cockpit.workspace.sandbox.backend import Backend, Excess
from cockpit.workspace.sandbox.base import SandboxError, SandboxListener
from cockpit.workspace.sandbox.execution import Execution
from cockpit.workspace.sandbox.network.link import NetworkLink

_SAMPLE_SECONDS = 1.0
_WATCHDOG_SECONDS = 0.2
_KILL_SECONDS = 5.0


class Jobs:
    def __init__(
        self, backend: Backend, network: NetworkLink, listener: SandboxListener, limits: Limits
    ) -> None:
        self.running: dict[int, Execution] = {}
        self._ended: dict[int, int] = {}
        """The command's number for each tag that may still have processes."""
        self._backend = backend
        self._network = network
        self._listener = listener
        self._limits = limits

    def retire(self, tag: int, n: int | None) -> None:
        del self.running[tag]
        if n is not None:
            self._ended[tag] = n

    async def watch(self, *, watchdog: bool) -> None:
        """Until cancelled. While no command has a process, it asks the sandbox nothing."""
        sampled_at = time.monotonic()
        while True:
            await asyncio.sleep(_WATCHDOG_SECONDS if watchdog else _SAMPLE_SECONDS)
            with suppress(SandboxError):
                processes = await self._list() if self.running or self._ended else []
                if processes and (excess := await self._backend.excess(processes)):
                    await self._enforce(excess)
                if time.monotonic() - sampled_at >= _SAMPLE_SECONDS:
                    sampled_at = time.monotonic()
                    await self._report(processes)

    async def end_command(self, tag: int, group: int | None = None) -> None:
        def members(processes: Sequence[Process]) -> set[int]:
            return family(processes, [process.pid for process in processes if process.tag == tag])

        await self._end(members, group)

    async def end_job(self, pid: int) -> None:
        """Does nothing for a process that is not a background job of this sandbox."""
        processes = await self._list()
        tag = next((p.tag for p in processes if p.pid == pid and p.tag in self._ended), None)
        if tag is None:
            return
        siblings = [job for job in background_jobs(processes, {tag: 0}) if job.pid != pid]
        spared = family(processes, [job.pid for job in siblings]) - family(processes, [pid])
        doomed = {pid}

        def members(now: Sequence[Process]) -> set[int]:
            doomed.update(family(now, doomed))
            return {p.pid for p in now if p.pid in doomed or (p.tag == tag and not spared)}

        await self._end(members, None)
        await self._report(await self._list())

    async def commands_with_processes(self) -> set[int]:
        if self._ended:
            await self._list()
        return set(self._ended.values())

    async def end_processes_of(self, commands: Collection[int]) -> None:
        for tag in [tag for tag, n in self._ended.items() if n in commands]:
            await self.end_command(tag)

    async def end_all(self) -> None:
        for tag in [*self.running, *self._ended]:
            await self.end_command(tag)

    async def _end(self, members: Callable[[Sequence[Process]], set[int]], group: int | None) -> None:
        deadline = time.monotonic() + _KILL_SECONDS
        # The group goes first, in one call that no fork can outrun; but its family is listed before.
        groups = [-group] if group else []
        with suppress(SandboxError):
            while time.monotonic() < deadline:
                pids = members(await self._backend.processes())
                if pids or groups:
                    await self._backend.kill([*groups, *pids])
                if not pids:
                    return
                groups = []
                await asyncio.sleep(0.005)
        await self._backend.abandon()

    async def _list(self) -> list[Process]:
        ended_before = set(self._ended)
        processes = await self._backend.processes()
        for tag in ended_before - {process.tag for process in processes}:
            self._ended.pop(tag, None)
        return processes

    async def _report(self, processes: Sequence[Process]) -> None:
        of_commands = [p for p in processes if p.tag in self.running or p.tag in self._ended]
        sample = self._backend.sample(processes, of_commands)
        jobs = background_jobs(processes, self._ended)
        ports = await self._network.ports([process.pid for process in of_commands])
        self._listener.sampled(msgspec.structs.replace(sample, background=jobs, ports=ports))

    async def _enforce(self, excess: Excess) -> None:
        memory = excess.of == "memory"
        limit = f"{size(self._limits.memory)} of memory" if memory else f"{self._limits.processes} processes"
        if execution := self.running.get(excess.tag):
            execution.blame_limit(f"It was killed for going over the limit of {limit}.", memory=memory)
        else:
            text = f"A background process was killed for going over the limit of {limit}."
            self._listener.noticed(text, "warning")
        await self.end_command(excess.tag)
