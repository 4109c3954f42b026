"""The steps of one approved command, from its checkpoint to its result. `Supervisor` takes them in order."""

import asyncio
from dataclasses import replace
from pathlib import Path

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change, ChangeSummary, Evidence
from cockpit.state import Command, wording
from cockpit.supervisor import results, unsaved
from cockpit.supervisor.approvals import was_asked
from cockpit.supervisor.background import BackgroundWatch
from cockpit.supervisor.files.jobs import Answer, Job
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.network.access import NetworkAccess
from cockpit.supervisor.output import OutputRecorder
from cockpit.supervisor.tasks import explain
from cockpit.supervisor.workspace import Assessment, TraceReader, Workspace
from cockpit.workspace.effects import Shortfall, Tree, listed, shortfall, summarise
from cockpit.workspace.sandbox import Outcome, Running, RunRequest

_READ_ONLY_REMARK = "This command was judged to be a read, so it saw the workspace read-only."


class Run:
    _running: Running
    _outcome: Outcome

    def __init__(
        self, n: int, journal: Journal, workspace: Workspace, network: NetworkAccess, watch: BackgroundWatch
    ) -> None:
        self.n = n
        self.is_persons = journal.state.command(n).proposal.by_person
        self._before_person: Tree | None = None
        self._in_review = journal.state.mode == "review" and workspace.confined and not self.is_persons
        self.is_reviewed = self._in_review and not was_asked(journal.state.command(n))
        self.too_late = ""
        """Why it has to ask first after all."""
        self._journal = journal
        self._workspace = workspace
        self._network = network
        self._watch = watch
        self._request = request = _request(journal.state.command(n), workspace, network)
        self._output = OutputRecorder(journal, n, workspace.settings.max_output)
        self._trace = TraceReader(workspace.sandbox, request)
        self.evidence = Evidence()
        self.found = Assessment(ChangeSummary(), (), "not_traced", b"")
        self._lacking = Shortfall()
        self._job: Job | None = None
        self._answer: Answer | None = None
        """These two are a file action's."""
        self._is_running = False
        self._killed_because = ""

    def kill(self, why: str) -> None:
        self._killed_because = self._killed_because or why
        if self._is_running:
            self._running.kill()
        elif not self._journal.state.running:
            self._workspace.checkpoints.cancel()

    def extend(self, seconds: float) -> None:
        timeout = self._journal.state.command(self.n).timeout
        if timeout and seconds > 0:
            if self._is_running:
                self._running.extend(seconds)
            self._journal.emit(ev.TimeoutExtended(self.n, timeout + seconds))

    async def start(self) -> bool:
        """Saves a checkpoint, syncs the log, and starts the command.

        If it does not start, it has ended or is `too_late`.
        """
        journal, checkpoints, request, n = self._journal, self._workspace.checkpoints, self._request, self.n
        try:
            if not request.read_only:
                if self._in_review:
                    self._workspace.post_rescuer()
                if self.is_persons:
                    self._before_person = await asyncio.to_thread(checkpoints.before_person, n)
                else:
                    await asyncio.to_thread(checkpoints.before, n, on_trial=self._in_review)
                self._workspace.tell_of_separated_links()
                await self._watch.report()
            if (command := journal.state.command(n)).proposal.file:
                request, self._job = await self._workspace.files.prepare(command, request)
                self._request = request
            if journal.state.command(n).ended:
                return False
            if self.is_reviewed and not request.read_only and checkpoints.unsaved():
                at_risk = await asyncio.to_thread(checkpoints.trials.at_risk)
                self._request = request = replace(request, guarded=tuple(at_risk))
                self.too_late = unsaved.foreseen(request.command, at_risk)
                if self.too_late:
                    return False
            if not self._killed_because:
                journal.emit(ev.CommandStarted(n, request.timeout, request.read_only))
                await journal.writer.flush(durable=True)
            if self._killed_because:
                results.end(journal, n, "not_run", self._killed_because)
                return False
            self._watch.follow(n, self._trace, read_only=request.read_only or self.is_persons)
            output = self._job.hear if self._job else self._output.write
            self._running = await self._workspace.sandbox.run(request, output, self._trace.write)
            self._is_running = True
            return True
        except CockpitError as error:
            if not journal.state.command(n).ended:
                results.end(journal, n, "not_run", self._killed_because or str(error))
            if self._killed_because:
                return False
            raise
        finally:
            if not self._is_running:
                self._watch.command_over(n, None)
            if not self._is_running and not request.read_only:
                await asyncio.to_thread(checkpoints.abandon, n)

    async def wait(self) -> None:
        state, running, timeout = self._journal.state, self._running, self._request.timeout
        # The person may have extended or killed it while it was being started.
        running.extend((state.command(self.n).timeout or timeout) - timeout)
        if self._killed_because:
            running.kill()
        try:
            self._outcome = await running.wait()
        except Exception as error:
            running.kill()
            elapsed = state.at - (state.command(self.n).started or state).at
            self._outcome = Outcome("interrupted", None, elapsed, note=explain(error, self._journal))
        self._is_running = False
        if self._job:
            await self._answer_for(self._job)
        self._output.finish()

    async def _answer_for(self, job: Job) -> None:
        command = self._journal.state.command(self.n)
        self._outcome, self._answer = await self._workspace.files.conclude(command, job, self._outcome)
        # For the person, the diff of a write says it all.
        if self._answer.text and (self._answer.failed or job.after is None):
            await self._output.write(f"{self._answer.text}\n".encode())
        if self._answer.image:
            self._journal.emit(ev.ImageViewed(self.n, self._answer.media_type), self._answer.image)

    async def find_effects(self, preview: Evidence | None) -> None:
        """Its changes, its trace and their findings; and what the sandbox kept from it."""
        workspace, request, outcome, n = self._workspace, self._request, self._outcome, self.n
        for path in outcome.saved:
            self._watch.writes_of(n).note("make", str(path))
        trace, text = self._trace.parser.finish() if outcome.traced else None, self._output.excerpt.text()
        if self._answer:
            # What it quotes of a file is no complaint of its own.
            text = text.partition("\n")[0] * self._answer.failed
        self.evidence = Evidence((), trace, outcome.refused_config)
        trace = await self._network.review(request, outcome, trace, text)
        workspace.checkpoints.secrets = workspace.sandbox.secrets
        changes: tuple[Change, ...] = ()
        if self._before_person:
            changes = await asyncio.to_thread(workspace.checkpoints.changes_since, self._before_person)
        elif not request.read_only:
            changes = await asyncio.to_thread(workspace.checkpoints.after, n, request.command)
        self.evidence = Evidence(changes, trace, outcome.refused_config)
        claim = self._journal.state.command(n).proposal.claim
        self.found = await asyncio.to_thread(workspace.assess, self.evidence, claim, preview)
        if self.is_persons:
            # Findings are about the agent, and what this command leaves running is the person's as well.
            self.found, self._trace.is_wanted = self.found._replace(findings=()), False
        self.too_late = unsaved.tried(request.guarded, trace, text, workspace.sandbox.info)
        if shared := [c.path for c in changes if c.doubt == "shared" and c.group != "git"]:
            notice = f"Someone else also wrote {listed(shared)} while #{n} ran."
            self._journal.notice(f"{notice} Undo leaves that unless forced.", source="effects")
        folder = Path(workspace.settings.workspace)
        self._lacking = await asyncio.to_thread(shortfall, workspace.sandbox, folder, request, trace, text)

    @property
    def exit_code(self) -> int | None:
        return self._outcome.exit_code

    async def catch_up(self) -> None:
        """With the checkpoints, which its processes or a review have moved on."""
        if not self._request.read_only:
            changes = await asyncio.to_thread(self._workspace.checkpoints.changes_of, self.n)
            self.evidence = msgspec.structs.replace(self.evidence, changes=changes)
            self.found = self.found._replace(
                changes=summarise(changes), body=msgspec.json.encode(self.evidence)
            )

    async def end_after_hold(self) -> None:
        await self.catch_up()
        self.end()

    def end(self) -> None:
        """With what stands of its effects, and the result that the agent is given."""
        outcome, lacking, n, found = self._outcome, self._lacking, self.n, self.found
        if found.body:
            self._journal.emit(ev.EffectsRecorded(n, found.changes, found.findings, found.trace), found.body)
        command = self._journal.state.command(n)
        text = self._answer.text if self._answer else self._output.excerpt.text()
        self._watch.command_over(n, None if self.is_persons else self.evidence)
        for need in lacking.needs:
            self._journal.emit(ev.NeedRaised(n, need))
        if command.hold_end and not command.hold_end.applied:
            printed = "" if self._answer else text
            return results.end_as_discarded(self._journal, n, duration=outcome.duration, output=printed)
        notes = [outcome.note.removesuffix(".") if lacking.notes else outcome.note, *lacking.notes]
        if outcome.end == "killed":
            notes.append(self._killed_because)
        if outcome.end == "timed_out":
            notes.append(f"the limit was {wording.duration(command.timeout or self._request.timeout)}")
        if not command.effects:
            notes.append("what it changed could not be recorded")
        remarks = [*self._network.remarks(n), *lacking.remarks]
        if (
            self._request.read_only
            and outcome.exit_code
            and not self._job
            and "Read-only file system" in text
        ):
            remarks.append(_READ_ONLY_REMARK)
        results.end(
            self._journal,
            n,
            outcome.end,
            "; ".join(filter(None, notes)),
            exit_code=outcome.exit_code,
            duration=outcome.duration,
            remarks=remarks,
            output=text,
        )

    def check_that_all_was_stored(self) -> None:
        if self._output.failure:
            raise self._output.failure


def _request(command: Command, workspace: Workspace, network: NetworkAccess) -> RunRequest:
    request = workspace.request(command, workspace.settings.timeout)
    # Nothing holds a read to its word on the host, so there it is checkpointed like any command.
    if command.judgement and command.judgement.read_only and workspace.confined:
        return replace(request, read_only=True)
    return replace(request, proxy_credential=network.credential(command.n))
