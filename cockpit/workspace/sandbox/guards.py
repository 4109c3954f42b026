"""Which paths of the workspace are hidden, read-only or held in place.

A guard is a mount, and falls off when the host replaces the file. So guards are surveyed before each
command and carry their file's identity: two surveys are equal only if the old mounts still hold.
Only what exists is guarded, and never through a symlink.
"""

import itertools
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cockpit.config.secrets import NOT_SEARCHED, Secrets
from cockpit.system.notifications import NAMES, Notifications
from cockpit.system.paths import config_dir, data_dir
from cockpit.workspace.sandbox.base import SandboxError, SandboxSpec
from cockpit.workspace.sandbox.mounts import identity
from cockpit.workspace.sandbox.secret_files import SecretFiles, status_of

GuardAction = Literal["pin", "protect", "hide"]

_FOLDERS_CHECKED_FOR_A_READ = 300
WORTH_WATCHING = 500
"""Fewer folders than this are checked in a few milliseconds."""
_CLOCK_TICK_NS = 20_000_000


@dataclass(frozen=True)
class Guard:
    path: str
    action: GuardAction
    """`pin` only stops a rename; `protect` makes it read-only."""
    is_folder: bool
    identity: tuple[int, int]


@dataclass(frozen=True)
class _Listing:
    changed: int | None
    """None if the folder was so fresh that a further change might not move its time."""
    folders: tuple[str, ...]
    candidates: tuple[str, ...]
    is_repository: bool


def private_folders(spec: SandboxSpec) -> list[Path]:
    """Cockpit's own, which no command may see by any route."""
    return sorted({folder.resolve() for folder in (data_dir(), config_dir(), spec.scratch)})


