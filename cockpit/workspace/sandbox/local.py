"""The `local` sandbox: Linux namespaces, with nothing to install. Its inner half is in `inside/`."""

import asyncio
import json
import os
import socket
import sys
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from cockpit.protocol.values import Limits, Sample
from cockpit.system.processes import Meter, Process, read_processes, unshared_memory
from cockpit.system.tasks import within
from cockpit.workspace.sandbox import environment
from cockpit.workspace.sandbox.advice import how_to_allow_namespaces
from cockpit.workspace.sandbox.backend import Backend, BackendSetup, Excess, Stage
from cockpit.workspace.sandbox.base import Layout, SandboxError, SandboxListener, SandboxSpec
from cockpit.workspace.sandbox.cgroup import Cgroup
from cockpit.workspace.sandbox.channel import Channel, pipes, readable
from cockpit.workspace.sandbox.filesystem import Filesystem
from cockpit.workspace.sandbox.inside.plan import Plan, PlannedMount, Preview, ProcessPlan
from cockpit.workspace.sandbox.local_plan import plan_local
from cockpit.workspace.sandbox.mounts import View
from cockpit.workspace.sandbox.network import tcp_table

_BOOT = "import sys; sys.path.append(sys.argv[1]); from inside.init import main; main(int(sys.argv[2]))"
_ANSWER_SECONDS = 30


class _Init:
    """One life of the sandbox's first process."""

    def __init__(self, process: asyncio.subprocess.Process, control: socket.socket) -> None:
        self.process = process
        self.proc = -1
        """A descriptor of the sandbox's /proc."""
        self.cgroup: Cgroup | None = None
        self._control = control
        self._sending = asyncio.Lock()

    @classmethod
    async def start(cls, plan: Plan, limits: Limits) -> "_Init":
        control, far_end = socket.socketpair()
        control.setblocking(False)
        with far_end:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-IS", "-c", _BOOT, str(Path(__file__).parent), str(far_end.fileno())),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
                env={"PATH": environment.SYSTEM_PATH, "LC_ALL": "C.UTF-8"},
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )
        init = cls(process, control)
        try:
            # It starts nothing until it has the plan.
            init.cgroup = await asyncio.to_thread(Cgroup.around, process.pid, limits)
            with suppress(SandboxError, OSError, ValueError):
                await init.order({"plan": plan})
                await within(_ANSWER_SECONDS, readable(control.fileno()))
                (init.proc,) = socket.recv_fds(control, 8, 1)[1]
                os.set_inheritable(init.proc, False)
        finally:
            said = await init.end() if init.proc < 0 else ""
        if init.proc < 0:
            raise SandboxError(
                f"The local sandbox cannot start ({said or 'no answer'}).", how_to_allow_namespaces()
            )
        return init

    @property
    def alive(self) -> bool:
        try:
            return self._control.recv(1, socket.MSG_PEEK) != b""
        except OSError as error:
            return isinstance(error, BlockingIOError)

    async def order(self, order: Mapping[str, object], descriptors: Sequence[int] = ()) -> None:
        body = json.dumps(order).encode()
        async with self._sending:
            try:
                socket.send_fds(self._control, [b"%08d" % len(body)], descriptors)
                await asyncio.get_running_loop().sock_sendall(self._control, body)
            except OSError as error:
                raise SandboxError("The local sandbox does not answer.") from error

    async def end(self) -> str:
        """Returns its last words, once every process in it is gone."""
        self._control.close()
        try:
            said = (await within(5, self.process.communicate()))[1]
        except TimeoutError:
            self.process.kill()
            said = b""
        if self.cgroup:
            self.cgroup.remove()
        if self.proc >= 0:
            os.close(self.proc)
            self.proc = -1
        return said.decode(errors="replace").strip().rpartition("\n")[2]


