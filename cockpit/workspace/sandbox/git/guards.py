"""The mounts that let git work in a sandbox, and keep commands from what git on the host obeys. Blocks.

Git saves its config by renaming a new file over it, which a mount on that file forbids. But it follows a
symlink first, so `local` mounts a symlink to the private copy. Docker cannot, and has `shim.sh` instead.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cockpit.workspace.sandbox import previews
from cockpit.workspace.sandbox.base import PLUMBING, PRIVATE_GIT_CONFIG, Outcome, SandboxError, SandboxSpec
from cockpit.workspace.sandbox.filesystem import can_hold_a_project
from cockpit.workspace.sandbox.git.private_config import Merge, PrivateConfig
from cockpit.workspace.sandbox.git.user_config import FOLDER, UserGit
from cockpit.workspace.sandbox.mounts import Mount, View, cover, real_status
from cockpit.workspace.sandbox.repository import (
    Repository,
    checkout_of,
    pointed_to,
    repository_of,
    worktree_of,
)

_SUBMODULE_DEPTH = 12


class GitGuards:
    def __init__(
        self, spec: SandboxSpec, user_git: UserGit, repository: Repository | None, *, in_container: bool
    ) -> None:
        """`repository` is the one at the start. One that a command makes is guarded from the next on."""
        self._workspace = spec.workspace
        self._user_git = user_git
        self._in_container = in_container
        self._folder = spec.scratch / "configs"
        self._configs: dict[Path, PrivateConfig] = {}
        self._others: dict[Path, PrivateConfig] = {}
        self._hooks: dict[Path, tuple[object, Path]] = {}
        self._replicas = 0
        leaves = repository and not repository.common_dir.is_relative_to(spec.workspace)
        self._outer = (
            repository if repository and leaves and can_hold_a_project(repository.common_dir) else None
        )
        self.outside: tuple[Path, ...] = (self._outer.common_dir,) if self._outer else ()
        """Git's data, if that is not in the workspace."""
        named = pointed_to(spec.workspace)
        astray = named and not self._outer and not named.is_relative_to(spec.workspace)
        self.caveats = [_astray(named)] if named and astray else []

    def mounts(self) -> Iterator[Mount]:
        yield Mount(Path(FOLDER), "read", self._user_git.folder)
        own = self._workspace / ".git"
        yield from cover(own, "pin" if own.is_dir() else "protect")
        if self._outer:
            for mount in cover(self._outer.common_dir, "write"):
                yield replace(mount, covers=None, layer="git")
            yield from self._guard_repository(self._outer.common_dir)
        inner = repository_of(self._workspace) if os.path.lexists(own) else None
        if inner and inner.common_dir.is_relative_to(self._workspace) and inner.common_dir != self._workspace:
            yield from cover(inner.common_dir, "pin")
            yield from self._guard_repository(inner.common_dir)
        elif real_status(own) and own.is_dir():
            # With its HEAD out of the way it is no repository, but a command can put that back.
            yield from self._guard_repository(own)

    def of_others(self, git_dirs: Iterable[Path]) -> Iterator[Mount]:
        """Other repositories are guarded only if they hold a credential, so that they can be removed."""
        for real in (git_dir / "config" for git_dir in git_dirs if self._user_git.installed):
            if not real_status(real):
                continue
            if real not in self._others:
                folder = self._folder / f"other-{len(self._others)}" / "private"
                self._others[real] = PrivateConfig(real, folder, self._user_git, self._workspace)
            (config := self._others[real]).refresh()
            yield from cover(real, "read", config.copy) if config.holds_credentials else ()

    def save(self, outcome: Outcome) -> Outcome:
        """Saves what a command has changed in the private configs, and adds that to its outcome."""
        return _with_merges(outcome, {config.real: config.save() for config in list(self._configs.values())})

    def for_preview(self, view: View, folder: Path) -> View:
        """The same view, on throw-away copies of the private configs."""
        copies: dict[Path, Path] = {}
        for number, config in enumerate(self._configs.values()):
            (copy := folder / "configs" / str(number)).mkdir(parents=True)
            (copy / "config").write_bytes(config.issued)
            copies |= {config.copy.parent: copy, config.copy: copy / "config"}
        return tuple(
            replace(mount, source=copies[mount.source])
            if mount.source in copies
            else replace(mount, action="read")
            if mount.action == "write" and not mount.layer
            else mount
            for mount in view
        )

    def finish_preview(self, outcome: Outcome, folder: Path) -> Outcome:
        """Adds to a preview's result what `save` would do after the real run."""
        copies = (
            (folder / "configs" / str(at), config) for at, config in enumerate(list(self._configs.values()))
        )
        merges = {config.real: config.previewed(copy / "config") for copy, config in copies if copy.is_dir()}
        for real, merge in merges.items():
            if merge.content is not None:
                inside = real.is_relative_to(self._workspace)
                layer, top = ("workspace", self._workspace) if inside else ("git", self.outside[0])
                with suppress(OSError):
                    previews.write_result(
                        previews.result_tree(folder, layer), real.relative_to(top), merge.content, top
                    )
        return _with_merges(outcome, merges)

    def _guard_repository(self, git_dir: Path, depth: int = 0) -> Iterator[Mount]:
        yield from cover(git_dir / "hooks", "protect")
        yield from cover(git_dir / "commondir", "protect")
        yield from self._guard_config(git_dir / "config", is_submodule=depth > 0)
        yield from self._guard_config(git_dir / "config.worktree", is_submodule=depth > 0)
        for entry in _folders_in(git_dir / "worktrees"):
            yield from self._guard_worktree(entry)
        yield from self._guard_submodules(git_dir / "modules", depth + 1)

    def _guard_submodules(self, folder: Path, depth: int) -> Iterator[Mount]:
        """The data of one that is no longer checked out is left free, so that a command can remove it."""
        for entry in _folders_in(folder) if depth < _SUBMODULE_DEPTH else ():
            if not (entry / "config").is_file():
                yield from self._guard_submodules(entry, depth + 1)
            elif (checkout := checkout_of(entry)) and os.path.lexists(checkout / ".git"):
                yield from self._guard_repository(entry, depth)
            else:
                yield from self.of_others([entry])

    def _guard_worktree(self, git_dir: Path) -> Iterator[Mount]:
        """One that lies in the workspace is left free, so that a command can remove it again."""
        top = worktree_of(git_dir)
        is_own = self._outer is not None and git_dir == self._outer.git_dir
        if not is_own and (not top or top.is_relative_to(self._workspace) or pointed_to(top) != git_dir):
            return
        yield from cover(git_dir, "pin")
        yield from cover(git_dir / "commondir", "protect")
        yield from cover(git_dir / "gitdir", "protect")
        yield from self._guard_config(git_dir / "config.worktree", is_submodule=False)
        yield from self._guard_submodules(git_dir / "modules", 1)
        # `git worktree prune` would drop a worktree that it cannot see.
        if top and not is_own and can_hold_a_project(top) and real_status(top / ".git"):
            yield Mount(top / ".git", "read", top / ".git", is_folder=False)

    def _guard_config(self, real: Path, *, is_submodule: bool) -> Iterator[Mount]:
        status = real_status(real)
        if not status or not stat.S_ISREG(status.st_mode) or not self._user_git.installed:
            yield from cover(real, "protect")
            return
        if real not in self._configs:
            folder = self._folder / str(len(self._configs)) / "private"
            self._configs[real] = PrivateConfig(real, folder, self._user_git, self._workspace)
        config = self._configs[real]
        try:
            config.refresh()
            yield from self._bound(config, is_submodule) if self._in_container else self._linked(config)
        except OSError as error:
            raise SandboxError(f"The sandbox's copy of {real} cannot be made: {error}.") from error

    def _bound(self, config: PrivateConfig, is_submodule: bool) -> list[Mount]:
        # Git rewrites a submodule's config from deep inside `git submodule update`, where no shim can help.
        return (
            cover(config.real, "write", config.copy) if config.holds_credentials or not is_submodule else []
        )

    def _linked(self, config: PrivateConfig) -> list[Mount]:
        """The copy lies within the git folder if it can, so that `cp -r` makes an independent repository."""
        private, hooks = config.copy.parent, config.real.with_name("hooks")
        if config.real.name == "config" and (replica := self._replica_of(hooks)):
            mounts, at = cover(hooks, "read", replica), hooks / PRIVATE_GIT_CONFIG
            text = f"hooks/{PRIVATE_GIT_CONFIG}/config"
        else:
            mounts, at = [], Path(PLUMBING, "configs", private.parent.name)
            text = f"{at}/config"
        link = private.with_name(f"link-{len(mounts)}")
        if not os.path.lexists(link):
            link.symlink_to(text)
        return [*mounts, Mount(at, "write", private), *cover(config.real, "link", link)]

    def _replica_of(self, hooks: Path) -> Path | None:
        """A copy of the hooks, with one more folder in it."""
        if not real_status(hooks) or not hooks.is_dir():
            return None
        stamp = [
            (name, os.lstat(f"{folder}/{name}").st_ctime_ns)
            for folder, folders, files in os.walk(hooks)
            for name in (*folders, *files)
        ]
        if hooks not in self._hooks or self._hooks[hooks][0] != stamp:
            self._replicas += 1
            replica = self._folder / f"hooks-{self._replicas}"
            with suppress(shutil.Error):
                shutil.copytree(
                    hooks, replica, symlinks=True, ignore=shutil.ignore_patterns(PRIVATE_GIT_CONFIG)
                )
            replica.chmod(0o755)
            (replica / PRIVATE_GIT_CONFIG).mkdir()
            self._hooks[hooks] = stamp, replica
        return self._hooks[hooks][1]


def _with_merges(outcome: Outcome, merges: Mapping[Path, Merge]) -> Outcome:
    remarks = dict.fromkeys([outcome.note, *(merge.remark for merge in merges.values())])
    return replace(
        outcome,
        note=" ".join(filter(None, remarks)),
        saved=tuple(path for path, merge in merges.items() if merge.content is not None),
        refused_config=tuple(key for merge in merges.values() for key in merge.programs),
    )


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        if not folder.is_symlink():
            return sorted(Path(entry) for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False))
    return []


def _astray(git_dir: Path) -> str:
    why = "does not name this folder as its own" if git_dir.exists() else "does not exist"
    return (
        f"Git does not work here: `.git` leads to {git_dir}, which {why}. The person can run "
        '`git worktree repair` in a linked worktree, or else `git config core.worktree "$PWD"`.'
    )
