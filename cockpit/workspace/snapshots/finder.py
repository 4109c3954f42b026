"""Finds a project's files by part of their name, and reads one that the person wants to show the agent."""

import stat
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.cursor import Cursor
from cockpit.workspace.entries import ROOT, Tree, join, split
from cockpit.workspace.places import is_git_internal, is_library

_FEW = 100
_MADE_BY_A_TOOL = frozenset({"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"})


class _Folder(NamedTuple):
    version: object
    lines: bytes
    folders: list[str]


class FileFinder:
    """All names lie in one text, the shallowest first, since `bytes.find` is far quicker than a loop."""

    def __init__(self) -> None:
        self._folders: dict[str, _Folder] = {}
        self._text = b"\n"

    def learn(self, tree: Tree) -> None:
        """Blocks. Only the folders that have changed are listed again."""
        known, waiting = {}, deque([ROOT])
        while waiting:
            path = waiting.popleft()
            folder = self._folders.get(path)
            is_current = folder is not None and folder.version is tree.version_of(path)
            known[path] = folder if folder and is_current else _listed(tree, path)
            waiting += known[path].folders
        if len(known) != len(self._folders) or any(
            each is not self._folders.get(p) for p, each in known.items()
        ):
            self._folders, self._text = known, b"".join([*(each.lines for each in known.values()), b"\n"])

    def find(self, typed: str, most: int, is_hidden: Callable[[str], bool]) -> list[str]:
        """First those whose name starts with it, then those whose path does, then the rest that have it."""
        typed = typed.lower()
        if not typed.isprintable():
            return []
        found = list(islice(self._having(typed or "\0"), _FEW))
        if len(found) == _FEW:
            # There may be better ones further on.
            found += (path for start in "\n\0" for path in islice(self._having(start + typed), _FEW))

        def rank(path: str) -> tuple[bool, bool]:
            return not split(path)[1].lower().startswith(typed), not path.lower().startswith(typed)

        return list(
            islice((path for path in sorted(dict.fromkeys(found), key=rank) if not is_hidden(path)), most)
        )

    def _having(self, words: str) -> Iterator[str]:
        text, needle, end = self._text, words.encode(), 0
        while (at := text.find(needle, end, len(text) - 1)) >= 0:
            end = text.index(b"\n", at + 1)
            yield text[text.rindex(b"\0", 0, end) + 1 : end].decode()


def _listed(tree: Tree, folder: str) -> _Folder:
    entries = tree.children(folder)
    is_skipped = folder != ROOT and not _MADE_BY_A_TOOL.isdisjoint(entries)
    names = () if is_skipped else sorted(name for name in entries if name != ROOT and name.isprintable())
    files = ((name, join(folder, name)) for name in names if entries[name].is_file)
    inner = (join(folder, name) for name in names if entries[name].is_folder)
    return _Folder(
        tree.version_of(folder),
        "".join(f"\n{name.lower()}\0{path.lower()}\0{path}" for name, path in files).encode(),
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
