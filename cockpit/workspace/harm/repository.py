"""One repository on both sides of a command: what it holds safe, and what it has let go."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from cockpit.workspace.entries import Tree, ancestors, is_folder
from cockpit.workspace.harm.kinds import is_source
from cockpit.workspace.harm.objects import GitBlob, GitObjects
from cockpit.workspace.harm.ownership import Ownership
from cockpit.workspace.harm.refs import STASHES, Refs, local, logged, named_in, names_commits, remote
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.sandbox.git.host import GitError
from cockpit.workspace.sandbox.tracked import TrackedFiles

_MOST_HOLDERS = 24
_MOST_PARENTS = 4
_LARGEST_GIT_FILE = 64 << 20


class GitHistory:
    """`folder` is where its objects and references lie, as checkpoints name it."""

    def __init__(self, sides: Sides, ownership: Ownership, workspace: Path, folder: str) -> None:
        self.folder = folder
        self._sides, self._ownership = sides, ownership
        self.before, self.after = self._refs(sides.before), self._refs(sides.after)
        self.sha256 = b"objectformat = sha256" in (self.before.read("config") or b"").lower()
        self.objects = GitObjects(workspace, Path(os.path.normpath(workspace / folder)), sha256=self.sha256)

    @cached_property
    def theirs(self) -> list[str]:
        """The commits that the person's own branches, tags and stashes have named."""
        refs: list[str] = []
        for name, contents in self.saved_versions(names_commits):
            refs += local(named_in(name, contents))
        return list(dict.fromkeys(refs))

    @cached_property
    def their_stashes(self) -> set[str]:
        return {id for _, log in self.saved_versions(STASHES.__eq__) for id in logged(log)}

    @cached_property
    def dropped(self) -> list[str]:
        """The commits that could be reached before the command, and no longer."""
        return self._unreachable(local(self.before.all))

    @cached_property
    def theirs_unreachable(self) -> list[str]:
        return self._unreachable(self.theirs)

    @cached_property
    def not_the_agents(self) -> set[str]:
        """The tips of the person's branches, and of those that came from elsewhere."""
        return {*self.theirs, *remote(self.before.all), *remote(self.after.all)}

    def saved_versions(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes | None]]:
        """Of those of its files, each version that was not the agent's."""
        inside, before = f"{self.folder}/", self._sides.before
        names = {
            *self.before.list_files(),
            *(p.removeprefix(inside) for p in self._ownership.saves if p.startswith(inside)),
        }
        for name in filter(wanted, sorted(names)):
            for save in self._ownership.saves_of(path := inside + name, before.get(path)):
                yield name, self._sides.data(path, save.entry, _LARGEST_GIT_FILE)

    def holders(self, head: str) -> Iterator[str]:
        """Commits that can still be reached, the likeliest to hold a file first. Lazy, as most need one."""
        if current := self.after.commit_of(head):
            yield current
        if (earlier := self.before.commit_of(head)) and earlier != current and earlier not in self.dropped:
            yield earlier
        stashes = logged(self.after.read(STASHES))
        # A stash keeps the index in its second parent, and untracked files in its third.
        others = [f"{stash}{parent}" for stash in stashes[:3] for parent in ("", "^3", "^2")]
        others += [id for id in local(self.after.all) if id not in self.theirs]
        tips = set(self.after.all.values())
        others += [id for id in logged(self.after.read("logs/HEAD")) if id in tips]
        moved_on = [id for id in self.theirs if id not in tips]
        others += [id for id in moved_on if id not in self.theirs_unreachable]
        yield from [id for id in dict.fromkeys(others) if id not in (current, earlier)][:_MOST_HOLDERS]

    def _unreachable(self, commits: list[str]) -> list[str]:
        """A stash leads to the commit that it was made on, but nobody would look for that there."""
        stashes, tips = {*self.their_stashes, *logged(self.before.read(STASHES))}, self.after.all
        lasting = {id for name, id in tips.items() if not name.startswith(("stash@", "refs/stash"))}
        return [
            *self.objects.unreachable([id for id in commits if id in stashes], set(tips.values())),
            *self.objects.unreachable([id for id in commits if id not in stashes], lasting),
        ]

    def _refs(self, tree: Tree) -> Refs:
        def read(name: str) -> bytes | None:
            path = f"{self.folder}/{name}"
            return self._sides.data(path, tree.get(path), _LARGEST_GIT_FILE)

        def list_files() -> Iterator[str]:
            yield from tree.children(self.folder)
            for part in ("refs", "worktrees"):
                inside = tree.below(f"{self.folder}/{part}")
                yield from (path[len(self.folder) + 1 :] for path, entry in inside if entry.is_file)
            yield from (STASHES, "logs/HEAD")

        return Refs(read, list_files)


