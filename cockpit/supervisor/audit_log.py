"""`--log FILE`: each command's audit record, appended as it ends and when its processes later do more."""

import asyncio
import os
from collections import deque
from contextlib import suppress

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.store import Store
from cockpit.store.audit import audit_record
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.tasks import Tasks
from cockpit.system.tasks import to_the_end


def check_writable(path: str | None) -> None:
    try:
        if path:
            _append(path, b"")
    except CockpitError as error:
        raise UsageError(str(error)) from None


class AuditLog:
    def __init__(self, journal: Journal, store: Store, path: str | None, tasks: Tasks) -> None:
        self._state = journal.state
        self._store = store
        self._path = path or ""
        self._tasks = tasks
        self._unwritten: deque[int] = deque()
        self._writing = asyncio.Lock()
        if path:
            journal.subscribe(self._heard)

    async def catch_up(self) -> None:
        """Awaited between commands, so that none runs while the one before it is missing from the file."""
        if self._unwritten:
            await to_the_end(self._write())

    def _heard(self, event: ev.Event) -> None:
        match event:
            case ev.CommandEnded():
                pass
            case ev.EffectsRecorded() if event.background:
                pass
            case ev.HoldEnded(applied=False) if self._state.command(event.n).ended:
                pass
            case _:
                return
        self._unwritten.append(event.n)
        self._tasks.spawn(self._try_to_catch_up())

    async def _try_to_catch_up(self) -> None:
        # The next `catch_up` meets the same failure, and stops the agent.
        with suppress(CockpitError):
            await self.catch_up()

    async def _write(self) -> None:
        async with self._writing:
            while self._unwritten:
                record = await audit_record(
                    self._store, self._state.id, self._state.command(self._unwritten[0])
                )
                await asyncio.to_thread(_append, self._path, msgspec.json.encode(record) + b"\n")
                self._unwritten.popleft()


def _append(path: str, line: bytes) -> None:
    # The file may lie in the workspace, where a command could have put a link or a pipe in its place.
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | (0 if path.startswith("/dev/") else os.O_NOFOLLOW)
    try:
        with open(os.open(path, flags | os.O_NONBLOCK, 0o600), "ab") as file:
            os.set_blocking(file.fileno(), True)
            file.write(line)
    except OSError as error:
        why = "it is a symlink" if os.path.islink(path) else error.strerror
        raise CockpitError(f"Cannot write the log {path}: {why}. Fix that, or name another.") from None
