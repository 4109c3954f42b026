"""Builds the local sandbox's file system: once for the session, then a private view for each shell.

The root starts empty and gets only what is listed. A user who is really root owns the system's files even
without capabilities, so what others may not read is left out, and all of /proc but processes is read-only.
"""

import os
import stat
from contextlib import suppress

from . import kernel
from .plan import Launch, Plan, Preview

WORKSPACE, HOME, PLUMBING = "/workspace", "/home/agent", "/run/cockpit"
_PREVIEWS = f"{PLUMBING}/previews"
_EMPTY_FILE, _EMPTY_FOLDER = f"{PLUMBING}/empty", f"{PLUMBING}/nothing"
_PLAIN = kernel.NO_SETUID | kernel.NO_DEVICES


def build(plan: Plan) -> int:
    """Moves into the new root. Returns a descriptor of /proc/sys that can still be written through."""
    root = plan["root"]
    _tmpfs(root, "mode=755")
    for folder in (_EMPTY_FOLDER, _PREVIEWS, WORKSPACE, "/proc", "/sys", "/etc", "/var/tmp"):
        os.makedirs(root + folder)
    _create(root + _EMPTY_FILE, b"", 0o444)
    _tmpfs(f"{root}/tmp", f"mode=1777,size={plan['tmp_size']}")
    _tmpfs(root + HOME, f"mode=700,size={plan['tmp_size']}")
    _tmpfs(f"{root}{PLUMBING}/state", "mode=700,size=16m")
    kernel.bind(f"{root}/tmp", f"{root}/var/tmp", read_only=False)
    os.symlink("../run", f"{root}/var/run")
    _devices(root, plan["tmp_size"])
    for path, text in plan["files"].items():
        _create(root + path, text.encode(errors="surrogateescape"), 0o644)
    _settings(root)
    if plan["tracer"]:
        _copy(plan["tracer"], f"{root}{PLUMBING}/strace", 0o111)
    if plan["proxy_socket"]:
        _share(os.path.dirname(plan["proxy_socket"]), f"{root}{PLUMBING}/proxy")
    for path in plan["shared"]:
        _share(path, root + path)
    for path in plan["covered"]:
        _hide(root + path, root)
    kernel.bind(plan["workspace"], root + WORKSPACE, read_only=False)
    kernel.bind(plan["previews"], root + _PREVIEWS, read_only=False)
    if plan["alias"] and not os.path.lexists(root + plan["alias"]):
        with suppress(OSError):
            os.makedirs(os.path.dirname(root + plan["alias"]), exist_ok=True)
            os.symlink(WORKSPACE, root + plan["alias"])
        plan["alias"] = None
    with suppress(PermissionError):
        kernel.mount("sysfs", f"{root}/sys", "sysfs", _PLAIN | kernel.NO_EXEC | kernel.READ_ONLY)
    kernel.mount("proc", f"{root}/proc", "proc", _PLAIN | kernel.NO_EXEC)
    kernel.pivot_root(root)
    kernel.make_read_only("/", recursive=False)
    kernel.make_read_only("/dev", recursive=False)
    return os.open("/proc/sys", os.O_PATH)


def enter_view(plan: Plan, launch: Launch) -> None:
    """In a mount namespace of the shell's own."""
    if launch["preview"]:
        _throw_away(plan, launch["preview"])
    kernel.detach(_PREVIEWS)
    _seal_proc()
    for path, action, inode in launch["guards"]:
        _guard(f"{WORKSPACE}/{path}", action, None if launch["preview"] else inode)
    if launch["read_only"]:
        kernel.make_read_only(WORKSPACE, recursive=True)
    if plan["alias"]:
        kernel.bind(WORKSPACE, plan["alias"], read_only=False)


def _guard(target: str, action: str, inode: int | None) -> None:
    """A shell starts while other commands run, and one of them may have put a decoy at this path."""
    descriptor = os.open(target, os.O_PATH | os.O_NOFOLLOW)
    held = f"/proc/self/fd/{descriptor}"
    if os.readlink(held) != target or os.path.islink(target) or inode not in (None, os.stat(held).st_ino):
        raise OSError(f"{target} changed while the sandbox was guarding it; try again.")
    if action == "hide":
        kernel.bind(_EMPTY_FOLDER if os.path.isdir(held) else _EMPTY_FILE, held, read_only=False)
    else:
        kernel.bind(held, held, read_only=False)
    if action != "pin":
        kernel.make_read_only(target, recursive=True)
    os.close(descriptor)


