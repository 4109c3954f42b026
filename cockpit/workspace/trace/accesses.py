"""What each system call means as an access, gathered once each and within bounds."""

import posixpath
import re
import socket
from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from cockpit.config.secrets import is_secret_path
from cockpit.protocol.values import Access, AccessKind, SandboxInfo
from cockpit.system.symlinks import resolve
from cockpit.workspace.places import (
    ALWAYS_LOADED,
    as_recorded,
    host_of,
    in_workspace,
    is_library,
    is_loopback,
    is_own_state,
    is_routine,
    library_of,
    place_of,
)
from cockpit.workspace.trace import syscalls
from cockpit.workspace.trace.syscalls import Syscall

LOOKUP = "dns"
"""The `call` of a name lookup, whose target is "name:53"."""
PROXIED = "proxy"
"""The `call` of a request through Cockpit's proxy, whose target is the host asked for."""
MOVES = ("rename", "link")
"""Calls after which a file is also known by another name."""
INTERPRETER = re.compile(r"(?:ba|da|z)?sh\Z|python|pytest|node|ruby|perl|php")

_OPENS = frozenset({"open", "openat", "openat2", "creat"})
_PROBES = frozenset({"stat", "lstat", "newfstatat", "statx", "access", "faccessat", "faccessat2"})
_SENDS = frozenset({"sendto", "sendmsg", "sendmmsg"})
_STREAMS = re.compile(r"/dev/(?:std|fd/)|/proc/[^/]+/fd/")
_FINDERS = frozenset({"find", "fd", "fdfind"})
_SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "wc", "file", "md5sum", "sha256sum"})
_LOOK_FIRST = frozenset(
    {"ls", "cp", "mv", "stat", "tar", "find", "du", "rsync", "scp", "zip", "tree", "file"}
)
"""They give up on a missing file after a `stat`, which is not traced, so only their arguments tell."""
_NAME_SERVICES = re.compile(r"/nscd/|/systemd/(?:userdb|resolve|journal)/|/sss/pipes/|/uuidd/|\A/dev/log\Z")
_LIMITS = {"noise": 20_000, "looks": 50_000, "acts": 50_000}
_MAX_REMEMBERED = 100_000
_MAX_LINKS = 1000


@dataclass
class TracedProcess:
    cwd: str
    program: str = "bash"
    named: frozenset[str] = frozenset()
    """The last part of each argument."""
    walks: bool = False
    """It has listed a folder of the workspace."""
    libraries: frozenset[str] = ALWAYS_LOADED


