"""Runs a sandbox's containers: starts them, renews their guards, and replaces those that die."""

import asyncio
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

from cockpit.protocol.values import Sample, SandboxInfo
from cockpit.state.wording import count
from cockpit.system.processes import Meter, Process, parse_process
from cockpit.system.tasks import Chores, to_the_end
from cockpit.workspace.sandbox import environment, previews, tracers
from cockpit.workspace.sandbox.backend import Backend, BackendSetup, Stage
from cockpit.workspace.sandbox.base import Layout, SandboxError, SandboxListener, SandboxSpec
from cockpit.workspace.sandbox.channel import Channel
from cockpit.workspace.sandbox.docker.container import Container
from cockpit.workspace.sandbox.docker.engine import Engine, explanation
from cockpit.workspace.sandbox.docker.helper import meet_helper
from cockpit.workspace.sandbox.docker.image import ensure_image, with_workspace_link
from cockpit.workspace.sandbox.docker.leftovers import sweep
from cockpit.workspace.sandbox.docker.monitor import Monitor
from cockpit.workspace.sandbox.docker.recipes import ORIGINALS, TRACER, Recipe, Recipes
from cockpit.workspace.sandbox.filesystem import Filesystem
from cockpit.workspace.sandbox.git.user_config import FOLDER as GIT_FOLDER
from cockpit.workspace.sandbox.mounts import View
from cockpit.workspace.sandbox.network import tcp_table

# The engine cuts the streams soon after this process ends. A tracer outlasts its children, as does cat.
_TRACED = 'read -r && exec "$@"'
_UNTRACED = 'read -r || exit; type cat &>/dev/null || exec "$@"; "$@" | cat'
_BEFORE = f'unset "${{!COCKPIT_@}}"; type git &>/dev/null && PATH={GIT_FOLDER}/bin:$PATH; '
_COPY_SCRATCH = f'cp -an {ORIGINALS}/tmp/. /tmp 2>&-; cp -an {ORIGINALS}/home/. "$HOME" 2>&-; '
_LIMITS = {"MemoryLimit": "memory", "CpuCfsQuota": "CPU", "PidsLimit": "processes"}


