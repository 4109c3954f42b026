"""A session's sandbox with its checkpoints: where commands run, and what is made of a run."""

import asyncio
import os
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cockpit.config.copies import original_of
from cockpit.config.launch import Launch
from cockpit.config.secrets import Secrets
from cockpit.config.settings import Settings
from cockpit.policy import Place
from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import (
    ChangeSummary,
    Claim,
    Evidence,
    Finding,
    Level,
    Limits,
    Sample,
    TraceStatus,
)
from cockpit.state import Command, wording
from cockpit.supervisor.files.actions import FileActions
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.private_folder import PrivateFolder
from cockpit.supervisor.survey import Survey
from cockpit.supervisor.tasks import Tasks
from cockpit.system import paths
from cockpit.workspace import effects
from cockpit.workspace.network import EgressProxy
from cockpit.workspace.sandbox import RunRequest, Sandbox, SandboxListener, SandboxSpec, open_sandbox

PROGRESS_PAUSE_SECONDS = 0.5
# This many equal samples draw a flat line; more would only fill the log and wake the screen.
_ENOUGH_OF_THE_SAME = 8
_MEMORY_STEP = 1024**2


class Assessment(NamedTuple):
    changes: ChangeSummary
    findings: tuple[Finding, ...]
    trace: TraceStatus
    body: bytes


def open_checkpoints(session: str, settings: Settings) -> effects.Checkpoints:
    checkpoints = effects.Checkpoints(
        paths.checkpoints_dir(),
        session,
        Path(settings.workspace),
        max_file_size=settings.undo_file_size,
        max_storage=settings.undo_storage,
    )
    checkpoints.is_copy = bool(original_of(settings.workspace))
    # Until a sandbox has looked, names are all there is to go by.
    checkpoints.secrets = Secrets(settings.hide, confined=settings.sandbox != "host")
    return checkpoints


def trace_status(evidence: Evidence) -> TraceStatus:
    if evidence.trace is None:
        return "not_traced"
    return "complete" if evidence.trace.complete else "cut_short"


class TraceReader:
    def __init__(self, sandbox: Sandbox, request: RunRequest) -> None:
        self.parser = effects.TraceParser(str(Path(sandbox.cwd, request.cwd or "")), sandbox.info)
        self.is_wanted = True

    async def write(self, data: bytes) -> None:
        if self.is_wanted:
            self.parser.feed(data)
        await asyncio.sleep(0)


