"""The records of a session's commands and undos, and what follows from them."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cockpit.protocol.values import Doubt, Harm
from cockpit.workspace.entries import Entry, same


class Delta(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Stored by position, so a new field goes last and needs a default."""

    path: str
    before: Entry | None
    after: Entry | None
    meanwhile: bool = False
    """Nothing shows that the command did it."""
    authored: bool = False
    """What is there afterwards is the agent's own work and nobody else's."""
    doubt: Doubt | None = None
    between: Entry | None = None
    """What someone else saved there while the command ran, before the command got to it."""
    brief: bool = False
    """The command was over too soon for anyone to have slipped an edit into it."""

    @property
    def by_others(self) -> bool:
        return self.meanwhile and not self.doubt


class Ran(msgspec.Struct, frozen=True, tag="ran"):
    """A command has one when it ends, and another whenever the processes that it left change more."""

    n: int
    deltas: tuple[Delta, ...]
    recovered: bool = False
    """Cockpit did not see the command end. Only in journals of version 1: later ones say so in each delta."""
    background: bool = False
    watched: bool = False
    """What others did in git's data from here on is in `Observed` records."""
    on_trial: bool = False
    """It stays only if a review finds no harm in it."""


class Observed(msgspec.Struct, frozen=True, tag="observed"):
    """What someone else changed in git's data. Their work there may rest on a command's.

    In a copy of a workspace, also what they changed elsewhere.
    """

    deltas: tuple[Delta, ...]
    concurrent: bool = False
    """A command changed git's data between the same two walks."""


