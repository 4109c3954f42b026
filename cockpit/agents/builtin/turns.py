"""One request to the model: streamed into the log, priced, and preceded by a summary when need be."""

import asyncio
import contextlib
from collections.abc import Sequence

from cockpit.agents.builtin import models
from cockpit.agents.builtin.context import CHARACTERS_PER_TOKEN, Context
from cockpit.agents.builtin.history import ModelHistory
from cockpit.agents.builtin.models.base import (
    ContextFull,
    HistoryItem,
    Model,
    ModelError,
    ModelReply,
    ModelRequest,
    Refused,
    ReplyPiece,
    Retry,
    ToolResult,
    UserText,
)
from cockpit.agents.builtin.prompt import has_own_shell
from cockpit.agents.streaming import StreamedText
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.values import Usage
from cockpit.supervisor.journal import Journal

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
        self._context = Context(None)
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
        model = await models.open_model(name, self._settings)
        window = await model.window()
        self._context = Context(window)
        self._context.window = self._context.window or self._settings.context_window
        self._models.append(model)
        if model.notice:
            self._journal.notice(model.notice)
        if window and window.is_assumed:
            self._journal.notice(
                f"The context of {name} is not known, so {window.tokens:,} tokens are assumed. "
                "Set context_window in your config."
            )

    async def close(self) -> None:
        for model in self._models:
            await model.close()

    async def take(self, history: ModelHistory) -> ModelReply:
        await self.start()
        used, context = self._journal.state.context_tokens, self._context
        if used and context.is_nearly_full(used + history.unsent_characters // CHARACTERS_PER_TOKEN):
            await self._summarise(history, "The context is nearly full", whole=not context.truncates)
        try:
            return await self._reply(history)
        except ContextFull:
            if len(history.items) < 2:
                raise
            await self._summarise(history, "The context is full")
        except Refused as refusal:
            # Every server has words of its own for a full context. A shorter request tells.
            if len(history.items) < 2 or not context.could_be_why_refused(self._form(history, history.items)):
                raise
            try:
                await self._summarise(history, f"{refusal.cause}. The context may be full")
            except ModelError:
                raise refusal from None
        return await self._reply(history)

    async def _reply(self, history: ModelHistory) -> ModelReply:
        journal = self._journal
        journal.emit(ev.TurnStarted())
        stream = StreamedText(journal)
        try:
            try:
                reply, cost = await self._request(self._form(history, history.items), stream)
            finally:
                stream.finish()
        except BaseException as error:
            journal.emit(ev.TurnAborted(str(error) or "stopped"))
            raise
        event = ev.ModelReplied(
            reply.model, reply.text, reply.reasoning, reply.calls, reply.stop, reply.usage, cost
        )
        journal.emit(event, reply.native)
        return reply

    async def _summarise(self, history: ModelHistory, why: str, *, whole: bool = False) -> None:
        self._journal.notice(f"{why}; asking for a summary to go on from.", "info", "agent")
        items, shares = history.items, (2, 5, 16, 64)
        for share in (1, *shares) if whole else shares:
            shortened = [] if share == 1 else [_transcript(items, share, self._context.window)]
            sent = [*([] if shortened else items), UserText("\n\n".join((*shortened, SUMMARY_REQUEST)))]
            try:
                reply, cost = await self._request(self._form(history, sent, summary=True), None)
            except (ContextFull, Refused):
                if share == shares[-1]:
                    raise
                continue
            if reply.text.strip() and not reply.calls and reply.stop != "refusal":
                self._journal.emit(ev.HistorySummarised(reply.text, reply.usage, cost))
                return
            self._count_unused(reply.usage, cost)
        raise ModelError(
            "The context is full and the model wrote no summary. Switch model, or start a new session."
        )

    def _form(
        self, history: ModelHistory, sent: Sequence[HistoryItem], summary: bool = False
    ) -> ModelRequest:
        name, state, prompt = self._models[-1].name, self._journal.state, history.prompt
        assert prompt is not None
        return ModelRequest(
            prompt.system,
            prompt.tools_for(name),
            sent,
            cache_key=state.id,
            turn=state.replies,
            native_shell=prompt.native_shell and has_own_shell(name),
            summary=summary,
        )

    async def _request(
        self, request: ModelRequest, stream: StreamedText | None
    ) -> tuple[ModelReply, float | None]:
        model, context, reply, usage = self._models[-1], self._context, None, Usage()
        try:
            async with contextlib.aclosing(model.stream(request)) as items:
                async for item in items:
                    match item:
                        case ReplyPiece() if stream:
                            stream.add(item.text, reasoning=item.reasoning)
                        case Usage():
                            usage = item
                        case Retry():
                            if stream:
                                stream.finish()
                            self._count_unused(usage, model.cost(usage))
                            usage = Usage()
                            # Without a wait it is another request, which may be a smaller one.
                            if not item.delay:
                                context.forget()
                            self._journal.emit(ev.RetryScheduled(item.attempt, item.delay, item.reason))
                        case ModelReply():
                            reply, usage = item, item.usage
            assert reply is not None
            self._check_it_fitted(context, request, reply)
            return reply, await asyncio.to_thread(model.cost, usage)
        except BaseException:
            self._count_unused(usage, model.cost(usage))
            raise

    def _check_it_fitted(self, context: Context, request: ModelRequest, reply: ModelReply) -> None:
        """A model that has lost its task must not act."""
        is_news = not context.truncates
        if truncation := context.truncation(request, reply):
            if is_news and len(request.history) > 1:
                within = f"Until then, Cockpit keeps within {context.window:,} tokens."
                self._journal.notice(f"{truncation} {within}")
            raise ContextFull(truncation)
        if not request.summary and len(request.history) > 1 and context.cut_short(reply):
            raise ContextFull("The reply was cut off because the model's context is full.")

    def _count_unused(self, usage: Usage, cost: float | None) -> None:
        if usage != Usage():
            self._journal.emit(ev.TokensSpent(usage, cost))


def _transcript(items: Sequence[HistoryItem], share: int, window: int | None) -> str:
    """A history that no longer fits as plain text, cut to one part in `share` of its length."""
    whole = sum(len(_words(item)) for item in items)
    lines = (
        _shortened(_words(i), _LONGEST_RESULT) if isinstance(i, ToolResult) else _words(i) for i in items
    )
    room = min(whole, window * CHARACTERS_PER_TOKEN) if window else whole
    return _shortened("\n\n".join(lines), max(room // share, 500))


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
