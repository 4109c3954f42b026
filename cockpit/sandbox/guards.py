"""Which paths of the workspace are hidden, read-only or held in place.

A guard is a mount, and falls off when the host replaces the file. So guards are surveyed before each
command and carry their file's identity: two surveys are equal only if the old mounts still hold.
Only what exists is guarded, and never through a symlink.
"""

import fnmatch
import itertools
import os
import stat
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cockpit.config.paths import config_dir, data_dir
from cockpit.sandbox.base import SandboxSpec
from cockpit.sandbox.environment import ENV_TEMPLATES
from cockpit.sandbox.git_index import is_tracked

Action = Literal["pin", "protect", "hide"]

_NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})
_FOLDERS_CHECKED_FOR_A_READ = 300
_CLOCK_TICK_NS = 20_000_000


@dataclass(frozen=True)
class Guard:
    path: str
    action: Action
    """`pin` only stops a rename; `protect` makes it read-only."""
    is_folder: bool
    identity: tuple[int, int]
    """The inode, and for a file its change time, as inode numbers are soon reused."""


@dataclass(frozen=True)
class _Listing:
    changed: int | None
    """None if the folder was so fresh that a further change might not move its time."""
    folders: tuple[str, ...]
    candidates: tuple[str, ...]


def private_folders(spec: SandboxSpec) -> list[Path]:
    """Cockpit's own, which no command may see by any route."""
    return sorted({folder.resolve() for folder in (data_dir(), config_dir(), spec.scratch)})


