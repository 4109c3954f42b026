"""One command from its start to its outcome. It always ends: by itself, by its deadline, or when told."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

from cockpit.system.tasks import within
from cockpit.workspace.sandbox.backend import Backend
from cockpit.workspace.sandbox.base import Outcome
from cockpit.workspace.sandbox.shell import Shell

_LAST_OUTPUT_SECONDS = 3
_SIGKILLED = 137
_OUT_OF_MEMORY = "a process was killed for passing the sandbox's memory limit"


class Execution:
    def __init__(
        self,
        shell: Shell,
        backend: Backend,
        *,
        timeout: float,
        stop: Callable[[], Awaitable[None]],
        conclude: Callable[[bool], str],
        afterwards: Callable[[Outcome], Awaitable[Outcome]] | None = None,
    ) -> None:
        """`stop` ends the tree. `conclude` is told whether the command finished, and gives a remark."""
        self._shell = shell
        self._backend = backend
        self._stop = stop
        self._conclude = conclude
        self._afterwards = afterwards
        self._began, self._began_at = time.monotonic(), time.time()
        self._cause: Literal["killed", "timed_out", "interrupted"] | None = None
        self._note = ""
        self._out_of_memory = False
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.call_later(timeout, self.end, "timed_out")
        self._told_to_end = self._loop.create_future()
        self._outcome = asyncio.create_task(self._supervise())

    async def wait(self) -> Outcome:
        return await asyncio.shield(self._outcome)

    def kill(self) -> None:
        self.end("killed")

    def extend(self, seconds: float) -> None:
        if not self._deadline.cancelled():
            self._deadline.cancel()
            self._deadline = self._loop.call_at(self._deadline.when() + seconds, self.end, "timed_out")

    def end(self, cause: Literal["killed", "timed_out", "interrupted"], note: str = "") -> None:
        if not self._told_to_end.done() and not self._shell.ended.is_set():
            self._cause, self._note = cause, note
            self._told_to_end.set_result(None)

    def blame_limit(self, note: str, *, memory: bool) -> None:
        """The watchdog is about to kill it, as the kernel would have."""
        self._note, self._out_of_memory = note, memory

    async def _supervise(self) -> Outcome:
        shell = self._shell
        ended = asyncio.create_task(shell.ended.wait())
        try:
            await asyncio.wait([ended, self._told_to_end], return_when=asyncio.FIRST_COMPLETED)
            duration = time.monotonic() - self._began
            self._deadline.cancel()
            if not self._cause and shell.exit_code in (None, _SIGKILLED) and not shell.failure:
                await self._explain_sudden_end()
            if self._cause or shell.failure:
                await self._stop()
                with suppress(TimeoutError):
                    await within(_LAST_OUTPUT_SECONDS, ended)
        finally:
            ended.cancel()
            shell.detach()
            remark = self._conclude(not self._cause and not shell.failure)
        if shell.failure:
            raise shell.failure
        note = f"{self._note} {remark}".strip()
        if not self._out_of_memory and shell.exit_code != 0:
            likely = shell.exit_code == _SIGKILLED and not self._cause
            self._out_of_memory = await self._backend.ran_out_of_memory(self._began_at, likely=likely)
            note = "; ".join(filter(None, [note, _OUT_OF_MEMORY * self._out_of_memory]))
        outcome = Outcome(
            end=self._cause or "finished",
            exit_code=None if self._cause else shell.exit_code,
            duration=duration,
            traced=shell.traced,
            out_of_memory=self._out_of_memory,
            note=note,
        )
        return await self._afterwards(outcome) if self._afterwards else outcome

    async def _explain_sudden_end(self) -> None:
        if await self._backend.has_died():
            self._cause, self._note = "interrupted", "The sandbox died while the command ran."
        elif self._shell.exit_code is None:
            self._cause = "killed"
            self._note = self._note or "The process that watched the command was killed, so it was ended too."
