"""Scratch copies of tasks' workspaces. They last, so that undo and resume work, until they are pruned."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cockpit.config.tasks import Repository, Task
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.system.paths import scratch_dir

# A copy is made a moment before its session is stored, and must not be pruned in between.
_TIME_TO_START = 3600


def scratch_copy(task: Task) -> Path:
    try:
        scratch_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        name = re.sub(r"[^A-Za-z0-9_-]", "", task.name)[:40] or "task"
        copy = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=scratch_dir())).resolve()
    except OSError as error:
        raise CockpitError(f"Cannot write in {scratch_dir()}: {error.strerror}. Fix that first.") from None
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
        # A repository among a stranger's files could name a program for git to run.
        if task.git and task.trusted:
            _commit(task.git, folder)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise CockpitError(f"Cannot copy the workspace of {task.name}: {error}. Fix that first.") from None


def _commit(repository: Repository, folder: Path) -> None:
    """Without git the copy stays a plain folder. None of the user's settings or hooks apply."""
    if (program := shutil.which("git")) is None:
        return
    identity = ("-c", "user.name=Cockpit", "-c", "user.email=sample@cockpit.invalid")

    def git(*arguments: str) -> None:
        command = [program, *identity, *arguments]
        subprocess.run(command, cwd=folder, env={"GIT_CONFIG_NOSYSTEM": "1"}, check=True, capture_output=True)

    git("-c", "init.defaultBranch=main", "init", "--template=")
    (folder / ".git/info").mkdir(exist_ok=True)
    (folder / ".git/info/exclude").write_text("".join(f"{line}\n" for line in repository.ignored), "utf-8")
    git("add", "--", ".", *(f":(exclude,literal){path}" for path in repository.untracked))
    git("commit", "--allow-empty", "--message", "Start")


def copies() -> list[Path]:
    found = sorted(scratch_dir().resolve().glob("*"))
    return [path for path in found if path.is_dir() and not path.is_symlink()]


def may_be_starting(copy: Path) -> bool:
    return time.time() - copy.stat().st_mtime < _TIME_TO_START


def note_owners(copy: Path, sessions: Collection[str]) -> None:
    """Beside the copy, where no command can write. It lets a prune that was cut off be finished."""
    with _explained(copy), _note_of(copy).open("a", encoding="utf-8") as note:
        note.writelines(f"{session}\n" for session in sessions)


def noted_owners(copy: Path) -> set[str]:
    with _explained(copy):
        return set(_note_of(copy).read_text("utf-8", "replace").split()) if _note_of(copy).exists() else set()


def remove_copies(doomed: Collection[Path]) -> None:
    for copy in doomed:
        with _explained(copy):
            remove_tree(copy)
            _note_of(copy).unlink(missing_ok=True)


def disk_usage(path: Path) -> int:
    """The blocks of a file, or of a folder with all that is in it, as `du` counts them."""
    blocks: dict[int, int] = {}
    inside = (
        os.path.join(parent, name) for parent, folders, files in os.walk(path) for name in folders + files
    )
    for each in (str(path), *inside):
        with suppress(OSError):
            status = os.lstat(each)
            blocks[status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512


def _note_of(copy: Path) -> Path:
    return copy.with_name(f"{copy.name}.pruned")


@contextmanager
def _explained(copy: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CockpitError(
            f"Cannot remove the scratch copy {copy}: {error}. Put that right, and prune again to finish."
        ) from error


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
