"""`review` mode's part of the checkpoints: a command's changes are judged, then kept, or held until a yes.

Holding is an undo that the person did not ask for, and applying is its reverse. Both are all in the journal,
so whoever opens it after a crash can finish the first, or take back half of the second. Methods block.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace as with_fields
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change, Harm, UndoPlan
from cockpit.workspace.entries import Entry, Tree, same
from cockpit.workspace.harm.ownership import Ownership, own_deltas
from cockpit.workspace.harm.rules import harm_in
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.places import is_cache
from cockpit.workspace.snapshots.changes.build_output import BuildOutput
from cockpit.workspace.snapshots.changes.describe import Reader
from cockpit.workspace.snapshots.changes.summary import listed
from cockpit.workspace.snapshots.history import Delta, HistoryRecord, Ran, Reviewed, StandingChanges, net
from cockpit.workspace.snapshots.storage.ledger import Ledger
from cockpit.workspace.snapshots.undo.plan import Planner, PreparedUndo
from cockpit.workspace.snapshots.undo.repositories import may_be_git_data
from cockpit.workspace.snapshots.undo.undoer import Undoer
from cockpit.workspace.snapshots.walks import Walker

Describe = Callable[[tuple[Delta, ...]], tuple[Change, ...]]
Repeats = Callable[[int], bool]
"""Whether an earlier command had the same text as this one."""


class Verdict(NamedTuple):
    harms: tuple[Harm, ...] = ()
    certain: bool = True
    """Otherwise nothing shows that the command did it, so it must not be taken back unasked."""


class Trials:
    def __init__(
        self, ledger: Ledger, walker: Walker, undoer: Undoer, workspace: Path, describe: Describe
    ) -> None:
        self._ledger, self._walker, self._undoer = ledger, walker, undoer
        self._workspace, self._describe = workspace, describe
        self._ownership = Ownership()

    def pending(self) -> list[int]:
        """The commands with changes that await review. Does not block."""
        return sorted(self._ledger.history.on_trial)

    def at_risk(self) -> list[str]:
        """The person's files that have no saved copy, as of the last walk."""
        history = self._ledger.history
        unsaved = self._ledger.tree.unsaved.items()
        theirs = [Delta(path, e, None) for path, e in unsaved if e.is_file and history.is_theirs(path, e)]
        output = BuildOutput(self._workspace, (), history)
        return sorted(d.path for d in theirs if not (is_cache(d.path) or output.root(d, preexisting=True)))

    def changes(self, n: int) -> tuple[Change, ...]:
        with self._walker.opened():
            return self._describe(tuple(self._own(n)))

    def judge(self, n: int, changes: Sequence[Change], repeats: Repeats) -> Verdict:
        """`changes` describes at least those on trial."""
        with self._walker.opened():
            return self._judge(n, changes, repeats)

    def keep(self, n: int) -> None:
        if n in self._ledger.history.on_trial:
            with self._walker.opened():
                self._ledger.append(Reviewed(n))

    def hold(self, n: int, harms: tuple[Harm, ...]) -> UndoPlan:
        """Its processes must have ended. The plan says what could not be taken back."""
        with self._walker.opened():
            return self._hold(n, harms)

    def apply(self, n: int) -> None:
        """All of what was held, or else nothing, and then it raises."""
        with self._walker.opened():
            held = self._ledger.history.held[n]
            if not held.deltas:
                return
            self._walker.advance()
            with self._planner(n) as planner:
                undo = planner.reversal([held], commands=(n,))
            if obstacles := (*undo.shown.conflicts, *undo.shown.unsure, *undo.shown.lost):
                raise CockpitError(listed([f"{each.path}: {each.why}" for each in obstacles]))
            assert undo.record
            self.carry_out_whole(undo, Ran(n, undo.record.deltas, background=held.later, watched=True))

    def carry_out_whole(self, undo: PreparedUndo, record: Ran) -> None:
        """Or not at all, and then it raises. For use inside `Walker.opened`."""
        try:
            self._carry_out(undo, record)
        except CockpitError:
            self._roll_back()
            raise

    def end(self) -> None:
        """Says that the session has closed in good order."""
        with self._walker.opened():
            self._walker.set_on_trial(False)

    def rescue(self) -> None:
        """After a crash, when nobody can be asked. The command that was cut off has its record by now."""
        if not (self.pending() or self._is_half_done()):
            return
        self._walker.advance()
        for n in self.pending():
            verdict = self._judge(n, self._describe(tuple(self._own(n))), lambda _: False)
            if self._is_half_done() or (verdict.harms and verdict.certain):
                self._hold(n, verdict.harms)
            else:
                self._ledger.append(Reviewed(n, harms=verdict.harms))
        self._roll_back()

    def harmful(self) -> list[Reviewed]:
        """Each command's latest review that found harm. After a crash the log may lack it."""
        with self._walker.opened():
            records = self._ledger.history.records
            return [*{each.n: each for each in records if isinstance(each, Reviewed) and each.harms}.values()]

    def was_applied(self, n: int) -> bool:
        with self._walker.opened():
            history = self._ledger.history
            since = history.records[history.held[n].position :] if n in history.held else ()
            return any(isinstance(each, Ran) and each.n == n and not each.on_trial for each in since)

    def foresee(
        self, present: Tree, deltas: Sequence[Delta], changes: Sequence[Change], read_new: Reader
    ) -> tuple[Harm, ...]:
        """For a preview, whose files are in no store. For use inside `Walker.opened`."""
        new = {delta.path: delta.after for delta in deltas}

        def chunks(path: str, entry: Entry) -> Iterator[bytes]:
            return (
                iter([read_new(path, entry) or b""]) if new.get(path) is entry else self._saved(path, entry)
            )

        self._ownership.follow(self._ledger.history.standing())
        sides = Sides(present.patched(new.items()), deltas, changes, chunks)
        return harm_in(sides, self._ownership, self._workspace, lambda _: False)

    def _saved(self, _: str, entry: Entry) -> Iterator[bytes]:
        return self._ledger.store.chunks(entry.content)

    def _on_trial(self, n: int) -> list[StandingChanges]:
        positions = self._ledger.history.on_trial.get(n, ())
        return [each for each in self._ledger.history.standing() if each.position in positions]

    def _own(self, n: int) -> list[Delta]:
        return _net(delta for each in self._on_trial(n) for delta in own_deltas(each.deltas))

    def _judge(self, n: int, changes: Sequence[Change], repeats: Repeats) -> Verdict:
        records = self._on_trial(n)
        positions = {each.position for each in records}
        self._ownership.follow([r for r in self._ledger.history.standing() if r.position not in positions])

        def harms(deltas: list[Delta]) -> tuple[Harm, ...]:
            after = self._ledger.tree.patched((delta.path, delta.after) for delta in deltas)
            return harm_in(
                Sides(after, deltas, changes, self._saved), self._ownership, self._workspace, repeats
            )

        if found := harms(self._own(n)):
            return Verdict(found)
        unwatched = _net(delta for each in records for delta in each.deltas if delta.doubt == "unwatched")
        return Verdict(harms(unwatched), certain=False) if unwatched else Verdict()

    def _hold(self, n: int, harms: tuple[Harm, ...]) -> UndoPlan:
        self._walker.advance()
        self._walker.save_whatever_the_size(delta.path for delta in self._own(n))
        records, chosen = self._on_trial(n), []
        for each in records:
            # Git's files go back together or not at all, so the planner must see the doubtful ones too.
            doubtful = (d for d in each.deltas if d.doubt and not d.between and may_be_git_data(d.path))
            own = {delta.path: delta for delta in (*doubtful, *own_deltas(each.deltas))}
            chosen.append(each._replace(deltas=tuple(map(self._as_saved, own.values()))))
        with self._planner(n) as planner:
            planner.spares_conflicts = True
            undo = planner.reversal(chosen, commands=(n,))
        assert undo.record
        taken = {delta.path for each in chosen for delta in each.deltas} - set(undo.record.left)
        left = {delta.path for each in records for delta in each.deltas} - taken
        self._carry_out(undo, Reviewed(n, True, undo.record.deltas, tuple(sorted(left)), harms))
        return undo.shown

    def _as_saved(self, delta: Delta) -> Delta:
        now: Entry | None = self._ledger.tree.get(delta.path)
        return replace(delta, after=now) if same(now, delta.after) else delta

    @contextmanager
    def _planner(self, n: int) -> Iterator[Planner]:
        with self._undoer.planner(self._ledger.tree, self._ledger.history, f"held-{n}") as planner:
            yield planner

    def _carry_out(self, undo: PreparedUndo, record: HistoryRecord | None) -> None:
        self._undoer.carry_out(with_fields(undo, intent=replace(undo.intent, in_review=True)), record)

    def _is_half_done(self) -> bool:
        return (intent := self._ledger.journal.intent()) is not None and intent.in_review

    def _roll_back(self) -> None:
        if self._is_half_done():
            self._walker.advance()
            with self._planner(0) as planner:
                self._carry_out(planner.reversal([]), None)


def _net(deltas: Iterator[Delta]) -> list[Delta]:
    return [delta for delta in net(deltas) if not same(delta.before, delta.after)]
