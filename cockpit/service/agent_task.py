"""Starts and stops the agent, and keeps the session's status true."""

import asyncio

from cockpit.agents.base import Agent
from cockpit.agents.builtin import budgets
from cockpit.protocol import events as ev
from cockpit.supervisor.checks import run_check
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.scrubbing import StreamScrubber
from cockpit.supervisor.supervisor import Supervisor
from cockpit.supervisor.tasks import explain


class AgentTask:
    def __init__(self, journal: Journal, supervisor: Supervisor, agent: Agent) -> None:
        self._journal = journal
        self._supervisor = supervisor
        self._agent = agent
        self._task: asyncio.Task[None] | None = None
        self._wanted = False
        self._stopping = False

    @property
    def active(self) -> bool:
        return self._task is not None

    def prepare(self) -> None:
        """Starts the sandbox and the model without asking the model anything."""
        if self._task is None:
            self._task = asyncio.create_task(self._drive())
            self._task.add_done_callback(self._ended)

    def go(self) -> None:
        state = self._journal.state
        if state.pause:
            self._journal.emit(
                ev.BudgetExtended(budgets.extended(state, self._supervisor.workspace.settings))
            )
        self._wanted = True
        self.prepare()

    def call_off(self) -> None:
        """Work that has been asked for, and has not begun."""
        self._wanted = False

    def stop(self, why: str) -> None:
        self._wanted = False
        if self._task and not self._stopping:
            self._stopping = True
            self._supervisor.stop_reason = why
            self._task.cancel()

    async def settled(self) -> None:
        while self._task:
            await asyncio.wait([self._task])

    async def _drive(self) -> None:
        journal, supervisor, agent = self._journal, self._supervisor, self._agent
        if journal.state.status != "starting" and not agent.ready:
            journal.emit(ev.StatusChanged("starting"))
        await agent.start(await supervisor.start())
        while self._wanted:
            journal.emit(ev.StatusChanged("working"))
            # A message may speak of the command that the person ran just before it.
            await supervisor.wait_for_persons_commands()
            if not self._wanted:
                break
            pause = await agent.work(supervisor.propose)
            self._wanted = False
            if pause:
                journal.emit(pause)
                return
            if check := journal.state.started and journal.state.started.check:
                journal.emit(await run_check(supervisor.workspace, check, StreamScrubber(journal.scrubber)))
            await journal.writer.flush()
        journal.emit(ev.StatusChanged("idle"))

    def _ended(self, task: asyncio.Task[None]) -> None:
        # Only what the person asked for after a stop, or after the last word of a pause, starts it again.
        again = self._wanted and (self._stopping or not (task.cancelled() or task.exception()))
        self._task, self._stopping, self._wanted = None, False, False
        self._supervisor.stop_reason = ""
        if task.cancelled():
            self._journal.emit(ev.StatusChanged("stopped"))
        elif error := task.exception():
            self._journal.emit(ev.StatusChanged("failed", explain(error, self._journal)))
        if again:
            self.go()
