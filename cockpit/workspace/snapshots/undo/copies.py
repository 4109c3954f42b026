"""Plain copies of what undo replaces, which the person can open without Cockpit. Nothing deletes them."""

import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.cursor import Cursor, is_outside
from cockpit.workspace.entries import ROOT, Entry, join, same_contents, spell
from cockpit.workspace.snapshots.scan import Scanner
from cockpit.workspace.snapshots.storage.objects import ObjectStore

_UNFINISHED = ".cockpit-copy"
_ABOVE = "_up"
"""Stands for `..` in the paths of git's data outside the workspace."""


def copies_dir(checkpoints: Path) -> Path:
    return checkpoints.parent / "kept"


def keep_copies(folder: Path, entries: Iterable[tuple[str, Entry]], store: ObjectStore) -> None:
    """Each at its own path. An earlier copy with other contents stays, and the new one gets a number."""
    path = "."
    try:
        folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with Cursor(folder) as cursor:
            for path, entry in entries:
                parts = (_ABOVE if part == ".." else part for part in path.split("/"))
                _keep(cursor, "/".join(parts) if is_outside(path) else path, entry, store)
    except OSError as error:
        raise CockpitError(
            f"Nothing was undone, as no copy of {spell(path)} could be kept in {folder}: {error.strerror}."
        ) from error


def _keep(cursor: Cursor, path: str, entry: Entry, store: ObjectStore) -> None:
    *folders, name = path.split("/")
    above = ROOT
    for folder in folders:
        above = next(each for each in _names(above, folder) if _is_made_a_folder(cursor, each))
    for candidate in _names(above, name):
        if (present := Scanner(cursor, entry.size).read(candidate)) is None:
            break
        if same_contents(present, entry):
            return
    parent, name = cursor.locate(candidate)
    if entry.is_symlink:
        os.symlink(entry.content, name, dir_fd=parent)
        return
    with suppress(FileNotFoundError):
        os.unlink(_UNFINISHED, dir_fd=parent)
    mode = entry.mode & stat.S_IXUSR | 0o600
    with open(os.open(_UNFINISHED, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb") as file:
        store.write_to(file, entry.content)
    os.rename(_UNFINISHED, name, src_dir_fd=parent, dst_dir_fd=parent)


def _is_made_a_folder(cursor: Cursor, path: str) -> bool:
    parent, name = cursor.locate(path)
    with suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=parent)
    return stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)


def _names(folder: str, name: str) -> Iterator[str]:
    yield join(folder, name)
    yield from (join(folder, f"{name[:60]}.~{number}~") for number in itertools.count(1))
