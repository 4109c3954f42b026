"""Describes changes for a person. The diffs of one command share a budget, spent on what matters first."""

import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.config.secrets import Secrets
from cockpit.policy.steering import Steering, Steers
from cockpit.protocol.values import Change, ChangeGroup, ChangeKind, UndoStep
from cockpit.workspace.entries import Entry, renames, same, same_contents, spell, top_down
from cockpit.workspace.places import cache_root, git_root, is_cache, is_git_internal
from cockpit.workspace.sandbox.git_index import is_git_index, stage_the_same
from cockpit.workspace.snapshots.changes.build_output import BuildOutput
from cockpit.workspace.snapshots.changes.diffs import FileDiff, unified
from cockpit.workspace.snapshots.changes.steering import (
    is_git_config,
    is_harmless_config_change,
    is_plain_pointer,
)
from cockpit.workspace.snapshots.history import Delta, History

Reader = Callable[[str, Entry], bytes | None]

_REFRESHED = "git refreshed its index; nothing was staged or unstaged"
_REMARKS: dict[ChangeGroup, str] = {"build": "build output", "cache": "a cache", "git": "git's own data"}
_SECRET = FileDiff("may hold secrets, so its contents are not shown")
_MOST_BUILD_DIFFS = 10
_MAX_FILE = 2 << 20
_MAX_DIFF = 128 << 10
_MAX_TEXT = 2 << 20
_MAX_READ = 16 << 20
_MIN_COST = 4 << 10


class Context(NamedTuple):
    workspace: Path
    secrets: Secrets


def is_incidental(change: Change) -> bool:
    """Whether it is only a tool's bookkeeping, and nobody's work."""
    return is_cache(change.path) or change.group == "cache"


def describe(
    deltas: Iterable[Delta],
    history: History,
    read_old: Reader,
    read_new: Reader,
    context: Context,
) -> tuple[Change, ...]:
    deltas = [delta for delta in deltas if not same(delta.before, delta.after)]
    theirs = {delta.path for delta in deltas if history.is_theirs(delta.path, delta.before)}
    groups = _Groups(context.workspace, deltas, history, read_old, read_new)
    grouped = {d.path: group for d in deltas if (group := groups.of(d, preexisting=d.path in theirs))}
    secrets = secret_paths(deltas, context.secrets)
    # An edit by hand in a dependency is worth its diff, but not a whole build.
    is_a_build = sum(group == "build" for group, _ in grouped.values()) > _MOST_BUILD_DIFFS
    remarks = {
        path: _REMARKS[group] for path, (group, _) in grouped.items() if is_a_build or group != "build"
    }
    differ = _Differ(read_old, read_new, secrets, remarks)
    steers = Steering().why
    deltas.sort(
        key=lambda d: (d.path in grouped, not steers(d.path), d.path not in theirs, d.path.count("/"), d.path)
    )
    changes = {
        d.path: _grouped(_change(d, diff, d.path in theirs), diff, grouped.get(d.path))
        for d, diff in zip(deltas, map(differ.diff, deltas), strict=True)
    }
    for path in renames((delta.path, delta.before, delta.after) for delta in deltas).values():
        changes[path] = replace(changes[path], unsaved="")
    return tuple(changes[path] for path in sorted(changes, key=top_down))


def foreseen(path: str, old: bytes | None, new: bytes, is_secret: bool) -> Change:
    """A write that has not happened yet."""
    if is_secret:
        diff = _SECRET
    elif max(len(old or b""), len(new)) > _MAX_FILE:
        diff = FileDiff("too large to compare")
    elif b"\0" in (old or b"") + new:
        diff = FileDiff("binary file")
    else:
        diff = unified(spell(path), old, new, _MAX_DIFF)
    kind: ChangeKind = "created" if old is None else "modified"
    return Change(spell(path), kind, size=len(new), added=diff.added, removed=diff.removed, diff=diff.text)


def group_steps(
    steps: Iterable[UndoStep], taken_back: list[Delta], history: History, read: Reader, workspace: Path
) -> tuple[UndoStep, ...]:
    """Each step of an undo gets the group of the change that it takes back."""
    found = {spell(path): group for path, group in groups_of(taken_back, history, read, workspace).items()}
    return tuple(
        replace(step, group=group[0], root=spell(group[1])) if (group := found.get(step.path)) else step
        for step in steps
    )


def groups_of(
    deltas: list[Delta], history: History, read: Reader, workspace: Path
) -> dict[str, tuple[ChangeGroup, str]]:
    """With its root, for each path that is in one."""
    groups = _Groups(workspace, deltas, history, read, read)
    found = ((d.path, groups.of(d, preexisting=history.is_theirs(d.path, d.before))) for d in deltas)
    return {path: group for path, group in found if group}


def secret_paths(deltas: list[Delta], secrets: Secrets) -> set[str]:
    named = {d.path for d in deltas if _is_secret(d, secrets)}
    # A secret that was only renamed is still one.
    contents = {d.before.content for d in deltas if d.path in named and d.before and d.before.size}
    return named | {d.path for d in deltas if any(e and e.content in contents for e in (d.before, d.after))}


def _is_secret(delta: Delta, secrets: Secrets) -> bool:
    """`secrets` is from before the change."""
    if delta.meanwhile or delta.doubt:
        return secrets.was_found(delta.path) or secrets.names(delta.path)
    if delta.before is None and secrets.confined:
        return secrets.was_found(delta.path)
    return delta.path in secrets


