"""Where an outside agent's own process runs: a `local` sandbox apart from the one for commands.

It holds the system's folders, the program's installation, a home of its own, and in the workspace's place a
read-only stub. Two things lead out: a route to the hosts that are named, and the relay's socket.
"""

import asyncio
import os
import re
import resource
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from cockpit.config.quantities import GB
from cockpit.config.scratch import remove_tree
from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import Limits
from cockpit.system.descriptors import closed_after
from cockpit.system.paths import checkpoints_dir
from cockpit.system.processes import RLIMIT_LOCKS, family, first_tag, read_processes
from cockpit.workspace.sandbox.base import (
    PLUMBING,
    RunRequest,
    SandboxError,
    SandboxListener,
    SandboxSpec,
    Sink,
)
from cockpit.workspace.sandbox.channel import Channel, pipes
from cockpit.workspace.sandbox.filesystem import Filesystem, FilesystemBuilder
from cockpit.workspace.sandbox.inside import relay
from cockpit.workspace.sandbox.local import LocalBackend
from cockpit.workspace.sandbox.mounts import Mount
from cockpit.workspace.sandbox.network.link import NetworkLink
from cockpit.workspace.sandbox.proxy.hosts import HostRules, authority
from cockpit.workspace.sandbox.proxy.routes import Upstream
from cockpit.workspace.sandbox.proxy.server import EgressProxy, Permit
from cockpit.workspace.sandbox.tools import UserTools, find_installations
from cockpit.workspace.snapshots.storage.ledger import sessions_dir

_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
# The first process reports no exit, and a child that lives on would keep the streams from ending.
_WRAPPER = 'mark=$1; cd "$2" && shift 2 && "$@"; echo "$mark$?." >&2'
_LAST_WORDS_SECONDS = 0.5
_ERRORS_KEPT = 8192


class CannotConfine(SandboxError):
    pass


class Host(NamedTuple):
    name: str
    port: int
    tls: bool = True


@dataclass(frozen=True)
class EnclosureSpec:
    workspace: Path
    folder: Path
    """Kept from one start to the next. It gets the home and the stub."""
    scratch: Path
    """Private and empty, with a short path, since a socket lies in it."""
    programs: Sequence[str]
    """The files that the command line names."""
    stub: Mapping[str, str]
    """The text of each file in the stub, by name."""
    hosts: Sequence[Host]
    unreached: Callable[[str], None]
    """Hears why a connection to one of them failed."""


def kept_folder(session: str) -> Path:
    """Among the session's checkpoints, so that it is pruned with them."""
    return sessions_dir(checkpoints_dir()) / session / "agent"


class Program:
    """One process in an enclosure."""

    def __init__(self, channel: Channel, mark: str) -> None:
        self.send = channel.send
        self._channel = channel
        self._exit = re.compile(rf"{mark}(\d+)\.\n".encode())
        self._errors = b""

    @property
    def errors(self) -> bytes:
        """The end of its standard error."""
        return self._exit.sub(b"", self._errors)

    async def run(self, stdout: Sink, stderr: Sink) -> int | None:
        """Feeds the sinks until it ends. Returns its exit code, if that is known."""
        exited: asyncio.Future[int] = asyncio.get_running_loop().create_future()

        async def keep(data: bytes) -> None:
            seen = self._errors + data
            if (found := self._exit.search(seen)) and not exited.done():
                exited.set_result(int(found[1]))
            self._errors = seen if len(seen) <= _ERRORS_KEPT else _last_lines(seen)
            await stderr(data)

        pump = asyncio.create_task(self._channel.pump(stdout, keep))
        either: list[asyncio.Future[Any]] = [pump, exited]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([pump], timeout=_LAST_WORDS_SECONDS)
        finally:
            pump.cancel()
            (failure,) = await asyncio.gather(pump, return_exceptions=True)
            self._channel.close()
        if isinstance(failure, ExceptionGroup):
            raise failure.exceptions[0]
        return exited.result() if exited.done() else None


