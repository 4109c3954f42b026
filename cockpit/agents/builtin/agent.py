"""The agent loop: ask the model, propose its actions, and go round until it is done or must pause."""

from pathlib import Path

import msgspec

from cockpit.agents.builtin.budgets import reason_to_pause
from cockpit.agents.builtin.history import ModelHistory
from cockpit.agents.builtin.models import choose_model
from cockpit.agents.builtin.models.base import ModelError
from cockpit.agents.builtin.non_answers import MOST_REMINDERS, NonAnswer, non_answer
from cockpit.agents.builtin.prompt import Prompt, build_prompt, describe_surroundings, project_instructions
from cockpit.agents.builtin.turns import Turns
from cockpit.agents.tools import actions_of
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.values import SandboxInfo
from cockpit.store import Store
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.supervisor import Propose

_ENDED_EARLY = {
    "cut_off": "The reply was cut off at the model's output limit. Go on, or raise max_output_tokens.",
    "refusal": "The model refused to go on. Reword the task, or switch model.",
}
_FRESH_SHELL = "The session goes on in a fresh shell: the current folder and the variables are reset."
_FRESH_SANDBOX = (
    "The session goes on in a fresh sandbox. The current folder and the variables are reset, and /tmp, "
    "the home folder and background processes are not kept."
)


class BuiltinAgent:
    def __init__(self, journal: Journal, store: Store, settings: Settings) -> None:
        self._turns = Turns(journal, settings)
        self._journal = journal
        self._store = store
        self._settings = settings
        self._is_introduced = False
        self._history: ModelHistory | None = None
        """Read when it is first needed: in a long session that would delay the screen."""

    @property
    def ready(self) -> bool:
        return self._is_introduced and self._turns.ready

    async def start(self, sandbox: SandboxInfo) -> None:
        if not self._is_introduced:
            self._introduce(await self._stored_prompt(), sandbox)
            self._is_introduced = True
        await self._turns.start()

    async def work(self, propose: Propose) -> ev.SessionPaused | None:
        journal, state = self._journal, self._journal.state
        history = self._history = self._history or await ModelHistory.follow(journal, self._store)
        commands_seen = len(state.commands)
        if not (state.pending or history.has_something_to_answer):
            journal.emit(ev.NoteQueued("The person asks you to go on."))
        reminders = 0
        while True:
            if state.pending:
                commands_seen = len(state.commands)
            if pause := reason_to_pause(state, commands_seen=commands_seen):
                return pause
            reply = await self._turns.take(history)
            if reply.notice:
                journal.notice(reply.notice, source="agent")
            actions = [action for call in reply.calls for action in actions_of(call, self._settings)]
            if pause := await propose(actions):
                return pause
            if reply.stop == "refusal" or (reply.stop == "cut_off" and not reply.calls):
                raise ModelError(reply.notice or _ENDED_EARLY[reply.stop])
            assert history.prompt
            if not state.scripted and (lapse := non_answer(reply, history.prompt.tools_for(reply.model))):
                self._remind(lapse, reminders := reminders + 1)
            elif not reply.calls and reply.stop != "continue" and not state.pending:
                return None
            else:
                reminders = 0

    def _remind(self, lapse: NonAnswer, times: int) -> None:
        if times > MOST_REMINDERS:
            raise ModelError(
                f"The model {lapse.cause}, though it was reminded {MOST_REMINDERS} times. Check that the "
                "model and its server support tool calls (llama-server needs --jinja), or switch model."
            )
        self._journal.notice(f"The model {lapse.cause}, and is asked again.", source="agent")
        self._journal.emit(ev.NoteQueued(lapse.reminder))

    async def switch_model(self, name: str) -> None:
        await self._turns.switch(choose_model(name, self._settings))

    async def close(self) -> None:
        await self._turns.close()

    async def _stored_prompt(self) -> Prompt | None:
        writer = self._journal.writer
        await writer.flush()
        if not (fixed := await self._store.events_of(writer.id, ev.PromptFixed)):
            return None
        return msgspec.json.decode(await self._store.body(writer.id, fixed[-1].seq), type=Prompt)

    def _introduce(self, prompt: Prompt | None, sandbox: SandboxInfo) -> None:
        journal, settings = self._journal, self._settings
        if prompt:
            # The system prompt cannot change without voiding the model's thinking, so news comes as a note.
            surroundings = describe_surroundings(settings, sandbox)
            news = "" if surroundings in prompt.system else f" From now on:\n{surroundings}"
            journal.emit(ev.NoteQueued((_FRESH_SHELL if sandbox.kind == "host" else _FRESH_SANDBOX) + news))
            return
        instructions, troubles = project_instructions(Path(settings.workspace))
        for trouble in troubles:
            journal.notice(trouble)
        journal.emit(ev.PromptFixed(), msgspec.json.encode(build_prompt(settings, sandbox, instructions)))
