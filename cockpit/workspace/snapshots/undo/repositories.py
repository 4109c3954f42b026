"""Keeps undo from damaging a git repository. Its files are read as data: git never runs on the host.

A repository's files are not independent. Someone else's commit may rest on objects that a command wrote,
and an old reference on objects that have since been packed or pruned. So once others have used a
repository no object is removed, and its references and index go back all together or not at all.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cockpit.workspace.cursor import GitData, is_outside
from cockpit.workspace.entries import Entry, Tree, Updates, ancestors, is_folder, same, split
from cockpit.workspace.sandbox.git_index import is_git_index, stage_the_same, staged_in
from cockpit.workspace.snapshots.history import Delta, Observed

Reader = Callable[[Entry | None], bytes | None]
_Part = Literal["objects", "state", "scratch", "settings"]

_MODULE = r"(?:modules/.+?/)?"
_PARTS: dict[_Part, re.Pattern[str]] = {
    "objects": re.compile(rf"{_MODULE}(?:objects(?:/.*)?|lfs(?:/.*)?|shallow|sharedindex\.\w+)", re.S),
    "scratch": re.compile(
        rf"{_MODULE}(?:worktrees/[^/]+/)?(?:COMMIT_EDITMSG|ORIG_HEAD|FETCH_HEAD|info/refs|gc\.\w+|\w+\.lock)",
        re.S,
    ),
    "settings": re.compile(rf"{_MODULE}(?:hooks(?:/.*)?|config|description|info(?:/.*)?)", re.S),
}
_WORKTREE = re.compile(r"(.*?)(?:logs/HEAD|HEAD|index|COMMIT_EDITMSG)", re.S)
_OBJECT = re.compile(r"/objects/(?:([0-9a-f]{2})/([0-9a-f]{38,62})|pack/pack-\w+\.\w+)\Z")
_OBJECT_NAME = re.compile(rb"[0-9a-f]{40,64}")
_RUNS_GIT = re.compile(r"\bgit\b(?!\s+(?:status|diff|log|show|grep|blame|ls-files|rev-parse)\b)")
_SUBJECT = re.compile(r"\tcommit(?: \(initial\))?: (.*)")
_USED = "has since committed, staged or moved a branch there, so git's data stays as it is"


class Spared(NamedTuple):
    """What undo leaves alone in one repository."""

    paths: set[str]
    shown_as: str
    why: str
    matters: bool
    """Something is not put back, beyond objects that nothing needs."""


def may_be_git_data(path: str) -> bool:
    return ".git/" in path or is_outside(path)


def is_object(path: str) -> bool:
    return _OBJECT.search(path) is not None


def is_refresh(path: str, a: Entry | None, b: Entry | None, read: Reader) -> bool:
    return is_git_index(path) and stage_the_same(read(a), read(b))


def may_be_others(deltas: Sequence[Delta], command: str, read: Reader) -> bool:
    """For a command with no trace: whether its text fails to account for these changes to git's data."""
    written = [d for d in deltas if d.after and d.after.is_file]
    if all(is_git_index(d.path) and is_refresh(d.path, d.before, d.after, read) for d in written):
        return False
    if not _RUNS_GIT.search(command):
        # Tools such as `cargo new` make a repository with no commit in it.
        is_new = any(d.path.endswith(".git/HEAD") and not d.before for d in written)
        return any(is_object(d.path) or (not is_new and "/refs/" in d.path) for d in written)
    words = set(re.findall(r"\w+", command))
    for delta in written:
        if "/logs/" in delta.path and not delta.path.endswith("/stash"):
            added = (read(delta.after) or b"").removeprefix(read(delta.before) or b"")
            subjects = _SUBJECT.findall(added.decode(errors="replace")) if "gc" not in words else []
            if any(not words.issuperset(re.findall(r"\w+", subject)) for subject in subjects):
                return True
        elif delta.path.endswith("/refs/stash") and "stash" not in words:
            return True
    return False


