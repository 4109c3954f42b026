"""Runs one approved command: checkpoint, decision on disk, the run, then its effects and its end."""

import asyncio
from dataclasses import replace
from pathlib import Path

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Evidence
from cockpit.state import wording
from cockpit.supervisor import results
from cockpit.supervisor.background import BackgroundWatch
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.needs import Shortfall, shortfall
from cockpit.supervisor.network.access import NetworkAccess
from cockpit.supervisor.output import OutputRecorder
from cockpit.supervisor.tasks import Background, explain, to_the_end
from cockpit.supervisor.workplace import TraceReader, Workplace
from cockpit.workspace.effects import listed
from cockpit.workspace.sandbox import Outcome, Running, RunRequest

_READ_ONLY_REMARK = "This command was judged to be a read, so it saw the workspace read-only."


class Runner:
    def __init__(
        self,
        journal: Journal,
        workplace: Workplace,
        network: NetworkAccess,
        changing: asyncio.Lock,
        background: Background,
    ) -> None:
        self.stop_reason = "the person stopped the agent"
        self.watch = BackgroundWatch(journal, workplace, network, background)
        self._journal = journal
        self._workplace = workplace
        self._network = network
        self._changing = changing
        self._running: Running | None = None
        self._killed_because = ""

    async def run(self, n: int, preview: Evidence | None) -> None:
        """If cancelled, it kills the command and still records all that it did."""
        async with self._changing:
            self._killed_because = ""
            await to_the_end(self._run(n, preview), lambda: self.kill(self.stop_reason))

    def kill(self, why: str) -> None:
        self._killed_because = self._killed_because or why
        if self._running:
            self._running.kill()
        elif not self._journal.state.running:
            self._workplace.checkpoints.cancel()

    def extend(self, n: int, seconds: float) -> None:
        timeout = self._journal.state.command(n).timeout
        if timeout and seconds > 0:
            if self._running:
                self._running.extend(seconds)
            self._journal.emit(ev.TimeoutExtended(n, timeout + seconds))

    async def _run(self, n: int, preview: Evidence | None) -> None:
        journal, workplace = self._journal, self._workplace
        request = self._request(n)
        output = OutputRecorder(journal, n, workplace.settings.max_output)
        trace = TraceReader(workplace.sandbox, request)
        if not (running := await self._start(request, output, trace)):
            return
        self._running = running
        # The person may have extended or killed it while it was being started.
        running.extend((journal.state.command(n).timeout or request.timeout) - request.timeout)
        if self._killed_because:
            running.kill()
        try:
            outcome = await running.wait()
        except Exception as error:
            running.kill()
            elapsed = journal.state.at - (journal.state.command(n).started or journal.state).at
            outcome = Outcome("interrupted", None, elapsed, note=explain(error, journal))
        self._running = None
        output.finish()
        for path in outcome.saved:
            self.watch.writes_of(n).note("make", str(path))
        evidence = Evidence((), trace.parser.finish() if outcome.traced else None, outcome.refused_config)
        text, lacking = output.excerpt.text(), Shortfall()
        try:
            explained = await self._network.review(request, outcome, evidence.trace, text)
            evidence = Evidence((), explained, outcome.refused_config)
            evidence = await self._record_effects(request, evidence, preview)
            folder = Path(workplace.settings.workspace)
            lacking = await asyncio.to_thread(
                shortfall, workplace.sandbox, folder, request, evidence.trace, text
            )
        finally:
            self.watch.command_over(n, evidence)
            self._end(request, outcome, text, lacking)
        await self.watch.report()
        if output.failure:
            raise output.failure

    def _request(self, n: int) -> RunRequest:
        command, workplace = self._journal.state.command(n), self._workplace
        request = workplace.request(command, workplace.settings.timeout)
        # Nothing holds a read to its word on the host, so there it is checkpointed like any command.
        if command.judgement and command.judgement.read_only and workplace.confined:
            return replace(request, read_only=True)
        return replace(request, proxy_credential=self._network.credential(n))

    async def _start(self, request: RunRequest, output: OutputRecorder, trace: TraceReader) -> Running | None:
        journal, checkpoints, running = self._journal, self._workplace.checkpoints, None
        try:
            if not request.read_only:
                await asyncio.to_thread(checkpoints.before, request.n)
                self._workplace.tell_of_separated_links()
                await self.watch.report()
            if journal.state.command(request.n).ended:
                return None
            if not self._killed_because:
                journal.emit(ev.CommandStarted(request.n, request.timeout, request.read_only))
                await journal.writer.flush(durable=True)
            if self._killed_because:
                results.end(journal, request.n, "not_run", self._killed_because)
                return None
            self.watch.follow(request.n, trace, read_only=request.read_only)
            running = await self._workplace.sandbox.run(request, output.write, trace.write)
            return running
        except CockpitError as error:
            if not journal.state.command(request.n).ended:
                results.end(journal, request.n, "not_run", self._killed_because or str(error))
            if self._killed_because:
                return None
            raise
        finally:
            if not running:
                self.watch.command_over(request.n, None)
            if not running and not request.read_only:
                await asyncio.to_thread(checkpoints.abandon, request.n)

    async def _record_effects(
        self, request: RunRequest, evidence: Evidence, preview: Evidence | None
    ) -> Evidence:
        workplace, n = self._workplace, request.n
        workplace.checkpoints.secrets = workplace.secrets
        if not request.read_only:
            changes = await asyncio.to_thread(workplace.checkpoints.after, n, request.command)
            evidence = Evidence(changes, evidence.trace, evidence.refused_config)
        claim = self._journal.state.command(n).proposal.claim
        found = await asyncio.to_thread(workplace.assess, evidence, claim, preview)
        self._journal.emit(ev.EffectsRecorded(n, found.changes, found.findings, found.trace), found.body)
        if shared := [c.path for c in evidence.changes if c.doubt == "shared" and c.group != "git"]:
            text = f"Someone else also wrote {listed(shared)} while #{n} ran. Undo leaves that unless forced."
            self._journal.notice(text, source="effects")
        return evidence

    def _end(self, request: RunRequest, outcome: Outcome, text: str, lacking: Shortfall) -> None:
        for need in lacking.needs:
            self._journal.emit(ev.NeedRaised(request.n, need))
        notes = [outcome.note.removesuffix(".") if lacking.notes else outcome.note, *lacking.notes]
        if outcome.end == "killed":
            notes.append(self._killed_because)
        if outcome.end == "timed_out":
            allowed = self._journal.state.command(request.n).timeout or request.timeout
            notes.append(f"the limit was {wording.duration(allowed)}")
        if outcome.out_of_memory and "memory" not in outcome.note:
            notes.append("a process was killed for passing the sandbox's memory limit")
        if not self._journal.state.command(request.n).effects:
            notes.append("what it changed could not be recorded")
        remarks = [*self._network.remarks(request.n), *lacking.remarks]
        if request.read_only and outcome.exit_code and "Read-only file system" in text:
            remarks.append(_READ_ONLY_REMARK)
        results.end(
            self._journal,
            request.n,
            outcome.end,
            "; ".join(filter(None, notes)),
            exit_code=outcome.exit_code,
            duration=outcome.duration,
            remarks=remarks,
            output=text,
        )