def _last_lines(data: bytes) -> bytes:
    """From a word's start, since the rest of a key that is cut in two could not be scrubbed."""
    return re.sub(rb"\A\S*", b"", data[-_ERRORS_KEPT:])


class _Launcher(Protocol):
    async def open_program(self, argv: Sequence[str], variables: Mapping[str, str]) -> Channel: ...


class Enclosure:
    """`home`, `project` and `relay` are as the program sees them."""

    home: Path
    project: Path
    relay: tuple[str, ...]
    """The command that joins its standard streams to `socket`."""
    _launcher: _Launcher

    def __init__(self, spec: EnclosureSpec) -> None:
        self._spec = spec
        self._home, self._stub = (spec.folder.resolve() / name for name in ("home", "project"))
        self._door = spec.scratch.resolve() / "door"
        self.socket = self._door / "mcp"
        """For the caller to listen on."""
        self._variables = {name: os.environ[name] for name in ("PATH", "TZ") if name in os.environ}
        self._variables |= {"LANG": "C.UTF-8", "TERM": "dumb", "NO_COLOR": "1"}
        self._held = AsyncExitStack()

    async def open(self) -> None:
        """Raises CannotConfine where this machine has no `local` sandbox."""
        spec = self._spec
        await asyncio.to_thread(self._lay_out)
        limits = Limits(cpus=os.cpu_count() or 1, memory=4 * GB, processes=2048, tmp=1 * GB)
        sandbox = SandboxSpec(spec.workspace, spec.scratch.resolve(), limits, network="ask")
        filesystem = await asyncio.to_thread(self._filesystem, sandbox)
        door = Path(PLUMBING, "door")
        self._settle(Path(PLUMBING, "home"), filesystem.workspace, door)
        view = (
            Mount(self.home, "write", self._home),
            Mount(door, "read", self._door),
            Mount(self.project, "read", self._stub),
        )
        self._launcher = backend = LocalBackend(sandbox, SandboxListener(), filesystem)
        self._held.push_async_callback(backend.close)
        try:
            await backend.start(view)
        except SandboxError as error:
            raise CannotConfine(error.cause, error.fix.partition(", or use")[0]) from error
        self._variables["PATH"] = filesystem.variables["PATH"]
        await self._route(NetworkLink(backend, sandbox, SandboxListener()))

    async def open_unconfined(self) -> None:
        """It gets the same home, stub and variables, but nothing keeps it to them."""
        await asyncio.to_thread(self._lay_out)
        self._settle(self._home, self._stub, self._door)
        names = (*_CERTIFICATES, *_PROXIES, *map(str.upper, _PROXIES))
        self._variables |= {name: os.environ[name] for name in names if name in os.environ}
        self._launcher = launcher = _Unconfined()
        self._held.push_async_callback(asyncio.to_thread, launcher.close)

    def write_home(self, files: Mapping[str, str]) -> None:
        """By relative path, while no program runs. No symlink that one left there is followed. Blocks."""
        for name, text in files.items():
            path = self._home / name
            for folder in reversed(path.parents[: name.count("/") + 1]):
                if folder.is_symlink() or not folder.is_dir():
                    _remove(folder)
                    folder.mkdir()
                folder.chmod(0o700)
            _remove(path)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)

    async def start(self, argv: Sequence[str], variables: Mapping[str, str]) -> Program:
        mark = f"exit-{secrets.token_hex(8)}-"
        wrapped = ("/bin/sh", "-c", _WRAPPER, "sh", mark, str(self.project), *argv)
        return Program(await self._launcher.open_program(wrapped, {**self._variables, **variables}), mark)

    async def close(self) -> None:
        """Ends every process in it."""
        await self._held.aclose()

    def _lay_out(self) -> None:
        for folder in (*reversed(self._home.parents), self._home, self._door):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
        shutil.copyfile(relay.__file__, self._door / "relay.py")
        _remove(self._stub)
        self._stub.mkdir()
        for name, text in self._spec.stub.items():
            (self._stub / name).write_text(text, encoding="utf-8")

    def _settle(self, home: Path, project: Path, door: Path) -> None:
        self.home, self.project = home, project
        self.relay = (_PYTHON, "-IS", str(door / "relay.py"), str(door / self.socket.name))
        self._variables["HOME"] = str(home)

    def _filesystem(self, sandbox: SandboxSpec) -> Filesystem:
        tools = find_installations(sandbox.workspace, [*self._spec.programs, _PYTHON])
        given = {name: os.environ[name] for name in _CERTIFICATES if os.environ.get(name)}
        self._variables |= given
        paths = (Path(path) for value in given.values() for path in value.split(":") if os.path.isabs(path))
        certificates = [path for path in paths if not sandbox.workspace.is_relative_to(path.resolve())]
        shown = UserTools((*tools.shared, *certificates), hidden=tools.hidden, variables=tools.variables)
        return FilesystemBuilder(sandbox, in_container=False).build(shown)

    async def _route(self, link: NetworkLink) -> None:
        """It gets no proxy variables, which many programs ignore, so it never sees the proxy's login."""
        try:
            upstream = Upstream.from_environment()
        except UsageError:
            raise UsageError(
                "The agent can reach its model only through a proxy of the form http://HOST:PORT. "
                "Check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY."
            ) from None
        tls = {host.port for host in self._spec.hosts if host.tls}
        proxy = EgressProxy(_NamedHosts(self._spec), upstream=upstream, tunnelled=tls)
        self._held.push_async_callback(proxy.close)
        self._held.push_async_callback(link.close)
        # No process here has a tag, so every connection counts as this one command's.
        link.begin(0, RunRequest(1, "", 0))
        await link.turn_on(proxy)


