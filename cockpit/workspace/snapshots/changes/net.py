"""What a session has done to each path in all, without what others saved between its commands."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from cockpit.protocol.values import Doubt
from cockpit.workspace.entries import Entry, same
from cockpit.workspace.snapshots.changes.merge import Versions
from cockpit.workspace.snapshots.history import Delta, StandingChanges

_GRAVEST_FIRST: tuple[Doubt, ...] = ("shared", "unwatched", "untraced")


class Stretch(NamedTuple):
    """Changes to one path with nobody else's between them."""

    before: Entry | None
    after: Entry | None


class NetChange(NamedTuple):
    delta: Delta
    commands: tuple[int, ...]


def stretches(deltas: Iterable[Delta]) -> list[Stretch]:
    found: list[Stretch] = []
    for delta in deltas:
        start = delta.between if delta.between and not delta.between.unsaved else delta.before
        if found and same(found[-1].after, start):
            start = found.pop().before
        found.append(Stretch(start, delta.after))
    return found


def net_changes(records: Iterable[StandingChanges], versions: Versions) -> dict[str, NetChange]:
    by_path: dict[str, list[tuple[int, Delta]]] = {}
    for record in records:
        for delta in record.deltas:
            if not delta.by_others:
                by_path.setdefault(delta.path, []).append((record.n, delta))
    found = {}
    for path, steps in by_path.items():
        delta = net_delta([delta for _, delta in steps], versions)
        if not same(delta.before, delta.after):
            found[path] = NetChange(delta, tuple(sorted({n for n, _ in steps})))
    return found


def net_delta(deltas: list[Delta], versions: Versions) -> Delta:
    """It starts from the path as the session found it, unless the agent built on someone else's edit."""
    old = new = left = deltas[0].before
    doubts = {delta.doubt for delta in deltas if not delta.between}
    for before, after in stretches(deltas):
        if (replayed := versions.merge(before, new, after)).clean or after is None:
            new = replayed.entry
        elif (rebased := versions.merge(left, old, before)).clean:
            old, new = rebased.entry, after
        elif left is None or before is None:
            old, new = before or old, after
        else:
            new = replayed.entry
            doubts.add("shared")
        left = after
    doubt = next((each for each in _GRAVEST_FIRST if each in doubts), None)
    return Delta(deltas[0].path, old, new, any(delta.meanwhile for delta in deltas), doubt=doubt)


def version_of(delta: Delta) -> str:
    """Equal for two changes that read the same."""
    ends = (entry and entry.identity for entry in (delta.before, delta.after))
    return hashlib.sha256(ascii((delta.path, *ends)).encode()).hexdigest()[:16]
