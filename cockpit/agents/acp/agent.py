"""An outside agent as a session's `Agent`. Its process is started anew whenever it has ended."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cockpit.agents.acp import briefing, wire
from cockpit.agents.acp.conversation import Conversation
from cockpit.agents.acp.link import Broken, Refused
from cockpit.agents.acp.process import AgentProcess
from cockpit.agents.acp.target import find_target
from cockpit.agents.builtin import models
from cockpit.agents.builtin.budgets import reason_to_pause
from cockpit.agents.mcp.desk import Desk
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.actions import Action
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import SandboxInfo, Stop, Usage
from cockpit.store import Store
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.supervisor import Propose
from cockpit.system.tasks import Chores, to_the_end

STOP_SECONDS = 5.0
_ENDED_EARLY: dict[str, tuple[Stop, str]] = {
    "max_tokens": ("cut_off", "The reply was cut off at the model's output limit. Go on."),
    "max_turn_requests": ("cut_off", "The agent reached a limit of its own on turns. Go on."),
    "cancelled": ("cut_off", "The agent broke off its work unasked. Go on."),
    "refusal": ("refusal", "The model refused to go on. Reword the task, or switch model."),
}
_FRESH = (
    "The session goes on in a fresh sandbox. The current folder and the variables are reset, and /tmp, "
    "the home folder and background processes are not kept."
)


class AcpAgent:
    _sandbox: SandboxInfo

    def __init__(self, journal: Journal, store: Store, settings: Settings) -> None:
        self._journal, self._state, self._store, self._settings = journal, journal.state, store, settings
        self._desk = Desk(journal, settings)
        self._talk = Conversation(journal, self._desk)
        self._process: AgentProcess | None = None
        self._is_stale = False
        """It was started with another model."""
        self._stored_until: int | None = journal.state.seq
        """The desk hears the notes after this one. None once the earlier ones are read."""
        self._notes: list[str] = []
        self._introduction: list[str] = []
        self._cost_counted = 0.0
        self._pause: ev.SessionPaused | None = None
        self._chores = Chores()

    @property
    def ready(self) -> bool:
        return self._process is not None and not self._is_stale

    async def start(self, sandbox: SandboxInfo) -> None:
        self._sandbox = sandbox
        if self._stored_until is not None:
            await self._read_notes(self._stored_until)
            self._stored_until = None
            if self._settings.max_cost or self._settings.max_tokens:
                self._journal.notice(
                    "An outside agent reports tokens and cost only when it stops, so max_cost and max_tokens "
                    "cannot halt it sooner. max_turns and max_time can."
                )
        if not self.ready:
            await self._end_process()
            await self._start_process()

    async def work(self, propose: Propose) -> ev.SessionPaused | None:
        commands_seen, self._pause = len(self._state.commands), None

        async def propose_within_budget(actions: Sequence[Action]) -> ev.SessionPaused | None:
            nonlocal commands_seen
            self._talk.propose(actions)
            pause = await propose(actions)
            if self._state.pending:
                commands_seen = len(self._state.commands)
            pause = pause or reason_to_pause(self._state, commands_seen=commands_seen)
            if pause:
                self._pause, self._talk.is_ending = pause, True
            return pause

        while True:
            if pause := reason_to_pause(self._state, commands_seen=len(self._state.commands)):
                return pause
            await self.start(self._sandbox)
            await self._prompt(propose_within_budget)
            if self._pause or not self._state.pending:
                return self._pause

    async def switch_model(self, name: str) -> None:
        """From the next prompt on."""
        target, process = find_target(self._settings, name), self._process
        if target.recipe.set_up or not process:
            self._is_stale = True
        else:
            try:
                await process.choose_model(target.model)
            except (Broken, Refused) as error:
                raise process.explain(error) from None
            self._talk.model = target.model
        self._journal.emit(ev.ModelChanged(name.strip()))

    async def close(self) -> None:
        await self._end_process()

    async def _read_notes(self, until: int) -> None:
        """Those that no turn has followed, such as that of an undo while the session was closed."""
        state = self._state
        await self._journal.writer.flush()
        if turns := await self._store.events_of(state.id, ev.TurnStarted):
            notes = (e for e in state.log if isinstance(e, ev.NoteQueued) and turns[-1].seq < e.seq <= until)
            self._notes = [f"[Cockpit] {text}" for text in (*(note.text for note in notes), _FRESH)]

    async def _start_process(self) -> None:
        journal, state, settings, talk = self._journal, self._state, self._settings, self._talk
        self._is_stale, talk.cost = False, None
        target = find_target(settings, state.model)
        text = briefing.briefing(settings, self._sandbox)
        stub, troubles = await asyncio.to_thread(briefing.stub_of, Path(settings.workspace))
        for trouble in troubles:
            journal.notice(trouble)
        process = AgentProcess(journal, settings, target, talk)
        try:
            is_resumed = await process.start(text, stub, lambda why: self._broke(process, why))
        except BaseException as error:
            await process.close()
            if isinstance(error, Broken | Refused):
                raise process.explain(error) from None
            raise
        self._process, talk.on_turn = process, process.link.reset_limits
        recap = "" if is_resumed else briefing.recap(state)
        if recap:
            journal.notice("The agent goes on from a recap, without its own session.", "info", "agent")
        has_spoken = is_resumed and state.replies > 0
        is_briefed = target.recipe.set_up or has_spoken
        self._introduction = ["" if is_briefed else f"[Cockpit] {text}", recap, *briefing.unanswered(state)]
        goes_on_counting = is_resumed and not target.recipe.cost_restarts
        self._cost_counted = state.known_cost if goes_on_counting else 0.0
        name, model = state.agent_name, (target.model or process.session.model)[:100]
        talk.model = model or name
        journal.emit(ev.AgentStarted(name, process.is_confined, version=process.version[:40], model=model))

    def _broke(self, process: AgentProcess, why: Broken) -> None:
        """Between prompts no request fails, yet its children must not live on."""
        if process is self._process and not self._talk.is_listening:
            self._process = None
            self._chores.start(process.close())
            self._journal.notice(
                f"{process.explain(why)}\nYour next message starts it again.", "error", "agent"
            )

    async def _end_process(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.close()
        await to_the_end(self._chores.finish())

    async def _prompt(self, propose: Propose) -> None:
        process, talk = self._process, self._talk
        assert process
        words = [self._state.messages[index].in_full for index in self._state.pending]
        words = words or ["[Cockpit] The person asks you to go on."]
        talk.begin()
        texts = [*self._introduction, *self._notes, self._desk.take_news(), *words]
        self._introduction, self._notes = [], []
        serving = asyncio.create_task(self._desk.serve(propose))
        answering = asyncio.create_task(process.prompt(list(filter(None, texts))))
        either: list[asyncio.Task[Any]] = [serving, answering]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await to_the_end(self._wind_down(process, serving, answering))
        if not serving.cancelled():
            serving.result()
        if self._pause:
            return
        try:
            if early := _ENDED_EARLY.get(answering.result().stop_reason):
                raise CockpitError(early[1])
        except (Broken, Refused) as error:
            raise process.explain(error) from None

    async def _wind_down(
        self,
        process: AgentProcess,
        serving: asyncio.Task[ev.SessionPaused | None],
        answering: asyncio.Task[wire.Answered],
    ) -> None:
        """However a prompt ends, no call is left in hand, and the agent is silent or gone."""
        talk, journal = self._talk, self._journal
        talk.is_ending, is_cancelled = True, not answering.done()
        if is_cancelled:
            process.cancel()
        serving.cancel()
        await asyncio.wait([serving])
        await talk.calls_ended()
        await asyncio.wait([answering], timeout=STOP_SECONDS)
        talk.is_listening = False
        if not answering.done():
            journal.notice("The agent did not stop when asked, so its process was ended.", source="agent")
        if not answering.done() or answering.exception() or process.link.broken:
            await self._end_process()
            await asyncio.wait([answering])
        if error := answering.exception():
            talk.abort(
                "stopped" if is_cancelled else f"the agent {error if isinstance(error, Broken) else 'failed'}"
            )
        else:
            await self._conclude(answering.result(), is_cancelled)
        while talk.unheard:
            result = talk.unheard.pop(0)
            journal.emit(
                ev.NoteQueued(f"You were stopped during a call, which is over. Its result:\n{result}")
            )

    async def _conclude(self, answer: wire.Answered, is_cancelled: bool) -> None:
        talk, usage = self._talk, answer.usage.counted() if answer.usage else Usage()
        if talk.cost is not None:
            cost: float | None = max(talk.cost - self._cost_counted, 0.0)
            self._cost_counted = talk.cost
        elif usage != Usage():
            cost = await asyncio.to_thread(models.cost, talk.model, usage, self._settings.prices)
        elif is_cancelled:
            return talk.abort("stopped")
        else:
            cost = None
        early = _ENDED_EARLY.get("cancelled" if is_cancelled else answer.stop_reason)
        talk.reply(early[0] if early else "done", usage, cost)