class Surveyor:
    def __init__(self, spec: SandboxSpec) -> None:
        self._workspace = spec.workspace
        self._globs = [_glob_parts(glob) for glob in spec.hidden if glob.strip("/")]
        self._last_parts = [glob[-1] for glob in self._globs]
        self._named = ["/".join(glob) for glob in self._globs if ".." not in glob]
        self._private = self._inside(private_folders(spec))
        self._read_only = self._inside(spec.read_only_paths)
        self._listings: dict[str, _Listing] = {}
        self._once_hidden: set[tuple[str, int]] = set()
        self._followed: set[str] = set()
        self._held_open: dict[int, int] = {}
        """A descriptor for each guarded folder's inode, which keeps that number from being reused."""
        self._tracked: dict[str, bool] = {}
        self._candidates: list[str] = []
        self._guards: tuple[Guard, ...] = ()
        self._lock = threading.Lock()

    def survey(self, *, thorough: bool) -> tuple[Guard, ...]:
        """Blocks. Unless `thorough`, new files are looked for only in the shallowest folders."""
        with self._lock:
            shallow = itertools.islice(self._listings.items(), _FOLDERS_CHECKED_FOR_A_READ)
            if (
                thorough
                or any(self._changed(folder) != listing.changed for folder, listing in shallow)
                or self._resolve() != self._guards
            ):
                self._walk(None if thorough else _FOLDERS_CHECKED_FOR_A_READ)
                self._follow_moved()
                self._guards = self._resolve()
                self._hold_open([guard for guard in self._guards if guard.is_folder])
            return self._guards

    def close(self) -> None:
        self._hold_open([])

    def _hold_open(self, folders: Sequence[Guard]) -> None:
        wanted = {guard.identity[0]: guard.path for guard in folders}
        for inode in self._held_open.keys() - wanted.keys():
            os.close(self._held_open.pop(inode))
        for inode in wanted.keys() - self._held_open.keys():
            with suppress(OSError):
                self._held_open[inode] = os.open(
                    self._workspace / wanted[inode], os.O_DIRECTORY | os.O_NOFOLLOW
                )

    def _follow_moved(self) -> None:
        """A command cannot move a hidden file, but it can move or lock a folder above it."""
        hidden = [guard for guard in self._guards if guard.action == "hide"]
        self._followed = {guard.path for guard in hidden}
        lost = {(os.path.basename(g.path), g.identity[0]) for g in hidden if not self._status(g.path)}
        locked, queue = [], [""]
        while lost and queue:
            folder = queue.pop()
            if not os.access(f"{self._workspace}/{folder}", os.R_OK | os.X_OK):
                locked.append(folder.rstrip("/"))
            with suppress(OSError), os.scandir(f"{self._workspace}/{folder}") as entries:
                for entry in entries:
                    if (entry.name, entry.inode()) in lost and self._status(folder + entry.name):
                        lost.remove((entry.name, entry.inode()))
                        self._followed.add(folder + entry.name)
                    elif entry.is_dir(follow_symlinks=False):
                        queue.append(f"{folder}{entry.name}/")
        for path in locked if lost else ():
            if (status := self._status(path)) and status.st_uid == os.geteuid():
                self._once_hidden.add((os.path.basename(path), status.st_ino))
                self._followed.add(path)

    def _inside(self, paths: Sequence[Path]) -> list[str]:
        real = (path.resolve() for path in paths)
        return [str(path.relative_to(self._workspace)) for path in real if self._workspace in path.parents]

    def _changed(self, folder: str) -> int:
        try:
            return os.lstat(f"{self._workspace}/{folder}").st_ctime_ns
        except OSError:
            return -1

    def _walk(self, checked: int | None) -> None:
        listings: dict[str, _Listing] = {}
        queue = [""]
        for position, folder in enumerate(queue):
            listing = self._listings.get(folder)
            if listing is None or checked is None or position < checked:
                changed = self._changed(folder)
                if listing is None or listing.changed != changed:
                    listing = self._list(folder, changed)
            listings[folder] = listing
            queue += listing.folders
        self._listings = listings
        self._candidates = [path for listing in listings.values() for path in listing.candidates]

    def _list(self, folder: str, changed: int) -> _Listing:
        settled = abs(time.time_ns() - changed) > _CLOCK_TICK_NS
        folders, candidates = [], []
        with suppress(OSError), os.scandir(f"{self._workspace}/{folder}") as entries:
            for entry in entries:
                name, path = entry.name, folder + entry.name
                if name.startswith(".env") or self._is_configured(path):
                    candidates.append(path)
                searched = name not in _NOT_SEARCHED and path not in self._private
                if searched and entry.is_dir(follow_symlinks=False):
                    folders.append(path + "/")
        return _Listing(changed if settled else None, tuple(folders), tuple(candidates))

    def _is_configured(self, path: str) -> bool:
        if not self._globs:
            return False
        parts = path.split("/")
        return any(fnmatch.fnmatchcase(parts[-1], last) for last in self._last_parts) and any(
            _matches(glob, parts) for glob in self._globs
        )

    def _resolve(self) -> tuple[Guard, ...]:
        guards: dict[str, Guard] = {}
        for path, action in self._wanted():
            if status := self._status(path):
                is_folder = stat.S_ISDIR(status.st_mode)
                action = "protect" if action == "pin" and not is_folder else action
                guards[path] = Guard(
                    path, action, is_folder, (status.st_ino, 0 if is_folder else status.st_ctime_ns)
                )
                if action == "hide":
                    self._once_hidden.add((os.path.basename(path), status.st_ino))
        hidden_folders = tuple(f"{g.path}/" for g in guards.values() if g.action == "hide" and g.is_folder)
        return tuple(guards[path] for path in sorted(guards) if not path.startswith(hidden_folders))

    def _wanted(self) -> Iterator[tuple[str, Action]]:
        """Weakest first."""
        yield ".git", "pin"
        for path in self._private:
            yield from ((str(parent), "pin") for parent in Path(path).parents[:-1])
        for path in (".git/config", ".git/hooks", *self._read_only):
            yield path, "protect"
        for path in (*self._private, *self._named):
            yield path, "hide"
        yield from ((path, "hide") for path in self._followed if self._was_hidden(path))
        for path in self._candidates:
            for target in self._inside([self._workspace / path]) if self._is_link(path) else [path]:
                if self._is_configured(path) or self._is_secret(path, target):
                    yield target, "hide"

    def _was_hidden(self, path: str) -> bool:
        status = self._status(path)
        return status is not None and (os.path.basename(path), status.st_ino) in self._once_hidden

    def _is_link(self, path: str) -> bool:
        return os.path.islink(full := f"{self._workspace}/{path}") and os.path.exists(full)

    def _is_secret(self, path: str, target: str) -> bool:
        if (status := self._status(target)) is None:
            return False
        name = os.path.basename(path)
        is_env = name == ".env" or (name.startswith(".env.") and not name.endswith(ENV_TEMPLATES))
        if not is_env or not stat.S_ISREG(status.st_mode):
            return False
        # Decided once, so that a command cannot uncover a file by editing the index.
        if target not in self._tracked:
            self._tracked[target] = is_tracked(self._workspace, target)
        return not self._tracked[target]

    def _status(self, path: str) -> os.stat_result | None:
        """None unless it exists and no part of it is a symlink."""
        reached, status = str(self._workspace), None
        for part in path.split("/"):
            try:
                status = os.lstat(reached := f"{reached}/{part}")
            except OSError:
                return None
            if not part or stat.S_ISLNK(status.st_mode):
                return None
        return status


def _glob_parts(glob: str) -> tuple[str, ...]:
    """As in .gitignore, a glob with no slash but at its end matches at any depth."""
    parts = tuple(part for part in glob.split("/") if part not in ("", "."))
    parts = parts[:-1] if len(parts) > 1 and parts[-1] == "**" else parts or ("*",)
    return parts if "/" in glob.rstrip("/") else ("**", *parts)


def _matches(glob: Sequence[str], parts: Sequence[str]) -> bool:
    if not glob or not parts:
        return not glob and not parts
    if glob[0] == "**":
        return _matches(glob[1:], parts) or _matches(glob, parts[1:]) or len(glob) == 1
    return fnmatch.fnmatchcase(parts[0], glob[0]) and _matches(glob[1:], parts[1:])
