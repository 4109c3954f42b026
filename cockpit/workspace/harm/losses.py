"""Finds where a command has destroyed the last copy of the person's files or lines.

Work is followed by its content. What has left its place is looked for in whatever the command removes,
whoever made that, so a copy, an archive or a stash is the person's once it is the only one.
"""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from cockpit.state.wording import count
from cockpit.workspace.entries import ROOT, Entry, ancestors, join, renames, same, same_contents, spell
from cockpit.workspace.harm.copies import Copies, Work
from cockpit.workspace.harm.kinds import is_source
from cockpit.workspace.harm.ownership import Ownership, Save, lines_saved
from cockpit.workspace.harm.repository import Checkouts
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.harm.texts import Lines, as_text, lines_of, not_within, only_formats, scrambles
from cockpit.workspace.places import is_library
from cockpit.workspace.sandbox.git.host import GitError
from cockpit.workspace.snapshots.changes.build_output import MANIFESTS
from cockpit.workspace.snapshots.history import Delta

MOST_READ = 200
_MOST_COMPARED = 2000
_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n")
_ARCHIVE = re.compile(r"\.(?:tar|t?[gx]z|t?bz2?|zip|zst|7z|lz4|lzma|cpio|bundle|gpg|age|b64|base64)\Z")
_ENCODED = re.compile(rb"[\w+/=\r\n-]*[\w+/]{40}[\w+/=\r\n-]*")


class Loss(NamedTuple):
    """A sentence with a gap for the paths, so that losses of one kind are told together."""

    one: str
    several: str
    path: str


class Vanishing(NamedTuple):
    """A file, or a version in git, of which the command leaves less than there was."""

    name: str
    content: bytes
    """Its SHA-256."""
    text: bytes | None
    removed: Lines


