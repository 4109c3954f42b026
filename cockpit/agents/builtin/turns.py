"""One request to the model: streamed into the log, priced, and preceded by a summary when need be."""

import asyncio
import contextlib
from collections.abc import Sequence

from cockpit.agents.builtin import models
from cockpit.agents.builtin.history import ModelHistory
from cockpit.agents.builtin.models.base import (
    ContextFull,
    HistoryItem,
    Model,
    ModelError,
    ModelReply,
    ModelRequest,
    ReplyPiece,
    Retry,
    ToolResult,
    UserText,
)
from cockpit.agents.builtin.prompt import has_own_shell
from cockpit.agents.streaming import StreamedText
from cockpit.config.launch import base_url_for
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.values import Usage
from cockpit.supervisor.journal import Journal

NEARLY_FULL = 0.8
CHARACTERS_PER_TOKEN = 3
SUMMARY_REQUEST = (
    "[Cockpit] The context is nearly full. Write a summary that you can go on from with nothing else: what "
    "the person asked for, in their words; what they denied or ruled out; what has been done and learnt, "
    "with file names; and what is left. Call no tool."
)
_LONGEST_RESULT = 2_000


class Turns:
    def __init__(self, journal: Journal, settings: Settings) -> None:
        self._journal = journal
        self._settings = settings
        self._models: list[Model] = []
        self._window: int | None = None
        self._opening = asyncio.Lock()

    @property
    def ready(self) -> bool:
        return bool(self._models)

    async def start(self) -> None:
        """Also waits for a switch that is under way."""
        async with self._opening:
            if not self.ready:
                await self._open(self._journal.state.model)

    async def switch(self, name: str) -> None:
        """From the next request on. An open stream keeps the model that it started with."""
        async with self._opening:
            await self._open(name)
            self._journal.emit(ev.ModelChanged(name))

    async def _open(self, name: str) -> None:
        settings = self._settings
        window = settings.context_window or await asyncio.to_thread(models.context_window, name)
        model = await models.open_model(
            name,
            base_url=base_url_for(name, settings),
            reasoning=settings.reasoning,
            max_output_tokens=settings.max_output_tokens,
        )
        self._window = window
        self._models.append(model)

    async def close(self) -> None:
        for model in self._models:
            await model.close()

    async def take(self, history: ModelHistory) -> ModelReply:
        await self.start()
        journal = self._journal
        expected = journal.state.context_tokens + history.unsent_characters // CHARACTERS_PER_TOKEN
        if self._window and journal.state.context_tokens and expected > self._window * NEARLY_FULL:
            await self._summarise(history, overflowed=False)
        try:
            return await self._reply(history)
        except ContextFull:
            if len(history.items) < 2:
                raise
        await self._summarise(history, overflowed=True)
        return await self._reply(history)

    async def _reply(self, history: ModelHistory) -> ModelReply:
        journal = self._journal
        journal.emit(ev.TurnStarted())
        stream = StreamedText(journal)
        try:
            try:
                reply = await self._request(history, history.items, stream)
            finally:
                stream.finish()
            cost = await self._cost(reply)
        except BaseException as error:
            journal.emit(ev.TurnAborted(str(error) or "stopped"))
            raise
        event = ev.ModelReplied(
            reply.model, reply.text, reply.reasoning, reply.calls, reply.stop, reply.usage, cost
        )
        journal.emit(event, reply.native)
        return reply

    async def _summarise(self, history: ModelHistory, *, overflowed: bool) -> None:
        self._journal.notice(
            "The context is nearly full; asking for a summary to go on from.", "info", "agent"
        )
        items = history.items
        attempts: list[list[HistoryItem]] = [] if overflowed else [[*items, UserText(SUMMARY_REQUEST)]]
        attempts += [[UserText(f"{_transcript(items, share)}\n\n{SUMMARY_REQUEST}")] for share in (2, 5, 16)]
        for attempt in attempts:
            try:
                reply = await self._request(history, attempt, None)
            except ContextFull:
                if attempt is attempts[-1]:
                    raise
                continue
            if reply.text.strip() and reply.stop != "refusal":
                self._journal.emit(ev.HistorySummarised(reply.text, reply.usage, await self._cost(reply)))
                return
        raise ModelError(
            "The context is full and the model wrote no summary. Switch model, or start a new session."
        )

    async def _request(
        self, history: ModelHistory, sent: Sequence[HistoryItem], stream: StreamedText | None
    ) -> ModelReply:
        model, state, prompt = self._models[-1], self._journal.state, history.prompt
        assert prompt is not None
        request = ModelRequest(
            prompt.system,
            prompt.tools_for(model.name),
            sent,
            cache_key=state.id,
            turn=state.replies,
            native_shell=prompt.native_shell and has_own_shell(model.name),
            summary=stream is None,
        )
        reply = None
        async with contextlib.aclosing(model.stream(request)) as items:
            async for item in items:
                match item:
                    case ReplyPiece() if stream:
                        stream.add(item.text, reasoning=item.reasoning)
                    case Retry():
                        if stream:
                            stream.finish()
                        self._journal.emit(ev.RetryScheduled(item.attempt, item.delay, item.reason))
                    case ModelReply():
                        reply = item
        assert reply is not None
        return reply

    async def _cost(self, reply: ModelReply) -> float | None:
        if reply.usage == Usage() and not self._journal.state.scripted:
            # The server reported no usage, which is not the same as free.
            return None
        return await asyncio.to_thread(models.cost, reply.model, reply.usage, self._settings.prices)


def _transcript(items: Sequence[HistoryItem], share: int) -> str:
    """A history that no longer fits as plain text, cut to one part in `share` of its length."""
    whole = sum(len(_words(item)) for item in items)
    lines = (
        _shortened(_words(i), _LONGEST_RESULT) if isinstance(i, ToolResult) else _words(i) for i in items
    )
    return _shortened("\n\n".join(lines), max(whole // share, 500))


def _words(item: HistoryItem) -> str:
    match item:
        case UserText():
            return f"Person: {item.text}"
        case ModelReply():
            return "\n".join(
                [f"You: {item.text}", *(f"You called {c.name}: {c.arguments}" for c in item.calls)]
            )
        case ToolResult():
            return "Result: " + "\n".join(part.text for part in item.parts)


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return (
        f"{text[: most // 3]}\n[... {len(text) - most:,} characters left out ...]\n{text[most // 3 - most :]}"
    )
