"""What the model is sent, as a fold over the same events as the screen.

It only grows, until a summary replaces it whole, because thinking blocks are bound to all that came
before them. Results are written out from the reply's own list of calls, so each call gets exactly
one, wherever the log was cut.
"""

import asyncio
from collections.abc import Mapping, Sequence

import msgspec

from cockpit.agents.builtin.models.base import HistoryItem, ModelReply, ToolResult, UserText
from cockpit.agents.builtin.prompt import Prompt
from cockpit.agents.tools import ResultPart, Results
from cockpit.protocol import events as ev
from cockpit.state.records import with_files
from cockpit.store import Store
from cockpit.supervisor.journal import Journal

_NEVER_QUEUED = ResultPart("Not run: Cockpit stopped before it could queue this call.")
_SUMMARY = "[Cockpit] A summary stands in for the session so far:\n\n"
_AN_IMAGE = 8_000
"""About the characters that take as many tokens."""
_ANOTHER_AGENT = UserText("[Cockpit] Another agent worked here before you. You cannot see all that it did.")
_MOST_KEPT = 8_000
_HAVE_BODIES = (ev.ModelReplied, ev.ImageViewed, ev.CommandEnded)
# Most events are none of these, and a `match` is slow to find that out in a long session.
_TOLD: frozenset[type[ev.Event]] = frozenset(
    {
        ev.PromptFixed,
        ev.MessageQueued,
        ev.MessageWithdrawn,
        ev.NoteQueued,
        ev.AgentStarted,
        ev.MessagesDelivered,
        ev.TurnStarted,
        ev.ModelReplied,
        ev.CommandProposed,
        ev.ImageViewed,
        ev.CommandEnded,
        ev.HistorySummarised,
    }
)


class ModelHistory:
    def __init__(self) -> None:
        self.prompt: Prompt | None = None
        self._items: list[HistoryItem] = []
        self._summary: UserText | None = None
        self._unsent: list[UserText] = []
        self._queued: dict[int, UserText] = {}
        self._results: dict[str, dict[int, ResultPart]] = {}
        self._call_of: dict[int, str] = {}
        self._parts = Results()

    @classmethod
    def of(cls, events: Sequence[ev.Event], bodies: Mapping[int, bytes]) -> "ModelHistory":
        history = cls()
        for event in events:
            history.apply(event, bodies.get(event.seq, b""))
        return history

    @classmethod
    async def follow(cls, journal: Journal, store: Store) -> "ModelHistory":
        """Reads what the session holds so far, and stays up to date from then on."""
        heard: list[tuple[ev.Event, bytes]] = []
        so_far = journal.state.seq

        def keep(event: ev.Event, body: bytes) -> None:
            heard.append((event, body))

        journal.readers.append(keep)
        try:
            await journal.writer.flush()
            events = [e for e in await store.events_of(journal.writer.id, *_TOLD) if e.seq <= so_far]
            bodies = await store.bodies(journal.writer.id, cls.bodies_needed(events))
            history = await asyncio.to_thread(cls.of, events, bodies)
        finally:
            journal.readers.remove(keep)
        for event, body in heard:
            history.apply(event, body)
        journal.readers.append(history.apply)
        return history

    @staticmethod
    def bodies_needed(events: Sequence[ev.Event]) -> list[int]:
        summarised = max((e.seq for e in events if type(e) is ev.HistorySummarised), default=0)
        prompts = [e.seq for e in events if type(e) is ev.PromptFixed]
        return prompts + [e.seq for e in events if e.seq > summarised and type(e) in _HAVE_BODIES]

    @property
    def items(self) -> list[HistoryItem]:
        return [*self._items, *self._open_results()]

    @property
    def has_something_to_answer(self) -> bool:
        """Apart from what is not yet sent."""
        last = self._items[-1] if self._items else None
        unanswered = last is not None and (not isinstance(last, ModelReply) or last.stop == "continue")
        return bool(self._results or unanswered)

    @property
    def unsent_characters(self) -> int:
        parts = (part for result in self._results.values() for part in result.values())
        results = sum(len(part.text) + _AN_IMAGE * bool(part.image) for part in parts)
        return results + sum(len(item.text) for item in self._unsent)

    def apply(self, event: ev.Event, body: bytes) -> None:
        if type(event) not in _TOLD:
            return
        match event:
            case ev.PromptFixed():
                self.prompt = msgspec.json.decode(body, type=Prompt)
            case ev.MessageQueued():
                self._queued[event.seq] = UserText(with_files(event.text, event.files))
                self._unsent.append(self._queued[event.seq])
            case ev.MessageWithdrawn():
                self._unsent = [item for item in self._unsent if item is not self._queued.get(event.message)]
            case ev.NoteQueued():
                # Each resume brings the same news, and the model need hear it only once.
                if self._unsent[-1:] != [note := UserText(f"[Cockpit] {event.text}")]:
                    self._unsent.append(note)
            case ev.AgentStarted(over_mcp=True) | ev.MessagesDelivered():
                # They were meant for that agent, and it has had them.
                self._unsent = [_ANOTHER_AGENT]
            case ev.TurnStarted():
                self._close_results()
                self._items += self._unsent
                self._unsent, self._queued = [], {}
            case ev.ModelReplied():
                self._close_results()
                self._items.append(
                    ModelReply(
                        event.model, event.text, event.reasoning, event.calls, event.stop, event.usage, body
                    )
                )
                self._results = {call.id: {} for call in event.calls}
            case ev.CommandProposed():
                self._call_of[event.n] = event.call_id
            case ev.ImageViewed():
                self._parts.hear(event, body)
            case ev.CommandEnded():
                self._parts.hear(event, body)
                self._results.get(self._call_of.pop(event.n), {})[event.n] = self._parts.take(event.n)
            case ev.HistorySummarised():
                self._close_results()
                summary = UserText(_SUMMARY + event.summary)
                self._items, self._summary = [summary, *self._unanswered()], summary

    def _open_results(self) -> list[ToolResult]:
        return [
            ToolResult(call, tuple(parts[n] for n in sorted(parts)) or (_NEVER_QUEUED,))
            for call, parts in self._results.items()
        ]

    def _close_results(self) -> None:
        self._items += self._open_results()
        self._results = {}

    def _unanswered(self) -> list[UserText]:
        """What the person and Cockpit have just said is kept in their own words."""
        kept: list[UserText] = []
        room = _MOST_KEPT
        for item in reversed(self._items):
            if not isinstance(item, UserText) or item is self._summary:
                break
            if len(item.text) <= room:
                room -= len(item.text)
                kept.insert(0, item)
        return kept
