"""Takes what an agent proposes to its result. `_see_through` is the whole path of one action."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial

from cockpit.config.launch import Launch
from cockpit.policy import Policy
from cockpit.protocol import events as ev
from cockpit.protocol.actions import Action, StepCall
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import SandboxInfo, UndoPlan, UndoTarget
from cockpit.state import Command
from cockpit.store import Store
from cockpit.supervisor import results, undo
from cockpit.supervisor.approvals import Approvals
from cockpit.supervisor.attachments import Attachments
from cockpit.supervisor.audit_log import AuditLog
from cockpit.supervisor.background import BackgroundWatch
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.network.access import NetworkAccess
from cockpit.supervisor.network.ports import Ports
from cockpit.supervisor.permissions import Permissions
from cockpit.supervisor.previews import Previews
from cockpit.supervisor.review import Review
from cockpit.supervisor.run import Run
from cockpit.supervisor.tasks import Tasks
from cockpit.supervisor.widths import Widths
from cockpit.supervisor.workspace import Workspace
from cockpit.system.tasks import to_the_end

Propose = Callable[[Sequence[Action]], Awaitable[ev.SessionPaused | None]]
"""All that an agent can ask for. Each result is the body of that action's `CommandEnded`."""
_WITHDRAWN = "the agent stopped waiting for it"
_STOPPED = "the person stopped it"


