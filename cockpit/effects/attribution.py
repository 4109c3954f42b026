"""Decides whose doing a change is: the command's, or someone else's at the same moment."""

import os
import posixpath

from cockpit.effects.accesses import MOVES
from cockpit.effects.entries import ROOT, Entry, Tree, Updates, ancestors, join, same, spell, top_down
from cockpit.effects.history import Delta, History
from cockpit.effects.places import in_workspace
from cockpit.protocol.values import SandboxInfo, Trace

_MAX_HOPS = 40


def differences(before: Tree, updates: Updates) -> list[Delta]:
    deltas = (Delta(path, before.get(path), entry) for path, entry in updates.items())
    # What shows up in a folder that could not be listed before may have been there all along.
    sealed = tuple(f"{path}/" for path, entry in before.unsaved.items() if entry.is_folder)
    known = (d for d in deltas if d.before or not d.path.startswith(sealed))
    return sorted((d for d in known if not same(d.before, d.after)), key=lambda d: top_down(d.path))


def unexplained(deltas: list[Delta], trace: Trace, info: SandboxInfo, trees: tuple[Tree, Tree]) -> set[str]:
    """The changed paths that no successful call in a complete trace accounts for."""
    written: set[str] = set()
    moved: set[str] = set()
    for access in trace.accesses:
        moves = access.call.startswith(MOVES)
        if (access.kind == "write" or moves) and not access.error:
            names = {name for tree in trees for name in _real_names(access.target, tree, info)}
            written |= names
            if moves:
                moved |= names
    explained = {
        delta.path
        for delta in deltas
        if (path := spell(delta.path)) in written or (moved and not moved.isdisjoint(ancestors(path)))
    }
    # A write through one hard link shows under all of them.
    inodes = {d.before.inode for d in deltas if d.path in explained and d.before and d.before.is_file}
    return {
        d.path
        for d in deltas
        if d.path not in explained
        and not (d.before and d.after and d.before.inode == d.after.inode and d.after.inode in inodes)
    }


def _real_names(target: str, tree: Tree, info: SandboxInfo) -> list[str]:
    """A traced path, and what it leads to through the tree's symlinks. The disk is not consulted."""
    names: list[str] = []
    while len(names) < _MAX_HOPS and (path := in_workspace(target, info)) is not None:
        names.append(path)
        folder, parts = ROOT, path.split("/")
        for depth, name in enumerate(parts):
            entry = tree.children(folder).get(name)
            if entry and entry.is_symlink:
                link = spell(os.fsdecode(entry.content))
                target = posixpath.normpath(
                    posixpath.join(info.workspace_paths[0], folder, link, *parts[depth + 1 :])
                )
                break
            folder = join(folder, name)
        else:
            break
    return names


def attributed(deltas: list[Delta], meanwhile: set[str], history: History) -> tuple[Delta, ...]:
    """Marks what the agent authored. A file of the person's is still theirs under a new name."""
    theirs = {d.path: d.before for d in deltas if d.before and history.is_theirs(d.path, d.before)}
    marks = {mark for entry in theirs.values() for mark in _marks(entry)}
    return tuple(
        Delta(
            d.path,
            d.before,
            d.after,
            meanwhile=d.path in meanwhile,
            authored=d.path not in meanwhile and d.path not in theirs and marks.isdisjoint(_marks(d.after)),
        )
        for d in deltas
    )


def _marks(entry: Entry | None) -> list[object]:
    if entry is None or entry.is_folder:
        return []
    return [(entry.inode, entry.mtime), *([entry.content] if entry.content and entry.size else [])]
