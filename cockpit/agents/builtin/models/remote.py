"""A model behind an API: one dialect, one transport, and the retry loop that the person can see."""

import asyncio
import random
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

from cockpit.agents.builtin.models import prices
from cockpit.agents.builtin.models.base import (
    HistoryItem,
    ModelError,
    ModelReply,
    ModelRequest,
    ReplyPiece,
    Retry,
    ToolResult,
    Update,
    Window,
)
from cockpit.agents.builtin.models.chat import CHAT
from cockpit.agents.builtin.models.failures import BROKEN_STREAM, UNREACHABLE, Endpoint, ModelFailure
from cockpit.agents.builtin.models.messages import MESSAGES
from cockpit.agents.builtin.models.quirks import Quirk, changed, known_quirks, suspects
from cockpit.agents.builtin.models.responses import RESPONSES
from cockpit.agents.builtin.models.routes import api_keys, route_for
from cockpit.agents.builtin.models.transport import Transport
from cockpit.agents.builtin.models.wire import ModelOptions, arrange, encode, images_of, well_formed
from cockpit.agents.tools import Image
from cockpit.config.settings import Settings
from cockpit.protocol.values import Usage

DIALECTS = {"openai": RESPONSES, "chat": CHAT, "anthropic": MESSAGES}
ASSUMED_WINDOWS = {"openai": 128_000, "anthropic": 200_000, "chat": 32_768}
"""The least that today's models on each API have, apart from local ones that were given less."""
_NOT_SHOWN = "[Cockpit] The image is left out, because your API refused it."


@dataclass(frozen=True)
class Backoff:
    first: float = 0.5
    attempts: int = 7
    attempts_if_never_reached: int = 3
    """Fewer, as the likely cause is then a wrong address or a server that was not started."""
    attempts_if_overloaded: int = 17
    """About ten minutes, as a provider's overload often lasts for several."""
    longest: float = 120.0
    """A server that asks for a longer wait gets none: the person is told, and can do something else."""

    def delay(self, attempt: int, asked: float | None) -> float:
        doubled = self.first * 2.0 ** min(attempt - 1, 7) * random.uniform(0.8, 1.0)
        return doubled if asked is None else asked


