"""A session's checkpoints: the workspace before and after each command, and the way back.

Methods block, and may be called from any thread. From `before` until the command has a record, the stored
tree stays as it was before the command, so that a crash loses nothing.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from cockpit.config import paths
from cockpit.config.secrets import Secrets
from cockpit.effects.attribution import attributed, differences, unexplained
from cockpit.effects.changes import Context, Reader, describe
from cockpit.effects.cursor import Cursor
from cockpit.effects.entries import Entry, Tree, spell
from cockpit.effects.history import Delta, Ran
from cockpit.effects.ledger import Ledger
from cockpit.effects.objects import IN_MEMORY, ObjectStore
from cockpit.effects.places import below
from cockpit.effects.plan import Planner, Undo
from cockpit.effects.preview import PreviewReader
from cockpit.effects.restore import Restorer
from cockpit.effects.scan import NOT_STORED, STORE_FULL, Scanner, Stopped
from cockpit.effects.summary import listed
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change, SandboxInfo, Trace, UndoObstacle, UndoPlan
from cockpit.sandbox.base import PreviewRun

Progress = Callable[[int, int], None]


class UndoConflict(CockpitError):
    def __init__(self, plan: UndoPlan) -> None:
        self.plan = plan
        names = listed([f"{conflict.path} ({conflict.why})" for conflict in plan.conflicts], 5)
        super().__init__(
            f"Nothing was undone, as it would overwrite {names}. "
            "With --force, what is there now is saved first and then overwritten."
        )


class Checkpoints:
    def __init__(
        self, root: Path, session: str, workspace: Path, *, max_file_size: int, max_storage: int
    ) -> None:
        self.secrets = Secrets()
        """Their contents never appear in a diff."""
        self._workspace = workspace
        self._max_file_size = max_file_size
        self._store = ObjectStore(root, max_storage)
        self._ledger = Ledger(self._store, session, workspace)
        self._mine: int | None = None
        """The command between this object's `before` and `after`."""
        self._warmed = False
        self._cancellations = 0

    def warm(self, progress: Progress | None = None) -> None:
        """Saves what has changed, so that `before` has little left to do."""
        cancelled = self._watch()
        with self._ledger.opened(), suppress(Stopped):
            if not self._is_running():
                self._save(cancelled, progress)

    def cancel(self) -> None:
        """Ends the walks that have been asked for, keeping what they have saved.

        `warm` returns; `version`, `before` and `preview_changes` raise. `after` and `undo` go on.
        """
        self._cancellations += 1

    def close(self) -> None:
        """Stops any walk that can be stopped, and lets the session's checkpoints be pruned."""
        self.cancel()
        self._ledger.close()
        self._mine = None

    def unsaved(self) -> tuple[UndoObstacle, ...]:
        """What undo could not put back, as of the last walk. Does not block."""
        return tuple(UndoObstacle(spell(p), e.unsaved) for p, e in sorted(self._ledger.tree.unsaved.items()))

    def load(self) -> None:
        """Reads an earlier run's records, for `is_agents_work`."""
        with self._ledger.opened():
            pass

    def is_agents_work(self, path: str) -> bool:
        """Whether what stands at the path now is the agent's work and nobody else's. Waits for no walk."""
        if not self._ledger.history.commands:
            return False
        with suppress(CockpitError, OSError), self._scanner(save=False) as scanner:
            return (entry := scanner.read(path)) is not None and not self._ledger.history.is_theirs(
                path, entry
            )
        return False

    def version(self) -> object:
        """A token that is equal to an earlier one exactly if paths, modes and contents are."""
        cancelled = self._watch()
        with self._ledger.opened():
            # Polling must not save every state of a log that keeps growing.
            return self._present(cancelled, save=not self._warmed).fingerprint

    def before(self, n: int) -> object:
        cancelled = self._watch()
        with self._ledger.opened():
            if self._mine == n:
                self._ledger.commit({})
            self._mine = None
            self._refuse_if_running()
            self._save(cancelled, running=n)
            self._mine = n
            return self._ledger.tree.fingerprint

    def abandon(self, n: int) -> None:
        """Says that a command did not start after all, though `before` was called for it."""
        with self._ledger.opened():
            if self._mine == n:
                self._ledger.commit({})
                self._mine = None

    def after(self, n: int, trace: Trace | None, info: SandboxInfo) -> tuple[Change, ...]:
        with self._ledger.opened():
            self._mine = None
            if self._ledger.journal.running() != n:
                return self._recovered(n) or ()
            before, updates = self._ledger.tree, self._scan()
            deltas = differences(before, updates)
            meanwhile: set[str] = set()
            if deltas and trace and trace.complete:
                meanwhile = unexplained(deltas, trace, info, (before, before.patched(updates.items())))
            record = Ran(n, attributed(deltas, meanwhile, self._ledger.history))
            self._ledger.commit(updates, record)
            return self._describe(record.deltas)

    def recover(self, n: int) -> tuple[Change, ...] | None:
        """What changed since `before` of a command that Cockpit did not see end; None if it never began."""
        with self._ledger.opened():
            self._mine = None
            self._refuse_if_running()
            return self._recovered(n)

    def preview_changes(self, run: PreviewRun) -> tuple[Change, ...]:
        cancelled = self._watch()
        with self._ledger.opened():
            present = self._present(cancelled, save=True)
            try:
                with Cursor(run.tree) as result, Cursor(self._workspace) as workspace:
                    scanner = Scanner(result, self._max_file_size, excluded=self._excluded())
                    reader = PreviewReader(scanner, present, run.layout == "overlay", self.secrets.hidden)
                    deltas = differences(present, dict(reader.updates()))
                    return self._describe(tuple(deltas), _reader(workspace), _reader(result))
            except OSError as error:
                raise CockpitError(f"Cannot read the preview's result: {error.strerror}.") from error

    def session_changes(self) -> tuple[Change, ...]:
        with self._ledger.opened():
            return self._describe(tuple(self._ledger.history.net()))

    def plan_undo(self, to: int | None) -> UndoPlan:
        with self._ledger.opened():
            return self._plan(to).shown

    def undo(self, to: int | None, *, force: bool = False) -> UndoPlan:
        """Puts back what commands `to` and later changed, or with None takes back the latest undo."""
        with self._ledger.opened():
            undo = self._plan(to)
            if undo.shown.conflicts and not force:
                raise UndoConflict(undo.shown)
            self._declare(undo)
            with self._scanner(save=False) as scanner:
                Restorer(scanner, self._store).apply(undo.intent.moves)
            self._ledger.finish_undo(undo.record)
            return undo.shown

    def fork(self, session: str, at: int) -> None:
        """Gives a new session the records of this one's commands before `at`, but for those undone."""
        with self._ledger.opened():
            self._is_running()
            records = [ran for ran in self._ledger.history.standing() if ran.n < at]
        other = Ledger(self._store, session, self._workspace)
        try:
            with other.opened(), other.journal.transaction():
                for record in records:
                    other.journal.append(record)
        finally:
            other.close()

    def _plan(self, to: int | None) -> Undo:
        self._refuse_if_running()
        self._ledger.commit(self._scan())
        planner = Planner(self._ledger.tree, self._store, self._ledger.journal.intent())
        return planner.plan(self._ledger.history, to)

    def _declare(self, undo: Undo) -> None:
        for path in undo.intent.forced:
            if (entry := self._ledger.tree.get(path)) and entry.is_file and not entry.unsaved:
                self._store.flush(entry.content)
        self._ledger.journal.set_intent(undo.intent)
        self._ledger.journal.flush()

    def _is_running(self) -> bool:
        """Whether a command is under way. One that was cut off gets its record here."""
        if (n := self._ledger.journal.running()) is None:
            return False
        if self._mine == n or self._ledger.runs_elsewhere():
            return True
        updates = self._scan()
        deltas = differences(self._ledger.tree, updates)
        doubted = attributed(deltas, {delta.path for delta in deltas}, self._ledger.history)
        self._ledger.commit(updates, Ran(n, doubted, recovered=True))
        return False

    def _refuse_if_running(self) -> None:
        if self._is_running():
            n = self._ledger.journal.running()
            raise CockpitError(f"Command {n} is still running. Wait for it to end, or stop it.")

    def _recovered(self, n: int) -> tuple[Change, ...] | None:
        record = next((ran for ran in reversed(self._ledger.history.commands) if ran.n == n), None)
        return self._describe(record.deltas) if record else None

    def _watch(self) -> Callable[[], bool]:
        """Tells whether `cancel` has been called from now on."""
        cancellations = self._cancellations
        return lambda: self._cancellations != cancellations

    def _present(self, cancelled: Callable[[], bool], *, save: bool) -> Tree:
        if self._is_running() or not save:
            with self._scanner(cancelled, save=False) as scanner:
                return self._ledger.tree.patched(scanner.updates(self._ledger.tree))
        self._save(cancelled)
        return self._ledger.tree

    def _save(
        self, cancelled: Callable[[], bool], progress: Progress | None = None, running: int | None = None
    ) -> None:
        updates: dict[str, Entry | None] = {}
        try:
            with self._scanner(cancelled) as scanner:
                updates.update(scanner.updates(self._with_retries(), progress))
        except Stopped:
            self._ledger.commit(updates)
            raise
        self._ledger.commit(updates, running=running)
        if not self._warmed:
            self._warmed = True
            self._ledger.offer_as_latest()

    def _scan(self) -> dict[str, Entry | None]:
        with self._scanner() as scanner:
            return dict(scanner.updates(self._with_retries()))

    def _with_retries(self) -> Tree:
        """The stored tree, with a second chance for the files that there was no room for."""
        tree = self._ledger.tree
        room = self._store.room() if tree.unsaved else 0
        return tree.patched(
            (path, replace(entry, stamp=0))
            for path, entry in tree.unsaved.items()
            if entry.unsaved in (STORE_FULL, NOT_STORED) and entry.size <= room
        )

    @contextmanager
    def _scanner(self, should_stop: Callable[[], bool] = bool, *, save: bool = True) -> Iterator[Scanner]:
        try:
            cursor = Cursor(self._workspace)
        except OSError as error:
            raise CockpitError(
                f"Cannot read the workspace {self._workspace}: {error.strerror}. Mend that and try again."
            ) from error
        with cursor:
            store = self._store if save else None
            yield Scanner(cursor, self._max_file_size, store, self._excluded(), should_stop)

    def _excluded(self) -> frozenset[str]:
        """Cockpit's own data, if it lies in the workspace: undo must not roll back the log."""
        log = paths.store_path()
        own: list[Path | str] = [
            self._store.root,
            paths.data_dir(),
            *(f"{log}{end}" for end in ("", "-wal", "-shm")),
        ]
        workspace = os.path.realpath(self._workspace)
        return frozenset(filter(None, (below(os.path.realpath(path), workspace) for path in own))) - {"."}

    def _describe(
        self, deltas: tuple[Delta, ...], read_old: Reader | None = None, read_new: Reader | None = None
    ) -> tuple[Change, ...]:
        def saved(_: str, entry: Entry) -> bytes | None:
            return self._store.contents(entry)

        context = Context(self._workspace, self.secrets)
        return describe(deltas, self._ledger.history, read_old or saved, read_new or saved, context)


def _reader(cursor: Cursor) -> Reader:
    def read(path: str, entry: Entry) -> bytes | None:
        try:
            with cursor.open(path) as file:
                return file.read(entry.size) if entry.size <= IN_MEMORY else None
        except OSError:
            return None

    return read
