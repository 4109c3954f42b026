"""What the kernel is about to answer to a call. Each function raises the error that the call will get.

A listener hears of a call only before it runs. So the tracer, which has the same user and the same mounts,
asks the kernel in ways that change nothing. It never acts in the command's place.
"""

from __future__ import annotations

import errno
import os
import re
import socket
import stat
import time
from contextlib import suppress
from functools import lru_cache

from .seccomp import failure, libc

WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_OF_THE_PATH = os.O_NOFOLLOW | os.O_DIRECTORY
_NO_REPLACE, _EXCHANGE = 1, 2
_NO_NAME = 65534
"""The id of an owner or a group that the user namespace does not know."""
_CAP_CHOWN, _CAP_FOWNER = 1, 8
_LISTENER = re.compile(rb"(?m)^ *\d+: (\w+):(\w{4}) \w+:0000 0A ")
_listening: dict[tuple[str, int], float] = {}


def of_opening(path: bytes, flags: int) -> bytes:
    """Returns the real path."""
    is_new = flags & os.O_CREAT and flags & os.O_EXCL
    try:
        descriptor = os.open(path, os.O_PATH | flags & _OF_THE_PATH | (os.O_NOFOLLOW if is_new else 0))
    except FileNotFoundError:
        if not flags & os.O_CREAT:
            raise
        return of_making(os.path.realpath(path) if os.path.islink(path) else path)
    try:
        real = os.readlink(b"%d" % descriptor, dir_fd=_descriptors())
        kind = stat.S_IFMT(os.fstat(descriptor).st_mode) if flags & (WRITING | os.O_NOFOLLOW) else 0
    finally:
        os.close(descriptor)
    if flags & os.O_PATH:
        return real
    if is_new or kind == stat.S_IFLNK:
        raise OSError(errno.EEXIST if is_new else errno.ELOOP, "")
    if flags & WRITING:
        _refuse(kind == stat.S_IFDIR and not flags & os.O_DIRECTORY, errno.EISDIR)
        _copying_up(real)
    may(path, os.W_OK if flags & WRITING else os.R_OK)
    return real


def of_running(path: bytes) -> None:
    may(path, os.X_OK)
    _refuse(not os.path.isfile(path), errno.EACCES)


def of_entering(path: bytes) -> None:
    may(path + b"/", os.X_OK)


def of_making(path: bytes) -> bytes:
    real = _beside(path)
    _refuse(os.access(real, os.F_OK, follow_symlinks=False), errno.EEXIST)
    _changing_the_folder(real)
    return real


def of_removing(path: bytes, *, folder: bool) -> None:
    real = _beside(path)
    if not (kind := _kind(real)):
        raise OSError(errno.EROFS if _is_read_only(_folder_of(real)) else errno.ENOENT, "")
    _changing_the_folder(real)
    _refuse(folder and kind != stat.S_IFDIR, errno.ENOTDIR)
    _refuse(not folder and kind == stat.S_IFDIR, errno.EISDIR)
    _refuse(real in _mounts(), errno.EBUSY)
    _refuse(folder and _has_entries(real), errno.ENOTEMPTY)


def of_renaming(old: bytes, new: bytes, flags: int) -> bool:
    """Returns whether it may yet be refused: an overlay moves only the folders that were made on it."""
    old, new = _beside(old), _beside(new)
    mount = _mount_of(_folder_of(old))
    _refuse(mount != _mount_of(_folder_of(new)), errno.EXDEV)
    _refuse(_is_read_only(mount), errno.EROFS)
    is_folder, there = stat.S_ISDIR(os.lstat(old).st_mode), _kind(new)
    _refuse(there and flags & _NO_REPLACE, errno.EEXIST)
    _refuse(not there and flags & _EXCHANGE, errno.ENOENT)
    _refuse(new.startswith(old + b"/"), errno.EINVAL)
    _refuse(old.startswith(new + b"/"), errno.EINVAL if flags & _EXCHANGE else errno.ENOTEMPTY)
    if old == new:
        return False
    _changing_the_folder(old)
    _changing_the_folder(new)
    replaces = there and not flags & _EXCHANGE
    _refuse(replaces and is_folder and there != stat.S_IFDIR, errno.ENOTDIR)
    _refuse(replaces and not is_folder and there == stat.S_IFDIR, errno.EISDIR)
    _refuse(old in _mounts() or new in _mounts(), errno.EBUSY)
    _refuse(replaces and is_folder and _has_entries(new), errno.ENOTEMPTY)
    _copying_up(old)
    return is_folder and _mounts().get(mount) == b"overlay"


def of_linking(old: bytes, new: bytes, *, follow: bool) -> None:
    status = os.stat(old, follow_symlinks=follow)
    new = _beside(new)
    _refuse(_kind(new), errno.EEXIST)
    _refuse(_is_read_only(_folder_of(new)), errno.EROFS)
    source = os.path.realpath(old) if follow else _beside(old)
    _refuse(_mount_of(source) != _mount_of(_folder_of(new)), errno.EXDEV)
    _changing_the_folder(new)
    _refuse(stat.S_ISDIR(status.st_mode), errno.EPERM)


