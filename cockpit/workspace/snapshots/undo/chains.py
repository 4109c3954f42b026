"""All that some commands did to one path, and whether that alone is how it came to be as it is."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cockpit.workspace.entries import Entry, same
from cockpit.workspace.places import is_log
from cockpit.workspace.snapshots.history import Delta, StandingChanges
from cockpit.workspace.snapshots.undo.repositories import Reader, is_refresh

_MOST_PRECAUTIONS = 20


@dataclass
class DeltaChain:
    deltas: list[Delta] = field(default_factory=list)
    leftover: bool = True
    """An earlier undo has had to leave all of it."""

    @property
    def before(self) -> Entry | None:
        return self.deltas[0].before

    @property
    def after(self) -> Entry | None:
        return self.deltas[-1].after

    @property
    def untraced(self) -> bool:
        return any(delta.doubt == "untraced" for delta in self.deltas)

    @property
    def brief(self) -> bool:
        return all(delta.brief for delta in self.deltas)

    def interim(self) -> Iterator[tuple[Entry, bool]]:
        """The versions on the way that may be someone else's, latest first, and whether that is likely."""
        for earlier, later in reversed(list(itertools.pairwise(self.deltas))):
            if later.before and not same(earlier.after, later.before):
                yield later.before, True
            if earlier.after and earlier.doubt:
                yield earlier.after, earlier.doubt != "untraced"
        # No trace shows that someone else saved the file while a command was writing to it.
        exposed = [
            d.after for d in self.deltas[:-1] if d.after and not (d.doubt or d.brief or is_log(d.path))
        ]
        yield from ((entry, False) for entry in reversed(exposed[-_MOST_PRECAUTIONS:]))
        yield from ((delta.between, True) for delta in reversed(self.deltas) if delta.between)

    def objection(self, present: Entry | None, read: Reader) -> str:
        """How someone else is known to have had a hand in it."""
        path = self.deltas[0].path

        def alike(a: Entry | None, b: Entry | None) -> bool:
            return same(a, b) or is_refresh(path, a, b, read)

        if not alike(self.after, present):
            return "it has changed since" if present else "it has been deleted since"
        pairs = itertools.pairwise(self.deltas)
        if not all(alike(earlier.after, later.before) for earlier, later in pairs):
            return "someone else changed it between two commands"
        return ""

    def doubt(self, read: Reader, *, objected_to: bool) -> str:
        """Why someone else may have. Bringing back a deleted file is safe whoever deleted it."""
        if any(delta.doubt == "shared" for delta in self.deltas):
            return "both a command and someone else seem to have written it"
        unwatched = [delta for delta in self.deltas if delta.doubt == "unwatched"]
        unwatched = [d for d in unwatched if not is_refresh(d.path, d.before, d.after, read)]
        if any(delta.after or objected_to for delta in unwatched):
            return "Cockpit could not see who changed it"
        return ""


def chains_of(records: Iterable[StandingChanges]) -> dict[str, DeltaChain]:
    chains: dict[str, DeltaChain] = {}
    for record in records:
        for delta in record.deltas:
            if not delta.by_others:
                chain = chains.setdefault(delta.path, DeltaChain())
                chain.deltas.append(delta)
                chain.leftover &= record.leftover
    return chains