class AccessLog:
    def __init__(self, info: SandboxInfo) -> None:
        self.overflowed = False
        self._info = info
        self._seen: dict[tuple[object, ...], Access] = {}
        self._counts: Counter[str] = Counter()
        self._pids: set[int] = set()
        self._bound: set[str] = set()
        self._links: dict[str, str] = {}
        self._found_files = False
        self._looked_up = False
        self._listened = False

    def __len__(self) -> int:
        return len(self._seen)

    def started(self, pid: int) -> None:
        if len(self._pids) < _MAX_REMEMBERED:
            self._pids.add(pid)

    def accesses(self) -> tuple[Access, ...]:
        connections = (a for a in self._seen.values() if a.kind == "connect" and a.error != "ECONNREFUSED")
        # A server bound to port 0 has a port that no call shows, so it is taken to be the one that answered.
        # Binding alone is no server: urllib3, and so pip, does it to learn whether IPv6 works.
        serves = "0" in self._bound and self._listened
        answered = {a.target.rpartition(":")[2] for a in connections} if serves else set()
        served = self._bound | answered
        return tuple(
            replace(access, routine=True) if self._is_own_affair(access, served) else access
            for access in self._seen.values()
        )

    def add(self, process: TracedProcess, call: Syscall) -> None:
        name = call.name
        if name in ("connect", "bind") or name in _SENDS:
            self._network(process, call)
        elif name == "listen":
            self._listened |= not call.error
        elif name == "kill":
            self._note(process, "signal", call.arguments.partition(",")[0], call)
        elif not (paths := paths_of(process, call)):
            return
        elif name in _OPENS:
            self._open(process, call, paths[0])
        elif name.startswith("execve"):
            self._execute(process, call, paths[0])
        elif name.endswith("chdir"):
            process.cwd = process.cwd if call.error else paths[0]
            if in_workspace(paths[0], self._info) is None:
                self._note(process, "probe", paths[0], call)
        elif name in _PROBES:
            if '"", ' not in call.arguments:
                self._note(process, "probe", paths[0], call, self._in_passing(process, paths[0], call))
        else:
            if name.startswith("link"):
                self._note(process, "read", paths.pop(0), call)
            elif name.startswith("symlink") and not call.error and len(self._links) < _MAX_LINKS:
                target = syscalls.operands(call.arguments)[0].text
                self._links[paths[0]] = _absolute(posixpath.dirname(paths[0]), target)
            elif name.startswith(("unlink", "rename")) and not call.error:
                self._links.pop(paths[0], None)
            for path in paths:
                self._note(process, "write", path, call)

    def _open(self, process: TracedProcess, call: Syscall, asked: str) -> None:
        flags = syscalls.flags(call.arguments)
        real = call.opened if call.opened.startswith("/") and not _STREAMS.match(asked) else asked
        if call.error:
            # strace shows no real path for a failed open, but the command may have made the symlink.
            route = resolve(asked, self._links.get) if self._links else None
            real = route.real if route and route.links else asked
        if "O_TMPFILE" in flags:
            return
        if call.name == "creat" or syscalls.WRITING.search(flags):
            updating = "O_RDWR" in flags and "O_TRUNC" not in flags and "O_EXCL" not in flags
            self._note(process, "write", real, call, in_passing=updating and bool(call.error))
            if call.error or not updating:
                return
        kind: AccessKind = "probe" if "O_PATH" in flags else "read"
        in_passing = self._in_passing(process, asked, call)
        self._note(process, kind, real, call, in_passing)
        if not call.error and (library := library_of(asked)) and len(process.libraries) < _MAX_LINKS:
            process.libraries |= {library}
        if real != asked and is_secret_path(asked, self._info.home):
            self._note(process, kind, asked, call, in_passing)
        if kind == "read" and "O_DIRECTORY" in flags and in_workspace(real, self._info) is not None:
            process.walks = True
            self._found_files |= process.program in _FINDERS

    def _in_passing(self, process: TracedProcess, path: str, call: Syscall) -> bool:
        inside = in_workspace(path, self._info) is not None
        if path.rpartition("/")[2] in process.named:
            # Arguments that `find` supplied are not the command's own choice.
            supplied = process.program in _SEARCHERS or len(process.named) > 3
            return inside and self._found_files and supplied
        if not inside or call.error == "ENOENT" or process.program == "git":
            return True
        if INTERPRETER.match(process.program):
            # It lists folders to find modules, so a listing says nothing about what it opens next.
            return is_library(path)
        return process.walks or self._found_files

    def _execute(self, process: TracedProcess, call: Syscall, path: str) -> None:
        words = [word.text for word in syscalls.operands(call.arguments) if not word.descriptor]
        searching = len(words) > 1 and "/" not in words[1]
        self._note(process, "exec", path, call, in_passing=searching and bool(call.error))
        if not call.error:
            process.program, process.walks = posixpath.basename(path), False
            process.libraries = ALWAYS_LOADED
            process.named = frozenset(re.split(r"[/=@]", word.rstrip("/"))[-1] for word in words[2:])
            for word in words[2:] if process.program in _LOOK_FIRST else ():
                named = _absolute(process.cwd, word)
                if in_workspace(named, self._info) is None and is_secret_path(named, self._info.home):
                    self._note(process, "probe", named, call)

    def _network(self, process: TracedProcess, call: Syscall) -> None:
        target = syscalls.address(call.arguments)
        if target and "sun_path=" in call.arguments and not target.startswith("@"):
            target = _absolute(process.cwd, target)
        if call.name == "bind":
            if len(self._bound) < _MAX_REMEMBERED and not call.error:
                self._bound.add(
                    target.rpartition(":")[2] if host_of(target) else as_recorded(target, self._info)
                )
            if target.startswith("/"):
                self._note(process, "write", target, call)
            return
        if target:
            self._note(process, "connect", target, call)
        for payload in syscalls.payloads(call.arguments) if call.name in _SENDS else ():
            if name := syscalls.dns_question(payload):
                self._looked_up = True
                self._note(process, "connect", f"{name}:53", call._replace(name=LOOKUP, error=""))
            elif self._info.network == "ask" and (host := syscalls.proxy_target(payload)):
                self._note(process, "connect", host, call._replace(name=PROXIED))

    def _note(
        self, process: TracedProcess, kind: AccessKind, target: str, call: Syscall, in_passing: bool = False
    ) -> None:
        moves = call.name.startswith(MOVES)
        target = as_recorded(target, self._info)
        key = (kind, target, call.error, in_passing, moves, process.program if kind != "read" else "")
        if (earlier := self._seen.get(key)) and not (earlier.routine and self._is_private(target)):
            return
        access = Access(kind, target, call.name, call.error, process.program, in_passing=in_passing)
        if kind not in ("connect", "signal"):
            if place_of(target, self._info) == "plumbing":
                return
            if is_routine(access, self._info) or self._is_runtimes_own(process, access):
                access = replace(access, routine=True)
        if earlier or self._has_room(access):
            self._seen[key] = access

    def _is_runtimes_own(self, process: TracedProcess, access: Access) -> bool:
        named = access.target.rpartition("/")[2] in process.named
        return not named and access.kind != "exec" and is_own_state(access, process.libraries, self._info)

    def _is_private(self, path: str) -> bool:
        """In the home folder, what is routine for one program is not for the next."""
        return path.startswith(self._info.home) and place_of(path, self._info) == "home"

    def _has_room(self, access: Access) -> bool:
        looks = access.kind in ("read", "probe")
        if looks and self._counts["noise"] + self._counts["looks"] >= _LIMITS["noise"]:
            looks = not is_secret_path(access.target, self._info.home)
        sort = "acts" if not looks else "noise" if access.routine else "looks"
        if self._counts[sort] >= _LIMITS[sort]:
            self.overflowed |= sort != "noise"
            return False
        self._counts[sort] += 1
        return True

    def _is_own_affair(self, access: Access, served: set[str]) -> bool:
        """Whether a signal or a connection stays within the command, which shows only once all is read."""
        if access.kind == "signal":
            number = access.target.removeprefix("-")
            own = number.isdecimal() and len(number) <= 10 and int(number) in self._pids
            return access.target == "0" or (own and access.target != "-1")
        if access.kind != "connect":
            return False
        host, port = host_of(access.target), access.target.rpartition(":")[2]
        if not host:
            return access.target in self._bound or bool(_NAME_SERVICES.search(access.target))
        if access.call == LOOKUP:
            return host.endswith(".arpa") or is_loopback(host) or host == socket.gethostname()
        if port == "53":
            return self._looked_up
        # The C library connects to port 0 only to learn which of its addresses has a route.
        return port == "0" or (is_loopback(host) and port in served)


def _absolute(folder: str, path: str) -> str:
    if not path.startswith("/"):
        path = f"{folder}/{path}"
    if "/." in path or "//" in path or path.endswith("/"):
        return "/" + posixpath.normpath(path).lstrip("/")
    return path


def paths_of(process: TracedProcess, call: Syscall) -> list[str]:
    """The paths that a call names, each made absolute by the descriptor before it or the process's folder."""
    operands = syscalls.operands(call.arguments)
    if call.name.startswith("symlink"):
        operands = operands[1:]
    elif call.name.startswith("execve"):
        operands = operands[: 2 if call.name == "execveat" else 1] if '"' in call.arguments else []
    paths, folder = [], None
    for descriptor, text in operands:
        if descriptor:
            folder = text
            if descriptor == "AT_FDCWD" and text.startswith("/"):
                process.cwd = text
        else:
            paths.append(_absolute(folder or process.cwd, text))
            folder = None
    if folder and not paths:
        paths.append(folder)
    return [path for path in paths if path.startswith("/")]
