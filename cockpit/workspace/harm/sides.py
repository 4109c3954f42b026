"""The workspace on both sides of a command, and the units in which its contents are compared."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cockpit.protocol.values import Change
from cockpit.workspace.entries import Entry, Tree, spell
from cockpit.workspace.places import is_cache, is_git_internal
from cockpit.workspace.snapshots.history import Delta

Lines = Counter[bytes]
Chunks = Callable[[str, Entry], Iterator[bytes]]
"""A file's contents. Raises OSError if they are not to be had."""

LARGEST_TEXT = 4 << 20
_LEFT_BY_TOOLS = re.compile(r"(?:^|/)(?:\.coverage(?:\.[^/]+)?|coverage\.xml|\.DS_Store|[^/]+\.py[co])\Z")


@dataclass
class Sides:
    after: Tree
    deltas: Sequence[Delta]
    """The command's own, one for each path."""
    changes: Sequence[Change]
    chunks: Chunks

    @cached_property
    def before(self) -> Tree:
        return self.after.patched((delta.path, delta.before) for delta in self.deltas)

    @cached_property
    def build_roots(self) -> Mapping[str, str]:
        """For each changed path that is build output, what holds it."""
        roots = {change.path: change.root for change in self.changes if change.group == "build"}
        return {d.path: roots[spell(d.path)] for d in self.deltas if spell(d.path) in roots}

    def is_content(self, path: str) -> bool:
        """Whether someone's work could lie there, as opposed to what tools keep."""
        is_kept_by_a_tool = is_cache(path) or is_git_internal(path) or _LEFT_BY_TOOLS.search(path)
        return not is_kept_by_a_tool and path not in self.build_roots

    def start(self, path: str, entry: Entry) -> bytes:
        try:
            return next(self.chunks(path, entry), b"")
        except OSError:
            return b""

    def data(self, path: str, entry: Entry | None, most: int = LARGEST_TEXT) -> bytes | None:
        if entry is None or entry.is_symlink:
            return entry.content if entry else None
        try:
            return b"".join(self.chunks(path, entry)) if entry.is_file and entry.size <= most else None
        except OSError:
            return None

    def text(self, path: str, entry: Entry | None) -> bytes | None:
        return as_text(self.data(path, entry))

    def lines(self, path: str, entry: Entry | None) -> Lines:
        return lines_of(self.text(path, entry))


def as_text(data: bytes | None) -> bytes | None:
    return None if data is None or b"\0" in data else data


def in_order(text: bytes | None) -> list[bytes]:
    """Its lines, without the spacing and line endings, which editors and git change by themselves."""
    return [line for raw in (text or b"").splitlines() if (line := b" ".join(raw.split()))]


def lines_of(text: bytes | None) -> Lines:
    return Counter(in_order(text))


def words_of(text: bytes | None) -> Counter[bytes]:
    return Counter(re.findall(rb"[\w\x80-\xff]+", text or b""))
