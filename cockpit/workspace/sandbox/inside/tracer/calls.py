"""Reads a call's arguments from its process, and writes it down with its outcome as strace would."""

from __future__ import annotations

import errno
import os
import re
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from . import outcomes

_AT_FDCWD, _NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW = -100, 0x100, 0x200, 0x400
_LONGEST_PATH, _SHOWN_BYTES, _SHOWN_WORDS = 4096, 96, 96
_SA_RESTART = 0x10000000
_RENAME_SECONDS = 1.0
_IN_QUOTES, _IN_BRACKETS = re.compile(rb'[^ -~]|["\\]'), re.compile(rb'[^ -~]|["\\<>]')
_OF_THE_CALLER = re.compile(rb"/proc/(?:thread-)?self(?=/|\Z)|/dev/(fd(?=/|\Z)|std(?:in|out|err)\Z)")
_STREAMS = {b"fd": b"/fd", b"stdin": b"/fd/0", b"stdout": b"/fd/1", b"stderr": b"/fd/2", None: b""}
_NAMES_A_HOST = re.compile(rb"....\x00\x01\x00{4}|CONNECT |[A-Z]+ http://", re.DOTALL)
_FLAGS = ("O_WRONLY", "O_RDWR", "O_CREAT", "O_EXCL", "O_TRUNC", "O_DIRECTORY", "O_PATH", "O_TMPFILE")
_MOST_MEMORIES = 32
_memories: dict[int, int] = {}
"""Descriptors by process. Older Docker engines forbid `process_vm_readv`."""


class Unreadable(Exception):
    """The process has shut its memory to others."""


class _Pointless(Exception):
    """The call names nothing, or its process has gone."""


class Call:
    """One that waits for the listener's answer."""

    __slots__ = ("arguments", "name", "process", "settle", "thread")

    def __init__(self, process: int, thread: int, name: str, arguments: tuple[int, ...]) -> None:
        self.process, self.thread, self.name, self.arguments = process, thread, name, arguments
        self.settle: Callable[[], bytes] | None = None
        """For an outcome that shows only once the call has run. It gives the line anew."""

    def line(self) -> bytes:
        """Empty if it tells nothing."""
        try:
            return CALLS[self.name](self)
        except _Pointless:
            return b""
        finally:
            if self.name.startswith("execve"):
                forget(self.process)

    def memory(self, address: int, size: int) -> bytes:
        try:
            # It reads as empty once the process runs another program.
            if self.process in _memories and (data := os.pread(_memories[self.process], size, address)):
                return data
            forget(self.process)
            if len(_memories) >= _MOST_MEMORIES:
                forget(next(iter(_memories)))
            _memories[self.process] = os.open(b"/proc/%d/mem" % self.thread, os.O_RDWR)
            return os.pread(_memories[self.process], size, address)
        except OverflowError:
            raise _Pointless from None
        except OSError as error:
            is_pointless = error.errno in (errno.EIO, errno.ENOENT, errno.ESRCH)
            raise _Pointless if is_pointless else Unreadable from None

    def fields(self, address: int, layout: str) -> tuple[int, ...]:
        size = struct.calcsize(layout)
        return struct.unpack(layout, self.memory(address, size).ljust(size, b"\0"))

    def text(self, address: int) -> bytes:
        text, ended, _ = self.memory(address, 256).partition(b"\0")
        return text if ended else self.memory(address, _LONGEST_PATH).partition(b"\0")[0]

    def number(self, at: int) -> int:
        return (self.arguments[at] + 2**31) % 2**32 - 2**31

    def place(self, folder_at: int | None, path_at: int | None) -> tuple[bytes, bytes]:
        """As the line shows it, and as the tracer reaches it."""
        path = self.text(address) if path_at is not None and (address := self.arguments[path_at]) else b""
        return self.located(path, _AT_FDCWD if folder_at is None else self.number(folder_at))

    def located(self, path: bytes, folder: int = _AT_FDCWD) -> tuple[bytes, bytes]:
        if path[:1] == b"/":
            if own := _OF_THE_CALLER.match(path):
                return _quoted(path), b"/proc/%d%b%b" % (self.thread, _STREAMS[own[1]], path[own.end() :])
            return _quoted(path), path
        if folder == _AT_FDCWD:
            if not path:
                raise _Pointless
            name, link = b"AT_FDCWD", b"/proc/%d/cwd" % self.thread
        else:
            name, link = b"%d" % folder, b"/proc/%d/fd/%d" % (self.thread, folder)
        try:
            real = os.readlink(link)
            name += b"<%b>" % _IN_BRACKETS.sub(_escaped, real)
            # The way through /proc always leads there, but takes twice as long.
            is_plain = real[:1] == b"/" and len(real) + len(path) < _LONGEST_PATH and real[-1:] != b")"
            link = real if path and is_plain else link
        except FileNotFoundError:
            raise _Pointless from None
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise Unreadable from None
        return (b"%b, %b" % (name, _quoted(path)), b"%b/%b" % (link, path)) if path else (name, link)

    def written(
        self, operands: bytes, foresee: Callable[..., object], *values: object, **how: object
    ) -> bytes:
        try:
            real = foresee(*values, **how)
        except OSError as error:
            return self.failed(operands, error.errno)
        if foresee is outcomes.of_opening and isinstance(real, bytes):
            return b"%b(%b) = 3<%b>" % (self.name.encode(), operands, _IN_BRACKETS.sub(_escaped, real))
        return b"%b(%b) = 0" % (self.name.encode(), operands)

    def failed(self, operands: bytes, number: int | None) -> bytes:
        error = errno.errorcode.get(number or 0, "EINVAL")
        return b"%b(%b) = -1 %b" % (self.name.encode(), operands, error.encode())