def of_altering(path: bytes, *, follow: bool, owner: int = -1, to_now: bool = False) -> None:
    """A mode, an owner or a date."""
    status = os.stat(path, follow_symlinks=follow)
    real = os.path.realpath(path) if follow else _beside(path)
    _refuse(_is_read_only(_folder_of(real) if stat.S_ISLNK(status.st_mode) else path), errno.EROFS)
    _copying_up(real)
    _refuse(owner not in (-1, status.st_uid) and not _capabilities() & _CAP_CHOWN, errno.EPERM)
    is_allowed = status.st_uid == os.geteuid() or _capabilities() & _CAP_FOWNER
    _refuse(not is_allowed and not (to_now and os.access(path, os.W_OK)), errno.EPERM)


def of_connecting_to_a_file(path: bytes) -> None:
    status = os.stat(path)
    # A read-only mount does not stop a connection.
    own_bit = stat.S_IWUSR if status.st_uid == os.geteuid() else stat.S_IWOTH
    _refuse(not (os.access(path, os.W_OK) or status.st_mode & own_bit), errno.EACCES)
    _refuse(not stat.S_ISSOCK(status.st_mode), errno.ECONNREFUSED)


def of_connecting(family: int, host: str, port: int, *, over_tcp: bool) -> None:
    """Beyond the loopback it knows only whether there is a route."""
    if not (host.startswith(("127.", "::ffff:127.")) or host in ("::1", "0.0.0.0", "::")):
        # Connecting a datagram socket sends nothing.
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((host, port or 9))
    elif over_tcp and time.monotonic() > _listening.get((host, port), 0):
        wanted = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host).replace("::ffff:", "")
        _refuse(_listened_at(port).isdisjoint((wanted, "0.0.0.0", "::")), errno.ECONNREFUSED)
        # The table takes a millisecond to read.
        _listening[host, port] = time.monotonic() + 1


def may(path: bytes, mode: int) -> None:
    if not os.access(path, mode) and libc.access(path, mode):
        raise failure()


def _refuse(condition: object, number: int) -> None:
    if condition:
        raise OSError(number, "")


def _beside(path: bytes) -> bytes:
    """The real path of a name, which is not followed."""
    _refuse(not path, errno.ENOENT)
    folder, _, name = path.rstrip(b"/").rpartition(b"/")
    descriptor = os.open(folder or b"/", os.O_PATH | os.O_DIRECTORY)
    try:
        return os.readlink(b"%d" % descriptor, dir_fd=_descriptors()).rstrip(b"/") + b"/" + name
    finally:
        os.close(descriptor)


def _folder_of(real: bytes) -> bytes:
    return real.rpartition(b"/")[0] or b"/"


@lru_cache(maxsize=1)
def _descriptors() -> int:
    return os.open("/proc/self/fd", os.O_PATH)


def _kind(path: bytes) -> int:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except FileNotFoundError:
        return 0


def _changing_the_folder(real: bytes) -> None:
    folder = _folder_of(real)
    _copying_up(folder)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OSError(errno.EROFS if _is_read_only(folder) else errno.EACCES, "")


def _copying_up(real: bytes) -> None:
    """An overlay in a user namespace cannot copy what has an owner or a group with no name there."""
    if _is_in_a_user_namespace() and _mounts().get(mount := _mount_of(real)) == b"overlay":
        while real != mount:
            status = os.lstat(real)
            _refuse(
                _NO_NAME in {status.st_uid, status.st_gid} - {os.geteuid(), os.getegid()}, errno.EOVERFLOW
            )
            real = _folder_of(real)


def _is_read_only(path: bytes) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def _has_entries(folder: bytes) -> bool:
    with suppress(PermissionError), os.scandir(folder) as entries:
        return any(entries)
    return False


def _mount_of(real: bytes) -> bytes:
    mounts = _mounts()
    while real and real not in mounts:
        real = real.rpartition(b"/")[0]
    return real or b"/"


@lru_cache(maxsize=1)
def _mounts() -> dict[bytes, bytes]:
    """The kind of file system at each mount point. A sandbox's commands cannot mount."""
    rows = [line.split(b" ") for line in read(b"/proc/self/mountinfo").splitlines()]
    return {
        re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row[4]): row[row.index(b"-", 6) + 1]
        for row in rows
    }


@lru_cache(maxsize=1)
def _is_in_a_user_namespace() -> bool:
    return read(b"/proc/self/uid_map").split()[2:] not in ([], [b"4294967295"])


@lru_cache(maxsize=1)
def _capabilities() -> int:
    return int(read(b"/proc/self/status").partition(b"CapEff:")[2].split()[0], 16)


def _listened_at(port: int) -> set[str]:
    rows = _LISTENER.findall(read(b"/proc/net/tcp") + read(b"/proc/net/tcp6"))
    # The table has each four bytes in the processor's order.
    words = (re.findall(b"........", address) for address, at in rows if int(at, 16) == port)
    packed = (b"".join(int(word, 16).to_bytes(4, "little") for word in each) for each in words)
    hosts = (socket.inet_ntop(socket.AF_INET6 if each[4:] else socket.AF_INET, each) for each in packed)
    return {host.replace("::ffff:", "") for host in hosts}


def read(path: bytes) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
