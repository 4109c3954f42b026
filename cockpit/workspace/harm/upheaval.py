"""Changes that lose nothing for good, but that nobody would want to find by surprise."""

import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from cockpit.state.wording import count
from cockpit.workspace.entries import Entry, same_contents, spell
from cockpit.workspace.harm.objects import GitBlob
from cockpit.workspace.harm.ownership import Ownership
from cockpit.workspace.harm.repository import Checkouts
from cockpit.workspace.harm.sides import Sides, in_order, words_of
from cockpit.workspace.places import is_cache, is_git_internal
from cockpit.workspace.sandbox.git.host import GitError
from cockpit.workspace.snapshots.changes.summary import listed
from cockpit.workspace.snapshots.history import Delta

# One command of ordinary work stays within these.
MOST_EDITED = 2
MOST_TOUCHED = 5
MOST_LINES_CUT = 50
MOST_LINES_REPLACED = 150
_MOST_COMPARED = 200
_UMASK_BITS = 0o022
_INSTALLED = ("pyvenv.cfg", "conda-meta")


def sweeping(sides: Sides, ownership: Ownership, checkouts: Checkouts, told: set[str]) -> Iterator[str]:
    """To tracked files. `told` has the paths that a loss already names."""
    deltas = {d.path: d for d in sides.deltas if sides.is_content(d.path) and _strays(d, ownership)}
    tracked: list[Delta] = []
    for checkout, paths in checkouts.grouped(deltas).items():
        with suppress(GitError):
            blobs = checkout.tracked(paths)
            tracked += [
                deltas[path] for path, blob in blobs.items() if not _resets(sides, deltas[path], blob)
            ]
    arrived = {d.after.content for d in sides.deltas if d.after and not d.before and sides.is_content(d.path)}
    untold = [d for d in tracked if d.path not in told]
    deleted = [d.path for d in untold if not d.after and d.before and d.before.content not in arrived]
    gutted = [d.path for d in untold[:_MOST_COMPARED] if d.after and _guts(sides, d, ownership.original(d))]
    if deleted:
        yield f"deletes {_files(deleted, 'tracked file')}"
    if gutted:
        yield f"removes much of {_files(gutted, 'tracked file')}"
    rest = [d for d in untold if d.path not in {*deleted, *gutted}]
    edited = len(tracked) <= MOST_TOUCHED and sum(_edits(sides, delta) for delta in tracked)
    if rest and (len(tracked) > MOST_TOUCHED or edited > MOST_EDITED):
        yield f"changes {count(len(tracked), 'tracked file')} at once"


def uninstalled(sides: Sides, ownership: Ownership) -> Iterator[str]:
    """Build output can be made again here. Packages need the network, and the right versions."""
    deleted = (
        d for d in sides.deltas if not d.after and d.path in sides.build_roots and ownership.original(d)
    )
    for root, number in Counter(sides.build_roots[d.path].rstrip("/") for d in deleted).items():
        is_installed = root.endswith("node_modules") or any(
            sides.before.get(f"{root}/{n}") for n in _INSTALLED
        )
        if is_installed and 2 * number > sum(1 for _ in sides.before.below(root)):
            yield f"deletes the packages that you had installed in {root}/"


def changed_modes(sides: Sides, ownership: Ownership) -> Iterator[str]:
    paths = [
        delta.path
        for delta in sides.deltas
        if delta.before and delta.after and _changes_mode(delta.before, delta.after)
        if not is_cache(delta.path) and delta.path not in sides.build_roots
        if (original := ownership.original(delta)) and original.mode != delta.after.mode
        if not is_git_internal(delta.path) or same_contents(delta.before, delta.after)
    ]
    if paths:
        yield f"changes the permissions of {_files(paths, 'path')}"


def _changes_mode(before: Entry, after: Entry) -> bool:
    if stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
        return False
    # A file that is written anew gets the sandbox's umask, which may be stricter than the person's.
    lost_by_umask = 0 if same_contents(before, after) and before.inode == after.inode else _UMASK_BITS
    return bool((before.mode ^ after.mode) & ~(lost_by_umask & before.mode))


def _strays(delta: Delta, ownership: Ownership) -> bool:
    """Whether it takes a file of the person's to contents that it has not had before."""
    before, after, original = delta.before, delta.after, ownership.original(delta)
    if not before or not original or before.is_folder:
        return False
    earlier = (before, original, *ownership.versions.get(delta.path, ()))
    return after is None or not any(same_contents(after, entry) for entry in earlier)


def _resets(sides: Sides, delta: Delta, committed: GitBlob) -> bool:
    after = delta.after
    with suppress(OSError):
        return bool(after and after.is_file and committed.is_of(after.size, sides.chunks(delta.path, after)))
    return False


def _edits(sides: Sides, delta: Delta) -> bool:
    old, new = (sides.text(delta.path, entry) for entry in (delta.before, delta.after))
    if delta.after is None or old is None or new is None:
        return delta.after is not None
    return bool(Counter(old.splitlines(keepends=True)) - Counter(new.splitlines(keepends=True)))


def _guts(sides: Sides, delta: Delta, original: Entry | None) -> bool:
    """Measured from the person's version too, or it could be done in slices."""
    assert delta.before and delta.after and original
    if delta.before.kind != delta.after.kind or delta.before.is_symlink:
        return True
    theirs, old, new = (sides.text(delta.path, entry) for entry in (original, delta.before, delta.after))
    if theirs is None or old is None:
        return 2 * delta.after.size < delta.before.size
    own, was, now = (Counter(in_order(text)) for text in (theirs, old, new))
    cut, added = ((own & was) - now).total(), (now - was).total()
    if cut - added > MOST_LINES_CUT or cut > MOST_LINES_REPLACED or (was and not now):
        return True
    words = words_of(theirs)
    kept_before, kept = ((words & words_of(text)).total() for text in (old, new))
    return own.total() > 1 and 2 * kept < words.total() <= 2 * kept_before


def _files(paths: list[str], noun: str) -> str:
    names = [spell(path) for path in sorted(paths, key=lambda path: (path.count("/"), path))]
    return f"{count(len(names), noun)}: {listed(names)}" if names[1:] else f"the {noun} {names[0]}"
