"""Finds a project's files by part of their name, and reads one that the person wants to show the agent."""

import stat
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.cursor import Cursor
from cockpit.workspace.entries import ROOT, Tree, join
from cockpit.workspace.places import is_git_internal, is_library

_MADE_BY_A_TOOL = frozenset({"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"})


class _Folder(NamedTuple):
    version: object
    lines: str
    folders: list[str]


class FileFinder:
    """All names lie in one text, the shallowest first, since `str.find` is far quicker than a loop."""

    def __init__(self) -> None:
        self._folders: dict[str, _Folder] = {}
        self._text = ""

    def learn(self, tree: Tree) -> None:
        """Blocks. Only the folders that have changed are listed again."""
        known, waiting = {}, deque([ROOT])
        while waiting:
            path = waiting.popleft()
            folder = self._folders.get(path)
            is_current = folder is not None and folder.version is tree.version_of(path)
            known[path] = folder if folder and is_current else _listed(tree, path)
            waiting += known[path].folders
        self._folders, self._text = known, "".join(folder.lines for folder in known.values()) + "\n"

    def find(self, typed: str, most: int, is_hidden: Callable[[str], bool]) -> list[str]:
        """First those whose name starts with it, then those that have it anywhere in their path."""
        typed, found = typed.lower(), {}
        for needle in (f"\n{typed}", f"\0{typed}", typed) if typed.isprintable() else ():
            visible = (path for path in self._having(needle or "\0") if not is_hidden(path))
            found.update(dict.fromkeys(islice(visible, most)))
            if len(found) >= most:
                break
        return [*found][:most]

    def _having(self, needle: str) -> Iterator[str]:
        text, end = self._text, 0
        while (at := text.find(needle, end, len(text) - 1)) >= 0:
            end = text.index("\n", at + 1)
            yield text[text.rindex("\0", 0, end) + 1 : end]


def _listed(tree: Tree, folder: str) -> _Folder:
    entries = tree.children(folder)
    is_skipped = folder != ROOT and not _MADE_BY_A_TOOL.isdisjoint(entries)
    names = () if is_skipped else sorted(name for name in entries if name != ROOT and name.isprintable())
    files = ((name, join(folder, name)) for name in names if entries[name].is_file)
    inner = (join(folder, name) for name in names if entries[name].is_folder)
    return _Folder(
        tree.version_of(folder),
        "".join(f"\n{name.lower()}\0{path.lower()}\0{path}" for name, path in files),
        [path for path in inner if not (is_git_internal(path) or is_library(f"/{path}/"))],
    )


def read_plain_file(workspace: Path, path: str, most: int) -> bytes | None:
    """None if nothing is there, or a folder. No symlink is followed, as it could lead to a secret."""
    try:
        with Cursor(workspace) as cursor:
            if (status := cursor.lstat(path)) is None or stat.S_ISDIR(status.st_mode):
                return None
            if not stat.S_ISREG(status.st_mode):
                raise CockpitError("it is not a plain file")
            with cursor.open(path) as file:
                return file.read(most)
    except PermissionError as error:
        raise CockpitError("it cannot be read") from error
    except (OSError, ValueError):
        return None
