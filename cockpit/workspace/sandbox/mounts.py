"""The mounts that a shell is started with: the workspace, git's data, guards, and what the person allowed."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MountAction = Literal["write", "read", "pin", "protect", "hide", "link", "frame"]


@dataclass(frozen=True)
class Mount:
    target: Path
    action: MountAction
    """`write`, `read` and `link` show `source`, the last a symlink as such. The others guard what is there:
    `pin` only stops a rename, `protect` makes it read-only, and `hide` makes it look empty. A `frame` is a
    folder of the sandbox's own, made read-only so that a write beside the project fails."""
    source: Path
    """On the host."""
    is_folder: bool = True
    covers: tuple[int, int] | None = None
    """The inode and change time of the host's file that it lies on. A mount falls off when the host
    replaces that file, so two views are equal only if the old mounts still hold."""
    layer: str = ""
    """A preview writes to the folder of this name instead. Without one, a preview cannot write here."""


View = tuple[Mount, ...]
"""Parents first."""


def identity(status: os.stat_result) -> tuple[int, int]:
    """Inode numbers are soon reused. A folder's change time moves with every file in it."""
    return status.st_ino, 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns


def real_status(path: Path) -> os.stat_result | None:
    """None unless it exists and no part of it is a symlink."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status if not stat.S_ISLNK(status.st_mode) and os.path.realpath(path) == str(path) else None


def cover(path: Path, action: MountAction, source: Path | None = None) -> list[Mount]:
    """A mount on the host's file or folder, or none if that is not there."""
    if (status := real_status(path)) is None:
        return []
    return [Mount(path, action, source or path, stat.S_ISDIR(status.st_mode), identity(status))]
