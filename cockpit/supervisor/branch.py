"""Records which branch the workspace is on, whoever checks it out: a command, an undo or the person."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from cockpit.protocol import events as ev
from cockpit.supervisor.journal import Journal
from cockpit.workspace.sandbox.git_index import read_plain_file
from cockpit.workspace.sandbox.repository import repository_of

_EVERY = 1.0
_LONGEST_NAME = 250
_HEAD = re.compile(rb"ref:\s*(?:refs/heads/)?(\S+)|([0-9a-f]{40}|[0-9a-f]{64})")
_IN_A_REFTABLE = b".invalid"
"""Such a repository keeps its real HEAD in a binary table."""


def read_branch(workspace: Path) -> tuple[str, bool]:
    """The branch or the short commit, and whether HEAD is detached. Git would run the workspace's config."""
    repository = repository_of(workspace)
    head = repository and _HEAD.fullmatch(read_plain_file(repository.git_dir / "HEAD").strip())
    if not head or head[1] == _IN_A_REFTABLE:
        return "", False
    return (
        (head[1][:_LONGEST_NAME].decode(errors="replace"), False) if head[1] else (head[2][:7].decode(), True)
    )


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