class RemoteModel:
    def __init__(self, name: str, settings: Settings, backoff: Backoff | None = None) -> None:
        """Blocks for seconds while the SDK is imported."""
        self.name, self._settings = name, settings
        self._route = route = route_for(name, settings)
        self.notice = route.notice
        self._dialect = DIALECTS[route.api]
        reasoning = settings.reasoning and settings.reasoning.lower()
        self._options = ModelOptions(route.model, reasoning, settings.max_output_tokens)
        self._transport = Transport(route)
        self._endpoint = Endpoint(name, self._transport.address, route, api_keys(settings))
        self._backoff = backoff or Backoff()
        self._reached = False
        self._quirks = known_quirks(route.api, route.host, route.model)
        self._stale: set[bytes] = set()
        self._refused: set[Image] = set()

    async def window(self) -> Window:
        route, server = self._route, self._settings.servers.get(self._route.server)
        tokens = await asyncio.to_thread(prices.listed_window, self.name, route.url)
        tokens = (server and server.context_window) or self._settings.context_window or tokens
        if server and not tokens:
            with suppress(ModelError):
                tokens = (await self.offered()).get(route.model)
        return Window(tokens or ASSUMED_WINDOWS[route.api], not tokens, may_truncate=not route.is_vendors)

    def cost(self, usage: Usage) -> float | None:
        # A server that reports no usage is not free.
        if usage == Usage():
            return None
        return prices.cost(self.name, usage, self._settings.prices, self._route.url)

    async def offered(self) -> dict[str, int | None]:
        """The server's models, each with its context if it says that."""
        try:
            return await self._transport.models()
        except ModelFailure as failure:
            raise ModelError(self._endpoint.why_unlisted(failure)) from None

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Update, None]:
        attempt, quirks = 0, self._quirks
        while True:
            attempt += 1
            try:
                async with aclosing(self._attempt(request, quirks)) as updates:
                    async for update in updates:
                        # Only now, or a refusal for another reason would leave its guesses behind.
                        self._quirks = quirks
                        yield update
                return
            except ModelFailure as failure:
                retry = self._leave_out(failure, request, attempt)
                if not retry and (more := await asyncio.to_thread(self._suspect, failure, request, quirks)):
                    quirks |= frozenset(more)
                    retry = Retry(attempt, 0, self._why_changed(failure, more))
                if not (retry := retry or self._wait_out(failure, attempt)):
                    raise self._endpoint.error(failure, attempt) from None
            yield retry
            await asyncio.sleep(retry.delay)

    async def close(self) -> None:
        await self._transport.close()

    async def _attempt(
        self, request: ModelRequest, quirks: Collection[Quirk]
    ) -> AsyncGenerator[Update, None]:
        body = await asyncio.to_thread(self._body, request, quirks)
        ids = {call.id for item in request.history if isinstance(item, ModelReply) for call in item.calls}
        reader, usage = self._dialect.reader(self.name, ids), Usage()
        try:
            async with aclosing(self._transport.events(self._dialect.path, body)) as events:
                async for event in events:
                    self._reached = True
                    try:
                        for delta in reader.feed(event):
                            if delta.text:
                                yield ReplyPiece(well_formed(delta.text), delta.reasoning)
                    except ModelFailure:
                        yield reader.usage
                        raise
                    if reader.usage != usage:
                        yield (usage := reader.usage)
            reply = reader.finish()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # Events are JSON of any shape, and these are the ways in which a wrong one shows.
            raise ModelFailure("it was not in the API's format", code=BROKEN_STREAM) from None
        if reply is None:
            raise ModelFailure("it ended early", code=BROKEN_STREAM)
        yield reply

    def _body(self, request: ModelRequest, quirks: Collection[Quirk]) -> bytes:
        history = [self._without_refused(item) for item in request.history]
        body = self._dialect.body(request, arrange(history, self._is_own), self._options)
        return encode(changed(body, quirks))

    def _without_refused(self, item: HistoryItem) -> HistoryItem:
        if not isinstance(item, ToolResult) or self._refused.isdisjoint(images_of(item)):
            return item
        parts = (replace(part, text=f"{part.text}\n{_NOT_SHOWN}", image=None) for part in item.parts)
        return replace(item, parts=tuple(parts))

    def _is_own(self, reply: ModelReply) -> bool:
        return reply.model == self.name and reply.native not in self._stale

    def _leave_out(self, failure: ModelFailure, request: ModelRequest, attempt: int) -> Retry | None:
        """Give up, for good, a part of the history that the server rejects and the session can do without."""
        results = (item for item in request.history if isinstance(item, ToolResult))
        images = {image for result in results for image in images_of(result)} - self._refused
        if failure.rejects_images and images:
            self._refused |= images
            return Retry(attempt, 0, "The model does not take the images, so they are left out")
        # It is bound to another key, prompt or list of tools, as after a resume with new settings.
        own = {item.native for item in request.history if isinstance(item, ModelReply) and self._is_own(item)}
        if failure.stale_reasoning and own:
            self._stale |= own
            return Retry(attempt, 0, "The model no longer accepts its earlier reasoning, so that is left out")
        return None

    def _suspect(self, failure: ModelFailure, request: ModelRequest, quirks: frozenset[Quirk]) -> list[Quirk]:
        """More quirks, with which the request would be another."""
        if not failure.is_about_the_request:
            return []
        sent = self._body(request, quirks)
        tries = suspects(self._route.api, failure.words)
        return next((more for more in tries if self._body(request, quirks.union(more)) != sent), [])

    def _why_changed(self, failure: ModelFailure, more: list[Quirk]) -> str:
        if more[1:]:
            return f"{self._endpoint.cause(failure)}; the request is sent in a plainer form"
        return f"The server {more[0].says}, so the request is changed"

    def _wait_out(self, failure: ModelFailure, attempt: int) -> Retry | None:
        backoff = self._backoff
        self._reached |= failure.code != UNREACHABLE
        attempts = backoff.attempts if self._reached else backoff.attempts_if_never_reached
        attempts = backoff.attempts_if_overloaded if failure.overloaded else attempts
        delay = backoff.delay(attempt, failure.wait)
        if not failure.passing or attempt >= attempts or delay > backoff.longest:
            return None
        return Retry(attempt, delay, self._endpoint.cause(failure))


async def list_models(server: str, settings: Settings) -> list[str]:
    """The full names of what that server, or that API's, reports."""
    asker = await asyncio.to_thread(RemoteModel, f"{server}:any", settings)
    try:
        return [f"{server}:{name}" for name in await asker.offered()]
    finally:
        await asker.close()
