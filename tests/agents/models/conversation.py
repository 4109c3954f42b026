"""Keeps a history as the engine does, so that a test reads as a dialogue."""

from cockpit.agents.builtin.models.base import (
    ModelReply,
    ModelRequest,
    ReplyPiece,
    Retry,
    ToolResult,
    UserText,
)
from cockpit.agents.tools import ResultPart, ToolSpec

RUN_COMMAND = ToolSpec(
    "run_command",
    "Run a shell command.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)


class Conversation:
    def __init__(self, model, **fields):
        self.model = model
        self.fields = {"system": "Be brief.", "tools": [RUN_COMMAND], "cache_key": "session-1"} | fields
        self.history = []
        self.updates = []

    def request(self, **fields):
        turn = sum(isinstance(item, ModelReply) for item in self.history)
        return ModelRequest(history=tuple(self.history), turn=turn, **self.fields | fields)

    async def say(self, *texts, **fields):
        self.history += map(UserText, texts)
        self.updates = []
        async for update in self.model.stream(self.request(**fields)):
            self.updates.append(update)
        [reply] = [update for update in self.updates if isinstance(update, ModelReply)]
        assert reply is self.updates[-1]
        self.history.append(reply)
        return reply

    def answer(self, text="ok", exit_code=0):
        self.history += [
            ToolResult(call.id, (ResultPart(text, exit_code),)) for call in self.history[-1].calls
        ]

    @property
    def retries(self):
        return [update for update in self.updates if isinstance(update, Retry)]

    def streamed(self, reasoning=False):
        return [u.text for u in self.updates if isinstance(u, ReplyPiece) and u.reasoning == reasoning]
