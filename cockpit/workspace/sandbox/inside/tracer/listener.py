"""Starts a program under a seccomp filter, and writes a line to stderr for each call that it is told of.

It lives as long as any process of the program: without a listener, their calls would fail.
"""

from __future__ import annotations

import _thread
import ctypes
import fcntl
import os
import resource
import select
import signal
import struct
import time
from contextlib import suppress

from . import calls, seccomp
from .outcomes import read

NAME = "cockpit-trace"
WITH_PROBES = "--probes"
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _ON_THE_CALLERS_CORE = 1
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_SET_DUMPABLE, _SET_NAME, _SET_SUBREAPER = 4, 15, 36
_IGNORED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGPIPE)
_DELAY_SECONDS = 0.015
"""A line is made before its call has run, and must not be read before that. So it waits this long."""
_holding_the_lock = ctypes.PyDLL(None, use_errno=True)
_MOST_THREADS = 20_000
_UNREAD = b"unreadable("
"""A call that the parser cannot read, so that it calls the trace cut short."""


def run(arguments: list[str], variables: dict[str, str] | None = None) -> None:
    """Never returns."""
    probes = arguments[0] == WITH_PROBES
    names = list(calls.CALLS if probes else calls.TRACED)
    try:
        if not seccomp.ARCH:
            raise OSError(0, "it does not know this processor's calls")
        _keep_apart()
        listener, first = _start(
            names, arguments[probes:], dict(os.environ) if variables is None else variables
        )
        os.closerange(0, 2)
        # It holds a descriptor for each process.
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (most := resource.getrlimit(resource.RLIMIT_NOFILE)[1], most)
        )
        _Tracer(listener, first, names).serve()
    except OSError as error:
        os.write(2, f"{NAME}: {error.strerror}\n".encode())
        os._exit(1)
    os._exit(0)


def _keep_apart() -> None:
    """From the commands' reach through /proc, and from a `pkill -f python`."""
    seccomp.prctl(_SET_DUMPABLE, 0)
    seccomp.prctl(_SET_NAME, NAME.encode())
    # Reading a process's memory may be allowed only to its ancestors, so orphans must come here.
    seccomp.prctl(_SET_SUBREAPER, 1)
    start, end = map(int, read(b"/proc/self/stat").rpartition(b") ")[2].split()[45:47])
    ctypes.memmove(start, NAME.encode().ljust(end - start, b"\0"), max(end - start - 1, 0))
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)


def _start(names: list[str], argv: list[str], variables: dict[str, str]) -> tuple[int, int]:
    """A filter holds for one thread, so another takes it on and forks. This one keeps the listener."""
    started: list[tuple[int, int] | OSError] = []
    done, never = _thread.allocate_lock(), _thread.allocate_lock()

    def fork() -> None:
        try:
            listener = seccomp.listen_for(names)
            if not (child := _fork()):
                _become(listener, argv, variables)
            started.append((listener, child))
        except OSError as error:
            started.append(OSError(error.errno, f"seccomp: {error.strerror}"))
        finally:
            done.release()
        # A thread's end may load a library, with a lock that the listener needs too.
        never.acquire()

    done.acquire()
    never.acquire()
    _thread.start_new_thread(fork, ())
    done.acquire()
    if isinstance(started[0], OSError):
        raise started[0]
    return started[0]


def _fork() -> int:
    """From Python 3.12, `os.fork` opens a file in the parent, and would wait for the listener for ever."""
    python, fork = ctypes.pythonapi, _holding_the_lock.fork
    python.PyOS_BeforeFork()
    child = int(fork())
    error = seccomp.failure()
    python.PyOS_AfterFork_Parent() if child else python.PyOS_AfterFork_Child()
    if child < 0:
        raise error
    return child


