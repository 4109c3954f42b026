"""The one implementation of `Sandbox`, on top of any backend.

Two shells wait at all times, one on the read-only view and one on the real workspace, so a command pays
for no start-up. A waiting shell is used only if nothing that it was built from has changed.
"""

import asyncio
import itertools
import posixpath
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from shlex import quote

import msgspec

from cockpit.config.secrets import Secrets
from cockpit.policy.steering import Steering
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Need, SandboxInfo
from cockpit.state.wording import size
from cockpit.system.tasks import Chores, to_the_end
from cockpit.workspace.sandbox import previews
from cockpit.workspace.sandbox.backend import NO_PREVIEWS, Backend, BackendSetup, Stage
from cockpit.workspace.sandbox.base import (
    Layout,
    Outcome,
    PreviewRun,
    Running,
    RunRequest,
    SandboxError,
    SandboxListener,
    SandboxSpec,
    Sink,
    discard,
)
from cockpit.workspace.sandbox.carryover import Carryover
from cockpit.workspace.sandbox.environment import GUARD_CAVEATS
from cockpit.workspace.sandbox.execution import Execution
from cockpit.workspace.sandbox.git.steering import GitSteering
from cockpit.workspace.sandbox.guards import Surveyor, private_folders
from cockpit.workspace.sandbox.jobs import Jobs
from cockpit.workspace.sandbox.mounts import View
from cockpit.workspace.sandbox.network.link import NetworkLink
from cockpit.workspace.sandbox.shell import Shell
from cockpit.workspace.sandbox.shells import Shells
from cockpit.workspace.sandbox.views import Viewer

_SET_UP_SECONDS = 60
_PREVIEW_SIZE_SECONDS = 0.25