class LocalBackend(Backend):
    _plan: Plan

    def __init__(self, spec: SandboxSpec, listener: SandboxListener, filesystem: Filesystem) -> None:
        self.epoch = 0
        self._filesystem = filesystem
        self._spec = spec
        self._listener = listener
        self._init: _Init | None = None
        self._view: View = ()
        self._variables: dict[str, str] = {}
        self._meter = Meter()
        self._ticks = 0

    async def start(self, view: View) -> BackendSetup:
        if sys.platform != "linux":
            raise SandboxError("The local sandbox needs Linux.", "Start Docker and use --sandbox docker.")
        self._view = view
        self._plan, setting = await asyncio.to_thread(plan_local, self._spec, self._filesystem)
        self._variables = dict(setting.variables)
        self._init = await _Init.start(self._plan, self._spec.limits)
        if cgroup := self._init.cgroup:
            held = f"a cgroup ({', '.join(cgroup.controllers)}), {setting.info.enforcement}"
            return replace(setting, info=msgspec.structs.replace(setting.info, enforcement=held))
        return setting

    async def prepare(self, view: View) -> None:
        if await self.has_died():
            await self.abandon()
            self._init = await _Init.start(self._plan, self._spec.limits)
            self.epoch += 1
            text = "The sandbox died and was replaced. Its /tmp, home and background processes are gone."
            self._listener.noticed(text, "warning")
        if view != self._view:
            self._view = view
            self.epoch += 1

    async def open_shell(self, argv: Sequence[str], *, read_only: bool) -> Channel:
        return await self._launch(argv, self._view, read_only, None)

    async def open_program(self, argv: Sequence[str], variables: Mapping[str, str]) -> Channel:
        """With none of a command's variables."""
        return await self._launch(argv, self._view, False, None, variables=variables)

    @asynccontextmanager
    async def stage(
        self, argv: Sequence[str], folder: Path, layout: Layout, view: View
    ) -> AsyncIterator[Stage]:
        leash, far_end = socket.socketpair()

        async def stop() -> None:
            leash.shutdown(socket.SHUT_WR)
            async with stopping:
                await readable(leash.fileno())

        stopping = asyncio.Lock()
        with leash:
            with far_end:
                preview = Preview(folder=str(folder), layout=layout)
                channel = await self._launch(argv, view, False, preview, far_end)
            try:
                yield Stage(channel, stop)
            finally:
                await stop()

    async def processes(self) -> list[Process]:
        try:
            processes = await asyncio.to_thread(read_processes, self._living().proc)
        except OSError as error:
            raise SandboxError("The local sandbox is gone.") from error
        # Every process is reaped by another in the list, so the sum never loses a finished one.
        self._ticks = sum(process.ticks for process in processes)
        return processes

    async def kill(self, pids: Collection[int]) -> None:
        await self._living().order({"kill": list(pids)})

    @property
    def network_id(self) -> object:
        return None if self._spec.network == "on" else self._init or self

    async def open_helper(self, *, routing: bool) -> socket.socket:
        helper, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with helper, far_end:
            await self._living().order({"routing": routing}, [far_end.fileno()])
            return helper.dup()

    async def listeners(self, pids: Collection[int]) -> list[tcp_table.TcpSocket]:
        proc = self._living().proc
        if self.network_id is None:
            return await asyncio.to_thread(tcp_table.listeners_of, proc, "1", pids)
        return tcp_table.listeners(await asyncio.to_thread(tcp_table.read_table, proc, "1"))

    async def excess(self, processes: Sequence[Process]) -> Excess | None:
        tagged = [process for process in processes if process.tag is not None]
        return await asyncio.to_thread(_excess, self._living().proc, tagged, self._spec.limits)

    def sample(self, processes: Sequence[Process], of_commands: Sequence[Process]) -> Sample:
        return self._meter.read(self._ticks, of_commands)

    async def ran_out_of_memory(self, since: float, *, likely: bool) -> bool:
        return bool(self._init and self._init.cgroup and self._init.cgroup.has_killed_again())

    async def has_died(self) -> bool:
        return self._init is None or not self._init.alive

    async def abandon(self) -> None:
        init, self._init = self._init, None
        if init:
            await init.end()
            await self.clear(Path(self._plan["layers"]))

    async def close(self) -> None:
        await self.abandon()
        await self.clear(self._spec.scratch / "previews")

    def _living(self) -> _Init:
        if self._init is None:
            raise SandboxError("The local sandbox is gone.")
        return self._init

    async def _launch(
        self,
        argv: Sequence[str],
        view: View,
        read_only: bool,
        preview: Preview | None,
        *more: socket.socket,
        variables: Mapping[str, str] | None = None,
    ) -> Channel:
        launch = ProcessPlan(
            argv=list(argv),
            variables=self._variables if variables is None else dict(variables),
            mounts=[
                PlannedMount(
                    target=str(mount.target),
                    action=mount.action,
                    source=str(mount.source),
                    is_folder=mount.is_folder,
                    inode=mount.covers[0] if mount.covers else None,
                    layer=mount.layer,
                )
                for mount in view
            ],
            read_only=read_only,
            preview=preview,
        )
        with pipes() as (channel, far_ends):
            await self._living().order({"launch": launch}, [*far_ends, *(end.fileno() for end in more)])
        return channel


def _excess(proc: int, processes: Sequence[Process], limits: Limits) -> Excess | None:
    """Blames the command that has the most of whatever the sandbox has too much of."""
    threads: Counter[int] = Counter()
    memory: Counter[int] = Counter()
    worth_a_look = sum(process.memory for process in processes) > limits.memory
    for process in processes:
        threads[process.tag or 0] += process.threads
        memory[process.tag or 0] += unshared_memory(proc, process) if worth_a_look else 0
    if threads.total() > limits.processes:
        return Excess(threads.most_common(1)[0][0], "processes")
    return Excess(memory.most_common(1)[0][0], "memory") if memory.total() > limits.memory else None
