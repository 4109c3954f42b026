"""Gives one shell its view of the host: the workspace and git's data, under their guards.

The session's root holds none of these. They are fetched from the mount namespace that the first process
began in, so a folder that the person allows later needs no new sandbox.
"""

import os
import stat
from contextlib import suppress

from . import kernel, root
from .plan import Plan, PlannedMount, Preview, ProcessPlan

_PREVIEW = f"{root.PLUMBING}/previews"


def fetch(launch: ProcessPlan, host: int) -> dict[str, int]:
    """Unattached copies of the host's mounts, by target. `host` is a descriptor of its mount namespace."""
    sources = {m["target"]: m["source"] for m in launch["mounts"] if m["action"] in ("write", "read", "link")}
    if launch["preview"]:
        sources[_PREVIEW] = launch["preview"]["folder"]
    own = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    kernel.enter_mounts(host)
    trees = {target: kernel.copy_mounts(_held(source, None)) for target, source in sources.items()}
    kernel.enter_mounts(own)
    return trees


def enter(plan: Plan, launch: ProcessPlan, trees: dict[str, int]) -> None:
    """In a mount namespace of the shell's own."""
    preview = launch["preview"]
    if preview:
        kernel.attach(trees[_PREVIEW], _held(_PREVIEW, None))
        _throw_away(plan, preview)
    root.seal_proc()
    of_host = [*(target for target, _ in plan["shared"]), *plan["caches"]]
    for mount in launch["mounts"]:
        target = mount["target"]
        if mount["action"] == "frame":
            _prepare_place(plan, mount)
            continue
        if target not in trees:
            _guard(mount, None if preview else mount["inode"])
            continue
        beneath = any(_within(target, top) for top in of_host)
        if not beneath:
            _prepare_place(plan, mount)
        of_host.append(target)
        if mount["action"] != "write" or launch["read_only"]:
            kernel.make_read_only(trees[target], recursive=True)
        is_compared = beneath and not preview and not target.startswith("/etc/")
        kernel.attach(trees[target], _held(target, mount["inode"] if is_compared else None))
        if preview and mount["layer"]:
            _cover(target, mount["layer"], preview)
    if preview:
        kernel.detach(_PREVIEW)
    for folder in ("/", *(mount["target"] for mount in launch["mounts"] if mount["action"] == "frame")):
        kernel.make_read_only(folder, recursive=False)


def _held(path: str, inode: int | None) -> int:
    """A shell starts while other commands run, and one of them may have put a decoy at this path."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    moved = os.readlink(f"/proc/self/fd/{descriptor}") != path
    if moved or inode not in (None, os.fstat(descriptor).st_ino):
        raise OSError(f"{path} changed while the sandbox was guarding it; try again.")
    return descriptor


def _guard(mount: PlannedMount, inode: int | None) -> None:
    descriptor = _held(mount["target"], inode)
    held = f"/proc/self/fd/{descriptor}"
    if stat.S_ISLNK(os.fstat(descriptor).st_mode):
        raise OSError(f"{mount['target']} changed while the sandbox was guarding it; try again.")
    nothing = root.EMPTY_FOLDER if os.path.isdir(held) else root.EMPTY_FILE
    kernel.bind(nothing if mount["action"] == "hide" else held, held, read_only=False)
    if mount["action"] != "pin":
        kernel.make_read_only(mount["target"], recursive=True)
    os.close(descriptor)


def _prepare_place(plan: Plan, mount: PlannedMount) -> None:
    """Makes the mount point. In /tmp or the home, it also keeps commands from moving the folders above it."""
    target, reached = mount["target"], ""
    scratch = ("/tmp", "/var/tmp", plan["home"])
    for name in target.split("/")[1:]:
        reached += f"/{name}"
        is_folder = reached != target or mount["is_folder"]
        is_scratch = reached not in scratch and any(_within(reached, top) for top in scratch)
        with suppress(FileNotFoundError):
            found = os.lstat(reached).st_mode
            if is_scratch and not stat.S_ISDIR(found) and (is_folder or stat.S_ISLNK(found)):
                os.unlink(reached)
        with suppress(FileExistsError):
            os.mkdir(reached) if is_folder else root.create(reached, b"", 0o644)
        if is_scratch and (reached != target or mount["action"] == "frame"):
            held = f"/proc/self/fd/{_held(reached, None)}"
            kernel.bind(held, held, read_only=False)


def _throw_away(plan: Plan, preview: Preview) -> None:
    # What is shown below /tmp or the home would be lost under their new mounts.
    shown = sorted([*(target for target, _ in plan["shared"]), *plan["caches"], plan["home"]])
    kept = {path: os.open(path, os.O_PATH) for path in shown if os.path.realpath(path) == path}
    _cover("/tmp", "tmp", preview)
    kernel.bind("/tmp", "/var/tmp", read_only=False)
    for number, (path, descriptor) in enumerate(kept.items()):
        if any(_within(path, top) for top in ("/tmp", "/var/tmp", plan["home"])):
            kernel.bind(f"/proc/self/fd/{descriptor}", path, read_only=False)
        if path == plan["home"]:
            _cover(path, "home", preview)
        elif path in plan["caches"]:
            root.add_layer(path, f"{_PREVIEW}/cache-{number}")
    for path in plan["covered"]:
        if os.path.lexists(path):
            root.hide(path)
    kernel.mount("proc", "/proc", "proc", root.PLAIN | kernel.NO_EXEC)
    root.tmpfs("/dev/shm", f"mode=1777,size={plan['tmp_size']}")
    root.tmpfs(f"{root.PLUMBING}/state", "mode=700,size=16m")
    root.terminals("")


def _cover(target: str, layer: str, preview: Preview) -> None:
    folder = f"{_PREVIEW}/{layer}"
    if preview["layout"] == "overlay":
        root.overlay(target, folder)
        return
    if layer in ("tmp", "home"):
        _copy_scratch(target, f"{folder}/upper")
    kernel.bind(f"{folder}/upper", target, read_only=False)


def _copy_scratch(source: str, target: str) -> None:
    if (child := os.fork()) == 0:
        try:
            kernel.drop_privileges()
            os.execvp("cp", ["cp", "-ax", f"{source}/.", target])
        finally:
            os._exit(127)
    if os.waitpid(child, 0)[1]:
        raise OSError(f"{source} cannot be copied")


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