class Surveyor:
    def __init__(self, spec: SandboxSpec) -> None:
        self._workspace = spec.workspace
        self._files = SecretFiles(spec.workspace, spec.hidden)
        self._private = self._inside(private_folders(spec))
        self._read_only = self._inside(spec.read_only_paths)
        self._listings: dict[str, _Listing] = {}
        self._held_open: dict[int, int] = {}
        """A descriptor for each guarded folder's inode, which keeps that number from being reused."""
        self._candidates: list[str] = []
        self._others: list[Surveyor] = []
        self.repositories: tuple[str, ...] = ()
        """The folders below the workspace that hold a `.git`, as of the last survey."""
        self._lock = threading.Lock()
        self._notifications: Notifications | None = None

    @property
    def secrets(self) -> Secrets:
        """As of the last survey."""
        secrets = self._files.secrets
        outside = (other._workspace / path for other in self._others for path in other.secrets.exposed)
        exposed = (os.path.relpath(path, self._workspace) for path in outside)
        return replace(
            secrets,
            hidden=secrets.hidden.union(self._private),
            exposed=secrets.exposed.union(path for path in exposed if path.startswith("../")),
        )

    def beside(self, spec: SandboxSpec) -> "Surveyor":
        """One for another folder that commands see. The secrets that it cannot mask join these."""
        # A glob with a slash is about a place in the workspace; one without is about a kind of file.
        kinds = tuple(glob for glob in spec.hidden if "/" not in glob.rstrip("/"))
        self._others.append(Surveyor(replace(spec, hidden=kinds)))
        return self._others[-1]

    def is_tracked(self, relative_path: str) -> bool:
        with self._lock:
            return self._files.tracked.lists(relative_path)

    def leave_visible(self, is_agents_work: Callable[[str], bool]) -> None:
        """From the next thorough survey on, what the agent made is not hidden from it."""
        self._files.is_agents_work = is_agents_work

    def show(self, relative_path: str) -> None:
        """Uncovers one secret from the next survey on. Cockpit's own folders stay hidden."""
        with self._lock:
            self._files.show(relative_path)
            self._listings = {}

    def survey(self, *, thorough: bool) -> tuple[Guard, ...]:
        """Blocks. Unless `thorough`, new files are looked for only in the shallowest folders."""
        with self._lock:
            if not self._catch_up():
                shallow = itertools.islice(self._listings.items(), _FOLDERS_CHECKED_FOR_A_READ)
                moved = any(self._changed(folder) != listing.changed for folder, listing in shallow)
                if thorough or moved or not self._listings:
                    self._walk(lambda at: thorough or at < _FOLDERS_CHECKED_FOR_A_READ)
                if thorough and len(self._listings) >= WORTH_WATCHING:
                    self._begin_watching()
            self._files.sort(self._candidates, afresh=thorough)
            try:
                self._files.save()
            except OSError as error:
                raise SandboxError(f"The list of hidden files cannot be saved: {error}") from error
            guards = self._resolve()
            self._hold_open([guard for guard in guards if guard.is_folder])
            return guards

    def look(self) -> Secrets:
        with self._lock:
            self._walk(lambda _: True)
            self._files.sort(self._candidates, afresh=True)
            return self.secrets

    def close(self) -> None:
        self._hold_open([])
        if self._notifications:
            self._notifications.close()

    def _begin_watching(self) -> None:
        notifications = self._notifications = self._notifications or Notifications([self._workspace], NAMES)
        mark = notifications.mark()
        for folder in self._listings:
            notifications.watch(folder, f"{self._workspace}/{folder}")
        if notifications.is_watching:
            # For what has changed before its watch was there.
            self._walk(lambda _: True)
            notifications.settle(mark, walked=True)

    def _catch_up(self) -> bool:
        """With the folders in which the kernel has reported a new name or a lost one, if it can."""
        if not (notifications := self._notifications) or not self._listings:
            return False
        mark = notifications.mark()
        if (news := notifications.news()) is None:
            return False
        fresh = tuple(f"{folder}{name}/" for folder, name in news.fresh)
        is_same = not fresh
        for folder in (name for name in news.names if name in self._listings and not name.startswith(fresh)):
            was, now = self._listings[folder], self._list(folder, self._changed(folder))
            self._listings[folder] = now
            is_same &= replace(now, changed=None) == replace(was, changed=None)
        if not is_same:
            self._listings = {
                path: each for path, each in self._listings.items() if not path.startswith(fresh)
            }
            self._walk(lambda _: False)
        notifications.settle(mark, walked=False)
        return True

    def _hold_open(self, folders: Sequence[Guard]) -> None:
        wanted = {guard.identity[0]: guard.path for guard in folders}
        for inode in self._held_open.keys() - wanted.keys():
            os.close(self._held_open.pop(inode))
        for inode in wanted.keys() - self._held_open.keys():
            with suppress(OSError):
                self._held_open[inode] = os.open(
                    self._workspace / wanted[inode], os.O_DIRECTORY | os.O_NOFOLLOW
                )

    def _inside(self, paths: Sequence[Path]) -> list[str]:
        real = (path.resolve() for path in paths)
        return [str(path.relative_to(self._workspace)) for path in real if self._workspace in path.parents]

    def _changed(self, folder: str) -> int:
        try:
            return os.lstat(f"{self._workspace}/{folder}").st_ctime_ns
        except OSError:
            return -1

    def _walk(self, is_checked: Callable[[int], bool]) -> None:
        listings: dict[str, _Listing] = {}
        queue = [""]
        for position, folder in enumerate(queue):
            listing = self._listings.get(folder)
            if listing is None or is_checked(position):
                changed = self._changed(folder)
                if listing is None or listing.changed != changed:
                    listing = self._list(folder, changed)
            listings[folder] = listing
            queue += listing.folders
        self._listings = listings
        self._candidates = [path for listing in listings.values() for path in listing.candidates]
        self.repositories = tuple(path[:-1] for path, each in listings.items() if path and each.is_repository)

    def _list(self, folder: str, changed: int) -> _Listing:
        settled = abs(time.time_ns() - changed) > _CLOCK_TICK_NS
        folders, candidates, secrets = [], [], self.secrets
        is_repository = False
        if self._notifications:
            self._notifications.watch(folder, f"{self._workspace}/{folder}")
        with suppress(OSError), os.scandir(f"{self._workspace}/{folder}") as entries:
            for entry in entries:
                name, path = entry.name, folder + entry.name
                is_repository |= name == ".git"
                is_folder = entry.is_dir(follow_symlinks=False)
                is_set = (is_folder or entry.is_symlink()) and secrets.setting_for(path, is_folder=True)
                if is_set or secrets.names(path):
                    candidates.append(path)
                if is_folder and not is_set and name not in NOT_SEARCHED and path not in self._private:
                    folders.append(path + "/")
        return _Listing(changed if settled else None, tuple(folders), tuple(candidates), is_repository)

    def _resolve(self) -> tuple[Guard, ...]:
        guards: dict[str, Guard] = {}
        for path, action in self._wanted():
            if status := status_of(self._workspace, path):
                is_folder = stat.S_ISDIR(status.st_mode)
                action = "protect" if action == "pin" and not is_folder else action
                guards[path] = Guard(path, action, is_folder, identity(status))
        hidden_folders = tuple(f"{g.path}/" for g in guards.values() if g.action == "hide" and g.is_folder)
        return tuple(guards[path] for path in sorted(guards) if not path.startswith(hidden_folders))

    def _wanted(self) -> Iterator[tuple[str, GuardAction]]:
        """Weakest first."""
        for path in self._private:
            yield from ((str(parent), "pin") for parent in Path(path).parents[:-1])
        for path in self._read_only:
            yield path, "protect"
        for path in self.secrets.hidden:
            yield path, "hide"
