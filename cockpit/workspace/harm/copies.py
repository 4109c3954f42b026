"""Looks for another copy of the person's work: in what the agent has written, and in commits."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from cockpit.workspace.entries import Entry
from cockpit.workspace.harm.ownership import Ownership, lines_saved
from cockpit.workspace.harm.repository import Checkout, Checkouts
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.harm.texts import Lines, as_text, lines_of
from cockpit.workspace.places import is_library
from cockpit.workspace.sandbox.git.host import GitError

_MOST_FILES_READ = 200
_LFS_POINTER = re.compile(rb"(?m)^oid sha256:([0-9a-f]{64})$")


@dataclass(eq=False)
class Work:
    """A version of the person's, or some of its lines, for which another copy is wanted."""

    path: str
    entry: Entry | None
    lines: Lines = field(default_factory=Counter)
    """Those not found so far. With none to begin with, only the whole version will do."""
    found: bool = False

    def credit(self, lines: Lines) -> None:
        if self.lines:
            self.lines -= lines
            self.found = self.found or not self.lines


class Copies:
    def __init__(self, sides: Sides, ownership: Ownership, checkouts: Checkouts) -> None:
        self._sides, self._ownership, self._checkouts = sides, ownership, checkouts

    def lacking(self, wanted: Iterable[Work]) -> list[Work]:
        """Those of which no copy is left after the command. One that cannot be checked does not count."""
        wanted = list(wanted)
        for work in wanted:
            work.found = bool(work.entry and work.entry.content in self._contents)
        for checkout in self._checkouts.grouped({work.path for work in wanted if not work.found}):
            with suppress(GitError, OSError):
                self._search(checkout, [w for w in wanted if self._checkouts.of(w.path) is checkout])
        for work in wanted:
            if not work.found and work.lines:
                work.credit(self._lines_by_the_agent)
        return [work for work in wanted if not work.found]

    def _search(self, checkout: Checkout, wanted: list[Work]) -> None:
        for commit in checkout.history.holders(checkout.head):
            blobs = checkout.files(commit, {work.path for work in wanted})
            for work in wanted:
                work.found = work.found or self._sides.is_blob(work.path, work.entry, blobs.get(work.path))
            near = [work for work in wanted if not work.found and work.path in blobs]
            contents = checkout.history.objects.read(blobs[work.path] for work in near)
            for work in near:
                data = contents.get(blobs[work.path])
                pointer = _LFS_POINTER.search((data or b"")[:1024])
                work.found = bool(pointer and work.entry and pointer[1].decode() == work.entry.content.hex())
                work.credit(lines_of(as_text(data)))
            if not (wanted := [work for work in wanted if not work.found]):
                return

    def _written(self) -> Iterator[tuple[str, Entry]]:
        """The files that the agent has had a hand in, the latest first."""
        sides = self._sides
        for path in dict.fromkeys(
            (*(delta.path for delta in sides.deltas), *reversed(self._ownership.touches))
        ):
            if (entry := sides.after.get(path)) and not entry.is_folder and sides.is_content(path):
                yield path, entry

    @cached_property
    def _contents(self) -> set[bytes]:
        return {entry.content for _, entry in self._written() if entry.content}

    @cached_property
    def _lines_by_the_agent(self) -> Lines:
        sides, lines = self._sides, Counter[bytes]()
        files = ((path, entry) for path, entry in self._written() if not is_library(path))
        for path, entry in itertools.islice(files, _MOST_FILES_READ):
            saves = self._ownership.saves_of(path, sides.before.get(path))
            lines += sides.lines(path, entry) - lines_saved(sides, path, saves)
        return lines