def forget(process: int) -> None:
    if process in _memories:
        os.close(_memories.pop(process))


def _escaped(byte: re.Match[bytes]) -> bytes:
    return b"\\" + byte[0] if byte[0] in b'"\\' else b"\\%03o" % byte[0][0]


def _quoted(text: bytes) -> bytes:
    return b'"%b"' % _IN_QUOTES.sub(_escaped, text)


@lru_cache(maxsize=256)
def _flag_names(flags: int) -> bytes:
    names = [name for name in _FLAGS if flags & getattr(os, name) == getattr(os, name)]
    return "|".join(names or ["O_RDONLY"]).encode()


def _open(folder: int | None, path: int, call: Call) -> bytes:
    shown, reached = call.place(folder, path)
    flags = call.arguments[path + 1] & 0xFFFFFFF
    if call.name == "openat2":
        flags = call.fields(call.arguments[2], "Q")[0] & 0xFFFFFFF
    elif call.name == "creat":
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    return call.written(b"%b, %b" % (shown, _flag_names(flags)), outcomes.of_opening, reached, flags)


def _execute(folder: int | None, path: int, call: Call) -> bytes:
    shown, reached = call.place(folder, path)
    if call.name == "execve" and shown.startswith(b"AT_FDCWD<"):
        # With no descriptor in this call, the parser would have to guess the folder.
        start, _, name = shown[9:].partition(b'>, "')
        shown = b'"%b/%b' % (start, name)
    words = []
    with suppress(_Pointless):
        for address in call.fields(call.arguments[path + 1], f"{_SHOWN_WORDS}Q"):
            words.append(_quoted(call.text(address)[:_SHOWN_BYTES]))
    return call.written(b"%b, [%b]" % (shown, b", ".join(words)), outcomes.of_running, reached)


def _simple(foresee: Callable[[bytes], object], folder: int | None, path: int | None, call: Call) -> bytes:
    shown, reached = call.place(folder, path)
    return call.written(shown, foresee, reached)


def _has(call: Call, flags: int | None, flag: int) -> bool:
    return flags is not None and bool(call.arguments[flags] & flag)


def _remove(folder: int | None, path: int, flags: int | None, call: Call) -> bytes:
    shown, reached = call.place(folder, path)
    is_folder = call.name == "rmdir" or _has(call, flags, _REMOVE_FOLDER)
    return call.written(shown, outcomes.of_removing, reached, folder=is_folder)


def _both_places(call: Call) -> tuple[bytes, bytes, bytes]:
    has_folders = call.name not in ("rename", "link")
    old, new = (
        (call.place(0, 1), call.place(2, 3)) if has_folders else (call.place(None, 0), call.place(None, 1))
    )
    return b"%b, %b" % (old[0], new[0]), old[1], new[1]


