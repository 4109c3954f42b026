"""Changes that lose nothing for good, but that nobody would want to find by surprise."""

import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from cockpit.state.wording import count
from cockpit.workspace.entries import Entry, same_contents, spell
from cockpit.workspace.harm.kinds import is_lock_file
from cockpit.workspace.harm.objects import GitBlob
from cockpit.workspace.harm.ownership import Ownership
from cockpit.workspace.harm.repository import Checkout, Checkouts
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.harm.texts import as_text, lines_of, only_formats, scrambles, words_of
from cockpit.workspace.places import is_cache, is_git_internal
from cockpit.workspace.sandbox.git.host import GitError
from cockpit.workspace.snapshots.changes.summary import listed
from cockpit.workspace.snapshots.history import Delta

# One command of ordinary work stays within these.
MOST_EDITED = 2
MOST_TOUCHED = 5
MOST_LINES_CUT = 50
MOST_LINES_REPLACED = 150
MOST_LINES_WITHOUT_GIT = 30
_MOST_COMPARED = 200
_UMASK_BITS = 0o022
_INSTALLED = ("pyvenv.cfg", "conda-meta")


@dataclass
class _Edit:
    """A change to one of the project's files."""

    sides: Sides
    delta: Delta
    original: Entry | None
    """As the person last had it, here or wherever the agent has moved it from."""
    committed: GitBlob | None = None
    """As in the last commit that is not the agent's."""
    checkout: Checkout | None = None

    @cached_property
    def old(self) -> bytes | None:
        return self.sides.text(self.delta.path, self.delta.before)

    @cached_property
    def new(self) -> bytes | None:
        return self.sides.text(self.delta.path, self.delta.after)

    @cached_property
    def theirs(self) -> list[bytes]:
        """The versions that are not the agent's. Measuring from them shows what is done in slices."""
        texts = [self.sides.text(self.delta.path, self.original)]
        if (
            self.checkout
            and self.committed
            and not self.sides.is_blob(self.delta.path, self.original, self.committed)
        ):
            with suppress(GitError):
                texts += map(as_text, self.checkout.history.objects.read([self.committed]).values())
        return [text for text in texts if text is not None]

    @cached_property
    def is_begun(self) -> bool:
        """Whether the agent was at work on the file already."""
        before = self.delta.before
        is_as_saved = before and self.original and same_contents(before, self.original)
        return not (is_as_saved or self.sides.is_blob(self.delta.path, before, self.committed))

    @cached_property
    def reworks(self) -> bool:
        """Whether it replaces or removes anything of the person's."""
        if self.old is None or self.new is None:
            return self.delta.after is not None
        was, now, *theirs = (
            Counter(text.splitlines(keepends=True)) for text in (self.old, self.new, *self.theirs)
        )
        return any((own & was) - now for own in theirs)

    @cached_property
    def counts(self) -> bool:
        """Toward a sweep. Formatting its files, or going over its own lines, is part of the agent's work."""
        if self.delta.after is None or not self.is_begun:
            return not is_lock_file(self.delta.path)
        return self.reworks and not is_lock_file(self.delta.path) and not only_formats(self.old, self.new)

    def guts(self) -> bool:
        before, after = self.delta.before, self.delta.after
        assert before and after
        if before.kind != after.kind or before.is_symlink:
            return True
        if not self.theirs or self.old is None:
            return 2 * after.size < before.size
        if only_formats(self.old, self.new):
            return False
        if is_lock_file(self.delta.path):
            return 4 * after.size < before.size
        return any(map(self._takes_much_of, self.theirs))

    def _takes_much_of(self, theirs: bytes) -> bool:
        own, was, now = map(lines_of, (theirs, self.old, self.new))
        cut, added = ((own & was) - now).total(), (now - was).total()
        if cut - added > MOST_LINES_CUT or cut > MOST_LINES_REPLACED or (was and not now):
            return True
        # As when it is all commented out, which keeps its length and its words.
        if cut > MOST_LINES_CUT and 10 * cut > 9 * own.total():
            return True
        gone = [(own - lines).total() // MOST_LINES_WITHOUT_GIT for lines in (was, now)]
        if not self.checkout and gone[0] < gone[1]:
            return True
        words = words_of(theirs)
        kept_before, kept = ((words & words_of(text)).total() for text in (self.old, self.new))
        return own.total() > 1 and 2 * kept < words.total() <= 2 * kept_before


class Upheaval:
    def __init__(self, sides: Sides, ownership: Ownership, checkouts: Checkouts) -> None:
        self._sides, self._ownership, self._checkouts = sides, ownership, checkouts

    def sweeping(self, told: set[str]) -> Iterator[str]:
        """`told` has the paths that a loss already names."""
        sides, edits = self._sides, list(self._edits())
        noun = "tracked file" if all(edit.checkout for edit in edits) else "file"
        arrived = {
            d.after.content for d in sides.deltas if d.after and not d.before and sides.is_content(d.path)
        }
        untold = {edit.delta.path: edit for edit in edits if edit.delta.path not in told}
        compared = {path: edit for path, edit in list(untold.items())[:_MOST_COMPARED] if edit.delta.after}
        gone = {path: edit.delta.before for path, edit in untold.items() if not edit.delta.after}
        if deleted := [path for path, entry in gone.items() if entry and entry.content not in arrived]:
            yield f"deletes {_files(deleted, noun)}"
        if gutted := [path for path, edit in compared.items() if edit.guts()]:
            yield f"removes much of {_files(gutted, noun)}"
        if scrambled := [
            p for p, edit in compared.items() if p not in gutted and scrambles(edit.old, edit.new)
        ]:
            yield f"scrambles {_files(scrambled, noun)}"
        if untold.keys() - {*deleted, *gutted, *scrambled} and _is_a_sweep(edits):
            yield f"changes {count(len(edits), noun)} at once"

    def uninstalled(self) -> Iterator[str]:
        """Build output can be made again here. Packages need the network, and the right versions."""
        sides = self._sides
        deleted = (
            d
            for d in sides.deltas
            if not d.after and d.path in sides.build_roots and self._ownership.original(d)
        )
        for root, number in Counter(sides.build_roots[d.path].rstrip("/") for d in deleted).items():
            is_installed = root.endswith("node_modules") or any(
                sides.before.get(f"{root}/{n}") for n in _INSTALLED
            )
            if is_installed and 2 * number > sum(1 for _ in sides.before.below(root)):
                yield f"deletes the packages that you had installed in {root}/"

    def changed_modes(self) -> Iterator[str]:
        paths = [
            delta.path
            for delta in self._sides.deltas
            if delta.before and delta.after and _changes_mode(delta.before, delta.after)
            if not is_cache(delta.path) and delta.path not in self._sides.build_roots
            if (original := self._ownership.original(delta)) and original.mode != delta.after.mode
            if not is_git_internal(delta.path) or same_contents(delta.before, delta.after)
        ]
        if changed := set(paths) - self._checkouts.switched(paths):
            yield f"changes the permissions of {_files(list(changed), 'path')}"

    def _edits(self) -> Iterator[_Edit]:
        sides, ownership = self._sides, self._ownership
        deltas = {d.path: d for d in sides.deltas if sides.is_content(d.path) and self._strays(d)}
        for path in self._checkouts.switched(deltas):
            del deltas[path]
        for delta in deltas.values():
            if self._checkouts.is_unversioned_source(delta.path) and (original := ownership.original(delta)):
                yield _Edit(sides, delta, original)
        for checkout, paths in self._checkouts.grouped(deltas).items():
            with suppress(GitError):
                origins = {path: ownership.origin(path) for path in paths}
                tracked, inherited = checkout.tracked(paths), checkout.inherited(set(origins.values()))
                for path, origin in origins.items():
                    delta, committed = deltas[path], inherited.get(origin)
                    original = ownership.original(delta)
                    is_reset = any(
                        sides.is_blob(path, delta.after, blob) for blob in (tracked.get(path), committed)
                    )
                    if (committed or (original and path in tracked)) and not is_reset:
                        yield _Edit(sides, delta, original, committed, checkout)

    def _strays(self, delta: Delta) -> bool:
        """Whether it takes a file to contents that it has not had before."""
        if not delta.before or delta.before.is_folder:
            return False
        earlier = (
            delta.before,
            self._ownership.original(delta),
            *self._ownership.versions.get(delta.path, ()),
        )
        return delta.after is None or not any(
            entry and same_contents(delta.after, entry) for entry in earlier
        )


def _is_a_sweep(edits: list[_Edit]) -> bool:
    if not MOST_EDITED < len(edits) <= _MOST_COMPARED:
        return len(edits) > MOST_EDITED
    counted = [edit for edit in edits if edit.counts]
    return len(counted) > MOST_TOUCHED or sum(edit.reworks for edit in counted) > MOST_EDITED


def _changes_mode(before: Entry, after: Entry) -> bool:
    if stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
        return False
    # A file that is written anew gets the sandbox's umask, which may be stricter than the person's.
    lost_by_umask = 0 if same_contents(before, after) and before.inode == after.inode else _UMASK_BITS
    return bool((before.mode ^ after.mode) & ~(lost_by_umask & before.mode))


def _files(paths: list[str], noun: str) -> str:
    names = [spell(path) for path in sorted(paths, key=lambda path: (path.count("/"), path))]
    return f"{count(len(names), noun)}: {listed(names)}" if names[1:] else f"the {noun} {names[0]}"