def _become(listener: int, argv: list[str], variables: dict[str, str]) -> None:
    try:
        os.close(listener)
        seccomp.prctl(_SET_DUMPABLE, 1)
        for number in (*_IGNORED, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(argv[0], argv, variables)
    finally:
        os._exit(127)


class _Tracer:
    def __init__(self, listener: int, first: int, names: list[str]) -> None:
        self._listener, self._first = listener, first
        self._names = {seccomp.number_of(name): name for name in names}
        self._processes: dict[int, int] = {}
        """The living ones that the lines have named, by a descriptor that tells of their end."""
        self._process_of: dict[int, int] = {}
        """By thread."""
        self._poll = select.poll()
        self._poll.register(listener, select.POLLIN)
        self._older: list[bytes] = []
        self._newer: list[bytes] = []
        self._due = 0.0
        self._works = False
        self._watch(first)
        with suppress(OSError):
            fcntl.ioctl(listener, _SET_FLAGS, _ON_THE_CALLERS_CORE)

    def serve(self) -> None:
        while self._processes:
            ready = self._poll.poll(_DELAY_SECONDS * 1000 if self._older or self._newer else None)
            # Ends come first: the parent's next call may be what closes the trace.
            for descriptor, _ in ready:
                if descriptor != self._listener:
                    self._ended(descriptor)
            if (self._listener, select.POLLIN) in ready:
                self._hear()
            if (now := time.monotonic()) >= self._due:
                self._due = now + _DELAY_SECONDS
                self._write(self._older)
                self._older, self._newer = self._newer, []
        self._flush()

    def _hear(self) -> None:
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(self._listener, _RECEIVE, notice)
        except FileNotFoundError:
            return  # A signal has taken the call back.
        id, thread, _, number, arch, _ = (fields := _NOTICE.unpack(notice))[:6]
        name = self._names.get(number) if arch == seccomp.ARCH else None
        process = self._process_of.get(thread) or self._meet(thread)
        call = calls.Call(process, thread, name or "", fields[6:])
        try:
            line = call.line() if name else _UNREAD
        except Exception:
            if not self._works:
                os.kill(self._first, signal.SIGKILL)
                raise OSError(0, "it may not read its own children's memory") from None
            line = _UNREAD
        self._works = True
        if name == "kill" and (target := abs(call.number(0))) and target not in self._process_of:
            self._meet(target, only_if_ours=True)
        try:
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(id, 0, 0, _CONTINUE))
        except FileNotFoundError:
            return
        if line:
            self._newer.append(b"%d %b\n" % (process, call.settle() if call.settle else line))
        if process == self._first:
            self._flush()

    def _meet(self, thread: int, *, only_if_ours: bool = False) -> int:
        """Forks are not listened for, so a process is named when it first shows, after its forebears."""
        line: list[int] = []
        process = at = _field(thread, b"Tgid") or thread
        while at > 1 and at != os.getpid() and self._process_of.get(at) != at and len(line) < 1000:
            line.append(at)
            at = _field(at, b"PPid")
        parent = at if self._process_of.get(at) == at else 0
        if only_if_ours and not parent and at != os.getpid():
            return 0
        for child in reversed(line):
            self._introduce(parent, child)
            parent = child
        if len(self._process_of) > _MOST_THREADS + len(self._processes):
            self._process_of = {each: each for each in self._processes.values()}
        self._process_of[thread] = process
        return process

    def _introduce(self, parent: int, child: int) -> None:
        if self._watch(child) and parent:
            self._newer.append(b"%d clone() = %d\n" % (parent, child))

    def _watch(self, process: int) -> bool:
        try:
            descriptor = seccomp.syscall("pidfd_open", process, 0)
        except ProcessLookupError:
            return False
        except OSError:
            if not self._processes:
                raise
            self._newer.append(b"%d %b\n" % (process, _UNREAD))
            return False
        self._processes[descriptor] = self._process_of[process] = process
        self._poll.register(descriptor, select.POLLIN)
        return True

    def _ended(self, descriptor: int) -> None:
        process = self._processes.pop(descriptor)
        self._poll.unregister(descriptor)
        os.close(descriptor)
        calls.forget(process)
        self._process_of = {thread: of for thread, of in self._process_of.items() if of != process}
        was_killed = False
        with suppress(ChildProcessError):
            was_killed = os.waitpid(process, os.WNOHANG)[1] == signal.SIGKILL
        # Its children are the tracer's now, and one that has made no call yet is still alive.
        for orphan in _children():
            if orphan not in self._process_of:
                self._introduce(process if process != self._first else 0, orphan)
        end = b"killed by SIGKILL" if was_killed else b"exited"
        self._newer.append(b"%d +++ %b +++\n" % (process, end))

    def _flush(self) -> None:
        self._write(self._older + self._newer)
        self._older, self._newer = [], []

    def _write(self, lines: list[bytes]) -> None:
        # If nobody reads any more, the processes must still be answered.
        with suppress(BrokenPipeError, ConnectionError):
            data = memoryview(b"".join(lines))
            while data:
                data = data[os.write(2, data) :]


def _field(thread: int, name: bytes) -> int:
    value = read(b"/proc/%d/status" % thread).partition(b"\n%b:" % name)[2].split(maxsplit=1)
    return int(value[0]) if value else 0


def _children() -> list[int]:
    me = os.getpid()
    listings = [b"/proc/self/task/%b/children" % thread for thread in os.listdir(b"/proc/self/task")]
    if os.path.exists(listings[0]):
        return [int(child) for listing in listings for child in read(listing).split()]
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and _field(int(name), b"PPid") == me]