def _rename(call: Call) -> bytes:
    shown, old, new = _both_places(call)
    flags = call.arguments[4] if call.name == "renameat2" else 0
    shown += b", RENAME_EXCHANGE" if flags & 2 else b""
    done = call.written(shown, bool)
    try:
        if outcomes.of_renaming(old, new, flags):
            moved = partial(_has_moved, call.thread, old, os.lstat(old).st_ino, _state(call.thread))
            call.settle = lambda: done if moved() else call.failed(shown, errno.EXDEV)
    except OSError as error:
        return call.failed(shown, error.errno)
    return done


def _state(thread: int) -> bytes:
    """The call that it sleeps in, with its arguments, or `running`."""
    return outcomes.read(b"/proc/%d/syscall" % thread)


def _has_moved(thread: int, path: bytes, inode: int, in_the_call: bytes) -> bool:
    deadline = time.monotonic() + _RENAME_SECONDS
    while True:
        is_over = _state(thread) not in (in_the_call, b"running\n") or time.monotonic() > deadline
        try:
            if os.lstat(path).st_ino != inode:
                return True
        except OSError:
            return True
        if is_over:
            return False
        time.sleep(0.0002)


def _link(call: Call) -> bytes:
    shown, old, new = _both_places(call)
    follow = call.name == "linkat" and bool(call.arguments[4] & _FOLLOW)
    return call.written(shown, outcomes.of_linking, old, new, follow=follow)


def _symlink(folder: int | None, path: int, call: Call) -> bytes:
    shown, reached = call.place(folder, path)
    return call.written(
        b"%b, %b" % (_quoted(call.text(call.arguments[0])), shown), outcomes.of_making, reached
    )


def _alter(folder: int | None, path: int | None, flags: int | None, call: Call) -> bytes:
    shown, reached = call.place(folder, path)
    follow = call.name != "lchown" and not (_has(call, flags, _NO_FOLLOW) and shown.endswith(b'"'))
    owner = call.number(path + 1) if "chown" in call.name and path is not None else -1
    to_now = call.name == "utimensat" and not call.arguments[2]
    return call.written(shown, outcomes.of_altering, reached, follow=follow, owner=owner, to_now=to_now)


def _probe(folder: int | None, path: int, flags: int | None, call: Call) -> bytes:
    if not call.text(call.arguments[path]):
        return b""
    shown, reached = call.place(folder, path)
    if "access" in call.name:
        return call.written(shown, outcomes.may, reached, call.arguments[path + 1] & 7)
    return call.written(
        shown, os.lstat if call.name == "lstat" or _has(call, flags, _NO_FOLLOW) else os.stat, reached
    )


def _kill(call: Call) -> bytes:
    return call.written(b"%d, %d" % (call.number(0), call.number(1)), os.kill, call.number(0), 0)


def _address(call: Call, address: int, size: int) -> tuple[bytes, Callable[[], object]]:
    """As the line shows it, and what foresees the outcome."""
    data = call.memory(address, min(size & 0xFFFF, 128)).ljust(2, b"\0") if address else b"\0\0"
    family, port = struct.unpack_from("H", data)[0], int.from_bytes(data[2:4], "big")
    if family == socket.AF_UNIX and data[2:3] == b"\0":
        return b"{sun_path=@%b}" % _quoted(data[3:]), bool
    if family == socket.AF_UNIX and (path := data[2:].partition(b"\0")[0]):
        foresee = outcomes.of_making if call.name == "bind" else outcomes.of_connecting_to_a_file
        folder = call.located(path)[0].rpartition(b'"')[0].rpartition(b', "')[0] if path[:1] != b"/" else b""
        return b"%b{sun_path=%b}" % (folder, _quoted(path)), partial(foresee, call.located(path)[1])
    if family == socket.AF_INET and len(data) >= 8:
        host, form = socket.inet_ntop(family, data[4:8]), b'{sin_port=htons(%d), sin_addr=inet_addr("%b")}'
    elif family == socket.AF_INET6 and len(data) >= 24:
        host, form = socket.inet_ntop(family, data[8:24]), b'{sin6_port=htons(%d), inet_pton(AF_INET6, "%b")}'
    else:
        return b"", bool
    over_tcp = False
    with suppress(OSError):
        link = b"/proc/%d/fd/%d" % (call.thread, call.number(0))
        over_tcp = os.getxattr(link, "system.sockprotoname").startswith(b"TCP")
    connecting = partial(outcomes.of_connecting, family, host, port, over_tcp=over_tcp)
    return form % (port, host.encode()), bool if call.name == "bind" else connecting


