"""The host's side of a preview: a private folder that takes whatever the command writes.

    overlay: LAYER/{upper,work}        copy: LAYER/upper, the whole folder

The layers are `workspace`, `tmp`, `home`, and `git` if git's data lies outside the workspace.
Everything here blocks, and never follows a symlink.
"""

import os
import shutil
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from cockpit.state.wording import size
from cockpit.system.descriptors import closed_after
from cockpit.workspace.sandbox.base import Layout, SandboxError

LARGEST_COPY = 256 * 1024**2
_COST_OF_AN_ENTRY = 4096
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def result_tree(folder: Path, layer: str) -> Path:
    return folder / layer / "upper"


def lay_out(folder: Path, layout: Layout, sources: Mapping[str, Path], private: Collection[Path]) -> None:
    """`sources` has the host's folder for each layer that has one."""
    modes = {layer: stat.S_IMODE(source.stat().st_mode) for layer, source in sources.items()}
    for layer, mode in {**modes, "tmp": 0o1777, "home": 0o700}.items():
        (folder / layer / "work").mkdir(parents=True)
        (folder / layer / "upper").mkdir()
        (folder / layer / "upper").chmod(mode)
    if layout == "copy":
        if sum(bytes_under(source, LARGEST_COPY) for source in sources.values()) > LARGEST_COPY:
            raise SandboxError(
                f"No overlay can be mounted here, and the workspace is over the {size(LARGEST_COPY)} "
                "that a preview would copy."
            )
        for layer, source in sources.items():
            _copy(source, result_tree(folder, layer), private)


def write_result(tree: Path, relative: Path, content: bytes, original: Path) -> None:
    """Puts a file in a layer as if the command had written it. `original` lies under that layer."""
    for name in relative.parent.parts:
        tree, original = tree / name, original / name
        if not os.path.lexists(tree):
            tree.mkdir()
            shutil.copymode(original, tree)
        if not stat.S_ISDIR(tree.lstat().st_mode):
            return
    (tree / relative.name).unlink(missing_ok=True)
    (tree / relative.name).write_bytes(content)
    shutil.copymode(original / relative.name, tree / relative.name)


def bytes_under(folder: Path, enough: int) -> int:
    """Stops counting once past `enough`."""
    total, pending = 0, [str(folder)]
    while pending and total <= enough:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                total += max(entry.stat(follow_symlinks=False).st_size, _COST_OF_AN_ENTRY)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return total


def _copy(source: Path, target: Path, private: Collection[Path], parent: int | None = None) -> None:
    with closed_after(os.open(source if parent is None else source.name, _FOLDER, dir_fd=parent)) as folder:
        for name in os.listdir(folder):
            with suppress(FileNotFoundError):
                status = os.lstat(name, dir_fd=folder)
                if stat.S_ISDIR(status.st_mode):
                    (target / name).mkdir()
                    if source / name not in private:
                        _copy(source / name, target / name, private, folder)
                elif stat.S_ISLNK(status.st_mode):
                    (target / name).symlink_to(os.readlink(name, dir_fd=folder))
                elif stat.S_ISREG(status.st_mode):
                    _copy_file(name, folder, target / name)
                else:
                    os.mknod(target / name, status.st_mode)
                if not stat.S_ISLNK(status.st_mode):
                    (target / name).chmod(stat.S_IMODE(status.st_mode))
                os.utime(target / name, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _copy_file(name: str, folder: int, target: Path) -> None:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    with open(descriptor, "rb") as original, target.open("xb") as copy:
        shutil.copyfileobj(original, copy)


def remove(folder: Path) -> bool:
    """Also what a command made unreadable. False if something is left."""
    pending = [str(folder)]
    while pending:
        with suppress(OSError):
            os.chmod(current := pending.pop(), 0o700)
            with os.scandir(current) as entries:
                pending += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    # An overlay leaves an empty folder that may be the engine's, which cannot be listed but can be removed.
    for work in folder.glob("*/work/work"):
        with suppress(OSError):
            work.rmdir()
            shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()
