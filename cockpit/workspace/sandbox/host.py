"""The `host` sandbox, which confines nothing: a clean environment, a timeout, and trees that end."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from cockpit.protocol.values import Sample, SandboxInfo
from cockpit.system.descriptors import closed_after
from cockpit.system.processes import Meter, Process, read_processes
from cockpit.system.tasks import to_the_end
from cockpit.workspace.sandbox import tracers
from cockpit.workspace.sandbox.backend import Backend, BackendSetup
from cockpit.workspace.sandbox.base import SandboxError, SandboxListener, SandboxSpec
from cockpit.workspace.sandbox.channel import Channel, pipes
from cockpit.workspace.sandbox.environment import SYSTEM_PATH, UNATTENDED, trusted_program
from cockpit.workspace.sandbox.mounts import View
from cockpit.workspace.sandbox.network.tcp_table import TcpSocket, machine_listeners

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "XDG_RUNTIME_DIR")
_UNCONFINED = "Commands run unconfined on this machine, with its network and all of the user's rights."


class HostBackend(Backend):
    epoch = 0
    network_id = None

    def __init__(self, spec: SandboxSpec, listener: SandboxListener) -> None:
        self._listener = listener
        self._spec = spec
        self._variables: dict[str, str] = {}
        self._children: list[subprocess.Popen[bytes]] = []
        self._meter = Meter()

    async def start(self, view: View) -> BackendSetup:
        spec = self._spec
        if spec.network == "ask" or spec.home_files:
            wish = "--network ask" if spec.network == "ask" else "A scratch home"
            raise SandboxError(f"{wish} needs confinement, and the host has none; use local or docker.")
        bash, strace = (
            trusted_program(name, spec.workspace, os.get_exec_path()) for name in ("bash", "strace")
        )
        if bash is None:
            raise SandboxError("Commands need bash; install it.")
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._variables = {
            "PATH": SYSTEM_PATH,
            **inherited,
            **UNATTENDED,
            "SHELL": bash,
        }
        (spec.scratch / "state").mkdir(mode=0o700, exist_ok=True)
        is_root, probes = os.geteuid() == 0, spec.trace == "probes"
        # Cockpit's own foresees each outcome, wrongly for a command that changes its user or its mounts.
        usable = [tracers.strace(strace, probes=probes)] if strace else []
        usable += [tracers.own_tracer(sys.executable, probes=probes)] * (sys.platform == "linux")
        return BackendSetup(
            info=SandboxInfo(
                kind="host",
                network="on",
                workspace_paths=(str(spec.workspace),),
                home=str(Path.home()),
                caveats=(_UNCONFINED,),
            ),
            bash=bash,
            tracers=usable if is_root else (),
            lacks_tracer="" if is_root else "sudo and its like cannot work under a tracer",
            state_folder=str(spec.scratch / "state"),
            variables=self._variables,
        )

    async def prepare(self, view: View) -> None:
        self._children = [child for child in self._children if child.poll() is None]

    async def open_shell(self, argv: Sequence[str], *, read_only: bool) -> Channel:
        with pipes() as (channel, far_ends):
            await to_the_end(asyncio.to_thread(self._spawn, argv, *far_ends), cancel_wins=True)
        return channel

    def _spawn(self, argv: Sequence[str], stdin: int, stdout: int, stderr: int) -> None:
        try:
            child = subprocess.Popen(
                argv, stdin=stdin, stdout=stdout, stderr=stderr, env=self._variables, start_new_session=True
            )
        except OSError as error:
            raise SandboxError(f"No shell starts on this machine: {error}") from error
        self._children.append(child)

    async def processes(self) -> list[Process]:
        return await asyncio.to_thread(_all_processes)

    async def kill(self, pids: Collection[int]) -> None:
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)

    async def open_helper(self, *, routing: bool) -> socket.socket:
        raise SandboxError("Commands on the host have no network of their own.")

    async def listeners(self, pids: Collection[int]) -> list[TcpSocket]:
        return await asyncio.to_thread(machine_listeners, pids)

    def sample(self, processes: Sequence[Process], of_commands: Sequence[Process]) -> Sample:
        return self._meter.read(sum(process.ticks for process in of_commands), of_commands)

    async def has_died(self) -> bool:
        return False

    async def abandon(self) -> None:
        self._listener.noticed("Some of the command's processes cannot be killed, and still run.", "error")

    async def close(self) -> None:
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(child.wait, 2)
        await self.clear(self._spec.scratch / "state")


def _all_processes() -> list[Process]:
    """Empty where there is no /proc, and then only a command's process group can be ended."""
    with suppress(FileNotFoundError), closed_after(os.open("/proc", os.O_RDONLY)) as proc:
        return read_processes(proc)
    return []
