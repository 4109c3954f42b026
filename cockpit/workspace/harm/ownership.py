"""Which versions of each path someone other than the agent saved. All else there is the agent's doing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cockpit.workspace.entries import Entry, same
from cockpit.workspace.harm.sides import Lines, Sides
from cockpit.workspace.snapshots.history import Delta, StandingChanges


class Save(NamedTuple):
    entry: Entry
    over: Entry | None
    """The agent's version that it replaced."""


class Touch(NamedTuple):
    """The agent's last change to a path."""

    left: Entry | None
    n: int
    first: int
    latest: int
    """The positions of the first and the last record that changed it."""


class Ownership:
    def __init__(self) -> None:
        self.saves: dict[str, list[Save]] = {}
        self.touches: dict[str, Touch] = {}
        """The latest last."""
        self.versions: dict[str, list[Entry]] = {}
        """What the agent has made of each of the person's files."""
        self._known: list[StandingChanges] = []

    def follow(self, records: list[StandingChanges]) -> None:
        """These are all that stand, from before the command in hand."""
        if records[: len(self._known)] != self._known:
            self.saves, self.touches, self.versions, self._known = {}, {}, {}, []
        for record in records[len(self._known) :]:
            for delta in own_deltas(record.deltas):
                if saves := self.saves_of(delta.path, delta.before):
                    self.saves[delta.path] = saves
                    self.versions.setdefault(delta.path, []).extend(filter(None, [delta.after]))
                first = earlier.first if (earlier := self.touches.pop(delta.path, None)) else record.position
                self.touches[delta.path] = Touch(delta.after, record.n, first, record.position)
        self._known = records

    def saves_of(self, path: str, present: Entry | None) -> list[Save]:
        """Oldest first, up to what stands there now."""
        saves, touch = self.saves.get(path, []), self.touches.get(path)
        left = touch.left if touch else None
        return saves if present is None or same(left, present) else [*saves, Save(present, left)]

    def original(self, delta: Delta) -> Entry | None:
        """The path as the person last had it, unless they only edited a file that the agent made."""
        saves = self.saves_of(delta.path, delta.before)
        return saves[-1].entry if saves and saves[0].over is None else None


def lines_saved(sides: Sides, path: str, saves: Iterable[Save]) -> Lines:
    """The person's own lines in their last version."""
    theirs: Lines = Counter()
    for save in saves:
        lines = sides.lines(path, save.entry)
        theirs = (theirs & lines) | (lines - sides.lines(path, save.over))
    return theirs


def own_deltas(deltas: Iterable[Delta]) -> Iterator[Delta]:
    """Those that a command is known to have made, each from the version that it really found."""
    for delta in deltas:
        if delta.between:
            yield Delta(delta.path, delta.between, delta.after, authored=delta.authored)
        elif not delta.meanwhile and delta.doubt != "shared":
            yield delta