@dataclass
class Repositories:
    now: Tree
    goals: Updates
    """For every path that the commands changed, whether or not it can be put back."""
    git_data: GitData | None
    read: Reader
    others: str
    """Who may have used a repository since, in words."""

    def folder_of(self, path: str) -> str | None:
        """The outermost repository that a path lies in. Its submodules count as part of it."""
        if not may_be_git_data(path):
            return None
        if self.git_data and self.git_data.holds(path):
            return self.git_data.path if path != self.git_data.path else None
        folders = (folder for folder in reversed(list(ancestors(path))) if folder.endswith(".git"))
        return next((f for f in folders if self.now.get(f"{f}/HEAD") or f"{f}/HEAD" in self.goals), None)

    def spare(self, folder: str, others: Iterable[Observed], troubles: Mapping[str, str]) -> Spared | None:
        """`others` is what the undo leaves in place; `troubles` says why some paths cannot simply go back."""
        parts = {path: _part(folder, path) for path in self.goals if path.startswith(f"{folder}/")}
        changed = [(d, seen.concurrent) for seen in others for d in seen.deltas if self._counts(folder, d)]
        is_new = self.goals.get(f"{folder}/HEAD", True) is None
        state = {path for path, part in parts.items() if part == "state" and self._differs(path)}
        trouble = next((why for p, why in troubles.items() if parts.get(p) in ("objects", "state")), "")
        if not self.now.get(f"{folder}/HEAD") and not changed:
            return None
        if (changed and (is_new or self._collide(folder, state, changed))) or trouble:
            stays = {p for p, part in parts.items() if part != "settings" or (is_new and not _is_hook(p))}
            why = trouble if trouble and not changed else f"{self.others} {_USED}"
            return Spared(stays, folder, why, matters=bool(state) or not changed)
        stays = {path for path, part in parts.items() if part == "scratch" and path in troubles}
        if not changed:
            return Spared(stays, "", "", matters=False) if stays else None
        objects = {path for path, part in parts.items() if part == "objects" and self.now.get(path)}
        shown_as = f"{folder}/objects" if any(map(is_object, objects)) else ""
        return Spared(
            stays | objects, shown_as, "commits or branches made since may need these objects", False
        )

    def by_dates(self, folder: str, put_back: Updates) -> Observed:
        """What others seem to have changed, for records that were made with nobody watching for that."""
        ours = (self.now.get(path) for path in self.goals if path.startswith(f"{folder}/"))
        dates = [entry.mtime for entry in ours if entry and entry.is_file]
        since = min(dates, default=None)
        return Observed(
            tuple(
                Delta(path, None, entry)
                for path, entry in self.now.below(folder)
                if since is not None and entry.mtime > since and not is_git_index(path)
                if path not in self.goals and not same(entry, put_back.get(path))
            )
        )

    def _differs(self, path: str) -> bool:
        present, goal = self.now.get(path), self.goals[path]
        if is_folder(present or goal) or same(present, goal):
            return False
        return not is_refresh(path, present, goal, self.read)

    def _counts(self, folder: str, delta: Delta) -> bool:
        path = delta.path
        if not path.startswith(f"{folder}/") or is_folder(delta.after or delta.before):
            return False
        if _part(folder, path) in ("settings", "scratch"):
            return path.endswith("/COMMIT_EDITMSG")
        return not is_refresh(path, delta.before, delta.after, self.read)

    def _collide(self, folder: str, state: set[str], changed: list[tuple[Delta, bool]]) -> bool:
        """Whether putting this state back could harm the others' work, or name objects that are gone."""
        if not state:
            return False
        worktrees = {match[1] for path in state if (match := _WORKTREE.fullmatch(path))}
        repacked = any("/objects/pack/" in path and path.startswith(f"{folder}/") for path in self.goals)
        for delta, concurrent in changed:
            path = delta.path
            if path in state or path.endswith("/packed-refs") or (is_object(path) and not delta.after):
                return True
            if (match := _WORKTREE.fullmatch(path)) and match[1] in worktrees:
                return True
            if path.endswith("/HEAD") and self._checked_out(folder, delta.after) in state:
                return True
            if concurrent and repacked:
                return True
        # Where both wrote one file at once, only the objects that it names tell.
        matches = (_OBJECT.search(delta.path) for delta, concurrent in changed if concurrent)
        theirs = {f"{match[1]}{match[2]}".encode() for match in matches if match and match[1]}
        return bool(theirs) and any(not theirs.isdisjoint(self._objects_named(path)) for path in state)

    def _checked_out(self, folder: str, head: Entry | None) -> str:
        text = (self.read(head) or b"")[:4096].decode(errors="surrogateescape")
        return f"{folder}/{text.removeprefix('ref: ').strip()}"

    def _objects_named(self, path: str) -> Iterator[bytes]:
        data = self.read(self.now.get(path)) or b""
        if is_git_index(path):
            yield from (entry.blob.hex().encode() for entry in staged_in(data) or ())
        else:
            yield from _OBJECT_NAME.findall(data)


def _part(folder: str, path: str) -> _Part:
    inner = path[len(folder) + 1 :]
    if "/refs/" in f"/{inner}":
        return "state"
    return next((part for part, pattern in _PARTS.items() if pattern.fullmatch(inner)), "state")


def _is_hook(path: str) -> bool:
    return split(path)[0].endswith("/hooks") and not path.endswith(".sample")
