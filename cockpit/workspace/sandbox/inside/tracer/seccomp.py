"""Seccomp filters: one that refuses calls, and one that has a listener told of them."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import struct

libc = ctypes.CDLL(None, use_errno=True)

# The numbers on x86-64, on arm64 and on i386; -1 where there is no such call.
NUMBERS = {
    "seccomp": (317, 277), "pidfd_open": (434, 434), "rt_sigaction": (13, 134),
    "execve": (59, 221), "execveat": (322, 281), "chdir": (80, 49), "fchdir": (81, 50), "kill": (62, 129),
    "open": (2, -1), "openat": (257, 56), "openat2": (437, 437), "creat": (85, -1), "truncate": (76, 45),
    "mkdir": (83, -1), "mkdirat": (258, 34), "mknod": (133, -1), "mknodat": (259, 33),
    "rmdir": (84, -1), "unlink": (87, -1), "unlinkat": (263, 35),
    "rename": (82, -1), "renameat": (264, 38), "renameat2": (316, 276),
    "link": (86, -1), "linkat": (265, 37), "symlink": (88, -1), "symlinkat": (266, 36),
    "chmod": (90, -1), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, -1), "lchown": (94, -1), "fchownat": (260, 54), "utimensat": (280, 88),
    "connect": (42, 203), "bind": (49, 200), "listen": (50, 201),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "stat": (4, -1), "lstat": (6, -1), "newfstatat": (262, 79), "statx": (332, 291),
    "access": (21, -1), "faccessat": (269, 48), "faccessat2": (439, 439),
}  # fmt: skip
REFUSED = {
    "add_key": (248, 217, 286), "request_key": (249, 218, 287), "keyctl": (250, 219, 288),
    "bpf": (321, 280, 357), "perf_event_open": (298, 241, 336), "userfaultfd": (323, 282, 374),
    "io_uring_setup": (425, 425, 425), "open_by_handle_at": (304, 265, 342), "syslog": (103, 116, 103),
    "kexec_load": (246, 104, 283), "kexec_file_load": (320, 294, -1), "reboot": (169, 142, 88),
    "init_module": (175, 105, 128), "finit_module": (313, 273, 350), "delete_module": (176, 106, 129),
    "mount": (165, 40, 21), "umount2": (166, 39, 52), "pivot_root": (155, 41, 217), "setns": (308, 268, 346),
    "open_tree": (428, 428, 428), "move_mount": (429, 429, 429), "fsopen": (430, 430, 430),
    "swapon": (167, 224, 87), "swapoff": (168, 225, 115), "acct": (163, 89, 51), "quotactl": (179, 60, 131),
    "iopl": (172, -1, 110), "ioperm": (173, -1, 101), "uselib": (134, -1, 86),
}  # fmt: skip
"""What no build needs, and what has often been a way into the kernel. io_uring would also pass the trace."""

_X86_64, _ARM64, _I386 = 0xC000003E, 0xC00000B7, 0x40000003
_MACHINES = {"x86_64": (_X86_64, 0), "aarch64": (_ARM64, 1)} if struct.calcsize("P") == 8 else {}
ARCH, _COLUMN = _MACHINES.get(os.uname().machine, (0, 0))
"""0 on a processor whose calls are not listed."""
_X32 = 0x40000000
_STARTS_OF_32_BITS = (45, 1, 248, 252)
"""`brk` and the exits, by which a 32-bit program on either processor shows itself."""

_LOAD, _EQUALS, _AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NEW_LISTENER, _SPEC_ALLOW, _KILLABLE_ONCE_RECEIVED = 8, 4, 32
_SET_NO_NEW_PRIVS = 38


def number_of(name: str) -> int:
    return NUMBERS[name][_COLUMN]


def syscall(name: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number_of(name), *arguments))
    if (result := int(libc.syscall(*words))) < 0:
        raise failure()
    return result


def failure() -> OSError:
    return OSError(number := ctypes.get_errno(), os.strerror(number))


def prctl(option: int, value: int | bytes) -> int:
    argument = value if isinstance(value, bytes) else ctypes.c_ulong(value)
    return int(libc.prctl(option, argument, *[ctypes.c_ulong(0)] * 3))


def refuse_needless_calls() -> None:
    if ARCH:
        refuse, absent = _FAIL | errno.EPERM, _FAIL | errno.ENOSYS
        own = _matching([row[_COLUMN] for row in REFUSED.values()], refuse, x32=absent)
        of_i386 = _matching([row[2] for row in REFUSED.values()], refuse, x32=absent)
        _install([*_on(ARCH, own), *_on(_I386, of_i386), _step(_RETURN, absent)], 0)


def listen_for(names: list[str]) -> int:
    """For the calling thread and all that it starts. Returns the listener."""
    own = _matching([number_of(name) for name in names], _NOTIFY, x32=_NOTIFY)
    # Of all the signals' handlers, only that of SIGCHLD is of interest.
    is_another = [_step(_LOAD, 16), _step(_EQUALS, signal.SIGCHLD, 1), _step(_RETURN, _ALLOW)]
    own = [_step(_LOAD, 0), _step(_EQUALS, number_of("rt_sigaction"), 0, len(is_another)), *is_another, *own]
    steps = [*_on(ARCH, own), *_matching(list(_STARTS_OF_32_BITS), _NOTIFY, x32=_ALLOW)]
    try:
        return _install(steps, _NEW_LISTENER | _KILLABLE_ONCE_RECEIVED)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return _install(steps, _NEW_LISTENER)


def _step(code: int, value: int, if_so: int = 0, if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_so, if_not, value)


def _on(arch: int, steps: list[bytes]) -> list[bytes]:
    return [_step(_LOAD, 4), _step(_EQUALS, arch, 0, len(steps)), *steps]


def _matching(numbers: list[int], action: int, *, x32: int) -> list[bytes]:
    numbers = [number for number in numbers if number >= 0]
    tests = [_step(_EQUALS, number, len(numbers) - at) for at, number in enumerate(numbers)]
    first = [_step(_LOAD, 0), _step(_AT_LEAST, _X32, 0, 1), _step(_RETURN, x32)]
    return [*first, *tests, _step(_RETURN, _ALLOW), _step(_RETURN, action)]


def _install(steps: list[bytes], flags: int) -> int:
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    # Before Linux 5.16 a filter would also switch on a mitigation that slows programs down.
    flags |= _SPEC_ALLOW
    try:
        return syscall("seccomp", 1, flags, program)
    except PermissionError:
        # Only now, because with it `sudo` on the host would stop working for root.
        prctl(_SET_NO_NEW_PRIVS, 1)
        return syscall("seccomp", 1, flags, program)
