"""Turns what an agent says over ACP, and calls over MCP, into the turns that the builtin agent would have.

ACP knows only the whole answer to a prompt. Here each call ends a reply, and its result starts a turn.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from cockpit.agents.acp import wire
from cockpit.agents.acp.link import Broken
from cockpit.agents.acp.recipes import SERVER
from cockpit.agents.mcp.desk import Desk
from cockpit.agents.mcp.server import Result
from cockpit.agents.streaming import StreamedText
from cockpit.protocol import events as ev
from cockpit.protocol.actions import Action
from cockpit.protocol.values import PlanStep, Stop, ToolCall, Usage
from cockpit.supervisor.journal import Journal
from cockpit.system.tasks import within

LONGEST_REPLY = 2_000_000
_MOST_REMARKS = 200
"""Plans and notices in one turn, since each is stored."""
_MOST_STEPS, _LONGEST_STEP = 50, 300
_ANNOUNCEMENT_SECONDS = {True: 2.0, False: 0.1}
"""By whether the agent announced its latest call."""
_ACTING = frozenset({"read", "edit", "delete", "move", "search", "execute", "fetch"})


class Conversation:
    """The `Listener` of a link, and the `Tools` of its relay."""

    def __init__(self, journal: Journal, desk: Desk) -> None:
        self.specs, self.greet, self.progress = desk.specs, desk.greet, desk.progress
        self.model = ""
        self.cost: float | None = None
        """The latest total that the agent has reported."""
        self.on_turn: Callable[[], None] = lambda: None
        self.is_listening = False
        """Only during a prompt: an agent that resumes first repeats all that it has said."""
        self.is_ending = False
        self.unheard: list[str] = []
        """Results that came while the prompt was being cancelled, so that the agent may have dropped them."""
        self._journal, self._state, self._desk = journal, journal.state, desk
        self._stream = StreamedText(journal)
        self._said: dict[bool, list[str]] = {False: [], True: []}
        self._length = self._remarks = self._announced = 0
        self._announces = True
        self._message: str | None = None
        self._uses: dict[str, wire.ToolUse] = {}
        self._calls: dict[str, ToolCall] = {}
        self._changed = asyncio.Event()
        self._in_order = asyncio.Lock()

    @property
    def owes_an_answer(self) -> bool:
        return bool(self._calls)

    def begin(self) -> None:
        self.is_listening, self.is_ending, self._announced, self._uses = True, False, 0, {}
        self._start_turn()

    def propose(self, actions: Sequence[Action]) -> None:
        if call := self._calls.get(actions[0].call_id):
            if self._state.turn_started_at is None and not self._state.pending:
                self._start_turn()
            self.reply("calls", Usage(), 0.0, call)

    def reply(self, stop: Stop, usage: Usage, cost: float | None, *calls: ToolCall) -> None:
        text, reasoning = self._take_text()
        self._journal.emit(ev.ModelReplied(self.model, text, reasoning, calls, stop, usage, cost))

    def abort(self, reason: str) -> None:
        self._take_text()
        if self._state.turn_started_at is not None or self._state.streaming is not None:
            self._journal.emit(ev.TurnAborted(reason))

    async def calls_ended(self) -> None:
        await self._until(lambda: not self._calls)

    async def call(self, call: ToolCall) -> Result:
        if not self.is_listening or self.is_ending:
            return Result("Not run: the person has not asked for anything now.", is_error=True)
        # Its key must reach no file either.
        self._calls[call.id] = call = replace(call, arguments=self._journal.scrubber.text(call.arguments))
        try:
            await self._hear_what_came_before()
            result = await self._desk.call(call)
            if self.is_ending:
                self.unheard.append(result.text.removesuffix(self._desk.hindrance()).strip())
            else:
                self._start_turn()
            return result
        finally:
            del self._calls[call.id]
            self._changed.set()

    def hear(self, update: wire.Notification) -> None:
        fields = update.update
        kind = fields.get("sessionUpdate")
        if kind == "usage_update":
            if (cost := msgspec.convert(fields, wire.Spent).cost) and cost.currency == "USD":
                self.cost = cost.amount
        elif not self.is_listening:
            return
        elif kind in ("agent_message_chunk", "agent_thought_chunk"):
            self._say(msgspec.convert(fields, wire.Chunk), reasoning=kind == "agent_thought_chunk")
        elif kind == "plan":
            entries = msgspec.convert(fields, wire.Plan).entries[:_MOST_STEPS]
            steps = tuple(PlanStep(self._shortened(entry.content), entry.status) for entry in entries)
            if steps != self._state.plan:
                self._remark(ev.PlanChanged(steps))
        elif kind == "tool_call":
            self._announce(msgspec.convert(fields, wire.ToolUse))

    def permits(self, use: wire.ToolUse) -> bool:
        """Cockpit's tools, whose calls it judges when they come. Never a tool of the agent's own."""
        if self._is_cockpits(use) or self._is_cockpits(self._uses.get(use.tool_call_id, use)):
            return True
        self._warn(f"The agent asked to use a tool of its own, and was refused: {self._title(use)}")
        return False

    async def _hear_what_came_before(self) -> None:
        """A call can overtake the words before it, on their other pipe. Its announcement ends them."""
        async with self._in_order:
            with suppress(TimeoutError):
                await within(_ANNOUNCEMENT_SECONDS[self._announces], self._until(lambda: self._announced > 0))
            self._announces = self._announced > 0
            self._announced -= 1

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    def _announce(self, use: wire.ToolUse) -> None:
        if use.tool_call_id in self._uses:
            return
        self._uses[use.tool_call_id] = use
        if self._is_cockpits(use):
            self._announced = max(self._announced, 0) + 1
            self._changed.set()
        elif use.kind in _ACTING:
            self._warn(f"The agent tried a tool of its own, outside Cockpit's queue: {self._title(use)}")

    def _is_cockpits(self, use: wire.ToolUse) -> bool:
        """Each agent spells the name in its own way, such as `mcp__cockpit__run_command`."""
        names = "|".join(re.escape(spec.name) for spec in self.specs)
        spelling = rf"(?i)(tool: )?(mcp[\W_]+)?({SERVER}[\W_]+)?({names})( \({SERVER}[\w ]*\))?(: .*)?"
        return any(re.fullmatch(spelling, (name or "").partition("\n")[0]) for name in (use.name, use.title))

    def _say(self, chunk: wire.Chunk, *, reasoning: bool) -> None:
        text, said = (
            chunk.content.text if chunk.content.type == "text" else f"[{chunk.content.type}]",
            self._said,
        )
        if not reasoning:
            text = "\n\n" * bool(said[False] and chunk.message_id != self._message) + text
            self._message = chunk.message_id
        self._length += len(text)
        if self._length > LONGEST_REPLY:
            raise Broken(f"flooded Cockpit with more than {LONGEST_REPLY:,} characters in one reply")
        said[reasoning].append(text)
        self._stream.add(text, reasoning=reasoning)

    def _take_text(self) -> tuple[str, str]:
        self._stream.finish()
        said, self._said, self._length = self._said, {False: [], True: []}, 0
        return "".join(said[False]), "".join(said[True])

    def _start_turn(self) -> None:
        self._remarks = 0
        self.on_turn()
        self._journal.emit(ev.TurnStarted())

    def _warn(self, text: str) -> None:
        self._remark(ev.NoticeRaised("agent", text, "warning"))

    def _remark(self, event: ev.Event) -> None:
        self._remarks += 1
        if self._remarks > _MOST_REMARKS:
            raise Broken(f"flooded Cockpit with more than {_MOST_REMARKS} plans and tools in one turn")
        self._journal.emit(event)

    def _title(self, use: wire.ToolUse) -> str:
        return self._shortened(use.title or use.name or use.kind or "unnamed")

    def _shortened(self, text: str) -> str:
        line = " ".join(self._journal.scrubber.text(text).split())
        return line[:_LONGEST_STEP] + "…" * (len(line) > _LONGEST_STEP)
