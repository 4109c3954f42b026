"""Decides, for each path that has a secret's name, whether a sandbox masks it. Blocks.

A command cannot move a masked file, but it can move a folder above it, or remove the symlink that named it.
So what was once masked is followed by its inode, and that is kept on disk for later sessions.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from cockpit.config.secrets import IN_HOME, ON_SYSTEM, Secrets, holds_secret
from cockpit.system.paths import data_dir
from cockpit.workspace.sandbox.git_index import read_plain_file
from cockpit.workspace.sandbox.tracked import TrackedFiles

Standing = Literal["hidden", "exposed", "harmless"]


class _Masked(msgspec.Struct, frozen=True):
    path: bytes
    origin: bytes
    """The path whose name made it a secret."""
    inode: int
    mtime: int

    def is_now(self, path: str, status: os.stat_result) -> bool:
        """Inode numbers are soon reused, so the time or the name must be the same too."""
        same_name = os.path.basename(self.path) == os.fsencode(os.path.basename(path))
        return status.st_ino == self.inode and (same_name or status.st_mtime_ns == self.mtime)


def status_of(workspace: Path, path: str) -> os.stat_result | None:
    """None unless it exists and no part of it is a symlink."""
    reached, status = str(workspace), None
    for part in path.split("/"):
        try:
            status = os.lstat(reached := f"{reached}/{part}")
        except OSError:
            return None
        if not part or stat.S_ISLNK(status.st_mode):
            return None
    return status


class SecretFiles:
    def __init__(self, workspace: Path, globs: tuple[str, ...]) -> None:
        self.secrets = Secrets(globs)
        self.is_agents_work: Callable[[str], bool] = lambda _: False
        self.tracked = TrackedFiles(workspace)
        self._workspace = workspace
        self._status = partial(status_of, workspace)
        self._record = (
            data_dir() / "hidden" / f"{hashlib.sha256(os.fsencode(workspace)).hexdigest()[:32]}.json"
        )
        known = (*(Path.home().resolve() / name for name in IN_HOME), *map(Path, ON_SYSTEM))
        self._known = [str(path.relative_to(workspace)) for path in known if workspace in path.parents]
        self._masked: dict[str, _Masked] = {}
        with suppress(msgspec.DecodeError):
            recorded = msgspec.json.decode(read_plain_file(self._record), type=list[_Masked])
            self._masked = {os.fsdecode(each.path): each for each in recorded}
        self._saved = self._masked
        self._standings: dict[tuple[object, ...], Standing] = {}
        self._left_readable: set[str] = set()
        self._links_found: set[tuple[int, int]] = set()

    def show(self, path: str) -> None:
        origin = os.fsdecode(self._masked[path].origin) if path in self._masked else path
        for each in dict.fromkeys((origin, path)):
            self.secrets = replace(self.secrets, globs=self.secrets.showing(each))

    def sort(self, candidates: Iterable[str], *, afresh: bool) -> None:
        """Renews `secrets`. Unless `afresh`, a file that has not changed keeps its standing."""
        earlier, self._standings = {} if afresh else self._standings, {}
        masked, locked = self._followed()
        found: dict[Standing, set[str]] = {"hidden": set(), "exposed": set(), "harmless": set()}
        for path, target, status in self._targets(candidates):
            key = (path, target, status.st_ino, status.st_ctime_ns, self.tracked.version(target))
            standing = self._standings[key] = earlier.get(key) or self._standing(path, target, status)
            found[standing].update({path, target} if standing == "exposed" else {path})
            if standing == "hidden":
                masked.setdefault(target, _masked(target, os.fsencode(path), status))
        masked |= self._hard_links(masked)
        shown = {path for path, each in masked.items() if self._is_shown(path, each)}
        hidden = frozenset({*masked.keys() - shown, *locked})
        # What a locked folder holds stays on the record until it is found again.
        self._masked = (self._masked if locked else {}) | masked
        self.secrets = Secrets(
            self.secrets.globs,
            hidden,
            frozenset(found["exposed"] - hidden),
            frozenset(found["harmless"] - hidden),
        )

    def save(self) -> None:
        if self._masked != self._saved:
            self._record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = self._record.with_suffix(f".{os.getpid()}.{id(self)}")
            draft.write_bytes(msgspec.json.encode(list(self._masked.values())))
            draft.replace(self._record)
            self._saved = self._masked

    def _targets(self, candidates: Iterable[str]) -> Iterator[tuple[str, str, os.stat_result]]:
        """Each path, and what it leads to inside the workspace."""
        spelled = [
            path for path in self.secrets.spelled_out() if self.secrets.setting_for(path, is_folder=True)
        ]
        known = [path for path in self._known if not self.secrets.shows(path)]
        for path in dict.fromkeys((*spelled, *known, *candidates)):
            target, status = path, self._status(path)
            if status is None and os.path.exists(full := self._workspace / path):
                real = Path(os.path.realpath(full))
                target = str(real.relative_to(self._workspace)) if self._workspace in real.parents else ""
                status = self._status(target)
            if status and stat.S_ISDIR(status.st_mode) and self._is_set(path, is_folder=True):
                yield from self._in_folder(path, target, status)
            elif status and (stat.S_ISDIR(status.st_mode) or self._is_set(path) or self.secrets.names(path)):
                yield path, target, status

    def _in_folder(
        self, path: str, target: str, status: os.stat_result
    ) -> Iterator[tuple[str, str, os.stat_result]]:
        """One mask covers a folder, unless `hide` shows something in it or git would miss its files."""
        shows_some = self.secrets.may_show_inside(path) and any(
            self.secrets.shows(path + inner[len(target) :]) for inner, _ in self._walk(f"{target}/")
        )
        if not shows_some and not self.tracked.any_below(target):
            yield path, target, status
            return
        for inner, entry in self._walk(f"{target}/"):
            named = path + inner[len(target) :]
            if entry.is_file(follow_symlinks=False) and not self.secrets.shows(named):
                with suppress(OSError):
                    yield named, inner, entry.stat(follow_symlinks=False)

    def _is_set(self, path: str, *, is_folder: bool = False) -> bool:
        return path in self._known or bool(self.secrets.setting_for(path, is_folder=is_folder))

    def _standing(self, path: str, target: str, status: os.stat_result) -> Standing:
        if stat.S_ISDIR(status.st_mode):
            return "hidden" if self._is_set(path, is_folder=True) and not self._is_own(target) else "harmless"
        if self.is_agents_work(path) or self.is_agents_work(target):
            return "harmless"
        tracked = self.tracked.has(target)
        # Git would take the mask of such a file for its new contents.
        can_mask = not (tracked and self.tracked.filters(target)) or target in self._masked
        if self._is_set(path):
            return "hidden" if can_mask else "exposed"
        # A command can put any name in the index, but not the hash of a file that it cannot read.
        in_git = tracked and (target in self._left_readable or self.tracked.has(target, with_contents=True))
        contents = partial(read_plain_file, self._workspace / target)
        trusted = tracked and (in_git or target not in self._masked)
        if not stat.S_ISREG(status.st_mode) or not holds_secret(path, contents, tracked=trusted):
            if in_git:
                self._left_readable.add(target)
            return "harmless"
        # Once a command could read and edit the file, the token may be its own.
        return "hidden" if can_mask and target not in self._left_readable else "exposed"

    def _is_own(self, folder: str) -> bool:
        return self.is_agents_work(folder) and all(
            self.is_agents_work(path) for path, _ in self._walk(f"{folder}/")
        )

    def _is_shown(self, path: str, masked: _Masked) -> bool:
        """It stays on the record, since another session may hide more."""
        origin = os.fsdecode(masked.origin)
        named = self._is_set(origin, is_folder=True) or self._is_set(origin) or self.secrets.names(origin)
        return not named or self.secrets.shows(path)

    def _followed(self) -> tuple[dict[str, _Masked], list[str]]:
        """Masked files whose own path does not make them secrets, and locked folders that may hold one."""
        kept, lost = {}, []
        for path, masked in self._masked.items():
            origin, status = os.fsdecode(masked.origin), self._status(path)
            if not status or status.st_ino != masked.inode:
                lost.append(masked)
            if status and path != origin:
                unchanged = (status.st_ino, status.st_mtime_ns) == (masked.inode, masked.mtime)
                # Saved again by the person: under a secret's name it is still one.
                same_name = os.path.basename(path) == os.path.basename(origin)
                if unchanged or (
                    same_name and (status.st_ino == masked.inode or not self.is_agents_work(path))
                ):
                    kept[path] = _masked(path, masked.origin, status)
        found, locked = self._search(lost)
        missing = {each.inode for each in lost} - {each.inode for each in found.values()}
        return kept | found, locked if missing else []

    def _hard_links(self, masked: dict[str, _Masked]) -> dict[str, _Masked]:
        """Making a link moves the file's change time, so the search is made once for each."""
        linked: dict[tuple[int, int], _Masked] = {}
        for path, each in masked.items():
            if (status := self._status(path)) is None:
                continue
            if (key := (status.st_ino, status.st_ctime_ns)) not in self._links_found:
                self._links_found.add(key)
                inner = self._walk(f"{path}/") if stat.S_ISDIR(status.st_mode) else ()
                for name in (path, *(name for name, _ in inner)):
                    if (file := self._status(name)) and stat.S_ISREG(file.st_mode) and file.st_nlink > 1:
                        linked[file.st_ino, file.st_ctime_ns] = _masked(name, each.origin, file)
        found, _ = self._search(list(linked.values()))
        return {path: each for path, each in found.items() if path not in masked}

    def _search(self, wanted: list[_Masked]) -> tuple[dict[str, _Masked], list[str]]:
        """Looks through the whole workspace, libraries too."""
        by_inode = {masked.inode: masked for masked in wanted}
        found, locked = {}, []
        for path, entry in self._walk("") if wanted else ():
            masked = by_inode.get(entry.inode())
            if masked and (status := self._status(path)) and masked.is_now(path, status):
                found[path] = _masked(path, masked.origin, status)
            is_locked = entry.is_dir(follow_symlinks=False) and not os.access(entry, os.R_OK | os.X_OK)
            if is_locked and (status := self._status(path)) and status.st_uid == os.geteuid():
                locked.append(path)
        return found, locked

    def _walk(self, top: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        queue = [top]
        while queue:
            folder = queue.pop()
            with suppress(OSError), os.scandir(f"{self._workspace}/{folder}") as entries:
                for entry in entries:
                    yield folder + entry.name, entry
                    if entry.is_dir(follow_symlinks=False):
                        queue.append(f"{folder}{entry.name}/")


def _masked(path: str, origin: bytes, status: os.stat_result) -> _Masked:
    return _Masked(os.fsencode(path), origin, status.st_ino, status.st_mtime_ns)
