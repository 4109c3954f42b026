"""A model behind an API: one dialect, one transport, and the retry loop that the person can see."""

import asyncio
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from cockpit.agents.builtin.models.base import (
    HistoryItem,
    ModelReply,
    ModelRequest,
    ReplyPiece,
    Retry,
    ToolResult,
)
from cockpit.agents.builtin.models.chat import CHAT
from cockpit.agents.builtin.models.failures import BROKEN_STREAM, UNREACHABLE, Endpoint, ModelFailure
from cockpit.agents.builtin.models.messages import MESSAGES
from cockpit.agents.builtin.models.names import KEY_VARIABLES, key_for, split_name
from cockpit.agents.builtin.models.responses import RESPONSES
from cockpit.agents.builtin.models.transport import Transport
from cockpit.agents.builtin.models.wire import ModelOptions, arrange, encode, images_of, well_formed
from cockpit.agents.tools import Image

DIALECTS = {"openai": RESPONSES, "chat": CHAT, "anthropic": MESSAGES}
_NOT_SHOWN = "[Cockpit] The image is left out, because your API refused it."


@dataclass(frozen=True)
class Backoff:
    first: float = 0.5
    attempts: int = 7
    attempts_if_never_reached: int = 3
    """Fewer, as the likely cause is then a wrong address or a server that was not started."""
    longest: float = 120.0
    """A server that asks for a longer wait gets none: the person is told, and can do something else."""

    def delay(self, attempt: int, asked: float | None) -> float:
        return self.first * 2.0 ** (attempt - 1) * random.uniform(0.8, 1.0) if asked is None else asked


class RemoteModel:
    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        reasoning: str | None = None,
        max_output_tokens: int | None = None,
        backoff: Backoff | None = None,
    ) -> None:
        """Blocks for seconds while the SDK is imported."""
        api, model = split_name(name)
        key = key_for(api)
        self.name = name
        self._dialect = DIALECTS[api]
        self._options = ModelOptions(model, reasoning and reasoning.lower(), max_output_tokens, api != "chat")
        self._transport = Transport(api, key, base_url)
        self._endpoint = Endpoint(name, self._transport.address, KEY_VARIABLES[api], bool(key))
        self._backoff = backoff or Backoff()
        self._reached = False
        self._stale: set[bytes] = set()
        self._refused: set[Image] = set()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[ReplyPiece | Retry | ModelReply, None]:
        attempt = 0
        while True:
            attempt += 1
            try:
                async with aclosing(self._attempt(request)) as updates:
                    async for update in updates:
                        yield update
                return
            except ModelFailure as failure:
                retry = self._adapt(failure, request, attempt) or self._wait_out(failure, attempt)
                if retry is None:
                    raise self._endpoint.error(failure, attempt) from None
            yield retry
            await asyncio.sleep(retry.delay)

    async def close(self) -> None:
        await self._transport.close()

    async def _attempt(self, request: ModelRequest) -> AsyncGenerator[ReplyPiece | ModelReply, None]:
        body = await asyncio.to_thread(self._body, request)
        ids = {call.id for item in request.history if isinstance(item, ModelReply) for call in item.calls}
        reader = self._dialect.reader(self.name, ids)
        try:
            async with aclosing(self._transport.events(self._dialect.path, body)) as events:
                async for event in events:
                    self._reached = True
                    for delta in reader.feed(event):
                        if delta.text:
                            yield ReplyPiece(well_formed(delta.text), delta.reasoning)
            reply = reader.finish()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # Events are JSON of any shape, and these are the ways in which a wrong one shows.
            raise ModelFailure("it was not in the API's format", code=BROKEN_STREAM) from None
        if reply is None:
            raise ModelFailure("it ended early", code=BROKEN_STREAM)
        yield reply

    def _body(self, request: ModelRequest) -> bytes:
        history = [self._without_refused(item) for item in request.history]
        return encode(self._dialect.body(request, arrange(history, self._is_own), self._options))

    def _without_refused(self, item: HistoryItem) -> HistoryItem:
        if not isinstance(item, ToolResult) or self._refused.isdisjoint(images_of(item)):
            return item
        parts = (replace(part, text=f"{part.text}\n{_NOT_SHOWN}", image=None) for part in item.parts)
        return replace(item, parts=tuple(parts))

    def _is_own(self, reply: ModelReply) -> bool:
        return reply.model == self.name and reply.native not in self._stale

    def _adapt(self, failure: ModelFailure, request: ModelRequest, attempt: int) -> Retry | None:
        """Give up, for good, a part of the request that the server rejects and the session can do without."""
        results = (item for item in request.history if isinstance(item, ToolResult))
        images = {image for result in results for image in images_of(result)} - self._refused
        if failure.rejects_images and images:
            self._refused |= images
            return Retry(attempt, 0, "The model does not take the images, so they are left out")
        if failure.stale_reasoning:
            # It is bound to another key, prompt or list of tools, as after a resume with new settings.
            own = {
                item.native for item in request.history if isinstance(item, ModelReply) and self._is_own(item)
            }
            if own:
                self._stale |= own
                return Retry(
                    attempt, 0, "The model no longer accepts its earlier reasoning, so that is left out"
                )
        elif failure.rejects_summaries and self._options.show_reasoning:
            if self._options.reasoning and "effort" in failure.message:
                return None
            self._options = replace(self._options, show_reasoning=False)
            return Retry(attempt, 0, "The model does not show its reasoning, so that is no longer asked for")
        return None

    def _wait_out(self, failure: ModelFailure, attempt: int) -> Retry | None:
        self._reached |= failure.code != UNREACHABLE
        attempts = self._backoff.attempts if self._reached else self._backoff.attempts_if_never_reached
        delay = self._backoff.delay(attempt, failure.wait)
        if not failure.passing or attempt >= attempts or delay > self._backoff.longest:
            return None
        return Retry(attempt, delay, self._endpoint.cause(failure))
