"""A session's folder on the host for previews and private copies. One left by a crash is swept."""

import fcntl
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cockpit.config.scratch import remove_tree
from cockpit.system.descriptors import closed_after

_PREFIX = "cockpit-session-"
# Made only once the folder is locked, so a sweep takes neither a folder in the making nor a stranger's.
_MARK = "made-by-cockpit"


class PrivateFolder:
    def __init__(self, workspace: Path) -> None:
        parents = (Path(tempfile.gettempdir()).resolve(), Path("/var/tmp"))
        parent = next((path for path in parents if not path.is_relative_to(workspace)), parents[0])
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.path / _MARK).touch()

    def remove(self) -> None:
        try:
            with suppress(FileNotFoundError):
                remove_tree(self.path)
        finally:
            os.close(self._lock)

    def sweep_others(self) -> None:
        for folder in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: Path) -> None:
    with closed_after(os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)) as descriptor:
        if os.fstat(descriptor).st_uid == os.getuid() and (folder / _MARK).exists():
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(folder)