class Revision(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """How one change of a record reads once a part is taken back. With equal ends it is gone."""

    position: int
    path: str
    before: Entry | None
    after: Entry | None


class Restored(msgspec.Struct, frozen=True, tag="restored"):
    commands: tuple[int, ...]
    deltas: tuple[Delta, ...]
    takes_back: bool = False
    """It took back the latest undo."""
    forced: tuple[str, ...] = ()
    to: int | None = None
    left: tuple[str, ...] = ()
    """The paths that it could not put back. A later undo must still reckon with them."""
    part: str = ""
    """In words, if it took back only that, and not all from `to` on."""
    revisions: tuple[Revision, ...] = ()


class Reviewed(msgspec.Struct, frozen=True, tag="reviewed"):
    """Ends the trial of what a command has changed so far."""

    n: int
    held: bool = False
    """It was taken back. If the person applies it, that is another `Ran`."""
    deltas: tuple[Delta, ...] = ()
    left: tuple[str, ...] = ()
    """As in `Restored`."""
    harms: tuple[Harm, ...] = ()
    """What a rescue found, for the session's log to learn later."""


HistoryRecord = Ran | Observed | Restored | Reviewed


class StandingChanges(NamedTuple):
    """What is still in place of one record."""

    position: int
    n: int
    deltas: tuple[Delta, ...]
    watched: bool
    leftover: bool = False
    """An undo has taken back the rest."""
    later: bool = False
    """A process that the command had left did it."""


class History:
    def __init__(self, records: Iterable[HistoryRecord] = ()) -> None:
        self.records: list[HistoryRecord] = []
        self.commands: list[Ran] = []
        self.undos: list[Restored] = []
        """Those that can still be taken back, the latest last."""
        self.on_trial: dict[int, list[int]] = {}
        """By command, the positions of its records that await review."""
        self.held: dict[int, StandingChanges] = {}
        """By command, how it was last taken back after a review."""
        self._before_undos: list[tuple[int, list[StandingChanges]]] = []
        """For each of them, its position and what stood before it."""
        self._standing: dict[int, StandingChanges] = {}
        self._authored: dict[tuple[str, object], bool] = {}
        for record in records:
            self.add(record)

    def add(self, record: HistoryRecord) -> None:
        position = len(self.records)
        if isinstance(record, Ran):
            record = self._add_command(position, record)
        elif isinstance(record, Restored):
            add = self._take_back if record.takes_back else self._revise if record.part else self._add_undo
            add(position, record)
        elif isinstance(record, Reviewed):
            self._add_review(position, record)
        self.records.append(record)

    def standing(self, to: int = 0) -> list[StandingChanges]:
        """What commands `to` and later changed and no undo has taken back, oldest first."""
        return sorted(each for each in self._standing.values() if each.n >= to and each.deltas)

    def latest_undo(self) -> StandingChanges:
        undo = self.undos[-1]
        return StandingChanges(self._before_undos[-1][0], 0, undo.deltas, watched=undo.to is not None)

    def others_since(self, position: int, taken: Container[int]) -> Iterator[Observed]:
        """The changes from that record on that stay in place when the records at `taken` are taken back."""
        for at, record in enumerate(self.records[position:], position):
            if isinstance(record, Observed):
                yield record
            elif isinstance(record, Ran):
                stays = () if at in taken else self._standing[at].deltas
                yield Observed((*stays, *(delta for delta in record.deltas if delta.by_others)))

    def is_theirs(self, path: str, entry: Entry | None) -> bool:
        """Whether someone other than the agent had a hand in this version of the path."""
        return entry is not None and not self._authored.get((path, entry.identity), False)

    def _add_command(self, position: int, ran: Ran) -> Ran:
        if ran.recovered:
            ran = replace(ran, deltas=tuple(replace(delta, doubt="unwatched") for delta in ran.deltas))
        self.commands.append(ran)
        if ran.on_trial and not all(delta.by_others for delta in ran.deltas):
            self.on_trial.setdefault(ran.n, []).append(position)
        self._standing[position] = StandingChanges(
            position, ran.n, ran.deltas, ran.watched, later=ran.background
        )
        for delta in ran.deltas:
            # The first word stands, so a file of the person's stays theirs if the agent makes it again.
            if delta.before:
                self._authored.setdefault((delta.path, delta.before.identity), False)
            if delta.after:
                self._authored.setdefault((delta.path, delta.after.identity), delta.authored)
        return ran

    def _add_review(self, position: int, review: Reviewed) -> None:
        positions, left = self.on_trial.pop(review.n, []), set(review.left)
        if not review.held:
            return
        later = bool(positions) and self._standing[positions[0]].later
        self.held[review.n] = StandingChanges(position, review.n, review.deltas, watched=True, later=later)
        for at in positions:
            ran = self.records[at]
            assert isinstance(ran, Ran)
            self.records[at] = rest = replace(
                ran, deltas=tuple(d for d in ran.deltas if d.path in left or d.by_others)
            )
            self.commands = [rest if each is ran else each for each in self.commands]
            self._standing[at] = self._standing[at]._replace(deltas=rest.deltas)

    def _add_undo(self, position: int, undo: Restored) -> None:
        commands, left = set(undo.commands), set(undo.left)
        undone = [each for each in self.standing(undo.to or 0) if undo.to or each.n in commands]
        self.undos.append(undo)
        self._before_undos.append((position, undone))
        for each in undone:
            deltas = tuple(delta for delta in each.deltas if delta.path in left)
            self._standing[each.position] = each._replace(deltas=deltas, leftover=True)

    def _revise(self, position: int, undo: Restored) -> None:
        revised = {(each.position, each.path): each for each in undo.revisions}
        records = [self._standing[at] for at in {at for at, _ in revised}]
        self.undos.append(undo)
        self._before_undos.append((position, records))
        for record in records:
            deltas, is_undone = [], record.n in undo.commands
            for delta in record.deltas:
                if revision := revised.get((record.position, delta.path)):
                    if same(revision.before, revision.after):
                        continue
                    delta = replace(delta, before=revision.before, after=revision.after)
                    if delta.after:
                        self._authored.setdefault((delta.path, delta.after.identity), delta.authored)
                if not (is_undone and delta.by_others):
                    deltas.append(delta)
            leftover = record.leftover or is_undone
            self._standing[record.position] = record._replace(deltas=tuple(deltas), leftover=leftover)

    def _take_back(self, position: int, undo: Restored) -> None:
        self.undos.pop()
        self._standing.update((each.position, each) for each in self._before_undos.pop()[1])
        if forced := set(undo.forced):
            self._add_undo(position, Restored((), tuple(d for d in undo.deltas if d.path in forced)))


def net(deltas: Iterable[Delta]) -> list[Delta]:
    """One for each path, from before its first change to after its last."""
    found: dict[str, Delta] = {}
    for delta in deltas:
        first = found.get(delta.path, delta)
        meanwhile, doubt = first.meanwhile or delta.meanwhile, first.doubt or delta.doubt
        found[delta.path] = Delta(delta.path, first.before, delta.after, meanwhile, doubt=doubt)
    return list(found.values())
