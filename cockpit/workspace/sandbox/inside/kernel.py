"""The Linux calls that Python 3.11 does not wrap."""

import ctypes
import errno
import fcntl
import os
import socket
import struct

from .tracer.seccomp import libc, prctl

NEW_MOUNTS, NEW_HOSTNAME, NEW_IPC = 0x00020000, 0x04000000, 0x08000000
NEW_USER, NEW_PIDS, NEW_NETWORK = 0x10000000, 0x20000000, 0x40000000
READ_ONLY, NO_SETUID, NO_DEVICES, NO_EXEC = 1, 2, 4, 8
_BIND, _RECURSIVE, _PRIVATE, _FOLLOWER = 4096, 16384, 1 << 18, 1 << 19
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_SET_PDEATHSIG, _SET_NAME, _CAPBSET_DROP, _SET_NO_NEW_PRIVS = 1, 15, 24, 38


def _check(result: int, what: str) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")


def write(path: str, text: str, folder: int | None = None) -> None:
    descriptor = os.open(path, os.O_WRONLY, dir_fd=folder)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def unshare(namespaces: int, *, follow_host: bool = False) -> None:
    """In a new user namespace the process keeps its ids, and has every capability until it drops them.

    Mounts that follow the host's do not keep a disk busy once the user has unmounted it.
    """
    uid, gid = os.geteuid(), os.getegid()
    _check(libc.unshare(namespaces), "unshare")
    if namespaces & NEW_USER:
        write("/proc/self/setgroups", "deny")
        write("/proc/self/uid_map", f"{uid} {uid} 1")
        write("/proc/self/gid_map", f"{gid} {gid} 1")
    if namespaces & NEW_MOUNTS:
        mount("none", "/", "", _RECURSIVE | (_FOLLOWER if follow_host else _PRIVATE))
    if namespaces & NEW_NETWORK:
        with socket.socket() as any_socket:
            set_flags, up = 0x8914, 0x1
            fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def mount(source: str, target: str, kind: str, flags: int = 0, options: str = "") -> None:
    source_, target_, kind_, options_ = map(os.fsencode, (source, target, kind, options))
    _check(libc.mount(source_, target_, kind_, ctypes.c_ulong(flags), options_), f"mount {target}")


def bind(source: str, target: str, *, read_only: bool) -> None:
    mount(source, target, "", _BIND | _RECURSIVE)
    if read_only:
        make_read_only(target, recursive=True)


def make_read_only(target: str | int, *, recursive: bool) -> None:
    _set_attributes(target, READ_ONLY, recursive)


def copy_mounts(descriptor: int) -> int:
    """A descriptor of a bind that is attached nowhere yet."""
    clone = 1
    tree = _syscall("copy a mount", _OPEN_TREE, descriptor, b"", clone | _AT_EMPTY_PATH | _AT_RECURSIVE)
    os.close(descriptor)
    _set_attributes(tree, 0, True)
    return tree


def attach(tree: int, target: int) -> None:
    by_descriptors = 0x44
    _syscall("attach a mount", _MOVE_MOUNT, tree, b"", target, b"", by_descriptors)
    os.close(tree)
    os.close(target)


def enter_mounts(namespace: int) -> None:
    _check(libc.setns(namespace, NEW_MOUNTS), "setns")


def _set_attributes(target: str | int, attributes: int, recursive: bool) -> None:
    packed = struct.pack("4Q", attributes, 0, _PRIVATE, 0)
    folder, path = (_AT_FDCWD, os.fsencode(target)) if isinstance(target, str) else (target, b"")
    flags = _AT_EMPTY_PATH | (_AT_RECURSIVE if recursive else 0)
    _syscall(f"change the mount {target}", _MOUNT_SETATTR, folder, path, flags, packed, len(packed))


def _syscall(what: str, *arguments: int | bytes) -> int:
    result = libc.syscall(*(ctypes.c_long(it) if isinstance(it, int) else it for it in arguments))
    if result < 0 and ctypes.get_errno() == errno.ENOSYS:
        raise OSError(errno.ENOSYS, "Linux 5.12 or later is needed")
    _check(result, what)
    return int(result)


def detach(target: str) -> None:
    lazily = 2
    _check(libc.umount2(os.fsencode(target), lazily), f"unmount {target}")


def pivot_root(root: str) -> None:
    os.chdir(root)
    _check(libc.pivot_root(b".", b"."), "pivot_root")
    detach(".")
    os.chdir("/")


def die_with_parent() -> None:
    _check(prctl(_SET_PDEATHSIG, 9), "prctl")


def rename_process(name: str) -> None:
    prctl(_SET_NAME, name.encode())


def drop_privileges() -> None:
    capability = 0
    while prctl(_CAPBSET_DROP, capability) == 0:
        capability += 1
    if ctypes.get_errno() != errno.EINVAL:
        _check(-1, "drop capabilities")
    _check(prctl(_SET_NO_NEW_PRIVS, 1), "prctl")
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    _check(libc.capset(header, bytes(24)), "capset")
