"""A live session: an agent, its supervisor, and what the person's ops do to them."""

import asyncio
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar, assert_never

from cockpit.agents.base import Agent
from cockpit.agents.choice import make_agent
from cockpit.config.launch import Launch
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import CommandState, Grant, Mode, Need, UndoPlan, UndoTarget, Width
from cockpit.service.agent_task import AgentTask
from cockpit.state import Command, SessionState, wording
from cockpit.state.describe import describe_allowing, describe_decider
from cockpit.store import Store
from cockpit.supervisor import results, undo
from cockpit.supervisor.branch import BranchWatch
from cockpit.supervisor.journal import Journal, Listener
from cockpit.supervisor.run import Run
from cockpit.supervisor.supervisor import Supervisor
from cockpit.supervisor.tasks import explain
from cockpit.workspace.effects import Checkpoints

T = TypeVar("T")


def check_mode(mode: Mode, settings: Settings) -> None:
    if settings.sandbox == "host" and mode in ("auto", "effects"):
        raise UsageError(f"The host is unconfined, so {mode} mode is refused there. Use guarded or manual.")


class Session:
    def __init__(self, journal: Journal, store: Store, launch: Launch, supervisor: Supervisor) -> None:
        self.state: SessionState = journal.state
        self.settings = launch.settings
        self._journal = journal
        self._supervisor = supervisor
        self._agent = make_agent(journal, store, launch)
        self._task = AgentTask(journal, supervisor, self._agent)
        self._closing = False
        self._branch = BranchWatch(journal, Path(self.settings.workspace))
        supervisor.tasks.spawn(self._branch.follow())
        for notice in launch.notices:
            journal.notice(notice)
        self._task.go() if launch.over_mcp else self._task.prepare()
        self.submit(ops.SendMessage(launch.message))

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def agent(self) -> Agent:
        return self._agent

    @property
    def busy(self) -> bool:
        return self.state.busy or self._supervisor.is_changing

    @property
    def is_idle(self) -> bool:
        return not (self._task.active or self._supervisor.is_changing)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        return self._journal.subscribe(listener)

    def submit(self, op: ops.Op) -> None:
        """Where nobody waits for a reply. A refusal becomes a notice."""
        try:
            if not self._closing and (work := self._begin(op, "")):
                self._supervisor.tasks.spawn(work)
        except Exception as error:
            self._journal.notice(explain(error, self._journal))

    async def perform(self, op: ops.Op, who: str) -> None:
        """Returns once it is done, or raises why not."""
        try:
            if self._closing:
                raise CockpitError(f"Session {self.id} is closing.")
            if work := self._begin(op, who):
                await self._as_own_task(work)
        except CockpitError:
            raise
        except Exception as error:
            raise CockpitError(explain(error, self._journal)) from error

    async def settled(self) -> None:
        await self._task.settled()

    async def plan_undo(self, to: UndoTarget, *, force: bool = False) -> UndoPlan:
        return await self._supervisor.plan_undo(to, force=force)

    async def undo(self, to: UndoTarget, *, force: bool, shown: UndoPlan | None) -> UndoPlan:
        return await self._as_own_task(self._supervisor.undo(to, force=force, shown=shown))

    async def find_files(self, typed: str) -> list[str]:
        return await self._supervisor.attachments.find(typed)

    async def widths(self, n: int) -> list[Width]:
        return await self._supervisor.widths.offer(self._in_state(n, "waiting").n)

    @property
    def checkpoints(self) -> Checkpoints:
        return self._supervisor.workspace.checkpoints

    async def shut_down(self) -> None:
        """For the hub, which then closes the log."""
        self._closing = True
        self._supervisor.stop_persons_commands()
        if not self.is_idle:
            self._supervisor.workspace.checkpoints.cancel()
            self._task.stop("Cockpit was closed")
        await self._task.settled()
        try:
            try:
                await self._supervisor.close()
            finally:
                await self._agent.close()
            await self._branch.look()
        except Exception as error:
            self._journal.notice(explain(error, self._journal), "error")
        self._journal.emit(ev.SessionClosed())

    async def _as_own_task(self, work: Coroutine[Any, Any, T]) -> T:
        """It belongs to the session, and not to whoever asked: only closing the session ends it early."""
        task = self._supervisor.tasks.keep(asyncio.create_task(work))
        await asyncio.wait([task])
        if task.cancelled():
            raise CockpitError(f"Session {self.id} was closed meanwhile.")
        return task.result()

    def _begin(self, op: ops.Op, who: str) -> Coroutine[Any, Any, object] | None:
        """Does the op, or returns the part of it that takes time."""
        journal, supervisor = self._journal, self._supervisor
        match op:
            case ops.SendMessage():
                self._send(op)
            case ops.WithdrawMessage():
                self._withdraw(op.seq)
            case ops.RunOwnCommand():
                self._run_own(op.command, who)
            case ops.Interrupt():
                supervisor.stop_persons_commands()
                self._task.stop("the person stopped the agent")
            case ops.GoOn():
                self._go_on()
            case ops.ApproveCommand():
                journal.emit(ev.CommandDecided(self._undecided(op).n, True, "user", who=who))
            case ops.DenyCommand():
                results.deny(journal, self._answerable(op.n).n, "user", op.reason.strip(), who)
            case ops.EditCommand():
                self._edit(op)
            case ops.AllowAlways(kind="command"):
                self._allow_always(op, who)
            case ops.AllowAlways():
                return self._allow_such_changes(op, who)
            case ops.RevokeGrant():
                supervisor.permissions.revoke(op.grant)
            case ops.AllowNeed():
                return self._allow(op.need)
            case ops.PreviewCommand():
                self._preview(op.n)
            case ops.KillCommand():
                self._run_of(op.n).kill("the person killed it")
            case ops.ExtendTimeout():
                self._run_of(op.n).extend(op.seconds)
            case ops.KillBackgroundJob():
                return self._kill_job(op.pid)
            case ops.DecideConnection():
                supervisor.network.gate.decide(op.id, op.allow, op.scope, who)
            case ops.PublishPort():
                return supervisor.ports.publish(op.port)
            case ops.WithdrawPort():
                return supervisor.ports.withdraw(op.port)
            case ops.Undo():
                return supervisor.undo(op.to, force=op.force, shown=op.shown)
            case ops.SetMode():
                check_mode(op.mode, self.settings)
                if op.mode != self.state.mode:
                    journal.emit(ev.ModeChanged(op.mode))
            case ops.SetModel():
                return self._agent.switch_model(op.model)
            case ops.Rename():
                self._rename(op.title)
            case _:
                assert_never(op)
        return None

    def _in_state(self, n: int, *states: CommandState) -> Command:
        undo.check_command_number(self.state, n)
        command = self.state.command(n)
        if command.state not in states:
            raise CockpitError(f"#{n} is not {states[-1]}: its state is {command.state.replace('_', ' ')}.")
        return command

    def _not_yet_run(self, n: int) -> Command:
        undo.check_command_number(self.state, n)
        if self.state.command(n).is_held:
            raise CockpitError(f"#{n} has already run. Apply its changes, or discard them.")
        return self.state.command(n)

    def _run_of(self, n: int) -> Run:
        self._in_state(n, "running")
        assert self._supervisor.run
        return self._supervisor.run

    def _answerable(self, n: int) -> Command:
        """The first answer wins. Only an approval that was given ahead of its turn can be taken back."""
        undo.check_command_number(self.state, n)
        command = self.state.command(n)
        if (first := command.decision) and first.who and command.request:
            answer = "approved" if first.approved else "denied"
            raise CockpitError(f"#{n} is not waiting: it was {answer} by {describe_decider(first)}.")
        return self._in_state(n, "queued", "waiting")

    def _undecided(self, op: ops.ApproveCommand | ops.AllowAlways) -> Command:
        command = self._answerable(op.n)
        if command.decision:
            raise CockpitError(f"#{op.n} is already approved.")
        if (
            op.shown
            and op.shown != command.shown
            and (command.is_held or op.shown != ops.Shown(command.text))
        ):
            what = "text" if op.shown.text != command.text else "effect" if command.is_held else "preview"
            raise CockpitError(f"#{op.n} was not approved: its {what} has changed since. Look again.")
        return command

    def _send(self, op: ops.SendMessage) -> None:
        if not op.text.strip():
            return
        files = self._supervisor.attachments.read(op.mentions)
        if not self.state.title:
            self._rename(op.text)
        self._journal.emit(ev.MessageQueued(op.text, files))
        self._task.go()

    def _withdraw(self, seq: int) -> None:
        state = self.state
        # Otherwise the request that carries it is being made.
        is_occupied = state.turn_started_at is not None or state.open_commands or state.held or state.over_mcp
        is_queued = any(state.messages[index].seq == seq for index in state.pending)
        if not is_queued or (state.status == "working" and not is_occupied):
            raise CockpitError("The agent has that message already, so it cannot be taken back.")
        self._journal.emit(ev.MessageWithdrawn(seq))
        if not (state.pending or state.over_mcp):
            self._task.call_off()

    def _run_own(self, command: str, who: str) -> None:
        if not command.strip() or "\0" in command:
            raise CockpitError("Write a command after the !, with no NUL character in it.")
        if not self._supervisor.started:
            raise CockpitError("The sandbox has not started, so your command was not run.")
        if waiting := self.state.waiting:
            raise CockpitError(f"Commands run in order, and #{waiting.n} waits for you. Answer it first.")
        if self.state.open_commands:
            self._journal.notice("Your command will run after those that are under way.")
        self._supervisor.run_for_person(command, who)

    def _rename(self, text: str) -> None:
        # Scrubbed before it is shortened, or part of a key could slip through.
        if title := wording.title(self._journal.scrubber.text(text)):
            self._journal.emit(ev.SessionRenamed(title))

    def _go_on(self) -> None:
        if self.state.over_mcp or any(
            m.role == "user" and m.status != "withdrawn" for m in self.state.messages
        ):
            self._task.go()
        else:
            self._task.prepare()

    def _edit(self, op: ops.EditCommand) -> None:
        command = self._in_state(self._not_yet_run(op.n).n, "waiting")
        if command.proposal.file:
            raise CockpitError(
                "A file action has no command to edit. Deny it, and say what you want instead."
            )
        if not op.command.strip() or "\0" in op.command:
            raise CockpitError("A command cannot be empty or hold a NUL character. To drop it, deny it.")
        if op.command != command.text:
            self._journal.emit(ev.CommandEdited(op.n, op.command))

    def _allow_always(self, op: ops.AllowAlways, who: str) -> None:
        self._not_yet_run(self._undecided(op).n)
        if problem := self._supervisor.approvals.check_patterns(op.n, tuple(op.patterns)):
            raise CockpitError(problem)
        self._grant(op, who)

    async def _allow_such_changes(self, op: ops.AllowAlways, who: str) -> None:
        await self._supervisor.widths.check(self._undecided(op).n, op.kind, tuple(op.patterns))
        self._undecided(op)
        self._grant(op, who)

    def _grant(self, op: ops.AllowAlways, who: str) -> None:
        for pattern in op.patterns:
            self._supervisor.permissions.grant(Grant(op.kind, pattern, op.scope))
        self._journal.emit(ev.CommandDecided(op.n, True, "user", who=who))

    def _preview(self, n: int) -> None:
        command, supervisor = self._in_state(self._not_yet_run(n).n, "waiting"), self._supervisor
        if not supervisor.workspace.confined:
            raise CockpitError("There are no previews on the host: nothing there could contain one.")
        if not command.previewing:
            supervisor.previews.stop()
            supervisor.previews.attend(command, preview=True)

    async def _allow(self, need: Need) -> None:
        if all(raised.need != need for raised in self.state.needs):
            raise CockpitError("No command is waiting for that any more.")
        if need.kind == "network":
            return await self._supervisor.network.turn_on(need)
        await self._supervisor.workspace.sandbox.allow(need)
        self._journal.emit(ev.NeedAllowed(need))
        self._journal.emit(ev.NoteQueued(f"The person chose to {describe_allowing(need)}."))

    async def _kill_job(self, pid: int) -> None:
        jobs = self.state.samples[-1].background if self.state.samples else ()
        if not (job := next((job for job in jobs if job.pid == pid), None)):
            raise CockpitError("That background job has already ended.")
        await self._supervisor.workspace.sandbox.kill_background(pid)
        self._journal.emit(ev.NoteQueued(f"The person killed the background process `{job.command}`."))