class _NamedHosts:
    """The proxy's gate."""

    def __init__(self, spec: EnclosureSpec) -> None:
        self._addresses = [authority(host.name, host.port) for host in spec.hosts]
        self._rules = HostRules(self._addresses)
        self._unreached = spec.unreached

    async def request(self, n: int, host: str, port: int) -> Permit:
        return Permit(0, self._rules.allows(host, port))

    def would_ask(self, n: int, host: str, port: int) -> bool:
        return False

    async def reachable(self) -> HostRules:
        return self._rules

    def allows_address(self, address: str, port: int) -> bool:
        """The person named the host, and a model's server is often on a private network."""
        return True

    def closed(self, id: int, sent: int, received: int, error: str) -> None:
        if error and not received and error != "the session ended":
            self._unreached(f"The agent did not reach {' or '.join(self._addresses)}: {error}.")

    def refused(self, host: str, port: int, reason: str) -> None:
        pass


class _Unconfined:
    def __init__(self) -> None:
        self._started: list[subprocess.Popen[bytes]] = []
        self._tag = first_tag()

    def _mark(self) -> None:
        """So that a child is found though its parent has ended. Only Linux has this limit."""
        with suppress(OSError, ValueError):
            resource.setrlimit(RLIMIT_LOCKS, (self._tag, self._tag))

    async def open_program(self, argv: Sequence[str], variables: Mapping[str, str]) -> Channel:
        with pipes() as (channel, (stdin, stdout, stderr)):
            self._started.append(
                subprocess.Popen(
                    argv,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    env=variables,
                    start_new_session=True,
                    preexec_fn=self._mark,
                )
            )
        return channel

    def close(self) -> None:
        """None is reaped before this, so no id has been given to another process. Blocks."""
        leaders, descendants = [process.pid for process in self._started], set()
        with suppress(OSError), closed_after(os.open("/proc", os.O_RDONLY)) as proc:
            processes = read_processes(proc)
            descendants = family(processes, leaders) | {p.pid for p in processes if p.tag == self._tag}
        for pid in (*(-leader for leader in leaders), *descendants):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        while self._started:
            self._started.pop().wait()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