class _Groups:
    def __init__(
        self, workspace: Path, deltas: list[Delta], history: History, read_old: Reader, read_new: Reader
    ) -> None:
        self._workspace = workspace
        self._build = BuildOutput(workspace, deltas, history)
        self._read_old, self._read_new = read_old, read_new

    def of(self, delta: Delta, *, preexisting: bool) -> tuple[ChangeGroup, str] | None:
        path = delta.path
        if is_git_internal(path):
            return ("git", git_root(path)) if self._is_bookkeeping(delta, preexisting) else None
        if (
            delta.after
            and delta.after.is_file
            and is_git_config(path)
            and self._is_bookkeeping(delta, preexisting)
        ):
            return "git", f"{path.rpartition('/')[0]}/"
        root = self._build.root(delta, preexisting=preexisting)
        # A folder such as `.github` stays in sight, whatever marker it is given.
        if root and (Steering().why(path[len(root) :]) or not Steering().why(path)):
            return "build", root
        return ("cache", cache_root(path)) if is_cache(path) else None

    def _is_bookkeeping(self, delta: Delta, preexisting: bool) -> bool:
        path, before, after = delta.path, delta.before, delta.after
        if after is None:
            # Losing a repository is never a footnote.
            return not (
                preexisting and (path.rpartition("/")[2] == ".git" or Steering().why(path) is Steers.HOOK)
            )
        if after.is_folder or not Steering().why(path, is_link=after.is_symlink):
            return True
        if not is_git_config(path) or not after.is_file or after.size > _MAX_FILE:
            return False
        old, new = self._read_old(path, before) if before else None, self._read_new(path, after)
        known = new is not None and (old is not None or before is None)
        return known and is_harmless_config_change(self._workspace, old, new or b"")


def _grouped(change: Change, diff: FileDiff, group: tuple[ChangeGroup, str] | None) -> Change:
    if diff.only_refreshed:
        group = "cache", change.path
    elif is_git_internal(change.path) and not group and is_plain_pointer(change):
        group = "git", git_root(change.path)
    return replace(change, group=group[0], root=spell(group[1])) if group else change


def _change(delta: Delta, diff: FileDiff, preexisting: bool) -> Change:
    before, after = delta.before, delta.after
    entry = after or before
    assert entry is not None
    change: ChangeKind = "created" if before is None else "deleted" if after is None else "modified"
    unsaved = before.unsaved if before and not (after and same_contents(before, after)) else ""
    return Change(
        spell(delta.path),
        change,
        entry.kind,
        entry.size if entry.is_file else 0,
        diff.added,
        diff.removed,
        preexisting,
        delta.meanwhile,
        diff.text,
        unsaved,
    )


def _noun(entry: Entry) -> str:
    if entry.is_symlink:
        return f"a symlink to {spell(os.fsdecode(entry.content))}"
    return "a special file" if entry.kind == "other" else f"a {entry.kind}"


class _Differ:
    def __init__(
        self,
        read_old: Reader,
        read_new: Reader,
        secrets: set[str],
        remarks: dict[str, str],
    ) -> None:
        self._read_old, self._read_new = read_old, read_new
        self._secrets, self._remarks = secrets, remarks
        self._text_left, self._read_left = _MAX_TEXT, _MAX_READ

    def diff(self, delta: Delta) -> FileDiff:
        before, after = delta.before, delta.after
        if before and after:
            modes = f"mode {stat.S_IMODE(before.mode):o} became {stat.S_IMODE(after.mode):o}"
            if same_contents(before, after):
                return FileDiff(modes)
            if not (before.is_file and after.is_file):
                return FileDiff(f"was {_noun(before)}, now {_noun(after)}")
            diff = self._of_files(delta)
            return (
                diff
                if before.mode == after.mode
                else FileDiff(f"{modes}\n{diff.text}", diff.added, diff.removed)
            )
        entry = before or after
        assert entry is not None
        if not entry.is_file:
            return FileDiff("" if entry.is_folder else _noun(entry))
        return self._of_files(delta) if entry.size else FileDiff("empty file")

    def _of_files(self, delta: Delta) -> FileDiff:
        path, before, after = delta.path, delta.before, delta.after
        entries = [entry for entry in (before, after) if entry]
        if before and after and is_git_index(path):
            refreshed = stage_the_same(self._read_old(path, before), self._read_new(path, after))
            return FileDiff(_REFRESHED if refreshed else "git's own data", only_refreshed=refreshed)
        if path in self._secrets:
            return _SECRET
        if path in self._remarks and not is_git_config(path):
            return FileDiff(self._remarks[path])
        if any(entry.size > _MAX_FILE for entry in entries):
            return FileDiff("too large to compare")
        if self._read_left <= 0:
            return FileDiff("not compared: too much changed at once")
        self._read_left -= max(_MIN_COST, sum(entry.size for entry in entries))
        old = self._read_old(path, before) if before else None
        new = self._read_new(path, after) if after else None
        if (before and old is None) or (after and new is None):
            return FileDiff("no copy to compare")
        if b"\0" in (old or b"") or b"\0" in (new or b""):
            return FileDiff("binary file")
        diff = unified(spell(path), old, new, min(_MAX_DIFF, self._text_left))
        self._text_left -= len(diff.text)
        return diff
