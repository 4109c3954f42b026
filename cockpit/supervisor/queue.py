"""The command queue: a reply's calls are all listed at once, then decided and run in order."""

import asyncio
from collections.abc import Sequence

from cockpit.agents.builtin.budgets import succeeded
from cockpit.agents.builtin.calls import Proposal, proposals
from cockpit.config.launch import Launch
from cockpit.policy import StepCall
from cockpit.protocol import events as ev
from cockpit.protocol.values import ToolCall
from cockpit.state import Command
from cockpit.supervisor import results
from cockpit.supervisor.approvals import Approvals
from cockpit.supervisor.audit_log import AuditLog
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.network.access import NetworkAccess
from cockpit.supervisor.permissions import Permissions
from cockpit.supervisor.previews import Previews
from cockpit.supervisor.runner import Runner
from cockpit.supervisor.tasks import Background
from cockpit.supervisor.workplace import Workplace


class CommandQueue:
    def __init__(
        self,
        journal: Journal,
        launch: Launch,
        workplace: Workplace,
        *,
        permissions: Permissions,
        network: NetworkAccess,
        audit: AuditLog,
        background: Background,
        changing: asyncio.Lock,
    ) -> None:
        self.workplace = workplace
        self.previews = Previews(journal, workplace, background)
        self.approvals = Approvals(journal, launch, workplace, permissions, self.previews)
        self.runner = Runner(journal, workplace, network, changing, background)
        self._journal = journal
        self._audit = audit

    async def see_through(self, calls: Sequence[ToolCall]) -> ev.SessionPaused | None:
        """However this ends, every command has ended."""
        journal, why_dropped = self._journal, "Cockpit failed before its turn came"
        try:
            listed = {
                self._list(call, proposal): proposal
                for call in calls
                for proposal in proposals(call, self.workplace.settings)
            }
            for n, proposal in listed.items():
                if proposal.error:
                    results.end(journal, n, "not_run", proposal.error)
            await self.workplace.look_for_secrets()
            for n in journal.state.open_commands:
                await self.approvals.judge(n, listed[n].step)
            if pause := self.runner.watch.take_pause():
                why_dropped = "the session paused for a background process"
                return pause
            for n, proposal in listed.items():
                await self._take(n, proposal.step)
                if journal.state.open_commands:
                    await self.workplace.look_for_secrets()
                await self._audit.catch_up()
                if pause := self._surprise(journal.state.command(n)) or self.runner.watch.take_pause():
                    why_dropped = f"the session paused after #{n}"
                    return pause
            return None
        except asyncio.CancelledError:
            why_dropped = self.runner.stop_reason
            raise
        finally:
            results.drop_queue(journal, why_dropped)

    def _list(self, call: ToolCall, proposal: Proposal) -> int:
        n = len(self._journal.state.commands) + 1
        self._journal.emit(
            ev.CommandProposed(
                n,
                call.id,
                proposal.command,
                call.name,
                proposal.purpose,
                proposal.claim,
                proposal.cwd,
                proposal.timeout,
                proposal.step.step if proposal.step else "",
            )
        )
        return n

    async def _take(self, n: int, step: StepCall | None) -> None:
        state = self._journal.state
        if state.command(n).ended:
            return
        if step and (missing := [name for name in step.requires if not self._has_succeeded(name, n)]):
            results.end(
                self._journal, n, "not_run", f"{step.step} needs {', '.join(missing)} to succeed first"
            )
        elif await self.approvals.decide(n, step):
            await self.runner.run(n, self.previews.evidence(state.command(n)))

    def _has_succeeded(self, step: str, n: int) -> bool:
        """Only the step's latest run counts, and only as it was declared."""
        commands = self._journal.state.commands
        wanted = (commands[n - 1].proposal.tool, step)
        runs = (c for c in reversed(commands) if c.started and (c.proposal.tool, c.proposal.step) == wanted)
        latest = next(runs, None)
        return latest is not None and succeeded(latest) and not latest.edited and not latest.undone

    def _surprise(self, command: Command) -> ev.SessionPaused | None:
        mismatch = next((f for f in command.findings if f.kind == "preview_mismatch"), None)
        by_preview = command.decision and command.decision.by == "preview"
        if mismatch and (by_preview or self._journal.state.mode == "effects"):
            return ev.SessionPaused("preview_mismatch", f"#{command.n} {mismatch.detail}", command.n)
        steers = next((f for f in command.findings if f.kind == "steers_host"), None)
        if steers and self._journal.state.mode != "auto" and _ran_unasked(command):
            return ev.SessionPaused("steers_host", f"#{command.n} ran unasked and {steers.detail}", command.n)
        return None


def _ran_unasked(command: Command) -> bool:
    """And changed files, by a rule that says nothing of them. A declared step is the person's own."""
    if not (command.decision and command.judgement and command.effects) or command.proposal.step:
        return False
    changes = command.effects.changes
    changed = changes.created or changes.modified or changes.deleted or changes.folded
    return bool(changed) and command.decision.by == "policy" and not command.judgement.steers_by_rule