def _connect(call: Call) -> bytes:
    shown, foresee = _address(call, call.arguments[1], call.arguments[2])
    return shown and call.written(shown, foresee)


def _send(call: Call) -> bytes:
    """Only what has an address, or may be a lookup or a request to a proxy."""
    if call.name == "sendto":
        _, start, size, _, address, address_size = call.arguments
    else:
        address, address_size, pieces, count = call.fields(call.arguments[1], "QIQQ")
        start, size = call.fields(pieces, "QQ") if count else (0, 0)
    shown, foresee = _address(call, address, address_size)
    payload = call.memory(start, min(size, _SHOWN_BYTES)) if size else b""
    if not (shown or _NAMES_A_HOST.match(payload)):
        return b""
    return call.written(b"%b, %b" % (shown, _quoted(payload)), foresee)


def _make_restartable(call: Call) -> bytes:
    """A signal can take a call back before the listener has it. Unless its handler says to restart calls, a
    `cd` or a `mkdir` then fails. Children's ends are the one signal that is common enough for that to happen.
    """
    if address := call.arguments[1]:
        handler, flags = call.fields(address, "QQ")
        if handler > 1 and not flags & _SA_RESTART:
            os.pwrite(_memories[call.process], struct.pack("Q", flags | _SA_RESTART), address + 8)
    return b""


def _truncating(path: bytes) -> None:
    outcomes.of_opening(path, os.O_WRONLY)


# The numbers are those of the arguments that hold a folder's descriptor, a path and flags.
TRACED: dict[str, Callable[[Call], bytes]] = {
    "open": partial(_open, None, 0),
    "creat": partial(_open, None, 0),
    "openat": partial(_open, 0, 1),
    "openat2": partial(_open, 0, 1),
    "execve": partial(_execute, None, 0),
    "execveat": partial(_execute, 0, 1),
    "chdir": partial(_simple, outcomes.of_entering, None, 0),
    "fchdir": partial(_simple, outcomes.of_entering, 0, None),
    "truncate": partial(_simple, _truncating, None, 0),
    **dict.fromkeys(("mkdir", "mknod"), partial(_simple, outcomes.of_making, None, 0)),
    **dict.fromkeys(("mkdirat", "mknodat"), partial(_simple, outcomes.of_making, 0, 1)),
    **dict.fromkeys(("rmdir", "unlink"), partial(_remove, None, 0, None)),
    "unlinkat": partial(_remove, 0, 1, 2),
    **dict.fromkeys(("rename", "renameat", "renameat2"), _rename),
    **dict.fromkeys(("link", "linkat"), _link),
    "symlink": partial(_symlink, None, 1),
    "symlinkat": partial(_symlink, 1, 2),
    **dict.fromkeys(("chmod", "chown", "lchown"), partial(_alter, None, 0, None)),
    "fchmod": partial(_alter, 0, None, None),
    "fchmodat": partial(_alter, 0, 1, None),
    **dict.fromkeys(("fchmodat2", "utimensat"), partial(_alter, 0, 1, 3)),
    "fchownat": partial(_alter, 0, 1, 4),
    **dict.fromkeys(("connect", "bind"), _connect),
    "listen": lambda _: b"listen() = 0",
    **dict.fromkeys(("sendto", "sendmsg", "sendmmsg"), _send),
    "kill": _kill,
    "rt_sigaction": _make_restartable,
}
PROBES: dict[str, Callable[[Call], bytes]] = {
    **dict.fromkeys(("stat", "lstat", "access"), partial(_probe, None, 0, None)),
    **dict.fromkeys(("faccessat", "faccessat2"), partial(_probe, 0, 1, None)),
    "newfstatat": partial(_probe, 0, 1, 3),
    "statx": partial(_probe, 0, 1, 2),
}
CALLS = {**TRACED, **PROBES}
