"""Three-way merges of saved versions. As in git, two changes conflict if they overlap or touch."""

import hashlib
import stat
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.workspace.entries import Entry, same, same_contents
from cockpit.workspace.snapshots.changes.diffs import Edit, edits, split_lines
from cockpit.workspace.snapshots.storage.objects import ObjectStore


class Merged(NamedTuple):
    entry: Entry | None
    clean: bool
    """Otherwise `theirs` has won where the two conflict."""


class Versions:
    """The contents of files: those in the store, and those made here, which stay in memory until saved."""

    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._made: dict[bytes, bytes] = {}

    def read(self, entry: Entry | None) -> bytes | None:
        if entry and entry.is_file and entry.content in self._made:
            return self._made[entry.content]
        return self._store.contents(entry)

    def text(self, entry: Entry | None) -> bytes | None:
        data = self.read(entry)
        return None if data is None or b"\0" in data else data

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        made = self._made.get(entry.content)
        return self._store.chunks(entry.content) if made is None else iter([made])

    def make(self, like: Entry, data: bytes) -> Entry:
        digest = hashlib.sha256(data).digest()
        self._made[digest] = data
        return replace(like, size=len(data), content=digest, stamp=0)

    def save(self, entry: Entry | None) -> None:
        if entry and entry.is_file and (data := self._made.get(entry.content)) is not None:
            self._store.add([data], len(data))

    def merge(self, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Merged:
        """Does to `ours` what leads from `base` to `theirs`."""
        if same(base, ours) or same(ours, theirs):
            return Merged(theirs, True)
        if same(base, theirs):
            return Merged(ours, True)
        if not (base and ours and theirs) or len({stat.S_IFMT(e.mode) for e in (base, ours, theirs)}) > 1:
            return Merged(theirs, False)
        changed_bits = base.mode ^ theirs.mode
        mode = ours.mode & ~changed_bits | theirs.mode & changed_bits
        if same_contents(base, theirs) or same_contents(ours, theirs):
            return Merged(replace(ours, mode=mode), True)
        if same_contents(base, ours):
            return Merged(replace(theirs, mode=mode), True)
        old, left, right = map(self.text, (base, ours, theirs))
        if old is None or left is None or right is None:
            return Merged(theirs, False)
        data, clean = merge_text(old, left, right)
        return Merged(self.make(replace(ours, mode=mode), data), clean)


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """The result, in which `theirs` wins each conflict, and whether there was none."""
    old, sides = split_lines(base), (split_lines(ours), split_lines(theirs))
    merged: list[bytes] = []
    done, clean = 0, True
    for start, stop, region in _regions(edits(old, sides[0]), edits(old, sides[1])):
        outcomes = [
            lines[own[0].new_start - (own[0].start - start) : own[-1].new_stop + (stop - own[-1].stop)]
            for lines, own in zip(sides, region, strict=True)
            if own
        ]
        clean &= outcomes[0] == outcomes[-1]
        merged += old[done:start] + outcomes[-1]
        done = stop
    return b"".join(merged + old[done:]), clean


def _regions(*sides: list[Edit]) -> Iterator[tuple[int, int, tuple[list[Edit], list[Edit]]]]:
    """Each stretch of the base that no unchanged line divides, with both sides' edits in it."""
    start, stop = 0, -1
    region: tuple[list[Edit], list[Edit]] = [], []
    for edit, side in sorted((edit, side) for side, own in enumerate(sides) for edit in own):
        if edit.start > stop:
            if any(region):
                yield start, stop, region
            start, region = edit.start, ([], [])
        stop = max(stop, edit.stop)
        region[side].append(edit)
    if any(region):
        yield start, stop, region
