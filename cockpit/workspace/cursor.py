"""The only way into a workspace: one name at a time, never through a symlink.

No path longer than a name reaches the kernel, so depth is no limit, and few descriptors stay open.
The one place outside that a path can name is the folder with the workspace's git data.
"""

import errno
import os
import stat
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple, Self

from cockpit.system.descriptors import closed_after
from cockpit.workspace.entries import ROOT, split

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Without O_NONBLOCK, a FIFO swapped in for a file would block the open for ever.
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_KEPT_OPEN = 32
GONE = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP})
"""Errors that mean the path is no longer what it was."""


def is_outside(path: str) -> bool:
    return path.startswith("../") or path == ".."


class GitData(NamedTuple):
    """A repository's folder that lies outside the workspace."""

    real: Path
    path: str
    """As checkpoints name it, such as `../../.git`."""

    @classmethod
    def beside(cls, workspace: Path, real: Path) -> "GitData":
        return cls(real, os.path.relpath(real, os.path.realpath(workspace)))

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.path}/") and not is_outside(path[len(self.path) + 1 :])


class Cursor:
    def __init__(self, root: Path, git_data: GitData | None = None) -> None:
        self._root = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        self._chain: list[tuple[str, int]] = []
        self.git_data: GitData | None = None
        """None too if the way to it is gone, or now leads through a symlink."""
        self._above_git_data = -1
        if git_data and os.path.realpath(above := git_data.real.parent) == str(above):
            with suppress(OSError):
                self._above_git_data, self.git_data = os.open(above, _FOLDER), git_data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rewind()
        os.close(self._root)
        if self.git_data:
            os.close(self._above_git_data)

    def rewind(self) -> None:
        while self._chain:
            os.close(self._chain.pop()[1])

    def folder(self, path: str) -> int:
        """A descriptor that is good until the next call."""
        chain = self._chain
        if chain and chain[-1][0] == path:
            return chain[-1][1]
        inside = f"{path}/"
        while chain and not inside.startswith(f"{chain[-1][0]}/"):
            os.close(chain.pop()[1])
        if path == ROOT:
            return self._root
        if is_outside(path):
            git_data = self._git_data_with(path)
            if not chain:
                chain.append(
                    (git_data.path, os.open(git_data.real.name, _FOLDER, dir_fd=self._above_git_data))
                )
        reached, descriptor = chain[-1] if chain else ("", self._root)
        for name in filter(None, path[len(reached) :].split("/")):
            descriptor = os.open(name, _FOLDER, dir_fd=descriptor)
            reached = f"{reached}/{name}" if reached else name
            chain.append((reached, descriptor))
            if len(chain) > _KEPT_OPEN:
                os.close(chain.pop(0)[1])
        return descriptor

    def locate(self, path: str) -> tuple[int, str]:
        if is_outside(path) and path == (git_data := self._git_data_with(path)).path:
            return self._above_git_data, git_data.real.name
        folder, name = split(path)
        return self.folder(folder), name

    def lstat(self, path: str) -> os.stat_result | None:
        try:
            folder, name = self.locate(path)
            return os.lstat(name, dir_fd=folder)
        except OSError as error:
            if error.errno in GONE:
                return None
            raise

    def is_alone(self, path: str) -> bool:
        """Whether no other hard link, which may lie anywhere, shares the file's mode."""
        return (status := self.lstat(path)) is not None and status.st_nlink == 1

    def open(self, path: str) -> FileIO:
        folder, name = self.locate(path)
        descriptor = os.open(name, _FILE, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(errno.ENOENT, "No longer a file", path)
        return FileIO(descriptor)

    def rename(self, old: str, new: str) -> None:
        folder, old_name = self.locate(old)
        with closed_after(os.dup(folder)) as source:
            target, new_name = self.locate(new)
            os.rename(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)

    def chmod(self, path: str, mode: int) -> None:
        folder, name = self.locate(path)
        try:
            os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
        except (NotImplementedError, ValueError):
            # Older C libraries lack the call above; this way needs permission to read.
            with closed_after(os.open(name, _FILE, dir_fd=folder)) as descriptor:
                os.fchmod(descriptor, stat.S_IMODE(mode))

    def _git_data_with(self, path: str) -> GitData:
        if self.git_data is None or not self.git_data.holds(path):
            raise PermissionError(errno.EACCES, "Outside the workspace", path)
        return self.git_data