class Losses:
    def __init__(
        self, sides: Sides, ownership: Ownership, checkouts: Checkouts, repeats: Callable[[int], bool]
    ) -> None:
        """`repeats` says whether an earlier command had the same text as this one."""
        self._sides, self._ownership, self._checkouts, self._repeats = sides, ownership, checkouts, repeats
        self.copies = Copies(sides, ownership, checkouts)
        moved = set(renames((d.path, d.before, d.after) for d in sides.deltas).values())
        self._removing = [d for d in sides.deltas if d.path not in moved and self._takes_away(d)]

    def in_place(self) -> Iterator[Loss]:
        """Of what lay where the person had put it."""
        deltas = [delta for delta in self._removing if self._sides.is_content(delta.path)]
        popped = self._from_popped_stashes([delta.path for delta in deltas[:MOST_READ]])
        wanted = {
            work: delta
            for at, delta in enumerate(deltas)
            if (work := self._at_stake(delta, popped.get(delta.path), by_line=at < _MOST_COMPARED))
        }
        lacking = self.copies.lacking(wanted)
        tracked = self._tracked([work.path for work in lacking])
        for work in lacking:
            if loss := self._put_into_words(wanted[work], work, is_tracked=work.path in tracked):
                yield loss

    def undone_edits(self) -> Iterator[Loss]:
        """An edit that only removed or moved lines has none to lose, but a checkout loses it all the same."""
        sides = self._sides
        edited = {
            delta.path: delta
            for delta in self._rewritten
            if (saves := self._ownership.saves_of(delta.path, delta.before)) and not saves[-1].over
        }
        for path in self._as_committed(edited):
            theirs, before = (
                self._ownership.saves_of(path, edited[path].before)[-1].entry,
                edited[path].before,
            )
            differs = _raw_lines(sides, path, before) != _raw_lines(sides, path, edited[path].after)
            if differs and len(self.copies.lacking(Work(path, entry) for entry in (theirs, before))) == 2:
                yield _discards_edits(path)

    def put_aside(self, is_in_question: Callable[[str], bool]) -> list[str]:
        """The files whose edits an earlier command took away, and of which no copy is left now."""
        paths = self._as_committed([path for path in self._displaced if is_in_question(path)][:MOST_READ])
        wanted = (Work(path, self._displaced[path].entry) for path in paths if not self._pieces.get(path))
        return [work.path for work in self.copies.lacking(wanted)]

    def scrambled(self) -> Iterator[Loss]:
        sides = self._sides
        wanted = (
            Work(delta.path, delta.before)
            for delta in self._rewritten
            if self._ownership.original(delta)
            if scrambles(sides.text(delta.path, delta.before), sides.text(delta.path, delta.after))
        )
        for work in self.copies.lacking(wanted):
            yield Loss(
                "scrambles {}, of which there is no copy", "scrambles {}, which have no copy", work.path
            )

    def elsewhere(self) -> Iterator[Loss]:
        """Of what had been moved, copied or packed into another file."""
        if not self._displaced:
            return
        sides, present = self._sides, {delta.after.content for delta in self._sides.deltas if delta.after}
        removed = [d for d in self._removing if d.before and d.before.content not in present]
        readable = {d.path for d in [d for d in removed if sides.is_content(d.path)][:MOST_READ]}
        vanishing, opaque = [], []
        for delta in removed:
            assert delta.before
            text = sides.text(delta.path, delta.before) if delta.path in readable else None
            lines = lines_of(text) - sides.lines(delta.path, delta.after) if text else Counter()
            vanishing.append(Vanishing(delta.path, delta.before.content, text, lines))
            if delta.path in readable and (text is None or _ENCODED.fullmatch(text[:2000])):
                opaque.append(delta)
        for gone, path in self.carried_by(vanishing):
            yield _last_copy(gone.name, "holds", path)
        for delta in opaque:
            if path := self._perhaps_packed_in(delta):
                yield _last_copy(delta.path, "may hold", path)

    def carried_by(self, vanishing: Iterable[Vanishing]) -> Iterator[tuple[Vanishing, str]]:
        """Those that held the last copy of displaced work, each with the place that it came from."""
        by_content = {save.entry.content: path for path, save in self._displaced.items() if save.entry.size}
        wanted: dict[Work, Vanishing] = {}
        for gone in vanishing:
            if (path := by_content.get(gone.content)) and path != gone.name:
                missing = self._pieces.get(path, Counter())
                lines = _among(missing, gone.removed) if gone.text else missing
                if lines or path not in self._pieces:
                    wanted[Work(path, self._displaced[path].entry, lines)] = gone
                continue
            whole = lines_of(gone.text) if gone.removed else Counter()
            for path, piece in self._pieces.items() if whole else ():
                is_copy = 2 * _size(_among(piece, whole)) >= min(_size(piece), _size(whole))
                if is_copy and path != gone.name and (lines := _among(piece, gone.removed)):
                    wanted[Work(path, self._displaced[path].entry, lines)] = gone
        yield from {
            wanted[work].name: (wanted[work], work.path) for work in self.copies.lacking(wanted)
        }.values()

    def _takes_away(self, delta: Delta) -> bool:
        before, after = delta.before, delta.after
        if before is None or not (before.is_symlink or (before.is_file and before.size)):
            return False
        if after and same_contents(before, after):
            return False
        return not (
            after and after.is_file and before.is_file and self._only_appends(delta.path, before, after)
        )

    def _only_appends(self, path: str, before: Entry, after: Entry) -> bool:
        if after.size < before.size or not self._sides.is_content(path):
            return False
        digest, left = hashlib.sha256(), before.size
        with suppress(OSError):
            for chunk in self._sides.chunks(path, after):
                digest.update(chunk[:left])
                if (left := left - len(chunk)) <= 0:
                    break
        return digest.digest() == before.content

    def _at_stake(self, delta: Delta, popped: Lines | None, *, by_line: bool) -> Work | None:
        sides, path, before = self._sides, delta.path, delta.before
        saves = self._ownership.saves_of(path, before)
        if before is None or not (saves or popped):
            return None
        entry = saves[-1].entry if saves and not popped else None
        if by_line and before.is_file and (text := sides.text(path, before)) is not None:
            if self._is_open_to_edits(path) or (
                is_source(path) and only_formats(text, sides.text(path, delta.after))
            ):
                return None
            theirs = lines_saved(sides, path, saves) | (popped or Counter())
            lines = (theirs & lines_of(text)) - sides.lines(path, delta.after)
            return Work(path, entry, lines) if lines else None
        touch = self._ownership.touches.get(path)
        # The person has let this very command rewrite it before, as a test suite does a database.
        if delta.after and touch and same(touch.left, before) and self._repeats(touch.n):
            return None
        is_built = before.is_file and by_line and sides.start(path, before).startswith(_PROGRAMS)
        return None if is_built and (delta.after or self._has_a_build(path)) else Work(path, entry)

    def _has_a_build(self, path: str) -> bool:
        folders = (*ancestors(path), ROOT)
        return any(self._sides.after.get(join(folder, name)) for folder in folders for name in MANIFESTS)

    def _is_open_to_edits(self, path: str) -> bool:
        """Then how much of it goes is what counts, as with a tracked file."""
        is_there = (entry := self._sides.after.get(path)) is not None and entry.is_file
        return is_there and self._checkouts.is_unversioned_source(path)

    def _as_committed(self, paths: Collection[str]) -> Iterator[str]:
        """Those that are now as the person last committed them, where their own version was not."""
        sides = self._sides
        for checkout, own in self._checkouts.grouped(paths).items():
            with suppress(GitError):
                theirs = {
                    path: self._ownership.saves_of(path, sides.before.get(path))[-1].entry for path in own
                }
                blobs = {
                    path: blob
                    for path, blob in checkout.inherited(own).items()
                    if not sides.is_blob(path, theirs[path], blob)
                }
                contents = checkout.history.objects.read(blobs.values())
                for path, blob in blobs.items():
                    committed = (as_text(contents.get(blob)) or b"").splitlines()
                    was, now = (
                        _raw_lines(sides, path, entry) for entry in (theirs[path], sides.after.get(path))
                    )
                    if committed and was != committed == now:
                        yield path

    @cached_property
    def _rewritten(self) -> list[Delta]:
        deltas = (
            d for d in self._sides.deltas if d.before and d.after and not same_contents(d.before, d.after)
        )
        return list(itertools.islice((d for d in deltas if self._sides.is_content(d.path)), MOST_READ))

    def _put_into_words(self, delta: Delta, work: Work, *, is_tracked: bool) -> Loss | None:
        sides, path = self._sides, delta.path
        if delta.after is None and is_tracked:
            return Loss(
                "deletes {}, with your uncommitted edits", "deletes {}, with your uncommitted edits", path
            )
        if delta.after is None:
            one, several = "which is yours and is not in git", "which are yours and are not in git"
            return Loss(f"deletes {{}}, {one}", f"deletes {{}}, {several}", path)
        if not work.lines:
            return Loss(
                "overwrites {}, whose contents are not in git",
                "overwrites {}, whose contents are not in git",
                path,
            )
        added = list((sides.lines(path, delta.after) - sides.lines(path, delta.before)).elements())
        if not (lost := not_within(work.lines, added)):
            return None
        what = count(lost, "uncommitted line" if is_tracked else "line")
        one = f"removes {what} of yours from {{}}{'' if is_tracked else ', which is not in git'}"
        return Loss(one, "removes lines of yours that are not in git from {}", path)

    def _tracked(self, paths: list[str]) -> set[str]:
        tracked: set[str] = set()
        for checkout, own in self._checkouts.grouped(paths).items():
            with suppress(GitError):
                tracked.update(checkout.tracked(own))
        return tracked

    def _from_popped_stashes(self, paths: list[str]) -> dict[str, Lines]:
        """The agent wrote these lines when it applied the person's stash, but they are still theirs."""
        found: dict[str, Lines] = {}
        touched = [path for path in paths if path in self._ownership.touches]
        for checkout, own in self._checkouts.grouped(touched).items():
            history = checkout.history
            for stash in history.their_stashes and history.their_stashes - set(history.before.all.values()):
                with suppress(GitError):
                    base = checkout.files(f"{stash}^", own)
                    stashed = checkout.files(stash, own) | checkout.files(f"{stash}^3", own)
                    contents = history.objects.read((*base.values(), *stashed.values()))
                    for path, blob in stashed.items():
                        old = contents.get(base[path]) if path in base else None
                        if lines := lines_of(as_text(contents.get(blob))) - lines_of(as_text(old)):
                            found[path] = found.get(path, Counter()) | lines
        return found

    @cached_property
    def _displaced(self) -> dict[str, Save]:
        """The person's versions that earlier commands have replaced or removed, the latest first."""
        sides, ownership = self._sides, self._ownership
        return {
            path: save
            for path in reversed(ownership.saves)
            if (save := ownership.saves_of(path, sides.before.get(path))[-1]).entry.is_file
            if sides.is_content(path) and not is_library(path) and not self._is_open_to_edits(path)
            if not ((now := sides.after.get(path)) and same_contents(now, save.entry))
            if not ((was := sides.before.get(path)) and same_contents(was, save.entry))
        }

    @cached_property
    def _pieces(self) -> dict[str, Lines]:
        """For those that are text, the lines that their place no longer has."""
        sides, pieces = self._sides, {}
        for path in itertools.islice(self._displaced, MOST_READ):
            if sides.text(path, self._displaced[path].entry) is not None:
                theirs = lines_saved(sides, path, self._ownership.saves_of(path, sides.before.get(path)))
                pieces[path] = theirs - sides.lines(path, sides.after.get(path))
        return pieces

    @cached_property
    def lacks_copies(self) -> list[str]:
        wanted = (
            Work(path, save.entry, self._pieces.get(path, Counter()).copy())
            for path, save in itertools.islice(self._displaced.items(), MOST_READ)
            if self._pieces.get(path, True)
        )
        return [work.path for work in self.copies.lacking(wanted)]

    def _perhaps_packed_in(self, delta: Delta) -> str:
        """Nothing shows what such a file holds, but it cannot hold what had gone before it was made."""
        touches = self._ownership.touches
        if not (touch := touches.get(delta.path)) or self._ownership.saves_of(delta.path, delta.before):
            return ""
        made = -1 if _ARCHIVE.search(delta.path) else touch.first
        if not any(touches[path].latest >= made for path in self._displaced):
            return ""
        return next((path for path in self.lacks_copies if touches[path].latest >= made), "")


def _raw_lines(sides: Sides, path: str, entry: Entry | None) -> list[bytes]:
    """Without their endings, which git may convert."""
    return (sides.text(path, entry) or b"").splitlines()


def _discards_edits(path: str) -> Loss:
    return Loss("discards your uncommitted edits to {}", "discards your uncommitted edits to {}", path)


def _last_copy(holder: str, verb: str, path: str) -> Loss:
    name = spell(path).replace("{", "{{").replace("}", "}}")
    one = f"destroys what was in {{}}, which {verb} the last copy of your work in {name}"
    return Loss(one, "destroys what was in {}, which may hold the last copies of your work", holder)


def _bare(line: bytes) -> bytes:
    """As it would stand in a patch, a quotation or a comment too."""
    return line.lstrip(b"+-<>#/ ")


def _among(lines: Lines, others: Lines) -> Lines:
    bare = set(map(_bare, others))
    return Counter({line: times for line, times in lines.items() if _bare(line) in bare})


def _size(lines: Lines) -> int:
    return sum(map(len, lines))
