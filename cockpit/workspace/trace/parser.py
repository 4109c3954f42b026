"""Turns a tracer's stream into accesses, following each process's folder and program.

The stream comes from inside the sandbox, so no line may raise, and memory is bounded whatever arrives.
It goes on after the command has ended, for as long as a process of the command lives.
"""

import re
from dataclasses import dataclass, replace

from cockpit.protocol.values import SandboxInfo, Trace
from cockpit.workspace.trace.accesses import AccessLog, TracedProcess
from cockpit.workspace.trace.syscalls import Syscall, parse_call
from cockpit.workspace.trace.writes import WriteLog

_LINE = re.compile(r"(\d{1,10}) +(.*)")
_UNFINISHED = re.compile(r" <(?:unfinished|pid changed to (\d{1,10})) \.\.\.>\Z")
_CALL = re.compile(r"\w+\(")
_FORKS = ("clone", "fork", "vfork")
_MAX_LINE = 1 << 17
_MAX_HELD = 2000
_MAX_TASKS = 20_000


@dataclass
class _Task:
    """A process or one of its threads."""

    process: TracedProcess
    begun: str = ""
    """The first half of a call that another task's line interrupted."""


class TraceParser:
    def __init__(self, cwd: str, info: SandboxInfo) -> None:
        self.writes = WriteLog(info)
        self._log = AccessLog(info)
        self._cwd = cwd
        self._rest = b""
        self._tasks: dict[int, _Task] = {}
        self._forking: set[int] = set()
        self._held: dict[int, list[str]] = {}
        """Lines of children that spoke before the fork returned, which is what says whose they are."""
        self._held_count = 0
        self._first: int | None = None
        self._ended = False
        self._damaged = False
        self._outlived = False

    def feed(self, data: bytes) -> None:
        """`b""` says that the tracer has ended."""
        lines, _, self._rest = (self._rest + data).rpartition(b"\n")
        if len(self._rest) > _MAX_LINE:
            self._rest, self._damaged = b"", True
        for line in lines.decode("latin-1").split("\n"):
            if match := _LINE.match(line):
                self._route(int(match[1]), match[2])
        self.writes.complete &= not self._damaged
        self.writes.live = bool(data) and (bool(self._tasks) or not self._ended)

    def finish(self) -> Trace:
        """For when the command has ended."""
        self._release_all()
        # Calls that never returned, such as a connection that hung, were still attempts.
        for task in list(self._tasks.values()):
            if task.begun and (call := parse_call(f"{task.begun}) = ?")):
                self._add(task.process, call)
        self._outlived |= self._ended and bool(self._tasks)
        if not self._ended:
            self.writes.complete = self.writes.live = False
        return self.so_far()

    @property
    def accesses(self) -> int:
        return len(self._log)

    def so_far(self) -> Trace:
        complete = self._ended and not self._damaged and not self._log.overflowed
        return Trace(self._log.accesses(), complete, self._outlived)

    def _add(self, process: TracedProcess, call: Syscall) -> None:
        self.writes.add(process, call)
        self._log.add(process, call)

    def _route(self, pid: int, text: str) -> None:
        if self._first is None:
            self._first = pid
        if pid in self._tasks:
            self._read(pid, text)
        elif self._forking and self._held_count < _MAX_HELD:
            self._held.setdefault(pid, []).append(text)
            self._held_count += 1
        else:
            self._adopt(pid, TracedProcess(self._cwd))
            self._route_known(pid, text)
        if self._held_count and not self._forking:
            self._release_all()

    def _route_known(self, pid: int, text: str) -> None:
        self._tasks.setdefault(pid, _Task(TracedProcess(self._cwd)))
        self._read(pid, text)

    def _adopt(self, pid: int, process: TracedProcess) -> None:
        if len(self._tasks) >= _MAX_TASKS:
            del self._tasks[next(other for other in self._tasks if other != self._first)]
        self._tasks[pid] = _Task(process)
        self._log.started(pid)
        lines = self._held.pop(pid, [])
        self._held_count -= len(lines)
        for text in lines:
            self._route_known(pid, text)

    def _release_all(self) -> None:
        while self._held:
            self._adopt(next(iter(self._held)), TracedProcess(self._cwd))

    def _read(self, pid: int, text: str) -> None:
        task = self._tasks[pid]
        if text.startswith(("+++ exited", "+++ killed")):
            # A preview's processes are killed with it, and would have lived on in a real run.
            self._outlived |= self._ended and text.startswith("+++ killed by SIGKILL")
            self._ended |= pid == self._first
            self._forking.discard(pid)
            del self._tasks[pid]
            return
        if text.startswith("<... "):
            text, task.begun = task.begun + text.partition(" resumed>")[2], ""
            self._forking.discard(pid)
        elif text.endswith("...>") and (cut := _UNFINISHED.search(text)):
            # A thread that calls execve goes on under its process's id.
            heir = self._tasks.get(int(cut[1]), task) if cut[1] else task
            heir.begun = text[: cut.start()]
            if heir is not task:
                del self._tasks[pid]
            if text.startswith(_FORKS):
                self._forking.add(pid)
            return
        if not (call := parse_call(text)):
            self._damaged |= _CALL.match(text) is not None
            return
        if not call.name.startswith(_FORKS):
            self._add(task.process, call)
        elif call.result.isdecimal() and len(call.result) <= 10:
            shared = "CLONE_FS" in call.arguments
            self._adopt(int(call.result), task.process if shared else replace(task.process))
