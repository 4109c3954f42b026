"""The only way into a workspace: one name at a time, never through a symlink.

No path longer than a name reaches the kernel, so depth is no limit, and few descriptors stay open.
"""

import errno
import os
import stat
from io import FileIO
from pathlib import Path
from typing import Self

from cockpit.effects.entries import ROOT, split

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Without O_NONBLOCK, a FIFO swapped in for a file would block the open for ever.
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_KEPT_OPEN = 32
GONE = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP})
"""Errors that mean the path is no longer what it was."""


class Cursor:
    def __init__(self, root: Path) -> None:
        self._root = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        self._chain: list[tuple[str, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rewind()
        os.close(self._root)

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
        reached, descriptor = chain[-1] if chain else ("", self._root)
        for name in filter(None, path[len(reached) :].split("/")):
            descriptor = os.open(name, _FOLDER, dir_fd=descriptor)
            reached = f"{reached}/{name}" if reached else name
            chain.append((reached, descriptor))
            if len(chain) > _KEPT_OPEN:
                os.close(chain.pop(0)[1])
        return descriptor

    def locate(self, path: str) -> tuple[int, str]:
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

    def open(self, path: str) -> FileIO:
        folder, name = self.locate(path)
        descriptor = os.open(name, _FILE, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(errno.ENOENT, "No longer a file", path)
        return FileIO(descriptor)

    def rename(self, old: str, new: str) -> None:
        folder, old_name = self.locate(old)
        source = os.dup(folder)
        try:
            target, new_name = self.locate(new)
            os.rename(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)
        finally:
            os.close(source)

    def chmod(self, path: str, mode: int) -> None:
        folder, name = self.locate(path)
        try:
            os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
        except (NotImplementedError, ValueError):
            # Older C libraries lack the call above; this way needs permission to read.
            descriptor = os.open(name, _FILE, dir_fd=folder)
            try:
                os.fchmod(descriptor, stat.S_IMODE(mode))
            finally:
                os.close(descriptor)