class Workspace:
    files: FileActions
    _survey: Survey

    def __init__(self, journal: Journal, launch: Launch) -> None:
        self.settings = launch.settings
        self.checkpoints = open_checkpoints(journal.writer.id, launch.settings)
        self._journal = journal
        self._launch = launch
        self._sandbox: Sandbox | None = None
        self._opened = AsyncExitStack()
        self._opened.push_async_callback(asyncio.to_thread, self.checkpoints.close)
        self._folder: PrivateFolder | None = None
        self._told_of_links = False
        self._rescuer: effects.Rescuer | None = None

    @property
    def sandbox(self) -> Sandbox:
        if self._sandbox is None:
            raise CockpitError("The sandbox has not started.")
        return self._sandbox

    async def open(self, proxy: EgressProxy | None, hosts: tuple[str, ...], tasks: Tasks) -> None:
        """Does nothing if the sandbox has started."""
        settings = self.settings
        if self._sandbox:
            return
        if self._folder is None:
            await asyncio.to_thread(self.checkpoints.rescue_predecessor)
            self._folder = PrivateFolder(Path(settings.workspace))
            self._opened.push_async_callback(asyncio.to_thread, self._folder.remove)
            tasks.spawn(asyncio.to_thread(self._folder.sweep_others))
        spec = _sandbox_spec(self._launch, Path(tempfile.mkdtemp(dir=self._folder.path)), proxy, hosts)
        self._sandbox = sandbox = await open_sandbox(settings.sandbox, spec, _SandboxReports(self._journal))
        self._opened.push_async_callback(sandbox.close)
        self.files = FileActions(
            sandbox, Path(settings.workspace), settings.timeout, self._journal.scrubber.text
        )
        self._survey = Survey(self._journal, sandbox, self.checkpoints)

    async def close(self) -> None:
        await self._opened.aclose()

    def post_rescuer(self) -> None:
        settings = self.settings
        self._rescuer = self._rescuer or effects.Rescuer(
            paths.checkpoints_dir(),
            self._journal.writer.id,
            Path(settings.workspace),
            settings.undo_file_size,
            settings.undo_storage,
        )

    async def dismiss_rescuer(self) -> None:
        """Only once nothing awaits review."""
        if self._rescuer:
            await asyncio.to_thread(self.checkpoints.trials.end)
            await asyncio.to_thread(self._rescuer.dismiss)

    @property
    def confined(self) -> bool:
        return self.sandbox.info.kind != "host"

    def hides(self, path: str) -> bool:
        """Of a path in the workspace. Git's config may hold a login, which commands never see."""
        sandbox = self._sandbox
        secrets = sandbox.secrets if sandbox else self.checkpoints.secrets
        is_own_data = Path(self.settings.workspace, path).is_relative_to(paths.data_dir())
        is_a_copy = Path(self.settings.workspace).is_relative_to(paths.data_dir())
        return path in secrets or ".git" in path.split("/") or (is_own_data and not is_a_copy)

    async def look_for_secrets(self) -> None:
        await self._survey.renew()

    def place(self, cwd: str | None) -> Place:
        info = self.sandbox.info
        folder = str(Path(self.sandbox.cwd, cwd or ""))
        return Place(
            info.workspace_paths,
            folder,
            info.home,
            self.confined,
            self.sandbox.secrets,
            self.sandbox.steering,
        )

    def request(self, command: Command, most_seconds: float) -> RunRequest:
        timeout = min(command.proposal.timeout or most_seconds, most_seconds, self.settings.timeout)
        return RunRequest(command.n, command.text, timeout, command.proposal.cwd)

    def assess(self, evidence: Evidence, claim: Claim | None, preview: Evidence | None = None) -> Assessment:
        """Blocks, on a large trace."""
        findings = effects.find(
            evidence,
            claim=claim,
            info=self.sandbox.info,
            secrets=self.sandbox.secrets,
            steering=self.sandbox.steering,
            unsaved=self.checkpoints.unsaved(),
            preview=preview,
            workspace=Path(self.settings.workspace),
        )
        summary = effects.summarise(evidence.changes)
        return Assessment(summary, findings, trace_status(evidence), msgspec.json.encode(evidence))

    def unsaved_warning(self) -> str:
        if not (unsaved := self.checkpoints.unsaved()):
            return ""
        others = f" and {wording.count(len(unsaved) - 1, 'other file')}" if unsaved[1:] else ""
        return f"a change to {unsaved[0].path} ({unsaved[0].why}){others} could not be undone"

    def tell_of_separated_links(self) -> None:
        if self.checkpoints.separated and not self._told_of_links:
            self._told_of_links = True
            self._journal.notice(
                f"Replaced {wording.count(self.checkpoints.separated, 'hard link')} to files outside the "
                "workspace with copies, so that no command can change those files.",
                "info",
                "effects",
            )

    async def first_checkpoint(self) -> None:
        loop = asyncio.get_running_loop()
        due = time.monotonic() + PROGRESS_PAUSE_SECONDS
        over = False

        def show(done: int, total: int) -> None:
            if not over:
                self._journal.emit(ev.ProgressReported("checkpoint", f"saving files: {done:,} of {total:,}"))

        def progress(done: int, total: int) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + PROGRESS_PAUSE_SECONDS
                loop.call_soon_threadsafe(show, done, total)

        try:
            await asyncio.to_thread(self.checkpoints.warm, progress)
        except CockpitError as error:
            self._journal.notice(str(error), "error", "effects")
        finally:
            over = True
            if "checkpoint" in self._journal.state.progress:
                self._journal.emit(ev.ProgressReported("checkpoint", ""))
        for folder in set(self.sandbox.info.git_paths) - {str(self.checkpoints.git_data)}:
            text = f"Undo does not cover git's data in {folder}, as the session did not start with it."
            self._journal.notice(text, source="effects")
        if warning := self.unsaved_warning():
            self._journal.notice(f"Not everything is saved: {warning}.", source="effects")


def _sandbox_spec(
    launch: Launch, scratch: Path, proxy: EgressProxy | None, hosts: tuple[str, ...]
) -> SandboxSpec:
    settings = launch.settings
    return SandboxSpec(
        workspace=Path(settings.workspace),
        scratch=scratch,
        limits=Limits(settings.cpus, settings.memory, settings.processes, settings.tmp_size),
        network=settings.network,
        proxy=proxy,
        image=settings.image,
        base_image=settings.base_image,
        env={name: os.environ[name] for name in settings.pass_env if name in os.environ},
        hidden=settings.hide,
        read_only_paths=tuple(map(Path, settings.mounts)),
        trace="probes" if launch.trace_probes else "on" if settings.trace else "off",
        home_files=launch.home_files,
        spellings=(launch.typed_workspace,) if launch.typed_workspace else (),
        allowed_hosts=hosts,
    )


class _SandboxReports(SandboxListener):
    """Turns what the sandbox reports into events."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def noticed(self, text: str, level: Level) -> None:
        if not self._journal.state.closed:
            self._journal.notice(text, level, "sandbox")

    def progressed(self, text: str) -> None:
        if not self._journal.state.closed:
            self._journal.emit(ev.ProgressReported("image", text))

    def sampled(self, sample: Sample) -> None:
        sample = replace(
            sample, cpu=round(sample.cpu, 2), memory=round(sample.memory / _MEMORY_STEP) * _MEMORY_STEP
        )
        state = self._journal.state
        if not state.closed and state.samples[-_ENOUGH_OF_THE_SAME:].count(sample) < _ENOUGH_OF_THE_SAME:
            self._journal.emit(ev.ResourcesSampled(sample))
