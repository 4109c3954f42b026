"""The records of a session's commands and undos, and what follows from them."""

from collections.abc import Iterable, Iterator

import msgspec

from cockpit.effects.entries import Entry


class Delta(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    before: Entry | None
    after: Entry | None
    meanwhile: bool = False
    """Nothing shows that the command did it."""
    authored: bool = False
    """What is there afterwards is the agent's own work and nobody else's."""


class Ran(msgspec.Struct, frozen=True, tag="ran"):
    n: int
    deltas: tuple[Delta, ...]
    recovered: bool = False
    """Cockpit did not see the command end."""


class Restored(msgspec.Struct, frozen=True, tag="restored"):
    commands: tuple[int, ...]
    deltas: tuple[Delta, ...]
    takes_back: bool = False
    """It took back the latest undo."""
    forced: tuple[str, ...] = ()


Record = Ran | Restored


class History:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.commands: list[Ran] = []
        self.undos: list[Restored] = []
        """Those that can still be taken back, the latest last."""
        self._undone: set[int] = set()
        self._authored: dict[tuple[str, object], bool] = {}
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        if isinstance(record, Ran):
            self.commands.append(record)
            for delta in record.deltas:
                # The first word stands, so a file of the person's stays theirs if the agent makes it again.
                if delta.before:
                    self._authored.setdefault((delta.path, delta.before.identity), False)
                if delta.after:
                    self._authored.setdefault((delta.path, delta.after.identity), delta.authored)
        elif record.takes_back:
            self.undos.pop()
            self._undone.difference_update(record.commands)
            if forced := set(record.forced):
                self.undos.append(Restored((), tuple(d for d in record.deltas if d.path in forced)))
        else:
            self.undos.append(record)
            self._undone.update(record.commands)

    def standing(self) -> Iterator[Ran]:
        """The commands whose changes have not been undone."""
        return (ran for ran in self.commands if ran.deltas and ran.n not in self._undone)

    def is_theirs(self, path: str, entry: Entry | None) -> bool:
        """Whether someone other than the agent had a hand in this version of the path."""
        return entry is not None and not self._authored.get((path, entry.identity), False)

    def net(self) -> list[Delta]:
        """From before each path's first change to after its last."""
        net: dict[str, Delta] = {}
        for ran in self.standing():
            for delta in ran.deltas:
                if ran.recovered or not delta.meanwhile:
                    first = net.get(delta.path, delta)
                    net[delta.path] = Delta(
                        delta.path, first.before, delta.after, first.meanwhile or delta.meanwhile
                    )
        return list(net.values())
