"""The sandbox's processes, and which command each belongs to.

A command's shell carries a tag: a hard limit on file locks, which Linux no longer enforces. Children
inherit it through `setsid`, double forks and `env -i`, and cannot raise it.
"""

import os
import re
import resource
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cockpit.protocol.values import BackgroundJob, Sample

_TAG = re.compile(rb"Max file locks +\S+ +(\d+)")
RLIMIT_LOCKS = 10
_PAGE = resource.getpagesize()


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    tag: int | None
    command: str
    threads: int = 1
    ticks: int = 0
    """CPU time, with that of the children it has reaped."""
    memory: int = 0


def first_tag() -> int:
    """Random, so that cockpits on one machine do not share tags, and within any inherited limit."""
    try:
        inherited = resource.getrlimit(RLIMIT_LOCKS)[1]
    except (ValueError, OSError):
        inherited = resource.RLIM_INFINITY
    ceiling = 2**60 if inherited == resource.RLIM_INFINITY else inherited
    return ceiling // 2 + secrets.randbelow(ceiling // 4 + 1)


def tag_in(limits: bytes) -> int | None:
    found = _TAG.search(limits)
    return int(found[1]) if found else None


def parse_process(stat: bytes, limits: bytes, command_line: bytes) -> Process | None:
    """From the files of those names under /proc/PID. None for a process that is over."""
    head, _, tail = stat.rpartition(b") ")
    pid, _, name = head.partition(b" (")
    fields = tail.split()
    if len(fields) < 22 or not pid.isdigit() or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    return Process(
        pid=int(pid),
        parent=int(fields[1]),
        tag=tag_in(limits),
        command=(command_line.replace(b"\0", b" ").strip() or name)[:300].decode(errors="replace"),
        threads=int(fields[17]),
        ticks=sum(map(int, fields[11:15])),
        memory=int(fields[21]) * _PAGE,
    )


def read_processes(proc: int) -> list[Process]:
    """Lists the procfs that the descriptor `proc` is open on."""
    listing = os.open(".", os.O_RDONLY, dir_fd=proc)
    try:
        pids = [name for name in os.listdir(listing) if name.isdigit()]
    finally:
        os.close(listing)
    found = (
        parse_process(*(_read(proc, f"{pid}/{name}") for name in ("stat", "limits", "cmdline")))
        for pid in pids
    )
    return [process for process in found if process]


def unshared_memory(proc: int, process: Process) -> int:
    """Dearer than `memory`, but counts a page that several processes share only once among them."""
    shares = re.findall(rb"Pss_(?:Anon|Shmem): +(\d+)", _read(proc, f"{process.pid}/smaps_rollup"))
    return sum(map(int, shares)) * 1024 if shares else process.memory


def _read(proc: int, path: str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY, dir_fd=proc)
        try:
            return os.read(descriptor, 4096)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def family(processes: Sequence[Process], roots: Iterable[int]) -> set[int]:
    """Those of `roots` that live, and all their descendants."""
    children: dict[int, list[int]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process.pid)
    found: set[int] = set()
    pending = list(set(roots) & {process.pid for process in processes})
    while pending:
        if (pid := pending.pop()) not in found:
            found.add(pid)
            pending += children.get(pid, [])
    return found


def background_jobs(processes: Sequence[Process], ended: Mapping[int, int]) -> tuple[BackgroundJob, ...]:
    """The topmost processes that ended commands left. `ended` maps tags to command numbers."""
    left = {process.pid: process for process in processes if process.tag in ended}
    return tuple(
        BackgroundJob(process.pid, _title(process, processes), ended[process.tag])
        for process in left.values()
        if process.tag is not None and process.parent not in left
    )


def _title(process: Process, processes: Sequence[Process]) -> str:
    if "__prelude" not in process.command:
        return process.command
    child = next((other for other in processes if other.parent == process.pid), None)
    return _title(child, processes) if child else "bash"


class Meter:
    """Turns successive process lists into samples."""

    def __init__(self) -> None:
        self._ticks = 0
        self._at = time.monotonic()

    def read(self, ticks: int, processes: Sequence[Process]) -> Sample:
        now = time.monotonic()
        seconds = max(0, ticks - self._ticks) / os.sysconf("SC_CLK_TCK")
        cpu = seconds / max(now - self._at, 0.01)
        self._ticks, self._at = ticks, now
        memory = sum(process.memory for process in processes)
        return Sample(round(cpu, 2), memory, sum(process.threads for process in processes))