class Checkout:
    """A working tree, through which paths of the workspace are looked up in commits."""

    def __init__(self, history: GitHistory, head: str, workspace: Path, top: Path) -> None:
        self.history, self.head = history, head
        self._workspace, self._top = workspace, top

    def name_of(self, path: str) -> str:
        return os.path.relpath(self._workspace / path, self._top)

    def path_of(self, name: str) -> str:
        return os.path.relpath(self._top / name, self._workspace)

    def files(self, commit: str | None, paths: Collection[str]) -> dict[str, GitBlob]:
        names = {f"{commit}:{self.name_of(path)}": path for path in paths} if commit else {}
        return {names[name]: blob for name, blob in self.history.objects.find(names).items()}

    def tracked(self, paths: Collection[str]) -> dict[str, GitBlob]:
        """As committed when the command began."""
        return self.files(self.history.before.commit_of(self.head), paths)

    def inherited(self, paths: Collection[str]) -> dict[str, GitBlob]:
        """As in the commits that the agent's own were then built on."""
        history, found = self.history, dict[str, GitBlob]()
        if head := history.before.commit_of(self.head):
            for commit in reversed(
                history.objects.newest_shared(head, history.not_the_agents)[:_MOST_PARENTS]
            ):
                found |= self.files(commit, paths)
        return found

    def brought_in(self) -> list[str]:
        """The commits, made before the command or elsewhere, that it has switched to or merged."""
        history, objects = self.history, self.history.objects
        old, new = (refs.commit_of(self.head) for refs in (history.before, history.after))
        merged = [refs.commit_of(f"{self.head[:-4]}MERGE_HEAD") for refs in (history.before, history.after)]
        if old == new or not (old and new):
            return [merged[1]] if merged[1] and merged[1] != merged[0] else []
        # To wind the person's branch back is no switch, even if a remote still has its commits.
        kept = set(local(history.after.all))
        if (left := objects.unreachable([old], kept)) and set(left) & set(
            objects.unreachable(history.theirs, kept)
        ):
            return []
        shared = objects.newest_shared(new, {*history.before.all.values(), *remote(history.after.all)})
        return [commit for commit in shared if commit != old][:_MOST_PARENTS]


class Checkouts(ExitStack):
    def __init__(self, sides: Sides, ownership: Ownership, workspace: Path) -> None:
        super().__init__()
        self._sides, self._ownership, self._workspace = sides, ownership, Path(os.path.realpath(workspace))
        self._finder = TrackedFiles(self._workspace)
        self._histories: dict[str, GitHistory] = {}
        self._by_folder: dict[str, Checkout | None] = {}
        self._by_top: dict[Path, Checkout] = {}

    def of(self, path: str) -> Checkout | None:
        if (folder := os.path.dirname(path)) not in self._by_folder:
            self._by_folder[folder] = self._find(path)
        return self._by_folder[folder]

    def grouped(self, paths: Collection[str]) -> dict[Checkout, list[str]]:
        """Leaves out those that lie in no repository."""
        groups: dict[Checkout, list[str]] = {}
        for path in paths:
            if checkout := self.of(path):
                groups.setdefault(checkout, []).append(path)
        return groups

    def switched(self, paths: Collection[str]) -> set[str]:
        """Those that git has put as another commit has them, on a checkout, a merge, a pull or a rebase."""
        sides, found = self._sides, set[str]()
        for checkout, own in self.grouped(paths).items():
            with suppress(GitError):
                for commit in checkout.brought_in():
                    blobs = checkout.files(commit, own)
                    for path in own:
                        entry, blob = sides.after.get(path), blobs.get(path)
                        if sides.is_blob(path, entry, blob) or not (entry or blob):
                            found.add(path)
        return found

    def is_unversioned_source(self, path: str) -> bool:
        """With no commit to go by, code as the session found it stands for the committed version."""
        if not is_source(path) or any(
            save.over for save in self._ownership.saves_of(path, self._sides.before.get(path))
        ):
            return False
        return not ((checkout := self.of(path)) and checkout.history.before.commit_of(checkout.head))

    def around(self, path: str) -> GitHistory | None:
        """For a path in git's data: the repository that it belonged to when the command began."""
        before = self._sides.before
        folders = (
            f for f in ancestors(path) if before.get(f"{f}/HEAD") and is_folder(before.get(f"{f}/objects"))
        )
        return self._history(folder) if (folder := next(folders, None)) else None

    def _history(self, folder: str) -> GitHistory:
        if folder not in self._histories:
            self._histories[folder] = GitHistory(self._sides, self._ownership, self._workspace, folder)
            self.enter_context(self._histories[folder].objects)
        return self._histories[folder]

    def _find(self, path: str) -> Checkout | None:
        if not (found := self._finder.repository(path)):
            return None
        if found.top not in self._by_top:
            history = self._history(os.path.relpath(found.common_dir, self._workspace))
            head = os.path.relpath(found.git_dir / "HEAD", found.common_dir)
            self._by_top[found.top] = Checkout(history, head, self._workspace, found.top)
        return self._by_top[found.top]
