"""The agent loop: ask the model, see its commands through, and go round until it is done or must pause."""

from cockpit.agents.builtin.budgets import reason_to_pause
from cockpit.agents.builtin.models.base import ModelError
from cockpit.agents.builtin.turns import Turns
from cockpit.protocol import events as ev
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.queue import CommandQueue

_ENDED_EARLY = {
    "cut_off": "The reply was cut off at the model's output limit. Go on, or raise max_output_tokens.",
    "refusal": "The model refused to go on. Reword the task, or switch model.",
}


async def work(journal: Journal, turns: Turns, queue: CommandQueue) -> ev.SessionPaused | None:
    """Returns why it paused, or None when the agent has finished."""
    state = journal.state
    commands_seen = len(state.commands)
    if not (state.pending or journal.history.has_something_to_answer):
        journal.emit(ev.NoteQueued("The person asks you to go on."))
    while True:
        if state.pending:
            commands_seen = len(state.commands)
        if pause := reason_to_pause(state, commands_seen=commands_seen):
            return pause
        reply = await turns.take()
        if reply.notice:
            journal.notice(reply.notice, source="agent")
        if pause := await queue.see_through(reply.calls):
            return pause
        if reply.stop == "refusal" or (reply.stop == "cut_off" and not reply.calls):
            raise ModelError(reply.notice or _ENDED_EARLY[reply.stop])
        if not reply.calls and reply.stop != "continue" and not state.pending:
            return None
