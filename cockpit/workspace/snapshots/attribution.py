"""Decides from traced calls whose doing a change is. Pure.

Each changed path is followed back through the renames, to the call that wrote it or to what was there.
So a folder's rename explains what was in the folder, and nothing that someone put there later.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.protocol.values import Doubt
from cockpit.workspace.entries import Entry, Tree, Updates, ancestors, same, same_contents, spell, top_down
from cockpit.workspace.sandbox.git_index import is_git_index
from cockpit.workspace.snapshots.history import Delta, History
from cockpit.workspace.trace.writes import Write

AuthoredWrite = tuple[Write, int]
"""A call, with the number of the command whose process made it."""


class Hold(NamedTuple):
    """A file that a command's process has open for writing."""

    n: int
    path: str
    certain: bool
    """Otherwise it is only known to have opened it."""


class Seal(NamedTuple):
    """A file as it was once closed. Without a later call, any other state is someone else's doing."""

    order: int
    size: int
    mtime: int


class Authorship(NamedTuple):
    n: int
    doubt: Doubt | None = None


def differences(before: Tree, updates: Updates) -> list[Delta]:
    deltas = (Delta(path, before.get(path), entry) for path, entry in updates.items())
    # What shows up in a folder that could not be listed before may have been there all along.
    sealed = tuple(f"{path}/" for path, entry in before.unsaved.items() if entry.is_folder)
    known = (d for d in deltas if d.before or not d.path.startswith(sealed))
    return sorted((d for d in known if not same(d.before, d.after)), key=lambda d: top_down(d.path))


@dataclass
class _Past:
    """How what is at a path got there."""

    commands: set[int]
    origin: str
    """The name that it had when it was last written, or else at the last walk."""
    last: Write | None = None
    """The call that wrote it or took it away, if one did."""
    altered: bool = False


class Calls:
    """All that is known of the commands' doings between two walks."""

    def __init__(
        self, writes: Iterable[AuthoredWrite], holds: Mapping[int, Hold], seals: Mapping[str, Seal]
    ) -> None:
        self._holds, self._seals = holds, seals
        self._at: dict[str, list[AuthoredWrite]] = defaultdict(list)
        self._around: dict[str, list[AuthoredWrite]] = defaultdict(list)
        """Those that also affect what is inside the path."""
        twins: dict[str, str] = {}
        for authored in sorted(writes):
            write = authored[0]
            if write.kind == "make" and write.source:
                twins[write.path] = write.source
            elif write.kind in ("open", "truncate") and (twin := twins.get(write.path)):
                self._at[twin].append(authored)
            (self._around if write.kind in ("rename", "remove") else self._at)[write.path].append(authored)
            if write.kind == "rename":
                self._around[write.source].append(authored)

    def verdicts(self, deltas: Sequence[Delta], before: Tree) -> dict[str, Authorship]:
        """By path, for the changes that a command accounts for."""
        was = {spell(delta.path): delta.before for delta in deltas}
        found: dict[str, Authorship] = {}
        for delta in deltas:
            past = self._past(spell(delta.path))
            if verdict := self._verdict(delta, past, was.get(past.origin, before.get(past.origin))):
                found[delta.path] = verdict
        # A write through one hard link shows under all of them.
        by_inode = {
            entry.inode: found[d.path]
            for d in deltas
            if d.path in found
            for entry in (d.before, d.after)
            if entry and entry.is_file
        }
        for d in deltas:
            if d.before and d.after and d.before.inode == d.after.inode and d.after.inode in by_inode:
                found.setdefault(d.path, by_inode[d.after.inode])
        return found

    def _past(self, path: str) -> _Past:
        past, until = _Past(set(), path), math.inf
        while True:
            moves = (_latest(self._around.get(name), until) for name in (path, *ancestors(path)))
            move = max(filter(None, moves), default=None)
            since = move[0].order if move else 0
            for write, n in reversed(self._at.get(path, ())):
                if since < write.order < until:
                    past.commands.add(n)
                    past.altered |= write.kind == "alter"
                    if not past.last and write.kind != "alter":
                        past.last, past.origin = write, path
            if past.last or move is None:
                return past
            write, n = self._arrival(move, path)
            past.commands.add(n)
            if write.kind == "remove" or not f"{path}/".startswith(f"{write.path}/"):
                past.last = write
                return past
            past.origin = path = write.source + path[len(write.path) :]
            until = write.order

    def _arrival(self, move: AuthoredWrite, path: str) -> AuthoredWrite:
        """Of an exchange's two halves, the one that brings something to the path."""
        for name in (path, *ancestors(path)) if move[0].kind == "rename" else ():
            writes = self._around.get(name)
            twin = Write(move[0].order, "rename", name, move[0].path), move[1]
            if writes and name == move[0].source and twin in writes:
                return twin
        return move

    def _verdict(self, delta: Delta, past: _Past, original: Entry | None) -> Authorship | None:
        after = delta.after
        hold = self._holds.get(after.inode) if after and original and after.inode == original.inode else None
        n = max((*past.commands, hold.n if hold else 0))
        shared = Authorship(n, "shared") if past.commands and delta.before else None
        if past.last and past.last.kind in ("remove", "rename"):
            return shared if after else Authorship(n)
        if past.last:
            return Authorship(n, "shared" if self._breaks_seal(delta) else None)
        if hold:
            return Authorship(n, None if hold.certain else "shared")
        if not past.commands:
            return None
        if past.origin.startswith("/"):
            return Authorship(n, "untraced")
        if after is None:
            return Authorship(n) if past.origin != spell(delta.path) else None
        # A file that is too large to read is known by its date, which `touch` alters.
        if original and (same_contents(original, after) or (past.altered and not after.content)):
            return Authorship(n)
        return shared

    def _breaks_seal(self, delta: Delta) -> bool:
        path, after = spell(delta.path), delta.after
        # Any `git status` may rewrite the index.
        if not (seal := self._seals.get(path)) or not after or is_git_index(path):
            return False
        writes = (self._at.get(path), *(self._around.get(name) for name in (path, *ancestors(path))))
        is_latest = all(each[-1][0].order <= seal.order for each in writes if each)
        return is_latest and (seal.size, seal.mtime) != (after.size, after.mtime)


def _latest(writes: list[AuthoredWrite] | None, until: float) -> AuthoredWrite | None:
    return (
        next((authored for authored in reversed(writes) if authored[0].order < until), None)
        if writes
        else None
    )


def with_authorship(deltas: Sequence[Delta], history: History) -> list[Delta]:
    """Marks what is the agent's own work. A file of the person's is still theirs under a new name."""
    theirs = {d.path: d.before for d in deltas if d.before and history.is_theirs(d.path, d.before)}
    marks = {mark for entry in theirs.values() for mark in _marks(entry)}

    def is_own(delta: Delta) -> bool:
        alone = not delta.meanwhile and delta.doubt != "shared"
        return alone and delta.path not in theirs and marks.isdisjoint(_marks(delta.after))

    return [replace(delta, authored=True) if is_own(delta) else delta for delta in deltas]


def _marks(entry: Entry | None) -> list[object]:
    if entry is None or entry.is_folder:
        return []
    return [(entry.inode, entry.mtime), *([entry.content] if entry.content and entry.size else [])]
