"""Which versions of each path someone other than the agent saved. All else there is the agent's doing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cockpit.workspace.entries import Entry, same
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.harm.texts import Lines
from cockpit.workspace.places import is_git_internal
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
        self._moved: dict[str, tuple[str, Entry | None]] = {}
        """For each file that it has moved, the first path and the person's version there."""
        self._known: list[StandingChanges] = []

    def follow(self, records: list[StandingChanges]) -> None:
        """These are all that stand, from before the command in hand."""
        if records[: len(self._known)] != self._known:
            self.saves, self.touches, self.versions, self._moved, self._known = {}, {}, {}, {}, []
        for record in records[len(self._known) :]:
            self._follow_moves(deltas := list(own_deltas(record.deltas)))
            for delta in deltas:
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
        if saves and saves[0].over is None:
            return saves[-1].entry
        return self._moved[delta.path][1] if delta.path in self._moved else None

    def origin(self, path: str) -> str:
        """Where the file was before the agent moved it."""
        return self._moved[path][0] if path in self._moved else path

    def _follow_moves(self, deltas: list[Delta]) -> None:
        gone = [d for d in deltas if not d.after and not is_git_internal(d.path)]
        left = {
            d.before.content: (self.origin(d.path), self.original(d))
            for d in gone
            if d.before and d.before.is_file and d.before.size and d.before.content
        }
        for delta in gone:
            self._moved.pop(delta.path, None)
        for delta in deltas:
            if delta.after and not delta.before and delta.after.content in left:
                self._moved[delta.path] = left[delta.after.content]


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
