"""The workspace on both sides of a command."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cockpit.protocol.values import Change
from cockpit.workspace.entries import ROOT, Entry, Tree, spell
from cockpit.workspace.harm.kinds import is_data, is_left_by_tools
from cockpit.workspace.harm.objects import GitBlob
from cockpit.workspace.harm.texts import LARGEST_TEXT, Lines, as_text, lines_of
from cockpit.workspace.places import is_cache, is_git_internal
from cockpit.workspace.snapshots.changes.build_output import has_usual_name
from cockpit.workspace.snapshots.history import Delta

Chunks = Callable[[str, Entry], Iterator[bytes]]
"""A file's contents. Raises OSError if they are not to be had."""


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
        found = {d.path: roots[spell(d.path)] for d in self.deltas if spell(d.path) in roots}
        # People send results to `out/` and `build/` too. What a build put there is a copy of a source.
        data = [
            d for d in self.deltas if d.before and is_data(d.path) and has_usual_name(found.get(d.path, ""))
        ]
        sources = {e.content for path, e in self.after.below(ROOT) if path not in found} if data else set()
        for delta in data:
            if delta.before and delta.before.content not in sources:
                del found[delta.path]
        return found

    def is_content(self, path: str) -> bool:
        """Whether someone's work could lie there, as opposed to what tools keep."""
        is_kept_by_a_tool = is_cache(path) or is_git_internal(path) or is_left_by_tools(path)
        return not is_kept_by_a_tool and path not in self.build_roots

    def is_blob(self, path: str, entry: Entry | None, blob: GitBlob | None) -> bool:
        if entry is None or blob is None:
            return False
        if entry.is_symlink:
            return blob.is_of(len(entry.content), [entry.content])
        try:
            return entry.is_file and not entry.unsaved and blob.is_of(entry.size, self.chunks(path, entry))
        except OSError:
            return False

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
