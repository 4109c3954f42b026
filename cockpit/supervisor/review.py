"""`review` mode: a command's changes stay if they are harmless, and are otherwise held for the person."""

import asyncio
from collections.abc import Sequence

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Evidence, Finding, Harm, UndoPlan
from cockpit.state.describe import describe_copies
from cockpit.store import Store
from cockpit.supervisor import results
from cockpit.supervisor.approvals import Approvals
from cockpit.supervisor.background import BackgroundWatch
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.permissions import Permissions
from cockpit.supervisor.recovery import record_anew
from cockpit.supervisor.run import Run
from cockpit.supervisor.tasks import Tasks
from cockpit.supervisor.workspace import Workspace
from cockpit.system.tasks import to_the_end
from cockpit.workspace import effects

# What cannot be undone is guarded before the run, and what a process harms is judged here.
_NOT_HARM = ("not_undoable", "background_harm")


class Review:
    def __init__(
        self,
        journal: Journal,
        store: Store,
        workspace: Workspace,
        approvals: Approvals,
        permissions: Permissions,
        watch: BackgroundWatch,
        tasks: Tasks,
        changing: asyncio.Lock,
    ) -> None:
        self._journal, self._state, self._store = journal, journal.state, store
        self._workspace, self._trials = workspace, workspace.checkpoints.trials
        self._approvals, self._watch, self._tasks, self._changing = approvals, watch, tasks, changing
        self._permissions = permissions
        self._looking: asyncio.Task[None] | None = None
        watch.on_report = self._look_soon

    async def holds(self, run: Run) -> bool:
        """Straight after the run. If so, the person's files are as they were before it."""
        n = run.n
        if not run.is_reviewed:
            await asyncio.to_thread(self._trials.keep, n)
            return False
        refused = (Harm("loss", run.too_late),) if run.too_late else ()
        if not (harms := await self._harms(n, run.evidence, run.found.findings, refused)):
            return False
        stopped = await self._watch.end_processes_of(n)
        await run.catch_up()
        plan = await asyncio.to_thread(self._trials.hold, n, () if run.too_late else harms)
        if run.too_late and not (plan.lost or plan.unsure):
            self._journal.notice(
                f"#{n} was stopped, and what it had changed is back: it {run.too_late}.", "info", "effects"
            )
            return True
        run.too_late = ""
        self._announce(n, harms, run.evidence, run.found.findings, stopped, plan, exit_code=run.exit_code)
        return True

    async def conclude(self, n: int) -> bool:
        """Waits for the answer on held changes. Returns whether they are in place."""
        decision = await self._approvals.answer_on_held(n)
        if not decision.approved:
            self._journal.emit(ev.HoldEnded(n, False, results.refusal(decision)))
            return False
        async with self._changing:
            return await to_the_end(self._apply(n))

    async def settle_background(self) -> None:
        """The agent does not go on while the changes of a process that it left are unjudged, or wait."""
        self._look_soon()
        while self._looking and not self._looking.done():
            await asyncio.wait([self._looking])

    async def close(self) -> None:
        """Once the last processes have ended. Nobody is left to ask."""
        for n in self._trials.pending():
            await self._judge_background(n)
        results.discard_held(self._journal, "It got no answer: the session was closed")
        await self._workspace.dismiss_rescuer()

    async def _harms(
        self, n: int, evidence: Evidence, findings: Sequence[Finding], known: tuple[Harm, ...] = ()
    ) -> tuple[Harm, ...]:
        """With none, its changes are kept."""
        state, verdict = self._state, effects.Verdict()
        if n in self._trials.pending():
            command = state.command(n)
            verdict = await asyncio.to_thread(
                self._trials.judge,
                n,
                evidence.changes,
                lambda earlier: command.repeats(state.command(earlier)),
            )
            place = self._workspace.place(command.proposal.cwd)
            if verdict.harms and self._permissions.spares(command, evidence.changes, place):
                self._journal.notice(
                    f"#{n} {verdict.harms[0].detail}, as a rule of yours allows.", "info", "policy"
                )
                verdict = effects.Verdict()
        if verdict.harms and not verdict.certain:
            self._watch.pause(n, f"may have left a process that {verdict.harms[0].detail}; no trace can tell")
        raised = (
            Harm("finding", f.detail)
            for f in findings
            if f.kind not in _NOT_HARM and not self._is_accepted(f)
        )
        if not (harms := (*known, *verdict.harms * verdict.certain, *raised)):
            await asyncio.to_thread(self._trials.keep, n)
        return harms

    def _is_accepted(self, finding: Finding) -> bool:
        """A tool that tries the same host at each start is not worth a question each time."""
        applied = (c.held for c in self._state.commands if c.held and c.hold_end and c.hold_end.applied)
        return finding.kind in ("network", "outside_workspace") and any(
            finding in held.findings for held in applied
        )

    def _announce(
        self,
        n: int,
        harms: tuple[Harm, ...],
        evidence: Evidence,
        findings: tuple[Finding, ...],
        stopped: bool,
        plan: UndoPlan,
        *,
        exit_code: int | None = None,
    ) -> None:
        summary, left = effects.summarise(evidence.changes), (*plan.lost, *plan.unsure)
        held = ev.ChangesHeld(n, harms, summary, findings, exit_code, stopped, left)
        self._journal.emit(held, msgspec.json.encode(evidence))
        if plan.untraced:
            self._journal.notice(describe_copies(plan), source="effects")
        self._journal.emit(ev.ApprovalRequested(n))

    async def _apply(self, n: int) -> bool:
        try:
            await self._journal.writer.flush(durable=True)
            await asyncio.to_thread(self._trials.apply, n)
        except CockpitError as error:
            why = f"The workspace is no longer as it left it ({str(error).rstrip('.')})"
            self._journal.emit(ev.HoldEnded(n, False, why))
            self._journal.notice(f"#{n} was not applied, and nothing was changed. {why}.", source="effects")
            return False
        self._journal.emit(ev.HoldEnded(n, True))
        return True

    def _look_soon(self) -> None:
        if self._ended_on_trial() and (not self._looking or self._looking.done()):
            self._looking = self._tasks.spawn(self._look())

    def _ended_on_trial(self) -> list[int]:
        return [
            n
            for n in self._trials.pending()
            if n <= len(self._state.commands) and self._state.command(n).ended
        ]

    async def _look(self) -> None:
        while pending := self._ended_on_trial():
            held = []
            async with self._changing:
                for n in pending:
                    held += [n] if await to_the_end(self._judge_background(n)) else []
            for n in held:
                if applied := await self.conclude(n):
                    await to_the_end(record_anew(self._journal, self._store, self._workspace.checkpoints, n))
                self._journal.emit(ev.NoteQueued(results.background_news(self._state.command(n), applied)))

    async def _judge_background(self, n: int) -> bool:
        """Whether its changes are now held."""
        if self._state.mode != "review":
            await asyncio.to_thread(self._trials.keep, n)
            return False
        evidence = Evidence(await asyncio.to_thread(self._trials.changes, n))
        findings = (await asyncio.to_thread(self._workspace.assess, evidence, None)).findings
        if not (harms := await self._harms(n, evidence, findings)):
            return False
        stopped = await self._watch.end_processes_of(n)
        evidence = Evidence(await asyncio.to_thread(self._trials.changes, n))
        plan = await asyncio.to_thread(self._trials.hold, n, harms)
        await record_anew(self._journal, self._store, self._workspace.checkpoints, n)
        self._announce(n, harms, evidence, (), stopped, plan)
        return True
