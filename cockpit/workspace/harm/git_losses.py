"""Finds where a command has destroyed what git kept for the person: commits, stashes, staged work."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterator
from functools import lru_cache

from cockpit.state.wording import count
from cockpit.workspace.entries import spell
from cockpit.workspace.harm.copies import Work
from cockpit.workspace.harm.losses import MOST_READ, Losses, Vanishing
from cockpit.workspace.harm.ownership import Ownership
from cockpit.workspace.harm.refs import is_packed_refs, logged, named_in, names_commits
from cockpit.workspace.harm.repository import Checkouts, GitHistory
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.harm.texts import LARGEST_TEXT, as_text, lines_of
from cockpit.workspace.places import is_git_internal
from cockpit.workspace.sandbox.git.host import GitError
from cockpit.workspace.sandbox.git_index import staged_in
from cockpit.workspace.snapshots.changes.summary import listed
from cockpit.workspace.snapshots.history import Delta

_HOLDS_DATA = re.compile(r"objects/(?:[0-9a-f]{2}/.+|pack/.+\.(?:pack|idx)|info/alternates)")
_NEEDED = re.compile(r"config|index|HEAD|info/(?:exclude|attributes)|lfs/objects/.+")
_OWN_SETTING = re.compile(rb"(?im)^\s*(url|pushurl|name|email)\s*=\s*(.*\S)")
"""Where the person's commits go, and in whose name."""


