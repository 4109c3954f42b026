"""Works out, before each command, which of the host's folders it sees and under which guards. Blocks."""

import os
import stat
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cockpit.protocol.values import Need
from cockpit.workspace.sandbox.base import SandboxError, SandboxSpec
from cockpit.workspace.sandbox.filesystem import (
    FilesystemBuilder,
    can_hold_a_project,
    outermost,
    private_home,
)
from cockpit.workspace.sandbox.git.guards import GitGuards
from cockpit.workspace.sandbox.git.steering import MOST_REPOSITORIES
from cockpit.workspace.sandbox.git.user_config import UserGit
from cockpit.workspace.sandbox.guards import Surveyor, private_folders
from cockpit.workspace.sandbox.mounts import Mount, View, cover, real_status
from cockpit.workspace.sandbox.repository import repository_of
from cockpit.workspace.sandbox.tools import find_tools
from cockpit.workspace.sandbox.tracked import TrackedFiles


class Viewer:
    def __init__(self, spec: SandboxSpec, *, in_container: bool) -> None:
        self._spec = spec
        self.user_git = user_git = UserGit(spec, in_container=in_container)
        tools = find_tools(spec.workspace, programs=not in_container)
        self.notices = [*tools.notices, *user_git.notices]
        tools = replace(
            tools,
            shared=(*tools.shared, *user_git.shared),
            files={**tools.files, private_home(spec) / ".gitconfig": user_git.global_config},
            variables={**tools.variables, **user_git.variables},
        )
        self.filesystem = FilesystemBuilder(spec, in_container=in_container).build(tools)
        self.hidden: frozenset[Path] = frozenset()
        """As of the last survey, by their paths on the host."""
        self.guarded: tuple[str, ...] = ()
        """As in `RunRequest`."""
        self.surveyor = Surveyor(spec)
        self._surveyors = {spec.workspace: self.surveyor}
        self._outside: dict[Path, bool] = {}
        """Files and folders beside the workspace, and whether commands may write there."""
        self._uncovered = {path.resolve() for path in spec.read_only_paths}
        """Secrets outside the workspace that the person has named, in `mounts` or with the key."""
        self._lock = threading.Lock()

        # Only now: later, a command could have chosen where `.git` leads.
        repository = repository_of(spec.workspace)
        if repository and not (self.filesystem.workspace == spec.workspace and self._fits(repository.top)):
            repository = None
        if repository and repository.top != spec.workspace:
            self._outside[repository.top] = False
        self.git = GitGuards(spec, user_git, repository, in_container=in_container)
        self.caveats = [*self.filesystem.caveats, *user_git.caveats, *self.git.caveats]

    def survey(self, *, thorough: bool) -> View:
        with self._lock:
            mounts = [*self._roots(), *self.git.mounts(), *self._cleaned()]
            mounts += self._guards(thorough, frozenset(m.target for m in mounts if not m.is_folder))
            covered = {mount.target for mount in mounts}
            guarded = {Path(os.path.normpath(self._spec.workspace / path)) for path in self.guarded} - covered
            mounts += (mount for path in guarded for mount in cover(path, "protect"))
            mounts += self._git_credentials({mount.target for mount in mounts})
            self.hidden = frozenset(mount.target for mount in mounts if mount.action == "hide")
            self.user_git.ignore(self.hidden.union(filter(self.shows, self.filesystem.cleaned)))
            return tuple(self._placed(self._as_git_expects(mount)) for mount in _strongest(mounts))

    def shows(self, path: Path) -> bool:
        """Whether commands see the host's file at this real path, and not the sandbox's own or none."""
        filesystem = self.filesystem
        tops = (
            self._spec.workspace,
            *self._outside,
            *self.git.outside,
            *filesystem.shared,
            *filesystem.caches,
        )
        # As text, which is ten times as quick as `is_relative_to`. This runs often before each command.
        return f"{path}/".startswith(tuple(f"{str(top).rstrip('/')}/" for top in tops))

    def can_allow(self, need: Need) -> bool:
        path = Path(need.target)
        if path in self.filesystem.cleaned or any(map(path.is_relative_to, private_folders(self._spec))):
            return False
        status = real_status(path)
        if not status or not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            return False
        if path.is_relative_to(self._spec.workspace):
            return need.kind == "secret" and path in self.hidden
        return self._fits(path) and not (need.kind == "write" and self._outside.get(path))

    def allow(self, need: Need) -> None:
        if not self.can_allow(need):
            raise SandboxError(
                f"{need.target} cannot be shown in the sandbox.", "Check that it is still there."
            )
        path = Path(need.target)
        with self._lock:
            if need.kind == "secret":
                self._uncovered.add(path)
            if need.kind == "secret" and path.is_relative_to(self._spec.workspace):
                self.surveyor.show(str(path.relative_to(self._spec.workspace)))
            if need.kind == "write" or not self.shows(path):
                self._outside[path] = need.kind == "write"

    def close(self) -> None:
        for surveyor in self._surveyors.values():
            surveyor.close()

    def _fits(self, path: Path) -> bool:
        return can_hold_a_project(path) and self.filesystem.is_free(path)

    def _roots(self) -> Iterator[Mount]:
        writable = outermost(path for path, writes in self._outside.items() if writes)
        read_only = [path for path in self._outside if not any(map(path.is_relative_to, writable))]
        for path in (*writable, *outermost(read_only)):
            for mount in cover(path, "write" if path in writable else "read"):
                yield replace(mount, covers=None) if mount.is_folder else mount
        workspace = self.filesystem.workspace
        around = min(filter(workspace.is_relative_to, (workspace, *self._outside))).parent
        if self.filesystem.needs_a_frame(around) and not self.shows(around):
            yield Mount(around, "frame", around)
        yield Mount(self._spec.workspace, "write", self._spec.workspace, layer="workspace")

    def _cleaned(self) -> Iterator[Mount]:
        for target, copy in self.filesystem.cleaned.items():
            if self.shows(target):
                yield from cover(target, "read", copy)
            elif target not in self.filesystem.in_skeleton:
                yield Mount(target, "read", copy, is_folder=False)

    def _git_credentials(self, guarded: set[Path]) -> Iterator[Mount]:
        for root, surveyor in self._surveyors.items():
            git_dirs = (root / path / ".git" for path in ("", *surveyor.repositories[:MOST_REPOSITORIES]))
            yield from self.git.of_others(each for each in git_dirs if each / "config" not in guarded)
        for path in filter(self.shows, self.user_git.with_credentials - guarded - self._uncovered):
            # Git would commit the mask of a file that it tracks.
            if not path.is_relative_to("/usr") and not TrackedFiles(path.parent).has(
                path.name, with_contents=True
            ):
                yield from cover(path, "hide")

    def _guards(self, thorough: bool, cleaned: frozenset[Path]) -> Iterator[Mount]:
        workspace = self._spec.workspace
        for root in (workspace, *filter(os.path.isdir, outermost(self._outside))):
            is_new = root not in self._surveyors
            if is_new:
                self._surveyors[root] = self.surveyor.beside(replace(self._spec, workspace=root))
            may_change = root == workspace or any(self._outside.values())
            for guard in self._surveyors[root].survey(thorough=is_new or (thorough and may_change)):
                path = root / guard.path
                if root != workspace and path.is_relative_to(workspace):
                    continue
                if (root == workspace or path not in self._uncovered) and path not in cleaned:
                    yield Mount(path, guard.action, path, guard.is_folder, guard.identity)

    def _as_git_expects(self, mount: Mount) -> Mount:
        """Git takes a tracked file of another size or mode for a changed one, without a look inside."""
        if mount.action != "hide" or mount.is_folder or not (status := real_status(mount.target)):
            return mount
        root = next(filter(mount.target.is_relative_to, self._surveyors), None)
        if not root or not self._surveyors[root].is_tracked(str(mount.target.relative_to(root))):
            return mount
        return replace(mount, action="read", source=self.user_git.blank_like(status))

    def _placed(self, mount: Mount) -> Mount:
        workspace, seen_at = self._spec.workspace, self.filesystem.workspace
        if (
            seen_at == workspace
            or not mount.target.is_relative_to(workspace)
            or not (mount.covers or mount.layer)
        ):
            return mount
        return replace(mount, target=seen_at / mount.target.relative_to(workspace))


def _strongest(mounts: list[Mount]) -> list[Mount]:
    """One for each path, and none inside a hidden folder, unless that holds the workspace."""
    by_target: dict[Path, Mount] = {}
    for mount in mounts:
        if mount.action != "pin" or mount.target not in by_target:
            by_target[mount.target] = mount
    roots = [mount.target for mount in mounts if mount.layer]
    hidden = [m.target for m in by_target.values() if m.action == "hide" and m.is_folder]
    return [
        by_target[target]
        for target in sorted(by_target)
        if not any(
            folder in target.parents and not any(folder in root.parents for root in roots)
            for folder in hidden
        )
    ]
