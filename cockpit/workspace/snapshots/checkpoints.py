"""A session's checkpoints: the workspace before and after each command, and the way back.

Methods block, and may be called from any thread. From `before` until the command has a record, the stored
tree stays as it was before the command, so that a crash loses nothing.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from cockpit.config.secrets import Secrets
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change, Harm, Part, UndoObstacle, UndoPlan, UndoTarget
from cockpit.workspace.cursor import Cursor
from cockpit.workspace.entries import Entry, Tree, spell
from cockpit.workspace.sandbox.base import PreviewRun
from cockpit.workspace.snapshots.attribution import differences
from cockpit.workspace.snapshots.authors import Activity
from cockpit.workspace.snapshots.changes.describe import Context, Reader, describe, group_steps
from cockpit.workspace.snapshots.changes.session import SessionChanges
from cockpit.workspace.snapshots.changes.summary import listed
from cockpit.workspace.snapshots.history import Delta, History, Ran, net
from cockpit.workspace.snapshots.merging import Merges
from cockpit.workspace.snapshots.preview import PreviewReader
from cockpit.workspace.snapshots.scan import Scanner, Stopped
from cockpit.workspace.snapshots.storage.ledger import Ledger, was_cut_off_on_trial
from cockpit.workspace.snapshots.storage.objects import IN_MEMORY, ObjectStore
from cockpit.workspace.snapshots.trials import Trials
from cockpit.workspace.snapshots.undo.parts import PartPlanner
from cockpit.workspace.snapshots.undo.plan import PreparedUndo
from cockpit.workspace.snapshots.undo.undoer import Undoer
from cockpit.workspace.snapshots.walks import Ended, Progress, Walker
from cockpit.workspace.trace.writes import WriteLog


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
        self._limits = {"max_file_size": max_file_size, "max_storage": max_storage}
        self._store = ObjectStore(root, max_storage)
        self._ledger = Ledger(self._store, session, workspace)
        self._walker = Walker(self._ledger, workspace, max_file_size)
        self._undoer = Undoer(self._ledger, self._walker, workspace)
        self.trials = Trials(self._ledger, self._walker, self._undoer, workspace, self._describe)
        self.changes = SessionChanges(self._ledger, self._with_all_recorded, self._context)
        self.merges = Merges(
            self._ledger, self._walker, self._undoer, self.trials, workspace, self._refuse_if_running
        )
        self.is_copy = False
        """Then every change is recorded, whoever made it, so that all of them can be merged."""
        self._mine: int | None = None
        """The command between this object's `before` and `after`."""
        self._warmed = False
        self._cancellations = 0

    def warm(self, progress: Progress | None = None) -> None:
        """Saves what has changed, so that `before` has little left to do."""
        cancelled = self._watch()
        with self._walker.opened(), suppress(Stopped):
            if not self._is_running():
                self._save(cancelled, progress)
                if self._walker.should_begin_watching:
                    self._save(cancelled)

    def cancel(self) -> None:
        """Ends the walks that have been asked for, keeping what they have saved.

        `warm` returns; `version`, `before` and `preview_changes` raise. `after` and `undo` go on.
        """
        self._cancellations += 1

    def close(self) -> None:
        """Stops any walk that can be stopped, and lets the session's checkpoints be pruned."""
        self.cancel()
        self._ledger.close()
        self._walker.close()
        self._mine = None

    def discard(self) -> None:
        """For a session that never came to be."""
        self.close()
        shutil.rmtree(self._ledger.folder, ignore_errors=True)

    @property
    def git_data(self) -> Path | None:
        """The folder outside the workspace that is covered, once anything has been read."""
        return self._walker.git_data.real if self._walker.git_data else None

    def unsaved(self) -> tuple[UndoObstacle, ...]:
        """What undo could not put back, as of the last walk. Does not block."""
        return tuple(UndoObstacle(spell(p), e.unsaved) for p, e in sorted(self._ledger.tree.unsaved.items()))

    def load(self) -> None:
        """Reads an earlier run's records, for `is_agents_work`."""
        with self._walker.opened():
            pass

    def is_agents_work(self, path: str) -> bool:
        """Whether what stands at the path now is the agent's work and nobody else's. Waits for no walk."""
        if not self._ledger.history.commands:
            return False
        with suppress(CockpitError, OSError), self._walker.scanner() as scanner:
            return (entry := scanner.read(path)) is not None and not self._ledger.history.is_theirs(
                path, entry
            )
        return False

    def version(self) -> object:
        """A token that is equal to an earlier one exactly if paths, modes and contents are."""
        cancelled = self._watch()
        with self._walker.opened():
            # Polling must not save every state of a log that keeps growing.
            return self._present(cancelled, save=not self._warmed).fingerprint

    def present(self) -> Tree:
        cancelled = self._watch()
        with self._walker.opened():
            return self._present(cancelled, save=False)

    def before_person(self, n: int) -> Tree:
        """For a command of the person's own. It gets no record, so that its changes are not the agent's."""
        self.before(n, on_trial=self._walker.on_trial)
        self.abandon(n)
        return self._ledger.tree

    def changes_since(self, start: Tree) -> tuple[Change, ...]:
        with self._walker.opened():
            self._walker.advance()
            deltas = differences(start, start.updates_to(self._ledger.tree))
            # As someone else's, so that a secret which it has just made is not shown.
            changes = self._describe(tuple(replace(delta, meanwhile=True) for delta in deltas))
            return tuple(replace(change, meanwhile=False) for change in changes)

    def before(self, n: int, *, on_trial: bool = False) -> object:
        """With `on_trial`, what is changed from now on awaits review."""
        cancelled = self._watch()
        with self._walker.opened():
            if self._mine == n:
                self._ledger.commit({})
            self._mine = None
            self._refuse_if_running()
            self._walker.set_on_trial(on_trial)
            self._save(cancelled, running=n)
            self._walker.separate_links(n, cancelled)
            self._mine = n
            return self._ledger.tree.fingerprint

    def abandon(self, n: int) -> None:
        """Says that a command did not start after all, though `before` was called for it."""
        with self._walker.opened():
            if self._mine == n:
                self._ledger.commit({})
                self._walker.forget(n)
                self._mine = None

    def follow(self, n: int, writes: WriteLog) -> None:
        """Takes the calls of a command that starts now, and later those of its background processes."""
        self._walker.authors.follow(n, writes)

    def after(self, n: int, command: str | None = None) -> tuple[Change, ...]:
        """The text of the `command` is evidence where there is no trace."""
        with self._walker.opened():
            self._mine = None
            self._walker.authors.command_ended(n)
            if self._ledger.journal.running() == n:
                self._walker.advance(Ended(n, command))
            return self._changes_of(n) or ()

    def look(self) -> Activity:
        """Whether background processes have given cause to `settle`. Walks nothing, and waits for no walk."""
        return self._walker.look()

    def notice_others(self) -> None:
        """Keeps what someone else has just saved, as a command's processes may yet write over it."""
        n, cancelled = self._mine, self._watch()
        with suppress(Stopped):
            if paths := self._walker.unexplained(lambda: self._mine != n or cancelled()):
                with self._walker.opened():
                    if not self._is_running():
                        self._walker.advance()
                    elif n is not None and self._mine == n:
                        self._walker.keep_unexplained(paths)

    def saves_removed_by(self, n: int) -> list[str]:
        """What someone else saved while the command ran, and it then deleted or reset. Does not block."""
        deltas = [delta for ran in self._ledger.history.commands if ran.n == n for delta in ran.deltas]
        present = {delta.after.content for delta in deltas if delta.after}
        return sorted(
            spell(d.path) for d in deltas if d.between and not d.doubt and d.between.content not in present
        )

    def settle(self) -> bool:
        """Records what background processes have changed. False while a command runs: its end does that."""
        with self._walker.opened():
            if self._is_running():
                return False
            self._walker.advance()
            return True

    def separate_new_links(self) -> None:
        """Does for background processes, as far as it can, what `before` does for a command."""
        cancelled = self._watch()
        with suppress(Stopped):
            if files := self._walker.new_links(cancelled):
                with self._walker.opened():
                    self._walker.separate_if_possible(files, cancelled)

    @property
    def separated(self) -> int:
        return self._walker.separated

    def forget(self, n: int) -> None:
        """Says that a command which was not traced left no process behind."""
        with self._walker.opened():
            self._walker.forget(n)

    def has_news(self) -> bool:
        return bool(self._walker.unreported)

    def take_news(self) -> set[int]:
        """The commands whose background processes have had changes recorded since the last call."""
        unreported = self._walker.unreported
        return {unreported.pop() for _ in range(len(unreported))}

    def changes_of(self, n: int) -> tuple[Change, ...]:
        """Those of the command and of its background processes, as one."""
        with self._walker.opened():
            return self._changes_of(n) or ()

    def recover(self, n: int) -> tuple[Change, ...] | None:
        """What changed since `before` of a command that Cockpit did not see end; None if it never began."""
        with self._walker.opened():
            self._mine = None
            self._refuse_if_running()
            return self._changes_of(n)

    def recover_background(self) -> None:
        """Records what has changed since a Cockpit that was following background processes ended."""
        with self._walker.opened():
            if self._walker.unwatched() is not None and not self._is_running():
                self._walker.advance()

    def rescue(self) -> None:
        """After a crash, takes back the harm that nobody got to review."""
        with self._walker.opened():
            if self._walker.on_trial and not self._is_running():
                if self._walker.unwatched() is not None:
                    self._walker.advance()
                self.trials.rescue()
                self._walker.set_on_trial(False)

    def rescue_predecessor(self) -> None:
        """Of the last session in this workspace, in case the machine went down with it."""
        with suppress(OSError, CockpitError):
            root, other = self._store.root, self._ledger.latest_session()
            if other != self._ledger.folder.name and was_cut_off_on_trial(root, other):
                with closing(Checkpoints(root, other, self._workspace, **self._limits)) as checkpoints:
                    checkpoints.rescue()

    def recorded(self) -> set[int]:
        with self._walker.opened():
            return {ran.n for ran in self._ledger.history.commands}

    def preview_changes(self, run: PreviewRun) -> tuple[Change, ...]:
        return self.read_preview(run)[0]

    def read_preview(self, run: PreviewRun) -> tuple[tuple[Change, ...], tuple[Harm, ...]]:
        cancelled = self._watch()
        with self._walker.opened():
            present = self._present(cancelled, save=True)
            try:
                git_data = self._walker.git_data
                staged = git_data._replace(real=run.git_tree.resolve()) if git_data and run.git_tree else None
                with Cursor(run.tree, staged) as result, self._walker.cursor() as workspace:
                    scanner = Scanner(result, self._max_file_size, excluded=self._walker.excluded())
                    reader = PreviewReader(scanner, present, run.layout == "overlay", self.secrets.hidden)
                    deltas, read_new = differences(present, dict(reader.updates())), _reader(result)
                    changes = self._describe(tuple(deltas), _reader(workspace), read_new)
                    return changes, self.trials.foresee(present, deltas, changes, read_new)
            except OSError as error:
                raise CockpitError(f"Cannot read the preview's result: {error.strerror}.") from error

    def session_changes(self) -> tuple[Change, ...]:
        return self.changes.described()

    def plan_undo(self, to: UndoTarget, *, force: bool = False) -> UndoPlan:
        with self._walker.opened():
            undo = self._plan(to, force, owning=False)
            taken_back = [Delta(m.path, m.goal, m.start) for m in undo.intent.moves if m.goal != m.start]
            history = self._ledger.history
            steps = group_steps(undo.shown.steps, taken_back, history, self._saved, self._workspace)
            return replace(undo.shown, steps=steps)

    def undo(self, to: UndoTarget, *, force: bool = False) -> UndoPlan:
        """Puts back what commands `to` and later changed, or a part. None takes back the latest undo."""
        with self._walker.opened():
            undo = self._plan(to, force, owning=True)
            if undo.shown.conflicts and not force:
                raise UndoConflict(undo.shown)
            self._undoer.carry_out(undo, undo.record)
            return undo.shown

    def fork(self, session: str, at: int) -> None:
        """Gives a new session the records of this one's commands before `at`, but for those undone."""
        with self._walker.opened():
            self._is_running()
            records = [Ran(each.n, each.deltas) for each in self._ledger.history.standing() if each.n < at]
        other = Ledger(self._store, session, self._workspace)
        try:
            with other.opened(), other.journal.transaction():
                git_data = self._walker.git_data
                other.journal.set_git_data(os.fsencode(git_data.real) if git_data else b"")
                for record in records:
                    other.journal.append(record)
        finally:
            other.close()

    def _plan(self, to: UndoTarget, force: bool, *, owning: bool) -> PreparedUndo:
        self._refuse_if_running()
        ledger, walker = self._ledger, self._walker
        if owning or walker.unwatched() is None:
            walker.advance()
            tree, history = ledger.tree, ledger.history
        else:
            # The session may be open elsewhere, where it is known who made these changes.
            walk = walker.glance()
            tree = ledger.tree.patched(walk.updates.items())
            history = History([*ledger.history.records, *walk.records])
        with self._undoer.planner(tree, history) as planner:
            planner.force = force
            return PartPlanner(planner, to).plan() if isinstance(to, Part) else planner.plan(to)

    @contextmanager
    def _with_all_recorded(self) -> Iterator[None]:
        with self._walker.opened():
            self._is_running()
            yield

    def _context(self) -> Context:
        return Context(self._workspace, self.secrets)

    def _is_running(self) -> bool:
        """Whether a command is under way. One that was cut off gets its record here."""
        if (n := self._ledger.journal.running()) is None:
            return False
        if self._mine == n or self._ledger.runs_elsewhere():
            return True
        self._walker.advance(Ended(n, cut_off=True))
        return False

    def _refuse_if_running(self) -> None:
        if self._is_running():
            n = self._ledger.journal.running()
            raise CockpitError(f"Command {n} is still running. Wait for it to end, or stop it.")

    def _changes_of(self, n: int) -> tuple[Change, ...] | None:
        records = [ran for ran in self._ledger.history.commands if ran.n == n]
        if len(records) < 2:
            return self._describe(records[0].deltas) if records else None
        own = net(delta for ran in records for delta in ran.deltas if not delta.by_others)
        paths = {delta.path for delta in own}
        others = [delta for delta in records[0].deltas if delta.by_others and delta.path not in paths]
        later = {spell(delta.path) for ran in records if ran.background for delta in ran.deltas}
        changes = self._describe((*own, *others))
        return tuple(
            replace(change, background=True) if change.path in later else change for change in changes
        )

    def _watch(self) -> Callable[[], bool]:
        """Tells whether `cancel` has been called from now on."""
        cancellations = self._cancellations
        return lambda: self._cancellations != cancellations

    def _present(self, cancelled: Callable[[], bool], *, save: bool) -> Tree:
        if self._is_running() or not save:
            with self._walker.scanner(cancelled) as scanner:
                scanner.scope = self._walker.scope()
                return self._ledger.tree.patched(scanner.updates(self._ledger.tree))
        self._save(cancelled)
        return self._ledger.tree

    def _save(
        self, cancelled: Callable[[], bool], progress: Progress | None = None, running: int | None = None
    ) -> None:
        self._walker.advance(running=running, cancelled=cancelled, progress=progress)
        if not self._warmed:
            self._warmed = True
            self._ledger.offer_as_latest()
            if self.is_copy:
                self._walker.observe_all()

    def _saved(self, _: str, entry: Entry) -> bytes | None:
        return self._store.contents(entry)

    def _describe(
        self, deltas: tuple[Delta, ...], read_old: Reader | None = None, read_new: Reader | None = None
    ) -> tuple[Change, ...]:
        saved, context = self._saved, self._context()
        changes = describe(deltas, self._ledger.history, read_old or saved, read_new or saved, context)
        doubts = {spell(delta.path): delta.doubt for delta in deltas if delta.doubt}
        return tuple(replace(c, doubt=doubts[c.path]) if c.path in doubts else c for c in changes)


def _reader(cursor: Cursor) -> Reader:
    def read(path: str, entry: Entry) -> bytes | None:
        try:
            with cursor.open(path) as file:
                return file.read(entry.size) if entry.size <= IN_MEMORY else None
        except OSError:
            return None

    return read