class GitLosses:
    def __init__(self, sides: Sides, ownership: Ownership, checkouts: Checkouts, losses: Losses) -> None:
        self._sides, self._ownership, self._checkouts, self._losses = sides, ownership, checkouts, losses

    def all(self) -> Iterator[str]:
        changed: dict[GitHistory, dict[str, Delta]] = {}
        for delta in self._sides.deltas:
            # A new file can drop commits too, as a loose reference overrides a packed one.
            is_file = (entry := delta.before or delta.after) and entry.is_file
            if is_file and is_git_internal(delta.path) and (history := self._checkouts.around(delta.path)):
                changed.setdefault(history, {})[delta.path[len(history.folder) + 1 :]] = delta
        for history, deltas in changed.items():
            try:
                yield from self._in(history, deltas)
            except GitError as error:
                yield f"changes {spell(history.folder)}, where your commits may no longer be whole ({error})"

    def _in(self, history: GitHistory, deltas: dict[str, Delta]) -> Iterator[str]:
        theirs = {name: d for name, d in deltas.items() if self._ownership.saves_of(d.path, d.before)}
        if "HEAD" in deltas and deltas["HEAD"].after is None:
            if not self._was_moved(deltas["HEAD"]) and (theirs or self._ownership.saves):
                yield from self._deleted(history, is_theirs=bool(theirs))
            return
        if any(name.startswith("reftable/") for name, delta in deltas.items() if delta.before):
            raise GitError("Cockpit does not read the reftable format")
        if "packed-refs" in deltas and not is_packed_refs(history.after.read("packed-refs") or b""):
            raise GitError("git cannot read its packed-refs")
        if any(map(names_commits, deltas)):
            yield from self._dropped(history)
        if any(_HOLDS_DATA.fullmatch(name) for name, delta in deltas.items() if delta.before):
            history.objects.check(set(history.after.all.values()))
        if (log := theirs.get("logs/HEAD")) and self._forgets(history, log):
            yield "empties the reflog, which led to commits of yours that no branch has"
        if (index := theirs.get("index")) and (paths := self._unstaged(history, index)):
            yield f"discards what you had staged in {listed(paths)}"
        if broken := [spell(d.path) for name, d in theirs.items() if self._breaks(name, d)]:
            yield f"removes what you had in {listed(broken)}"

    def _was_moved(self, head: Delta) -> bool:
        arrived = (
            d.after for d in self._sides.deltas if d.after and d.path.endswith("/HEAD") and not d.before
        )
        return any(head.before and entry.inode == head.before.inode for entry in arrived)

    def _deleted(self, history: GitHistory, *, is_theirs: bool) -> Iterator[str]:
        # The agent's own clone can go, but not a repository in which it has committed the person's files.
        if is_theirs or (history.folder == ".git" and self._losses.lacks_copies):
            yield f"deletes the git repository {spell(history.folder)}"

    def _dropped(self, history: GitHistory) -> Iterator[str]:
        before, after = history.before.all, history.after.all
        changed = [
            name
            for name, id in sorted(before.items())
            if name.startswith("refs/tags/") and after.get(name) != id
            if id in history.theirs and self._is_their_ref(history, name)
        ]
        for verb, is_left in (("deletes", False), ("moves", True)):
            if tags := [name.removeprefix("refs/tags/") for name in changed if (name in after) == is_left]:
                yield f"{verb} your {'tags' if tags[1:] else 'tag'} {listed(tags)}"
        if not history.dropped:
            return
        unreachable = set(history.theirs_unreachable)
        if theirs := [commit for commit in history.dropped if commit in unreachable]:
            stashes = [commit for commit in theirs if commit in history.their_stashes]
            what = (
                "your stash" if stashes else f"{count(len(theirs), 'commit')} of yours that no branch has now"
            )
            subject = history.objects.subject((stashes or theirs)[0])
            yield f"drops {what}" + (f": “{subject}”" if subject else "")
        elif paths := self._carried(history):
            yield f"drops the stash or commit that holds the last copy of your work in {listed(paths)}"

    def _is_their_ref(self, history: GitHistory, ref: str) -> bool:
        versions = history.saved_versions(lambda name: name in (ref, "packed-refs"))
        return any(ref in named_in(name, contents) for name, contents in versions)

    def _carried(self, history: GitHistory) -> list[str]:
        if not self._ownership.saves:
            return []
        written = dict(history.objects.written_by(history.dropped[:MOST_READ]))
        blobs = history.objects.find(list(itertools.islice(written, 10 * MOST_READ)))
        vanishing = (
            Vanishing(blob.id, hashlib.sha256(data).digest(), text, lines_of(text))
            for blob, data in history.objects.read(blobs.values()).items()
            for text in [as_text(data)]
        )
        paths = {path for _, path in self._losses.carried_by(vanishing)}
        # One that is too large to read is known by its name.
        unread = {os.path.basename(written[id]) for id, blob in blobs.items() if blob.size > LARGEST_TEXT}
        paths.update(
            path for path in self._losses.lacks_copies if unread and os.path.basename(path) in unread
        )
        names = set(map(os.path.basename, written.values()))
        paths.update(self._losses.put_aside(lambda path: os.path.basename(path) in names))
        return sorted(map(spell, paths))

    def _forgets(self, history: GitHistory, log: Delta) -> bool:
        theirs = {id for _, contents in history.saved_versions("logs/HEAD".__eq__) for id in logged(contents)}
        was, now = (set(logged(refs.read("logs/HEAD"))) for refs in (history.before, history.after))
        forgotten = (was & theirs) - now - set(history.dropped)
        return bool(forgotten and history.objects.unreachable(forgotten, {*history.after.all.values(), *now}))

    def _unstaged(self, history: GitHistory, index: Delta) -> list[str]:
        """The files whose staged version was the only one with some of the person's lines."""
        top = os.path.dirname(history.folder)
        checkout = self._checkouts.of(os.path.join("" if top.startswith("..") else top, "-"))
        if not checkout or checkout.history is not history or checkout.head != "HEAD":
            return []
        was, now = (_staged(refs.read("index")) for refs in (history.before, history.after))
        theirs = frozenset().union(*(_staged(each) for _, each in history.saved_versions("index".__eq__)))
        still_staged = {blob for _, blob in now}
        gone = {
            checkout.path_of(name): blob for name, blob in (was & theirs) - now if blob not in still_staged
        }
        committed = checkout.tracked(gone)
        gone = {path: id for path, id in gone.items() if path not in committed or committed[path].id != id}
        blobs = history.objects.find(set(gone.values()))
        contents, sides = history.objects.read(blobs.values()), self._sides
        wanted = (
            Work(path, None, lines)
            for path, id in gone.items()
            if id in blobs and not path.startswith("../")
            # What the file itself had is judged as a change to the file.
            if (
                lines := lines_of(as_text(contents.get(blobs[id])))
                - sides.lines(path, sides.before.get(path))
            )
            if (lines := lines - sides.lines(path, sides.after.get(path)))
        )
        return sorted(spell(work.path) for work in self._losses.copies.lacking(wanted))

    def _breaks(self, name: str, delta: Delta) -> bool:
        if not _NEEDED.fullmatch(name):
            return False
        if delta.after is None or name.startswith("lfs/"):
            return True
        old, new = (self._sides.data(delta.path, entry) or b"" for entry in (delta.before, delta.after))
        if name == "config":
            theirs, was, now = (
                set(_OWN_SETTING.findall(text)) for text in (self._their_config(delta), old, new)
            )
            return bool((theirs & was) - now)
        if name == "index":
            return bool(old) and not self._sides.start(delta.path, delta.after).startswith(b"DIRC")
        return not new.strip() if name == "HEAD" else bool(lines_of(old) - lines_of(new))

    def _their_config(self, delta: Delta) -> bytes:
        return self._sides.data(delta.path, self._ownership.original(delta)) or b""


@lru_cache(maxsize=3)
def _staged(index: bytes | None) -> frozenset[tuple[str, str]]:
    entries = staged_in(index) if index else None
    return frozenset((os.fsdecode(entry.name), entry.blob.hex()) for entry in entries or ())
