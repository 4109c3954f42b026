"""Which files git tracks or ignores, in the workspace's repository or a nested one. Runs no git. Blocks."""

import hashlib
import os
import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cockpit.workspace.sandbox.git_index import all_index_entries, read_plain_file
from cockpit.workspace.sandbox.repository import Repository, pointed_to, repository_of

_FILTERED = re.compile(rb"(?m)^[ \t]*([^#\s]\S*)[ \t].*\bfilter=")
_SHA256 = re.compile(rb"(?im)^\s*objectformat\s*=\s*sha256")


class _Index(NamedTuple):
    version: object
    algorithm: str
    blobs: dict[str, bytes]
    names: list[str]
    """Sorted."""


class TrackedFiles:
    """Paths are relative to the workspace."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._indexes: dict[Path, _Index] = {}

    def repository(self, path: str) -> Repository | None:
        for folder in (self._workspace / path).parents[: path.count("/")]:
            if os.path.lexists(folder / ".git"):
                return repository_of(folder) or _nested(folder, self._workspace)
        return repository_of(self._workspace)

    def version(self, path: str) -> object:
        """Changes when the index that governs the path does."""
        return (repository := self.repository(path)) and _version(repository)

    def has(self, path: str, *, with_contents: bool = False) -> bool:
        """An empty entry does not count: that is what `git add` makes of a masked file."""
        if not (found := self._look_up(path)):
            return False
        index, name = found
        if (blob := index.blobs.get(name)) is None or blob == _blob(index.algorithm, b""):
            return False
        if not with_contents:
            return True
        contents = read_plain_file(self._workspace / path)
        return blob in (_blob(index.algorithm, each) for each in (contents, contents.replace(b"\r\n", b"\n")))

    def lists(self, path: str) -> bool:
        return (found := self._look_up(path)) is not None and found[1] in found[0].blobs

    def any_below(self, folder: str) -> bool:
        if not (found := self._look_up(folder)):
            return False
        names, prefix = found[0].names, f"{found[1]}/"
        return (at := bisect_left(names, prefix)) < len(names) and names[at].startswith(prefix)

    def ignores(self, path: str) -> bool:
        """By the repository's own rules. A folder's path ends in a slash."""
        return self._matches(path, ".gitignore", "exclude", lambda text: text)

    def filters(self, path: str) -> bool:
        """Whether the repository's own attributes name a filter for it, as those of LFS and git-crypt do."""
        return self._matches(
            path, ".gitattributes", "attributes", lambda text: b"\n".join(_FILTERED.findall(text))
        )

    def _matches(self, path: str, in_tree: str, in_info: str, patterns: Callable[[bytes], bytes]) -> bool:
        if not (repository := self.repository(path.rstrip("/"))):
            return False
        full = self._workspace / path
        files = [(each, each / in_tree) for each in full.parents if each.is_relative_to(repository.top)]
        for folder, file in (*files, (repository.top, repository.common_dir / "info" / in_info)):
            name = f"{full.relative_to(folder)}{'/' * path.endswith('/')}"
            if (text := patterns(read_plain_file(file))) and (said := _rules(text)(name)) is not None:
                return said
        return False

    def _look_up(self, path: str) -> tuple[_Index, str] | None:
        if not (repository := self.repository(path)):
            return None
        index, version = self._indexes.get(repository.git_dir), _version(repository)
        if index is None or index.version != version:
            algorithm = (
                "sha256" if _SHA256.search(read_plain_file(repository.common_dir / "config")) else "sha1"
            )
            entries = all_index_entries(repository.git_dir, hashlib.new(algorithm).digest_size)
            blobs = {os.fsdecode(entry.name): entry.blob for entry in entries}
            index = self._indexes[repository.git_dir] = _Index(version, algorithm, blobs, sorted(blobs))
        return index, str((self._workspace / path).relative_to(repository.top))


def _nested(top: Path, workspace: Path) -> Repository | None:
    """One whose `.git` file leads elsewhere in the workspace, as `--separate-git-dir` makes it."""
    git_dir = pointed_to(top)
    return Repository(top, git_dir, git_dir) if git_dir and git_dir.is_relative_to(workspace) else None


@lru_cache(maxsize=64)
def _rules(text: bytes) -> Callable[[str], bool | None]:
    from pathspec import GitIgnoreSpec  # 30 ms to import.

    # Git passes over a line that is no pattern, and obeys the rest.
    lines = []
    for line in re.split(r"\r?\n", text.decode("utf-8-sig", errors="surrogateescape")):
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            lines.append(line)
    spec = GitIgnoreSpec.from_lines(lines)
    return lambda path: spec.check_file(path).include


def _version(repository: Repository) -> object:
    try:
        status = os.lstat(repository.git_dir / "index")
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _blob(algorithm: str, contents: bytes) -> bytes:
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(contents), contents)).digest()
