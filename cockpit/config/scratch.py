"""Scratch copies of tasks' workspaces. They last, so that undo and resume work, until they are pruned."""

import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from cockpit.config.paths import scratch_dir
from cockpit.config.tasks import Task
from cockpit.protocol.errors import CockpitError, UsageError

# A copy is made a moment before its session is stored, and must not be pruned in between.
_TIME_TO_START = 3600


def scratch_copy(task: Task) -> Path:
    try:
        scratch_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        name = re.sub(r"[^A-Za-z0-9_-]", "", task.name)[:40] or "task"
        copy = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=scratch_dir())).resolve()
    except OSError as error:
        raise CockpitError(f"Cannot write in {scratch_dir()}: {error.strerror}. Mend that first.") from None
    try:
        copy_into(task, copy)
    except BaseException:
        remove_tree(copy)
        raise
    return copy


def copy_into(task: Task, folder: Path) -> None:
    """`folder` is empty, and its path has no symlink in it."""
    try:
        if task.workspace:
            _copy_tree(task.workspace, folder)
        for name, target in task.links.items():
            link = folder / name
            if not Path(os.path.realpath(link.parent)).is_relative_to(folder):
                raise UsageError(f"{task.settings.origin}: the link {name!r} lies outside the workspace.")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
    except (OSError, ValueError) as error:
        raise CockpitError(f"Cannot copy the workspace of {task.name}: {error}. Mend that first.") from None


def scratch_sizes() -> dict[str, int]:
    """Bytes by path."""
    return {str(copy): sum(map(_file_size, _files(copy))) for copy in _copies()}


def remove_unused_copies(in_use: Collection[str], released: Collection[str]) -> None:
    """Removes the copies whose sessions were just pruned, and old ones that no session names."""
    for copy in _copies():
        is_used = any(Path(workspace).is_relative_to(copy) for workspace in in_use)
        if not is_used and (str(copy) in released or time.time() - copy.stat().st_mtime > _TIME_TO_START):
            remove_tree(copy)


def _copies() -> list[Path]:
    return [path for path in scratch_dir().resolve().glob("*") if path.is_dir() and not path.is_symlink()]


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _file_size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:
        return 0


def _copy_tree(source: Path, target: Path) -> None:
    """The copy is writable even if Cockpit is installed read-only, and leaves out what pip compiled."""
    for path in source.iterdir():
        mode, copy = path.lstat().st_mode, target / path.name
        if stat.S_ISLNK(mode):
            copy.symlink_to(path.readlink())
        elif stat.S_ISREG(mode):
            shutil.copyfile(path, copy)
            copy.chmod(mode & 0o777 | stat.S_IWUSR)
        elif not stat.S_ISDIR(mode):
            raise UsageError(f"{path} is not a file, a folder or a symlink. Take it out of the task.")
        elif path.name != "__pycache__":
            copy.mkdir()
            _copy_tree(path, copy)


def remove_tree(folder: Path) -> None:
    """Also where a command took the permissions off a folder. It follows no symlink."""
    folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)