class Supervisor:
    def __init__(self, journal: Journal, store: Store, launch: Launch, policy: Policy) -> None:
        settings = launch.settings
        self.tasks = tasks = Tasks(journal)
        self.workspace = workspace = Workspace(journal, launch)
        self.permissions = Permissions(journal, settings, policy)
        self.network = NetworkAccess(journal, self.permissions, tasks, attended=launch.attended)
        self.ports = Ports(journal, settings)
        self.previews = Previews(journal, workspace, tasks)
        self.approvals = Approvals(journal, launch, workspace, self.permissions, self.previews)
        self.widths = Widths(journal.state, store, workspace, self.permissions)
        self.attachments = Attachments(workspace, tasks)
        self.run: Run | None = None
        """Of the latest command that was approved."""
        self.started = False
        self.stop_reason = ""
        """Set while the agent is being stopped. Without it, a `propose` is cancelled by the agent itself."""
        self._journal = journal
        self._watch = BackgroundWatch(journal, workspace, self.network, tasks)
        self._audit = AuditLog(journal, store, settings.log, tasks)
        self._changing = asyncio.Lock()
        """Held by whatever changes the workspace: a command, a review or an undo."""
        self._review = Review(
            journal, store, workspace, self.approvals, self.permissions, self._watch, tasks, self._changing
        )
        self._queue = asyncio.Lock()
        """The agent's actions and the person's own commands take turns."""
        self._persons: set[asyncio.Task[None]] = set()

    async def propose(self, actions: Sequence[Action]) -> ev.SessionPaused | None:
        """Lists them all at once, then takes them in order. However this ends, each of them has ended."""
        async with self._queue:
            return await self._take(actions)

    async def _take(self, actions: Sequence[Action]) -> ev.SessionPaused | None:
        journal, why_dropped = self._journal, "Cockpit failed before its turn came"
        earlier = len(journal.state.commands)
        try:
            listed = {self._list(action): action for action in actions}
            for n, action in listed.items():
                if action.error:
                    results.end(journal, n, "not_run", action.error)
            await self.workspace.look_for_secrets()
            for n in journal.state.open_commands:
                await self.approvals.judge(n, listed[n].step)
            if pause := self._watch.take_pause():
                why_dropped = "the session paused for a background process"
                return pause
            for n, action in listed.items():
                await self._see_through(n, action.step)
                if journal.state.open_commands:
                    await self.workspace.look_for_secrets()
                await self._audit.catch_up()
                if pause := self._surprise(journal.state.command(n)) or self._watch.take_pause():
                    why_dropped = f"the session paused after #{n}"
                    return pause
            await self._review.settle_background()
            return None
        except asyncio.CancelledError:
            why_dropped = self.stop_reason or _WITHDRAWN
            # An agent cannot get round a pause by cancelling the call that earned it.
            surprises = filter(None, map(self._surprise, journal.state.commands[earlier:]))
            if not self.stop_reason and (pause := next(surprises, None)):
                return pause
            raise
        finally:
            results.drop_queue(journal, why_dropped)

    async def _see_through(self, n: int, step: StepCall | None) -> None:
        journal = self._journal
        if journal.state.command(n).ended:
            return
        if step and (missing := [name for name in step.requires if not self._has_succeeded(name, n)]):
            return results.end(
                journal, n, "not_run", f"{step.step} needs {', '.join(missing)} to succeed first"
            )
        await self._review.settle_background()
        # The policy, the mode, a preview or the person.
        while await self.approvals.decide(n, step):
            async with self._changing:
                self.run = run = Run(n, journal, self.workspace, self.network, self._watch)
                # A command is killed and never cancelled, so that what it did is still recorded.
                await to_the_end(self._carry_out(run), partial(self._stop, run))
            if journal.state.command(n).is_held:
                await self._review.conclude(n)
                await to_the_end(run.end_after_hold())
            if not run.too_late:
                return
            self.approvals.ask_first(n, f"it {run.too_late}")

    async def _carry_out(self, run: Run) -> None:
        """It has ended afterwards, unless its changes are held or it has to ask first."""
        preview = self.previews.evidence(self._journal.state.command(run.n))
        if not await run.start():
            return
        await run.wait()
        is_held = False
        try:
            await run.find_effects(preview)
            is_held = await self._review.holds(run)
        finally:
            if not is_held:
                run.end()
        await self._watch.report()
        run.check_that_all_was_stored()

    def _stop(self, run: Run) -> None:
        run.kill(_STOPPED if run.is_persons else self.stop_reason or _WITHDRAWN)

    def run_for_person(self, command: str, who: str) -> None:
        """Once the agent's present actions have ended. The agent is told of it afterwards."""
        task = self.tasks.spawn(self._run_for_person(command, who))
        self._persons.add(task)
        task.add_done_callback(self._persons.discard)

    def stop_persons_commands(self) -> None:
        for task in self._persons:
            task.cancel()

    async def wait_for_persons_commands(self) -> None:
        while self._persons:
            await asyncio.wait(self._persons)

    async def _run_for_person(self, command: str, who: str) -> None:
        journal = self._journal
        async with self._queue:
            n = self._list(Action(command, tool="run_command"), by_person=True)
            journal.emit(ev.CommandDecided(n, True, "user", who=who))
            try:
                await self.workspace.look_for_secrets()
                await self._see_through(n, None)
            finally:
                results.drop_queue(journal, _STOPPED)
            await self._audit.catch_up()

    async def plan_undo(self, to: UndoTarget, *, force: bool = False) -> UndoPlan:
        checkpoints = self.workspace.checkpoints
        return await undo.plan_undo(self._journal.state, checkpoints, to, force=force, watch=self._watch)

    async def undo(self, to: UndoTarget, *, force: bool, shown: UndoPlan | None) -> UndoPlan:
        if self._changing.locked():
            raise CockpitError("Nothing was undone: a command is running. Wait for it, or stop it.")
        async with self._changing:
            checkpoints = self.workspace.checkpoints
            return await undo.undo(
                self._journal, checkpoints, to, force=force, shown=shown, watch=self._watch
            )

    @property
    def is_changing(self) -> bool:
        return self._changing.locked() or bool(self._persons)

    async def start(self) -> SandboxInfo:
        """Starts whatever has not started yet, so it can be tried again after a failure."""
        workspace = self.workspace
        if not self.started:
            self.permissions.load()
            proxy = self.network.proxy() if workspace.settings.network == "ask" else None
            await workspace.open(proxy, self.permissions.hosts, self.tasks)
            self.network.attach(workspace.sandbox.network)
            await self.ports.start(workspace.sandbox.network)
            self._journal.emit(ev.SandboxStarted(workspace.sandbox.info))
            for caveat in workspace.sandbox.info.caveats:
                self._journal.notice(caveat, "info", "sandbox")
            self.tasks.spawn(workspace.first_checkpoint())
            self.started = True
        return workspace.sandbox.info

    async def close(self) -> None:
        async with AsyncExitStack() as in_reverse:
            in_reverse.push_async_callback(self._audit.catch_up)
            in_reverse.push_async_callback(self.network.close)
            in_reverse.push_async_callback(self.workspace.close)
            in_reverse.push_async_callback(self.ports.close)
            in_reverse.push_async_callback(self._review.close)
            in_reverse.push_async_callback(self._watch.stop, 1)
            self._watch.on_report = lambda: None
            self.workspace.checkpoints.cancel()
            await self.tasks.close()

    def _list(self, action: Action, *, by_person: bool = False) -> int:
        n = len(self._journal.state.commands) + 1
        self._journal.emit(
            ev.CommandProposed(
                n,
                action.call_id,
                action.command,
                action.tool,
                action.purpose,
                action.claim,
                action.cwd,
                action.timeout,
                action.step.step if action.step else "",
                action.file,
                by_person,
            )
        )
        return n

    def _has_succeeded(self, step: str, n: int) -> bool:
        """Only the step's latest run counts, and only as it was declared."""
        commands = self._journal.state.commands
        wanted = (commands[n - 1].proposal.tool, step)
        runs = (c for c in reversed(commands) if c.started and (c.proposal.tool, c.proposal.step) == wanted)
        latest = next(runs, None)
        return latest is not None and latest.succeeded and not latest.edited and not latest.undone

    def _surprise(self, command: Command) -> ev.SessionPaused | None:
        mismatch = next((f for f in command.findings if f.kind == "preview_mismatch"), None)
        by_preview = command.decision and command.decision.by == "preview"
        if mismatch and (by_preview or self._journal.state.mode == "effects"):
            return ev.SessionPaused("preview_mismatch", f"#{command.n} {mismatch.detail}", command.n)
        steers = next((f for f in command.findings if f.kind == "steers_host"), None)
        if steers and self._journal.state.mode not in ("auto", "review") and _ran_unasked(command):
            return ev.SessionPaused("steers_host", f"#{command.n} ran unasked and {steers.detail}", command.n)
        return None


def _ran_unasked(command: Command) -> bool:
    """And changed files, by a rule that says nothing of them. A declared step is the person's own."""
    if not (command.decision and command.judgement and command.effects) or command.proposal.step:
        return False
    changes = command.effects.changes
    changed = changes.created or changes.modified or changes.deleted or changes.folded
    return bool(changed) and command.decision.by == "policy" and not command.judgement.steers_by_rule
