"""Walks the workspace and turns what has changed into records, each change under its author.

Every walk that moves the stored tree on goes through here, so no change can slip by unrecorded.
All but `look`, `scanner`, `scope`, `unexplained` and `new_links` are for use inside `opened`.
"""

import itertools
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError
from cockpit.system import paths
from cockpit.workspace.cursor import Cursor, GitData, is_outside
from cockpit.workspace.entries import Entry, same, split
from cockpit.workspace.places import below, is_cache, is_log
from cockpit.workspace.sandbox.repository import git_data_outside
from cockpit.workspace.snapshots import watching
from cockpit.workspace.snapshots.attribution import differences, with_authorship
from cockpit.workspace.snapshots.authors import Activity, Authors
from cockpit.workspace.snapshots.history import Delta, HistoryRecord, Observed, Ran
from cockpit.workspace.snapshots.links import Named, Separator, leading_outside
from cockpit.workspace.snapshots.open_files import probe
from cockpit.workspace.snapshots.scan import NOT_STORED, STORE_FULL, Scanner, Scope, Stopped
from cockpit.workspace.snapshots.spool import Spool
from cockpit.workspace.snapshots.storage.ledger import Ledger
from cockpit.workspace.snapshots.undo.plan import TEMPORARY, on_the_way
from cockpit.workspace.snapshots.undo.repositories import may_be_git_data, may_be_others
from cockpit.workspace.snapshots.watching import Watcher

Progress = Callable[[int, int], None]
_MOST_KEPT_AT_ONCE = 200
_MOST_HELD = 20_000
_OBSERVES_ALL = "observes-all"


class Walk(NamedTuple):
    updates: dict[str, Entry | None]
    records: list[HistoryRecord]


class Ended(NamedTuple):
    """The command that has run since the last walk."""

    n: int
    text: str | None = None
    cut_off: bool = False
    """Cockpit did not see it end."""


