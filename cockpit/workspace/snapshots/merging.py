"""Brings the work in a copy to its original folder, by a three-way merge of each path. Methods block.

The copy's checkpoints know how each path began and how it is now. Those of the original carry the merge out
as they would an undo, so it is all or nothing, and record it as a command, so it can be undone.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import UndoObstacle
from cockpit.workspace.entries import ROOT, Entry, is_folder, same, spell
from cockpit.workspace.places import is_git_internal
from cockpit.workspace.snapshots.changes.describe import groups_of
from cockpit.workspace.snapshots.changes.merge import Versions
from cockpit.workspace.snapshots.history import Delta, Ran, StandingChanges
from cockpit.workspace.snapshots.storage.ledger import Ledger
from cockpit.workspace.snapshots.trials import Trials
from cockpit.workspace.snapshots.undo.plan import PreparedUndo
from cockpit.workspace.snapshots.undo.undoer import Undoer
from cockpit.workspace.snapshots.walks import Walker

_MOST_NAMED = 50


class Work(NamedTuple):
    deltas: list[Delta]
    left_out: tuple[str, ...]
    until: int
    """The position in the copy's records that it reaches."""


class Merges:
    def __init__(
        self,
        ledger: Ledger,
        walker: Walker,
        undoer: Undoer,
        trials: Trials,
        workspace: Path,
        refuse_if_running: Callable[[], None],
    ) -> None:
        self._ledger, self._walker, self._undoer, self._trials = ledger, walker, undoer, trials
        self._workspace, self._refuse_if_running = workspace, refuse_if_running

    def earlier(self) -> list[tuple[str, int]]:
        """Of a copy: the session and the `until` of each merge so far, the latest first."""
        with suppress(FileNotFoundError):
            lines = (self._ledger.folder / "merges").read_text().splitlines()
            return [(session, int(until)) for session, until in map(str.split, reversed(lines))]
        return []

    def remember(self, session: str, until: int) -> None:
        with (self._ledger.folder / "merges").open("a") as file:
            file.write(f"{session} {until}\n")

    def work_since(self, position: int) -> Work:
        """Of a copy: all that has changed in it, by whoever's hand."""
        with self._walker.opened():
            self._refuse_if_running()
            self._walker.advance()
            if self._trials.pending():
                raise CockpitError(
                    "Some changes in the copy are still being reviewed. Try again in a moment."
                )
            ledger, began = self._ledger, dict[str, Entry | None]()
            # As they were stored: history leaves out of a command's record what a review took back.
            records = list(ledger.journal.records())
            for delta in (delta for record in records[position:] for delta in record.deltas):
                began.setdefault(delta.path, delta.before)
            deltas = [Delta(path, old, ledger.tree.get(path)) for path, old in began.items() if path != ROOT]
            deltas = [delta for delta in deltas if not same(delta.before, delta.after)]
            groups = groups_of(deltas, ledger.history, lambda _, e: ledger.store.contents(e), self._workspace)
        own = [delta for delta in deltas if delta.path not in groups and not is_git_internal(delta.path)]
        roots = {spell(root) for group, root in groups.values() if group == "build"}
        if any(d.path.startswith(".git/refs/heads/") for d in deltas):
            roots.add(".git/")
        return Work(own, tuple(sorted(roots)), len(records))

    def plan(self, work: Work) -> PreparedUndo | None:
        """Of the original. None if it has all of the work already. Raises on a conflict."""
        with self._walker.opened():
            self._walker.advance()
            ledger, versions = self._ledger, Versions(self._ledger.store)
            backwards, conflicts = [], []
            for delta in work.deltas:
                ours = ledger.tree.get(delta.path)
                if is_folder(ours) and is_folder(delta.after) and not is_folder(delta.before):
                    continue
                merged = versions.merge(delta.before, ours, delta.after)
                if not merged.clean:
                    conflicts.append(UndoObstacle(spell(delta.path), _clash(delta, ours)))
                elif not same(merged.entry, ours):
                    versions.save(merged.entry)
                    backwards.append(Delta(delta.path, merged.entry, ours, brief=True))
            _refuse(conflicts)
            ledger.store.commit()
            with self._undoer.planner(ledger.tree, ledger.history) as planner:
                merge = planner.reversal(
                    [StandingChanges(0, 1, tuple(backwards), watched=True)], commands=(1,)
                )
            _refuse((*merge.shown.conflicts, *merge.shown.unsure, *merge.shown.lost))
            return merge if merge.shown.steps else None

    def carry_out(self, merge: PreparedUndo) -> None:
        """As command 1."""
        assert merge.record
        with self._walker.opened():
            self._trials.carry_out_whole(merge, Ran(1, merge.record.deltas, watched=True))


def _clash(delta: Delta, ours: Entry | None) -> str:
    if ours is None:
        return "changed in the copy, and deleted here"
    if delta.after is None:
        return "deleted in the copy, and changed here"
    return "changed in the same place on both sides" if delta.before else "made on both sides, differently"


def _refuse(obstacles: Sequence[UndoObstacle]) -> None:
    if obstacles:
        named = [f"{each.path} ({each.why})" for each in sorted(obstacles, key=lambda each: each.path)]
        more = f"; and {len(named) - _MOST_NAMED:,} more" * (len(named) > _MOST_NAMED)
        raise CockpitError(
            f"Nothing was applied, because of a conflict in {'; '.join(named[:_MOST_NAMED])}{more}. "
            "Make the two sides agree there, in either folder, and apply again."
        )
