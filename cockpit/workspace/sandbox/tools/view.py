"""Collects what a sandbox is to show, and refuses what it must not. Blocks."""

import glob
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from cockpit.config.secrets import is_secret_path, is_within
from cockpit.system.symlinks import link_on_disk, resolve
from cockpit.workspace.sandbox.git_index import read_plain_file
from cockpit.workspace.sandbox.tools.catalog import DEFAULTS, SHARED_BY_ALL

FolderKind = Literal["installation", "folder", "cache"]
"""A `folder` is one that the user fills, so it is searched furthest for secrets."""

_SYSTEM = tuple(
    f"/{name}/"
    for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "nix/store", "gnu/store")
)


def is_system(path: str) -> bool:
    """Whether every sandbox has its own, or this machine's, already."""
    return f"{path}/".startswith(_SYSTEM)


def read_unlinked(path: str) -> bytes:
    """Nothing, unless it is a plain file with no symlink on the way to it."""
    return read_plain_file(Path(path)) if os.path.realpath(path) == path else b""


class ToolView:
    def __init__(self, workspace: Path) -> None:
        self.workspace = str(workspace)
        self.home = os.path.realpath(Path.home())
        self.environment = dict(os.environ)
        self.shown: dict[str, FolderKind] = {}
        """By real path."""
        self.hidden: set[str] = set()
        self.files: dict[str, bytes] = {}
        self.notices: list[str] = []
        self._spellings: set[str] = set()
        self._link_at = cache(link_on_disk)
        self._shared_by_all = [os.path.realpath(path) for path in self.places(SHARED_BY_ALL)]

    def variable(self, name: str) -> str:
        """npm and pnpm read theirs in either case."""
        return self.environment.get(name) or self.environment.get(name.lower(), "")

    def places(self, places: str) -> Iterator[str]:
        for place in places.split():
            start, slash, rest = place.partition("/")
            if start.startswith("$"):
                value = self.variable(start[1:])
                is_list = start.endswith(("PATH", "DIRS"))
                given = value.split(":") if is_list else [value]
                starts: Iterable[str] = given if value else self.places(DEFAULTS.get(start[1:], ""))
            else:
                starts = [start or "/"]
            for folder in filter(os.path.isabs, map(os.path.expanduser, starts)):
                path = os.path.normpath(os.path.join(folder, rest) if slash else folder)
                yield from glob.glob(f"{glob.escape(folder)}/{rest}") if "*" in rest else [path]

    def real(self, path: str) -> str | None:
        """None if it is missing, or if the way there leads through the workspace, where the agent writes."""
        if not os.path.exists(path):
            return None
        real, links, _ = resolve(path, self._link_at)
        return None if any(is_within(step, self.workspace) for step in (*links, real)) else real

    def links(self, path: str) -> tuple[str, ...]:
        """The symlinks on the way to a path that is `real`."""
        return tuple(resolve(path, self._link_at).links)

    def is_too_wide(self, real: str) -> bool:
        return any(is_within(folder, real) for folder in self._shared_by_all)

    def show(self, path: str, kind: FolderKind = "folder") -> bool:
        """Returns whether it can be seen now."""
        real = self.real(path)
        if real is None or self.is_too_wide(real) or not (os.path.isdir(real) or os.path.isfile(real)):
            return False
        if is_secret_path(real, self.home) or is_secret_path(path, self.home):
            return False
        self._spellings.add(path)
        is_new = real not in self.shown and (os.path.isdir(real) or not self.covers(real))
        if not is_system(real) and (is_new or kind == "cache"):
            self.shown[real] = kind
        return True

    def covers(self, path: str) -> bool:
        """Whether a folder that is shown holds it."""
        while (parent := os.path.dirname(path)) != path:
            if (path := parent) in self.shown:
                return True
        return False

    def paths(self, *, caches: bool) -> tuple[Path, ...]:
        """The outermost, and each spelling that needs a symlink which none of them holds."""
        paths = {path for path, kind in self.shown.items() if (kind == "cache") == caches}
        paths = {path for path in paths if caches or not self.covers(path)}
        for path in self._spellings:
            real, links, _ = resolve(path, self._link_at)
            if (self.shown.get(real) == "cache") == caches and not all(map(self.can_see, links)):
                paths.add(path)
        return tuple(map(Path, sorted(paths)))

    def can_see(self, path: str) -> bool:
        return is_system(path) or self.covers(path)

    def put(self, path: str, content: bytes) -> None:
        """In place of the user's file, by whichever name the sandbox could read that."""
        self.files[path] = content
        if self.covers(real := os.path.realpath(path)):
            self.files[real] = content