class Walker:
    def __init__(self, ledger: Ledger, workspace: Path, max_file_size: int) -> None:
        self.authors = Authors()
        self.git_data: GitData | None = None
        self.unreported: set[int] = set()
        """The commands that have had a record added since they ended."""
        self.separated = 0
        """How many hard links to the outside have been replaced with copies."""
        self.on_trial = False
        self._spool = Spool(ledger.folder)
        self._linked: list[Named] = []
        self._ledger = ledger
        self._workspace = workspace
        self._max_file_size = max_file_size
        self._pinned = False
        self._marked: int | None = None
        self._watcher: Watcher | None = None
        self._loads = 0

    @property
    def should_begin_watching(self) -> bool:
        return self._watcher is None and self._ledger.tree.count() >= watching.WORTH_WATCHING

    def close(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher:
            watcher.close()

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self._ledger.opened():
            self._pin()
            if self._watcher and self._loads != self._ledger.loads:
                self._watcher.distrust()
            self._loads = self._ledger.loads
            yield

    def _pin(self) -> None:
        """Decides once for the session which folder outside is covered: a `.git` file can be rewritten."""
        if self._pinned:
            return
        if (folder := self._ledger.journal.git_data()) is None:
            folder = os.fsencode(git_data_outside(Path(os.path.realpath(self._workspace))) or "")
            self._ledger.journal.set_git_data(folder)
        if folder:
            self.git_data = GitData.beside(self._workspace, Path(os.fsdecode(folder)))
        self.authors.names.git_data, self._pinned = self.git_data, True
        self.on_trial = self._ledger.journal.on_trial()

    def observe_all(self) -> None:
        """From now on, in any process, what others change is recorded outside git too."""
        (self._ledger.folder / _OBSERVES_ALL).touch()

    @property
    def _observes_all(self) -> bool:
        return (self._ledger.folder / _OBSERVES_ALL).exists()

    def set_on_trial(self, on_trial: bool) -> None:
        if on_trial != self.on_trial:
            self._ledger.journal.set_on_trial(on_trial)
            self.on_trial = on_trial

    def unwatched(self) -> int | None:
        """A command whose background processes only another Cockpit, perhaps a dead one, was following."""
        return None if self._marked is not None else self._ledger.journal.background()

    def look(self) -> Activity:
        if not self.authors.following:
            return "none"
        if watcher := self._watcher:
            watcher.keep_up()
        with self.cursor() as cursor:
            activity = self.authors.look(cursor, self._ledger.tree)
        if self.on_trial:
            self._spool.add(self.authors.take_written())
        return activity

    def advance(
        self,
        ended: Ended | None = None,
        *,
        running: int | None = None,
        cancelled: Callable[[], bool] = bool,
        progress: Progress | None = None,
    ) -> None:
        """Stores a walk. `running` is the command that starts now."""
        updates: dict[str, Entry | None] = {}
        if self.should_begin_watching:
            self._watcher = Watcher(self._workspace, self.git_data)
        # With nothing to record, there is no need to hold all of a first walk in memory.
        in_parts = not (ended or self._ledger.history.commands or self._observes_all)
        try:
            settle = self._scan(updates, cancelled, progress, stores=True, in_parts=in_parts)
        except Stopped:
            self._ledger.commit(updates, *self._noted(self._records(updates, None, whole=False)))
            raise
        records = self._noted(self._records(updates, ended))
        # Set before the tree moves on and cleared after, so that a crash can only add doubt.
        if (live := self.authors.latest_live()) is not None:
            self._mark(live)
        self._ledger.commit(updates, *records, running=running)
        self._mark(live)
        settle()
        self.authors.take_written()
        if self.on_trial:
            self._spool.restart()

    def save_whatever_the_size(self, paths: Iterable[str]) -> None:
        """For what a command wrote and a review takes back: it must be there to apply."""
        tree = self._ledger.tree
        with self.cursor() as cursor:
            scanner = Scanner(cursor, sys.maxsize, self._ledger.store)
            read = {path: scanner.read(path) for path in paths if path in tree.unsaved}
        self._ledger.commit({path: entry for path, entry in read.items() if same(entry, tree.get(path))})

    def separate_links(self, running: int, cancelled: Callable[[], bool]) -> None:
        """Straight after the walk that a command starts from. If it raises, the command has not begun."""
        if not (files := leading_outside(self._linked)):
            return
        self._ledger.commit({})
        updates: dict[str, Entry | None] = {}
        try:
            with self._separator(cancelled) as separator:
                updates.update(separator.separate(files, self._ledger.tree))
        except BaseException:
            self._ledger.commit(updates)
            raise
        self._ledger.commit(updates, running=running)

    def new_links(self, cancelled: Callable[[], bool]) -> list[list[Named]]:
        """Those that lead outside, by a walk of its own."""
        began, tree = time.time_ns(), self._ledger.tree
        with self.scanner(cancelled) as scanner:
            scanner.scope = self.scope()
            scanner.find_linked(tree)
        # The walk may miss a name that is made meanwhile. A file too large to read is known by its inode.
        return [
            names
            for names in leading_outside(scanner.linked)
            if names[0][1].st_ctime_ns < began and names[0][1].st_size <= self._max_file_size
        ]

    def separate_if_possible(self, files: list[list[Named]], cancelled: Callable[[], bool]) -> None:
        """The stored tree stays as it is: the next walk finds the same contents, which is no change."""
        with self._separator(cancelled) as separator:
            separator.insists = False
            list(separator.separate(files, self._ledger.tree))

    def unexplained(self, cancelled: Callable[[], bool]) -> list[str]:
        """The files that have changed since the last walk, with no call for it so far.

        Logs are left to the walks, as saving every state of one would fill the store.
        """
        if not self.authors.following:
            return []
        tree = self._ledger.tree
        with self.scanner(cancelled) as scanner:
            scanner.scope = self.scope()
            deltas = differences(tree, dict(scanner.changed_files(tree)))
            files = [d for d in deltas if not (may_be_git_data(d.path) or is_cache(d.path) or is_log(d.path))]
            probes = ((path, probe(scanner.cursor, path)) for path in self.authors.news_among(files, tree))
            closed = (path for path, found in probes if found and not found.is_open)
            return list(itertools.islice(closed, _MOST_KEPT_AT_ONCE))

    def keep_unexplained(self, paths: list[str]) -> None:
        with self.scanner(save=True) as scanner:
            deltas = [Delta(path, self._ledger.tree.get(path), scanner.read(path)) for path in paths]
        self._ledger.store.commit()
        self.authors.suspect(deltas)

    def glance(self) -> Walk:
        """What `advance` would store."""
        updates: dict[str, Entry | None] = {}
        self._scan(updates, bool, None)
        return Walk(updates, self._records(updates, None))

    def forget(self, n: int) -> None:
        self.authors.forget(n)
        if self._marked is not None:
            self._mark(self.authors.latest_live())

    @contextmanager
    def cursor(self) -> Iterator[Cursor]:
        try:
            cursor = Cursor(self._workspace, self.git_data)
        except OSError as error:
            raise CockpitError(
                f"Cannot read the workspace {self._workspace}: {error.strerror}. Fix that and try again."
            ) from error
        with cursor:
            yield cursor

    @contextmanager
    def scanner(self, should_stop: Callable[[], bool] = bool, *, save: bool = False) -> Iterator[Scanner]:
        with self.cursor() as cursor:
            store = self._ledger.store if save else None
            yield Scanner(cursor, self._max_file_size, store, self.excluded(), should_stop)

    def scope(self) -> Scope | None:
        """For a walk that stores nothing."""
        watcher = self._watcher
        return (
            watcher.plan(self.authors.unannounced(self._ledger.tree), stores=False).scope if watcher else None
        )

    def excluded(self) -> frozenset[str]:
        """Cockpit's own data, if it lies in the workspace: undo must not roll back the log."""
        log = paths.store_path()
        own: list[Path | str] = [
            self._ledger.store.root,
            paths.data_dir(),
            *(f"{log}{end}" for end in ("", "-wal", "-shm")),
        ]
        workspace = os.path.realpath(self._workspace)
        excluded = set(filter(None, (below(os.path.realpath(path), workspace) for path in own))) - {"."}
        # A worktree can lie inside its bare repository, and must not be walked twice.
        if self.git_data and (inside := below(workspace, str(self.git_data.real))):
            excluded |= {self.git_data.path, f"{self.git_data.path}/{inside}"}
        return frozenset(excluded)

    @contextmanager
    def _separator(self, cancelled: Callable[[], bool]) -> Iterator[Separator]:
        with self.cursor() as cursor:
            separator = Separator(cursor, self._ledger.store.root, self._workspace, cancelled)
            try:
                yield separator
            finally:
                self.separated += separator.count

    def _scan(
        self,
        updates: dict[str, Entry | None],
        cancelled: Callable[[], bool],
        progress: Progress | None,
        *,
        stores: bool = False,
        in_parts: bool = False,
    ) -> Callable[[], None]:
        """Returns what to call once the updates are stored."""
        tree, watcher, retries = self._ledger.tree, self._watcher, self._retries()
        with self.scanner(cancelled, save=True) as scanner:
            Separator(scanner.cursor, self._ledger.store.root, self._workspace, cancelled).clear_leftovers()
            self.authors.look(scanner.cursor, tree, walking=True)
            also = self.authors.unannounced(tree) if watcher else None
            plan = watcher and watcher.plan(None if also is None else [*also, *retries], stores=stores)
            scanner.scope = plan.scope if plan else None
            scanner.watch = watcher.watch if watcher and stores else None
            for path, entry in scanner.updates(tree.patched(retries.items()), progress):
                updates[path] = entry
                if in_parts and len(updates) >= _MOST_HELD:
                    self._ledger.commit(updates)
                    updates.clear()
            self._linked = scanner.linked
        return lambda: (
            watcher.settle(plan, scanner.linked, walked=not scanner.scope) if watcher and plan else None
        )

    def _retries(self) -> dict[str, Entry]:
        """A second chance for the files that there was no room for."""
        unsaved = self._ledger.tree.unsaved
        room = self._ledger.store.room() if unsaved else 0
        return {
            path: replace(entry, stamp=0)
            for path, entry in unsaved.items()
            if entry.unsaved in (STORE_FULL, NOT_STORED) and entry.size <= room
        }

    def _records(
        self, updates: dict[str, Entry | None], ended: Ended | None, *, whole: bool = True
    ) -> list[HistoryRecord]:
        tree, history = self._ledger.tree, self._ledger.history
        unwatched = ended.n if ended and ended.cut_off else self.unwatched()
        if not (ended or history.commands or self._observes_all):
            return []
        deltas = self._deltas(updates, after_command=ended is not None)
        if unwatched is not None:
            doubted = self._after_a_crash(deltas)
            record = Ran(unwatched, doubted, background=not ended, watched=True, on_trial=self.on_trial)
            return [record] if ended or deltas else []
        by_author = self.authors.attribute(deltas, tree, updates, ended.n if ended else None, whole=whole)
        others = by_author.pop(None, [])
        records: list[HistoryRecord] = []
        if ended:
            own = with_authorship(self._with_git_doubted(by_author.pop(ended.n, []), ended.text), history)
            records.append(Ran(ended.n, (*own, *others), watched=True, on_trial=self.on_trial))
        for n in filter(None, by_author):
            later = tuple(with_authorship(by_author[n], history))
            records.append(Ran(n, later, background=True, watched=True, on_trial=self.on_trial))
        if in_git := tuple(delta for delta in others if may_be_git_data(delta.path)):
            also = sum(may_be_git_data(delta.path) for delta in deltas) > len(in_git)
            records.append(Observed(in_git, concurrent=also))
        if others and not ended and self._observes_all:
            rest = tuple(d for d in others if not (may_be_git_data(d.path) or is_cache(d.path)))
            records += [Observed(rest)] * bool(rest)
        return records

    def _after_a_crash(self, deltas: list[Delta]) -> tuple[Delta, ...]:
        with self.cursor() as cursor:
            own = self._spool.accounts_for(deltas, cursor) if self.on_trial else set()
        return tuple(
            replace(d, doubt="untraced") if d.path in own else replace(d, meanwhile=True, doubt="unwatched")
            for d in deltas
        )

    def _deltas(self, updates: dict[str, Entry | None], *, after_command: bool) -> list[Delta]:
        deltas = differences(self._ledger.tree, updates)
        # The tree of an older session does not have git's data, which is not new for that.
        if self.git_data and not self._ledger.tree.get(self.git_data.path):
            deltas = [delta for delta in deltas if not is_outside(delta.path)]
        if deltas and not after_command and (intent := self._ledger.journal.intent()):
            by_undo = {m.path for m in intent.moves if m.path in updates and on_the_way(m, updates[m.path])}
            deltas = [d for d in deltas if d.path not in by_undo and split(d.path)[1] != TEMPORARY]
        return deltas

    def _with_git_doubted(self, deltas: list[Delta], command: str | None) -> list[Delta]:
        """A copy of git's files is no way to keep a commit, so with no trace it takes more to undo them."""
        in_git = [d for d in deltas if d.doubt == "untraced" and may_be_git_data(d.path)]
        if command is None or not may_be_others(in_git, command, self._ledger.store.contents):
            return deltas
        doubted = {delta.path for delta in in_git}
        return [replace(d, meanwhile=True, doubt="unwatched") if d.path in doubted else d for d in deltas]

    def _noted(self, records: list[HistoryRecord]) -> list[HistoryRecord]:
        self.unreported.update(r.n for r in records if isinstance(r, Ran) and r.background)
        return records

    def _mark(self, n: int | None) -> None:
        if n != self._ledger.journal.background():
            self._ledger.journal.set_background(n)
        self._marked = n
