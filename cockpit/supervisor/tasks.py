"""A session's side tasks. None outlives it, and none fails unseen."""

import asyncio
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from cockpit.protocol.errors import CockpitError
from cockpit.supervisor.journal import Journal
from cockpit.system import paths

_T = TypeVar("_T")


class Tasks:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = self.keep(asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    def keep(self, task: asyncio.Task[_T]) -> asyncio.Task[_T]:
        """For one whose failure its maker reports."""
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._journal.notice(explain(error, self._journal))


def explain(error: BaseException, journal: Journal) -> str:
    if isinstance(error, CockpitError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}. Fix that, then go on."
    report = paths.faults_log()
    with suppress(OSError):
        report.touch(0o600)
        with report.open("ab") as file:
            details = "".join(traceback.format_exception(error)).encode(errors="replace")
            file.write(journal.scrubber.data(details))
    return f"Cockpit has a fault: {error!r}. The details are in {report}."