class DockerBackend(Backend):
    _engine: Engine
    _monitor: Monitor
    _recipes: Recipes
    _keeper: Container
    _volumes: dict[str, Any]

    def __init__(self, spec: SandboxSpec, listener: SandboxListener, filesystem: Filesystem) -> None:
        self.epoch = 0
        self._filesystem = filesystem
        self._layers: list[Path] = []
        self._spec = spec
        self._listener = listener
        self._connected = False
        self._containers: list[Container] = []
        self._workers: dict[bool, Container] = {}
        """By whether they are read-only."""
        self._retired: dict[Container, int] = {}
        """Workers with outdated guards, kept for their background processes, and their idle readings."""
        self._view: View = ()
        self._variables: dict[str, str] = {}
        self._bash = self._strace = self._python = ""
        self._chores = Chores()
        self._meter = Meter()

    async def start(self, view: View) -> BackendSetup:
        engine, sandbox = await asyncio.to_thread(Engine.connect), secrets.token_hex(8)
        self._engine, self._monitor = engine, Monitor(engine, sandbox, self._listener)
        self._connected = True
        if swept := await engine.call("list containers", sweep):
            self._listener.noticed(
                f"Removed {count(swept, 'container')} that an earlier cockpit left.", "info"
            )
        image = await ensure_image(engine, self._spec, self._listener)
        linked = image
        if str(self._filesystem.workspace) != environment.WORKSPACE:
            linked = await engine.call("prepare the image", partial(with_workspace_link, image=image))
        self._recipes = await asyncio.to_thread(
            Recipes, engine, self._spec, self._filesystem, linked, sandbox
        )
        await self._monitor.start()
        try:
            await self._start_keeper()
            await self._start_workers(view)
        except SandboxError as error:
            raise _with_fix(error, image) from error
        return self._setting(image)

    async def prepare(self, view: View) -> None:
        await self._unpause()
        if not self._keeper.alive:
            await self.abandon()
            await self._start_keeper()
            text = "The sandbox was replaced. Its /tmp, home and background processes are gone."
            self._listener.noticed(text, "warning")
        elif not all(worker.alive for worker in self._workers.values()):
            self._listener.noticed(
                "A container died and is replaced. Its background processes are gone.", "warning"
            )
        if view != self._view or sum(worker.alive for worker in self._workers.values()) < 2:
            await self._start_workers(view)

    async def open_shell(self, argv: Sequence[str], *, read_only: bool) -> Channel:
        if read_only not in self._workers:
            raise SandboxError("The sandbox's containers are being replaced.")
        return await self._execute(self._workers[read_only], argv, read_only=read_only)

    @asynccontextmanager
    async def stage(
        self, argv: Sequence[str], folder: Path, layout: Layout, view: View
    ) -> AsyncIterator[Stage]:
        # A pin would bind the real folder, and a preview's renames harm nothing.
        view = tuple(mount for mount in view if mount.action != "pin")
        made: list[Container] = []
        kept = set(self._recipes.named_volumes)
        try:
            await self._run(
                partial(self._recipes.preview, self._bash, self._volumes, view, folder, layout), made
            )
            await self._set_up(made[0], view, overlaid=layout == "overlay")
            channel = await self._execute(made[0], argv, first=_COPY_SCRATCH if layout == "copy" else "")
            yield Stage(channel, made[0].remove)
        finally:
            await to_the_end(self._remove(made))
            await to_the_end(self._remove_volumes(kept))

    async def clear(self, folder: Path) -> None:
        if not await asyncio.to_thread(previews.remove, folder):
            self._chores.start(self._clear_as_root(folder))

    async def processes(self) -> list[Process]:
        fields = await self._keeper.ask("list")
        found = (parse_process(*fields[at : at + 3]) for at in range(0, len(fields) - 2, 3))
        return [process for process in found if process]

    async def kill(self, pids: Collection[int]) -> None:
        await self._unpause()
        await self._keeper.ask(f"kill {' '.join(map(str, pids))}")

    @property
    def network_id(self) -> object:
        return self._keeper

    async def open_helper(self, *, routing: bool) -> socket.socket:
        if not self._python:
            raise SandboxError(
                "--network ask and published ports need python3, which the image lacks.",
                "Use an image that has it.",
            )
        with tempfile.TemporaryDirectory(dir=self._spec.scratch) as folder:

            async def start() -> Container:
                made: list[Container] = []
                recipe = partial(self._recipes.network, self._bash, self._keeper.id, Path(folder), routing)
                await self._run(recipe, made)
                return made[0]

            return await meet_helper(Path(folder), start)

    async def listeners(self, pids: Collection[int]) -> list[tcp_table.TcpSocket]:
        return tcp_table.listeners(b"".join(await self._keeper.ask("sockets")))

    def sample(self, processes: Sequence[Process], of_commands: Sequence[Process]) -> Sample:
        if self._engine.can_limit("PidsLimit"):
            return self._monitor.total()
        # With no cgroup, the engine's figures are those of the whole machine.
        if not of_commands and self._retired:
            self._chores.start(self._remove(list(self._retired)))
        return self._meter.read(sum(process.ticks for process in of_commands), of_commands)

    async def ran_out_of_memory(self, since: float, *, likely: bool) -> bool:
        return await self._monitor.saw_oom(since, wait=likely)

    async def has_died(self) -> bool:
        try:
            for container in (self._keeper, *self._workers.values()):
                await container.ask("ping")
        except SandboxError:
            return True
        return not self._workers

    async def abandon(self) -> None:
        self._workers = {}
        self.epoch += 1
        await to_the_end(self._remove(self._containers))
        await to_the_end(self._remove_volumes(()))

    async def close(self) -> None:
        if self._connected:
            await self._chores.finish()
            await self._monitor.close()
            await self.abandon()
            for folder in self._layers:
                await self.clear(folder)
            await self._chores.finish()
            await asyncio.to_thread(self._engine.api.close)

    async def _run(self, recipe: Callable[[], Recipe], made: list[Container]) -> None:
        """Appends to `made` even when cancelled, so that the container is never lost from sight."""

        async def run() -> None:
            container = await Container.start(self._engine, await asyncio.to_thread(recipe))
            self._monitor.know(container)
            self._containers.append(container)
            made.append(container)

        await to_the_end(run(), cancel_wins=True)

    async def _remove(self, containers: Sequence[Container]) -> None:
        doomed = list(containers)
        for container in doomed:
            container.dismissed = True
            self._retired.pop(container, None)
        # The first is the keeper, if it is among them. The volumes are its own, so it goes last.
        await asyncio.gather(*(container.remove() for container in doomed[1:]))
        await asyncio.gather(*(container.remove() for container in doomed[:1]))
        self._containers = [container for container in self._containers if container not in doomed]

    async def _remove_volumes(self, kept: Collection[str]) -> None:
        """The engine refuses those that another preview still uses."""
        named = self._recipes.named_volumes if hasattr(self, "_recipes") else []
        for name in [name for name in reversed(named) if name not in kept]:
            with suppress(SandboxError, ValueError):
                await self._engine.call("remove a volume", methodcaller("remove_volume", name))
                named.remove(name)

    async def _start_keeper(self) -> None:
        made: list[Container] = []
        self._layers.append(self._spec.scratch / "layers" / str(len(self._layers)))
        recipe = partial(self._recipes.keeper, self._layers[-1])
        try:
            await self._run(recipe, made)
        except SandboxError:
            if not self._filesystem.caches or not self._recipes.uses_layers:
                raise
            self._recipes.uses_layers = False
            await self._run(recipe, made)
            self._listener.noticed(
                "This engine mounts no overlay, so package caches are read-only.", "warning"
            )
        self._keeper = keeper = made[0]
        facts = [field.decode(errors="replace") for field in await keeper.ask("describe")]
        self._bash, self._strace, self._python, passwd = facts
        await asyncio.to_thread(self._recipes.adopt_passwd, passwd)
        details = await self._engine.call("inspect a container", lambda api: api.inspect_container(keeper.id))
        self._volumes = {mount["Destination"]: mount for mount in details["Mounts"]}

    async def _start_workers(self, view: View) -> None:
        # The engine would respell such a path, and make that folder in the workspace.
        for path in (str(mount.target) for mount in view):
            if path != path.encode(errors="replace").decode():
                raise SandboxError(
                    f"Docker cannot guard {path!r}, as that is not UTF-8.", "Rename it, or use `local`."
                )
        self._retired |= dict.fromkeys(self._workers.values(), 0)
        self._workers = {}
        made: dict[bool, list[Container]] = {False: [], True: []}

        async def start(read_only: bool) -> None:
            recipe = partial(
                self._recipes.worker, self._bash, self._keeper.id, self._volumes, view, read_only=read_only
            )
            await self._run(recipe, made[read_only])
            await self._set_up(made[read_only][0], view)

        try:
            for result in await asyncio.gather(*map(start, made), return_exceptions=True):
                if result:
                    raise result
        except BaseException:
            await to_the_end(self._remove([*made[False], *made[True]]))
            raise
        self._workers = {read_only: worker for read_only, (worker,) in made.items()}
        self._view = view
        self.epoch += 1
        for worker in self._workers.values() if self._engine.can_limit("PidsLimit") else ():
            self._monitor.gauge(worker, self._dismiss_if_idle)

    async def _set_up(self, worker: Container, view: View, *, overlaid: bool = False) -> None:
        mountinfo, sealed = await worker.ask("set_up")
        await asyncio.to_thread(self._recipes.verify, mountinfo, view, overlaid=overlaid)
        self._strace = tracers.STRACE_COPY if sealed else ""

    def _dismiss_if_idle(self, worker: Container, sample: Sample) -> None:
        if worker in self._retired and sample.processes == 1:
            self._retired[worker] += 1
            # The first reading may have been taken before it was retired.
            if self._retired[worker] == 2:
                self._chores.start(self._remove([worker]))

    async def _execute(
        self, container: Container, argv: Sequence[str], *, read_only: bool = False, first: str = ""
    ) -> Channel:
        launcher = first + _BEFORE + (_UNTRACED if argv[0] == self._bash else _TRACED)
        channel = await container.execute(
            [self._bash, "-c", launcher, "cockpit-launcher", *argv],
            user=self._recipes.user(read_only=read_only),
            variables=self._variables,
        )
        channel.send(b"\n")
        return channel

    async def _unpause(self) -> None:
        while self._monitor.paused:
            paused = self._monitor.paused.pop()
            with suppress(SandboxError):
                await self._engine.call("unpause a container", methodcaller("unpause", paused))

    async def _clear_as_root(self, folder: Path) -> None:
        made: list[Container] = []
        try:
            await self._run(partial(self._recipes.cleaner, self._bash, folder), made)
            await made[0].ask("ping")
        finally:
            await self._remove(made)
        await asyncio.to_thread(previews.remove, folder)

    def _setting(self, image: str) -> BackendSetup:
        user, probes = self._recipes.user_name, self._spec.trace == "probes"
        self._variables = {**environment.CONFINED, **self._filesystem.variables}
        self._variables |= {"SHELL": self._bash, "USER": user, "LOGNAME": user}
        caveats = ["The image is read-only, so system packages cannot be installed."]
        if not self._python:
            caveats.append("The image has no python3, so it has no --network ask and no published ports.")
        if unheld := [name for fact, name in _LIMITS.items() if not self._engine.can_limit(fact)]:
            caveats.append(f"This Docker engine cannot limit {' or '.join(unheld)}.")
        return BackendSetup(
            info=SandboxInfo(
                kind="docker",
                network=self._spec.network,
                workspace_paths=self._filesystem.spellings,
                home=str(self._filesystem.home),
                limits=self._spec.limits,
                enforcement="a cgroup for each container" if len(unheld) < len(_LIMITS) else "nothing",
                image=image,
                caveats=tuple(caveats),
            ),
            bash=self._bash,
            tracers=[
                *[tracers.own_tracer(self._python, TRACER, probes=probes)] * bool(self._python),
                *[tracers.strace(self._strace, probes=probes)] * bool(self._strace),
            ],
            lacks_tracer="" if self._python else "the image has no python3",
            state_folder=environment.STATE_FOLDER,
            variables=self._variables,
        )


def _with_fix(error: SandboxError, image: str) -> SandboxError:
    text = explanation(error.__cause__ or error)
    if "executable file not found" in text:
        return SandboxError(f"The image {image} has no bash.", "Use an image that has it.")
    if "invalid mount option" in text:
        return SandboxError(
            f"Podman cannot mount a path that has a comma ({text}).", "Rename it, or use --sandbox local."
        )
    if "source path does not exist" in text or "not shared from the host" in text:
        return SandboxError(
            f"The Docker engine cannot see this machine's files ({text}).",
            "Use an engine on this machine and share the folder with it, or use --sandbox local.",
        )
    return error
