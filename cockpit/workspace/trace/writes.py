"""The calls by which one command's processes changed the file system, in order.

The event loop adds to the log, and any thread may take from it.
"""

import itertools
import threading
from typing import Literal, NamedTuple

from cockpit.protocol.values import SandboxInfo
from cockpit.workspace.trace import syscalls
from cockpit.workspace.trace.accesses import TracedProcess, paths_of
from cockpit.workspace.trace.syscalls import Syscall

Kind = Literal["open", "make", "symlink", "truncate", "alter", "remove", "rename"]
"""`open` is for writing. `alter` leaves the contents alone: a mode, an owner, a date, another link."""

_CALLS: dict[Kind, str] = {
    "open": "open openat openat2 creat",
    "make": "mkdir mkdirat mknod mknodat link linkat bind",
    "symlink": "symlink symlinkat",
    "truncate": "truncate",
    "alter": "chmod fchmod fchmodat fchmodat2 utimensat",
    "remove": "unlink unlinkat rmdir",
    "rename": "rename renameat renameat2",
}
_KINDS = {name: kind for kind, names in _CALLS.items() for name in names.split()}
_MOST_WAITING = 500_000
_orders = itertools.count(1)


class Write(NamedTuple):
    order: int
    """Among those of all commands. The two halves of an exchange share one."""
    kind: Kind
    path: str
    source: str = ""
    """A rename's or a hard link's old name, or a symlink's target."""


class WriteLog:
    def __init__(self, info: SandboxInfo, *, traced: bool = True) -> None:
        self.info = info
        self.complete = traced
        """No write has been missed."""
        self.live = True
        """A process of the command may still be running."""
        self._waiting: list[Write] = []
        self._lock = threading.Lock()

    def add(self, process: TracedProcess, call: Syscall) -> None:
        kind = _KINDS.get(call.name)
        if kind is None or call.error:
            return
        if kind == "open":
            flags = syscalls.flags(call.arguments)
            if (call.name == "creat" or syscalls.WRITING.search(flags)) and "O_TMPFILE" not in flags:
                self.note(kind, call.opened or next(iter(paths_of(process, call)), ""))
        elif call.name == "bind" and 'sun_path="' not in call.arguments:
            return
        elif paths := paths_of(process, call):
            self._add_by_name(kind, call, paths)

    def note(self, kind: Kind, path: str, source: str = "", order: int = 0) -> None:
        if not path.startswith("/") or path == "/dev/null":
            return
        with self._lock:
            if len(self._waiting) < _MOST_WAITING:
                self._waiting.append(Write(order or next(_orders), kind, path, source))
            else:
                self.complete = False

    def take(self) -> list[Write]:
        with self._lock:
            taken, self._waiting = self._waiting, []
        return taken

    def _add_by_name(self, kind: Kind, call: Syscall, paths: list[str]) -> None:
        if kind == "rename":
            order = next(_orders)
            self.note(kind, paths[-1], paths[0], order)
            if "RENAME_EXCHANGE" in syscalls.flags(call.arguments):
                self.note(kind, paths[0], paths[-1], order)
        elif kind == "symlink":
            self.note(kind, paths[0], syscalls.operands(call.arguments)[0].text)
        elif call.name.startswith("link"):
            self.note("alter", paths[0])
            self.note(kind, paths[-1], paths[0])
        else:
            self.note(kind, paths[0])