class SessionSandbox:
    _setting: BackendSetup
    _shells: Shells
    _start: Carryover
    _carried: Carryover

    def __init__(
        self, backend: Backend, spec: SandboxSpec, listener: SandboxListener, viewer: Viewer | None
    ) -> None:
        """The host has no `viewer`."""
        self._backend = backend
        self._spec = spec
        self._listener = listener
        self._viewer = viewer
        self._surveyor = viewer.surveyor if viewer else Surveyor(spec)
        self._git = GitSteering(spec.workspace)
        self.steering = Steering()
        self._view: View = ()
        self.network = NetworkLink(backend, spec, listener)
        self._jobs = Jobs(backend, self.network, listener, spec.limits)
        self._chores = Chores()
        self._preparing = asyncio.Lock()
        self._previews = itertools.count(1)
        # An overlay marks a replaced folder with an attribute that only Linux can read.
        self._layout: Layout = "overlay" if sys.platform == "linux" else "copy"
        self.about_tracing = ""
        self._started = self._closed = False

    @property
    def info(self) -> SandboxInfo:
        info = self._setting.info
        return msgspec.structs.replace(info, network="ask") if self.network.mode == "ask" else info

    @property
    def cwd(self) -> str:
        return self._carried.folder

    @property
    def secrets(self) -> Secrets:
        return replace(self._surveyor.secrets, confined=self._viewer is not None)

    def look_around(self, *, thorough: bool) -> str:
        # Whatever fails here fails again when the command starts, and is reported then.
        with suppress(CockpitError):
            self._surveyor.survey(thorough=thorough or self._viewer is None)
        self.steering = self._git.look(self._surveyor.repositories)
        return self._git.trouble

    def leave_visible(self, is_agents_work: Callable[[str], bool]) -> None:
        # On the host a command can copy a secret, so what it makes there is no proof of anything.
        if self._viewer:
            self._surveyor.leave_visible(is_agents_work)

    @property
    def hidden_paths(self) -> frozenset[str]:
        workspace, hidden = self._spec.workspace, self._viewer.hidden if self._viewer else ()
        return frozenset(str(path.relative_to(workspace)) for path in hidden if workspace in path.parents)

    def hides(self, path: Path) -> bool:
        return self._viewer is not None and path in self._viewer.hidden

    def shows(self, path: Path) -> bool:
        return self._viewer is None or self._viewer.shows(path)

    def can_allow(self, need: Need) -> bool:
        return self._viewer is not None and self._viewer.can_allow(need)

    async def allow(self, need: Need) -> None:
        if self._viewer:
            await asyncio.to_thread(self._viewer.allow, need)

    async def start(self) -> None:
        """Returns once a command has really run."""
        await self._survey(thorough=True)
        self._setting = setting = await self._backend.start(self._view)
        self._shells = Shells(self._backend, setting, trace=self._spec.trace != "off")
        self._started = True
        self._start = self._carried = Carryover(setting.info.workspace_paths[0], setting.variables)
        self.about_tracing = about_tracing = await self._shells.choose_tracer()
        info = self._described(setting.info)
        caveats = (*info.caveats, about_tracing) if about_tracing else info.caveats
        info = msgspec.structs.replace(info, traced=self._shells.traced, caveats=caveats)
        self._setting = replace(setting, info=info)
        await self.network.start()
        await self._set_up()
        # The first command has found out what the image's environment adds.
        self._start = self._carried = replace(
            self._start, variables={**self._carried.variables, **self._spec.env}
        )
        self._shells.refill()
        self._chores.start(self._jobs.watch(watchdog=info.kind == "local"))

    async def run(self, request: RunRequest, output: Sink, trace: Sink = discard) -> Running:
        command = _encode(request.script or request.command)
        await self._prepare(request, thorough=not request.read_only)
        await self.network.prepare(request)
        shell = await self._shells.take(read_only=request.read_only)
        extra = self.network.begin(shell.tag, request)
        if self._viewer and request.read_only:
            extra |= self._viewer.user_git.variables_of_a_read

        def conclude(finished: bool) -> str:
            self._jobs.retire(shell.tag, request.n)
            return self._carry_on(shell, request, extra) if finished and not request.pristine else ""

        stop = partial(self._jobs.end_command, shell.tag, shell.pid)
        self._begin(shell, command, request, extra, output, trace)
        return self._supervise(shell, request, stop, conclude, None if request.read_only else self._save_git)

    @asynccontextmanager
    async def preview(
        self, request: RunRequest, output: Sink, trace: Sink = discard
    ) -> AsyncIterator[PreviewRun]:
        if (viewer := self._viewer) is None:
            raise SandboxError(NO_PREVIEWS)
        command = _encode(request.script or request.command)
        await self._prepare(request, thorough=True)
        async with AsyncExitStack() as stack:
            try:
                folder, stage, shell = await self._build_stage(stack, viewer, self._layout)
            except SandboxError:
                if self._layout == "copy" or self._closed:
                    raise
                await stack.aclose()
                folder, stage, shell = await self._build_stage(stack, viewer, "copy")
                self._layout = "copy"
                self._listener.noticed("No overlay can be mounted here, so previews run on a copy.", "info")

            def conclude(_: bool) -> str:
                self._jobs.retire(shell.tag, None)
                return f"The folder {self.cwd} is gone." if shell.folder_is_gone else ""

            self._begin(shell, command, request, {}, output, trace)
            execution = self._supervise(shell, request, stage.stop, conclude)
            watcher = self._chores.start(self._cap_writes(folder, execution))
            try:
                outcome = await execution.wait()
            finally:
                watcher.cancel()
                execution.kill()
                await to_the_end(_wind_up(execution, stage), cancel_wins=True)
            outcome = await to_the_end(
                asyncio.to_thread(viewer.git.finish_preview, outcome, folder), cancel_wins=True
            )
            git_tree = previews.result_tree(folder, "git") if viewer.git.outside else None
            yield PreviewRun(outcome, previews.result_tree(folder, "workspace"), self._layout, git_tree)

    async def kill_background(self, pid: int) -> None:
        await self._jobs.end_job(pid)

    async def commands_with_processes(self) -> set[int]:
        return await self._jobs.commands_with_processes()

    async def end_processes_of(self, commands: Collection[int]) -> None:
        await self._jobs.end_processes_of(commands)

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await to_the_end(self._close(), cancel_wins=True)

    async def _close(self) -> None:
        running = list(self._jobs.running.values())
        for execution in running:
            execution.end("interrupted", "The sandbox was closed while the command ran.")
        await asyncio.gather(*(execution.wait() for execution in running), return_exceptions=True)
        await self._chores.cancel()
        await self.network.close()
        if self._started:
            if self._viewer is None:
                await self._jobs.end_all()
            await self._shells.close()
        async with self._preparing:
            await self._backend.close()
            (self._viewer or self._surveyor).close()

    async def _survey(self, *, thorough: bool) -> None:
        if self._viewer:
            self._view = await asyncio.to_thread(self._viewer.survey, thorough=thorough)

    def _described(self, info: SandboxInfo) -> SandboxInfo:
        if (viewer := self._viewer) is None:
            return info
        for notice in viewer.notices:
            self._listener.noticed(notice, "warning")
        caveats = (*GUARD_CAVEATS, *viewer.caveats, *info.caveats)
        return msgspec.structs.replace(
            info,
            caveats=caveats,
            git_paths=tuple(map(str, viewer.git.outside)),
            cache_paths=viewer.filesystem.cache_spellings,
        )

    async def _save_git(self, outcome: Outcome) -> Outcome:
        if self._viewer is None:
            return outcome
        async with self._preparing:
            return await asyncio.to_thread(self._viewer.git.save, outcome)

    async def _prepare(self, request: RunRequest, *, thorough: bool) -> None:
        async with self._preparing:
            # A read needs no guards, and a new view would cost it time.
            if self._viewer and not request.read_only:
                self._viewer.guarded = request.guarded
            await self._survey(thorough=thorough)
            if self._closed:
                raise SandboxError("The sandbox is closed.")
            await self._backend.prepare(self._view)

    async def _set_up(self) -> None:
        said = bytearray()

        async def keep(data: bytes) -> None:
            said.extend(data)

        request = RunRequest(0, ":", _SET_UP_SECONDS)
        outcome = await (await self.run(request, keep)).wait()
        if outcome.exit_code != 0:
            reason = said.decode(errors="replace").strip().rpartition("\n")[2] or outcome.note or outcome.end
            raise SandboxError(f"The sandbox cannot run a command: {reason}")

    def _begin(
        self,
        shell: Shell,
        command: bytes,
        request: RunRequest,
        extra: Mapping[str, str],
        output: Sink,
        trace: Sink,
    ) -> None:
        carried = self._start if request.pristine else self._carried
        setup = carried.script(self._start, extra)
        folder = carried.folder
        if request.cwd is not None:
            wanted = posixpath.join(folder, request.cwd.replace("\0", ""))
            folder, setup = "/", f"builtin cd -- {quote(wanted)} || exit; {setup}"
        shell.begin(command, folder=folder, setup=setup, output=output, trace=trace)

    def _supervise(
        self,
        shell: Shell,
        request: RunRequest,
        stop: Callable[[], Awaitable[None]],
        conclude: Callable[[bool], str],
        afterwards: Callable[[Outcome], Awaitable[Outcome]] | None = None,
    ) -> Execution:
        execution = Execution(
            shell, self._backend, timeout=request.timeout, stop=stop, conclude=conclude, afterwards=afterwards
        )
        self._jobs.running[shell.tag] = execution
        return execution

    def _carry_on(self, shell: Shell, request: RunRequest, extra: Mapping[str, str]) -> str:
        before = self._carried
        if shell.folder_is_gone:
            self._carried = replace(before, folder=self._start.folder)
            return f"It was not run, as the folder {before.folder} is gone. The next starts in {self.cwd}."
        after, remark = before.after(shell.state, self._start, without=extra)
        self._carried = after if request.cwd is None else replace(after, folder=before.folder)
        return remark

    async def _build_stage(
        self, stack: AsyncExitStack, viewer: Viewer, layout: Layout
    ) -> tuple[Path, Stage, Shell]:
        folder = self._spec.scratch / "previews" / str(next(self._previews))
        stack.push_async_callback(lambda: to_the_end(self._backend.clear(folder), cancel_wins=True))
        view, private = self._view, private_folders(self._spec)

        def lay_out() -> View:
            previews.lay_out(folder, layout, {m.layer: m.source for m in view if m.layer}, private)
            return viewer.git.for_preview(view, folder)

        try:
            view = await to_the_end(asyncio.to_thread(lay_out), cancel_wins=True)
        except (OSError, RecursionError) as error:
            raise SandboxError(f"The preview's folder cannot be made: {error}") from error
        stage = await stack.enter_async_context(self._backend.stage(self._shells.argv, folder, layout, view))
        shell = await self._shells.engage(stage.channel)
        stack.callback(shell.close)
        return folder, stage, shell

    async def _cap_writes(self, folder: Path, execution: Execution) -> None:
        """Nobody has approved this command, so it must not fill the host's disk."""
        cap = self._spec.limits.tmp + (previews.LARGEST_COPY if self._layout == "copy" else 0)
        while True:
            await asyncio.sleep(_PREVIEW_SIZE_SECONDS)
            if await asyncio.to_thread(previews.bytes_under, folder, cap) > cap:
                execution.end(
                    "killed", f"The preview was stopped after writing {size(self._spec.limits.tmp)}."
                )


async def _wind_up(execution: Execution, stage: Stage) -> None:
    with suppress(Exception):
        await execution.wait()
    await stage.stop()


def _encode(command: str) -> bytes:
    if "\0" in command:
        raise SandboxError("The command holds a NUL character, which bash cannot take; remove it.")
    try:
        return command.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise SandboxError("The command is not valid Unicode; remove its lone surrogate.") from error
