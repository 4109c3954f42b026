"""Keeps a true preview on show for the one command that waits. Nothing of it reaches the model."""

import asyncio
import time

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.actions import CreateFile, EditFile
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Evidence, Finding
from cockpit.state import Command
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.output import Excerpt
from cockpit.supervisor.scrubbing import StreamScrubber
from cockpit.supervisor.tasks import Tasks
from cockpit.supervisor.workspace import TraceReader, Workspace
from cockpit.workspace import effects

POLL_SECONDS = 1.0
LONGEST_POLL_SECONDS = 30.0
# The share of a core that watching a large workspace for edits may take.
POLL_LOAD = 0.05


class Previews:
    def __init__(self, journal: Journal, workspace: Workspace, tasks: Tasks) -> None:
        self._journal = journal
        self._workspace = workspace
        self._tasks = tasks
        self._task: asyncio.Task[None] | None = None
        self._subject: tuple[int, str] | None = None
        self._latest: tuple[int, Evidence] | None = None
        self._previewing = False
        journal.subscribe(self._heard)

    def evidence(self, command: Command) -> Evidence | None:
        """What the command's preview showed, if that was all there was to show."""
        if command.preview and not command.preview.incomplete and self._latest:
            seq, evidence = self._latest
            return evidence if seq == command.preview.seq else None
        return None

    def shows_no_harm(self, command: Command) -> bool:
        evidence, preview = self.evidence(command), command.preview
        if not evidence or not preview or preview.losses:
            return False
        return preview.trace == "complete" and not preview.findings and not effects.harm(evidence.changes)

    def attend(self, command: Command, *, preview: bool) -> None:
        """Does nothing if the command is in hand. With no preview, it shows what is known without one."""
        # A write of Cockpit's own runs nothing of the agent's, so every mode shows its diff.
        writes = isinstance(command.proposal.file, CreateFile | EditFile)
        preview = (preview or writes) and self._workspace.confined
        if self._subject != (command.n, command.text) or (preview and not self._previewing):
            self.stop()
            self._subject, self._previewing = (command.n, command.text), preview
            work = self._keep_fresh(command) if preview else self._do_without(command)
            self._task = self._tasks.spawn(work)

    def stop(self) -> None:
        """The throw-away view is cleared in the background: nobody waits for a preview."""
        if self._task:
            self._task.cancel()
        self._task = self._subject = None

    def _heard(self, event: ev.Event) -> None:
        """At once, or the preview could still speak of a command or a workspace that has changed."""
        if not self._subject:
            return
        n = self._subject[0]
        match event:
            case ev.CommandEdited() | ev.CommandDecided() | ev.CommandEnded() if event.n == n:
                self.stop()
            case ev.UndoApplied() if self._previewing:
                self.stop()
                self.attend(self._journal.state.command(n), preview=True)

    async def _keep_fresh(self, command: Command) -> None:
        try:
            pause = POLL_SECONDS
            while True:
                version = await self._preview(command)
                # A workspace that never rests, say for a server's log, must not be previewed without end.
                pause = POLL_SECONDS if await self._await_change(version, pause) else pause * 2
                self._journal.emit(ev.PreviewDiscarded(command.n, "the workspace has changed"))
        except Exception as error:
            _end_if_cancelled()
            reason = str(error) if isinstance(error, CockpitError) else f"it failed with {error!r}"
            self._previewing = False
            self._journal.emit(ev.PreviewDiscarded(command.n, reason))
            await self._do_without(command)

    async def _await_change(self, version: object, pause: float) -> bool:
        """Returns whether the workspace had been at rest before it changed."""
        rested = False
        while True:
            await asyncio.sleep(min(pause, LONGEST_POLL_SECONDS))
            began = time.monotonic()
            if await asyncio.to_thread(self._workspace.checkpoints.version) != version:
                return rested
            rested, pause = True, max(POLL_SECONDS, (time.monotonic() - began) / POLL_LOAD)

    async def _preview(self, command: Command) -> object:
        journal, workspace = self._journal, self._workspace
        sandbox, checkpoints = workspace.sandbox, workspace.checkpoints
        journal.emit(ev.PreviewStarted(command.n))
        version = await asyncio.to_thread(checkpoints.version)
        request = workspace.request(command, workspace.settings.preview_timeout)
        job = None
        if command.proposal.file:
            request, job = await workspace.files.prepare(command, request)
        trace, excerpt, scrubber = TraceReader(sandbox, request), Excerpt(), StreamScrubber(journal.scrubber)

        async def output(data: bytes) -> None:
            excerpt.add(scrubber.feed(data))
            await asyncio.sleep(0)

        checkpoints.secrets = sandbox.secrets
        async with sandbox.preview(request, job.hear if job else output, trace.write) as run:
            _end_if_cancelled()
            changes, harms = await asyncio.to_thread(checkpoints.read_preview, run)
        outcome = run.outcome
        if job:
            outcome, answer = await workspace.files.conclude(command, job, outcome)
            await output(answer.text.encode())
        _end_if_cancelled()
        excerpt.add(scrubber.finish())
        evidence = Evidence(
            changes, trace.parser.finish() if run.outcome.traced else None, run.outcome.refused_config
        )
        incomplete = effects.preview_gaps(run.outcome, evidence.trace, sandbox.info)
        if evidence.trace and evidence.trace.outlived:
            incomplete = incomplete or "it leaves a process running, which may do more later"
        # Only in this mode does a preview decide alone; elsewhere the next poll is soon enough.
        if journal.state.mode == "effects" and await asyncio.to_thread(checkpoints.version) != version:
            incomplete = incomplete or "the workspace changed while it ran"
        found = await asyncio.to_thread(workspace.assess, evidence, command.proposal.claim)
        self._latest = (journal.state.seq + 1, evidence)
        losses = tuple(harm for harm in harms if harm.kind == "loss")
        journal.emit(
            ev.PreviewFinished(
                command.n,
                found.changes,
                found.findings,
                found.trace,
                outcome.exit_code,
                excerpt.last_lines(),
                incomplete,
                losses,
            ),
            found.body,
        )
        if incomplete:
            self._raise_unsaved(command.n)
        return version

    async def _do_without(self, command: Command) -> None:
        if command.judgement and command.judgement.read_only and self._workspace.confined:
            return
        if foreseen := await asyncio.to_thread(self._workspace.files.foresee, command.n):
            changes, answer = foreseen
            summary, exit_code = effects.summarise(changes), int(answer.failed)
            self._journal.emit(
                ev.PreviewFinished(command.n, summary, exit_code=exit_code, output=answer.text),
                msgspec.json.encode(Evidence(changes)),
            )
        try:
            await asyncio.to_thread(self._workspace.checkpoints.warm)
        except CockpitError as error:
            self._journal.notice(str(error), "error", "effects")
        self._raise_unsaved(command.n)

    def _raise_unsaved(self, n: int) -> None:
        finding = Finding("not_undoable", self._workspace.unsaved_warning())
        if finding.detail and finding not in self._journal.state.command(n).findings:
            self._journal.emit(ev.FindingRaised(n, finding))


def _end_if_cancelled() -> None:
    """A failure in clearing up can take a cancellation's place, and Python 3.11's `wait_for` can lose one."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