def _throw_away(plan: Plan, preview: Preview) -> None:
    folder = f"{_PREVIEWS}/{preview['name']}"
    # What is shared below /tmp or the home would be lost under their new mounts.
    beneath = [path for path in plan["shared"] if path.startswith(("/tmp/", "/var/tmp/", HOME + "/"))]
    kept = {path: os.open(path, os.O_PATH) for path in beneath if os.path.realpath(path) == path}
    for name, target in (("workspace", WORKSPACE), ("tmp", "/tmp"), ("home", HOME)):
        if preview["layout"] == "overlay":
            layers = f"lowerdir={target},upperdir={folder}/{name}/upper,workdir={folder}/{name}/work"
            # Unless it is volatile, an overlay's end waits until all that the host has to write is on disk.
            kernel.mount("overlay", target, "overlay", _PLAIN, f"{layers},userxattr,volatile")
            continue
        if name != "workspace":
            _copy_scratch(target, f"{folder}/{name}/upper")
        kernel.bind(f"{folder}/{name}/upper", target, read_only=False)
    kernel.bind("/tmp", "/var/tmp", read_only=False)
    kernel.mount("proc", "/proc", "proc", _PLAIN | kernel.NO_EXEC)
    for path, descriptor in kept.items():
        kernel.bind(f"/proc/self/fd/{descriptor}", path, read_only=True)
    _tmpfs("/dev/shm", f"mode=1777,size={plan['tmp_size']}")
    _tmpfs(f"{PLUMBING}/state", "mode=700,size=16m")
    _terminals("")
    if plan["proxy_socket"]:
        kernel.detach(f"{PLUMBING}/proxy")


def _copy_scratch(source: str, target: str) -> None:
    if (child := os.fork()) == 0:
        try:
            kernel.drop_privileges()
            os.execvp("cp", ["cp", "-ax", f"{source}/.", target])
        finally:
            os._exit(127)
    if os.waitpid(child, 0)[1]:
        raise OSError(f"{source} cannot be copied")


def _seal_proc() -> None:
    for entry in list(os.scandir("/proc")):
        if not entry.name.isdigit() and not entry.is_symlink():
            if entry.stat().st_mode & stat.S_IROTH and entry.name != "keys":
                kernel.bind(entry.path, entry.path, read_only=True)
            else:
                _hide(entry.path)


def _devices(root: str, size: int) -> None:
    _tmpfs(f"{root}/dev", "mode=755")
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        _share(f"/dev/{name}", f"{root}/dev/{name}")
    links = {"fd": "fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
    for name, target in links.items():
        os.symlink(f"/proc/self/{target}", f"{root}/dev/{name}")
    os.symlink("pts/ptmx", f"{root}/dev/ptmx")
    os.mkdir(f"{root}/dev/pts")
    _terminals(root)
    _tmpfs(f"{root}/dev/shm", f"mode=1777,size={size}")


def _terminals(root: str) -> None:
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
            _hide(root + entry.path, root)
        elif entry.is_dir(follow_symlinks=False):
            _hide_private(entry.path, root)


def _is_private(entry: os.DirEntry[str]) -> bool:
    if entry.is_symlink():
        return False
    mode = entry.stat().st_mode
    needed = stat.S_IROTH | stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH
    return mode & needed != needed or stat.S_ISSOCK(mode)


def _hide(target: str, root: str = "") -> None:
    kernel.bind(root + (_EMPTY_FOLDER if os.path.isdir(target) else _EMPTY_FILE), target, read_only=True)


def _share(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
        return
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        _create(target, b"", 0o644)
    kernel.bind(source, target, read_only=True)


def _tmpfs(target: str, options: str) -> None:
    os.makedirs(target, exist_ok=True)
    kernel.mount("tmpfs", target, "tmpfs", _PLAIN, options)


def _copy(source: str, target: str, mode: int) -> None:
    with open(source, "rb") as original:
        _create(target, original.read(), mode)


def _create(path: str, content: bytes, mode: int) -> None:
    with open(path, "xb") as file:
        file.write(content)
    os.chmod(path, mode)
