"""Records which branch the workspace is on, whoever checks it out: a command, an undo or the person."""

import asyncio
from contextlib import suppress
from pathlib import Path

from cockpit.protocol import events as ev
from cockpit.supervisor.journal import Journal
from cockpit.workspace.sandbox import read_branch

_EVERY = 1.0


class BranchWatch:
    def __init__(self, journal: Journal, workspace: Path) -> None:
        self._journal, self._workspace = journal, workspace
        self._known = (journal.state.branch, journal.state.detached)

    async def follow(self) -> None:
        due = asyncio.Event()

        def hear(event: ev.Event) -> None:
            started = isinstance(event, ev.CommandEnded) and self._journal.state.command(event.n).started
            if isinstance(event, ev.UndoApplied) or (started and not started.read_only):
                due.set()

        unsubscribe = self._journal.subscribe(hear)
        try:
            while True:
                due.clear()
                await self.look()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_EVERY):
                        await due.wait()
        finally:
            unsubscribe()

    async def look(self) -> None:
        try:
            found = await asyncio.to_thread(read_branch, self._workspace)
        except OSError:
            found = "", False
        if found != self._known:
            self._known = found
            self._journal.emit(ev.BranchChanged(*found))
