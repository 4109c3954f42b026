"""Builds the local sandbox's file system, once for the session. `view` adds the workspace for each shell.

The root starts empty and gets only what is listed. A user who is really root owns the system's files even
without capabilities, so what others may not read is left out, and all of /proc but processes is read-only.
"""

import os
import stat
from contextlib import suppress

from . import kernel
from .plan import Plan

PLUMBING = "/run/cockpit"
EMPTY_FILE, EMPTY_FOLDER = f"{PLUMBING}/empty", f"{PLUMBING}/nothing"
PLAIN = kernel.NO_SETUID | kernel.NO_DEVICES


def build(plan: Plan) -> int:
    """Moves into the new root. Returns a descriptor of /proc/sys that can still be written through."""
    root = plan["root"]
    tmpfs(root, "mode=755")
    for folder in (EMPTY_FOLDER, f"{PLUMBING}/previews", "/proc", "/sys", "/etc", "/var/tmp"):
        os.makedirs(root + folder)
    create(root + EMPTY_FILE, b"", 0o444)
    tmpfs(f"{root}/tmp", f"mode=1777,size={plan['tmp_size']}")
    kernel.bind(f"{root}/tmp", f"{root}/var/tmp", read_only=False)
    tmpfs(root + plan["home"], f"mode=700,size={plan['tmp_size']}")
    tmpfs(f"{root}{PLUMBING}/state", "mode=700,size=16m")
    os.symlink("../run", f"{root}/var/run")
    if plan["workspace"] != "/workspace":
        os.symlink(plan["workspace"], f"{root}/workspace")
    _devices(root, plan["tmp_size"])
    for path, text in plan["files"].items():
        create(root + path, text.encode(errors="surrogateescape"), 0o644)
    _settings(root)
    if plan["strace"]:
        _copy(plan["strace"], f"{root}{PLUMBING}/strace", 0o111)
    _copy_tree(plan["skeleton"], root)
    for target, source in plan["shared"]:
        _share(source, root + target)
    for number, path in enumerate(plan["caches"]):
        _share(path if os.path.isdir(path) else root + EMPTY_FOLDER, root + path)
        add_layer(root + path, f"{plan['layers']}/{number}")
    for path in plan["covered"]:
        if os.path.lexists(root + path):
            hide(root + path, root)
    with suppress(PermissionError):
        kernel.mount("sysfs", f"{root}/sys", "sysfs", PLAIN | kernel.NO_EXEC | kernel.READ_ONLY)
    kernel.mount("proc", f"{root}/proc", "proc", PLAIN | kernel.NO_EXEC)
    kernel.pivot_root(root)
    kernel.make_read_only("/dev", recursive=False)
    return os.open("/proc/sys", os.O_PATH)


def add_layer(cache: str, folder: str) -> None:
    """Where no overlay can be mounted, the cache is read-only."""
    try:
        os.makedirs(f"{folder}/upper")
        os.mkdir(f"{folder}/work")
        overlay(cache, folder)
    except OSError:
        kernel.make_read_only(cache, recursive=True)


def overlay(target: str, folder: str) -> None:
    """Sends all writes to `folder`."""
    lower, upper, work = (_escaped(path) for path in (target, f"{folder}/upper", f"{folder}/work"))
    # Unless it is volatile, an overlay's end waits until all that the host has to write is on disk.
    options = f"lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"
    kernel.mount("overlay", target, "overlay", PLAIN, options)


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")


def _copy_tree(source: str, target: str) -> None:
    for entry in list(os.scandir(source)):
        path = f"{target}/{entry.name}"
        with suppress(FileExistsError):
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), path)
            elif entry.is_file():
                _copy(entry.path, path, 0o644)
            elif not os.path.islink(path):
                os.makedirs(path, exist_ok=True)
                _copy_tree(entry.path, path)


def seal_proc() -> None:
    for entry in list(os.scandir("/proc")):
        if not entry.name.isdigit() and not entry.is_symlink():
            if entry.stat().st_mode & stat.S_IROTH and entry.name != "keys":
                kernel.bind(entry.path, entry.path, read_only=True)
            else:
                hide(entry.path)


def _devices(root: str, size: int) -> None:
    tmpfs(f"{root}/dev", "mode=755")
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        _share(f"/dev/{name}", f"{root}/dev/{name}")
    links = {"fd": "fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
    for name, target in links.items():
        os.symlink(f"/proc/self/{target}", f"{root}/dev/{name}")
    os.symlink("pts/ptmx", f"{root}/dev/ptmx")
    os.mkdir(f"{root}/dev/pts")
    terminals(root)
    tmpfs(f"{root}/dev/shm", f"mode=1777,size={size}")


def terminals(root: str) -> None:
    kernel.mount("devpts", f"{root}/dev/pts", "devpts", kernel.NO_SETUID, "newinstance,ptmxmode=666")


def _settings(root: str) -> None:
    """Files at the top of /etc are copied, since a mask on /etc/shadow would fall off at its next change."""
    for entry in list(os.scandir("/etc")):
        if os.path.lexists(root + entry.path) or _is_private(entry):
            continue
        if entry.is_file(follow_symlinks=False):
            _copy(entry.path, root + entry.path, stat.S_IMODE(entry.stat().st_mode) & 0o755)
        elif entry.is_symlink() or entry.is_dir():
            _share(entry.path, root + entry.path)
            if not entry.is_symlink():
                _hide_private(entry.path, root)


def _hide_private(folder: str, root: str) -> None:
    for entry in list(os.scandir(folder)):
        if _is_private(entry):
            hide(root + entry.path, root)
        elif entry.is_dir(follow_symlinks=False):
            _hide_private(entry.path, root)


def _is_private(entry: os.DirEntry[str]) -> bool:
    if entry.is_symlink():
        return False
    mode = entry.stat().st_mode
    needed = stat.S_IROTH | stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH
    return mode & needed != needed or stat.S_ISSOCK(mode)


def hide(target: str, root: str = "") -> None:
    kernel.bind(root + (EMPTY_FOLDER if os.path.isdir(target) else EMPTY_FILE), target, read_only=True)


def _share(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
        return
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        create(target, b"", 0o644)
    kernel.bind(source, target, read_only=True)


def tmpfs(target: str, options: str) -> None:
    os.makedirs(target, exist_ok=True)
    kernel.mount("tmpfs", target, "tmpfs", PLAIN, options)


def _copy(source: str, target: str, mode: int) -> None:
    with open(source, "rb") as original:
        create(target, original.read(), mode)


def create(path: str, content: bytes, mode: int) -> None:
    with open(path, "xb") as file:
        file.write(content)
    os.chmod(path, mode)
