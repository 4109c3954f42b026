"""What the three APIs' dialects have in common.

A dialect is pure: it turns a request into a body, and a stream's events into a reply. Both are plain
JSON and never the SDKs' typed records, so that a provider's items go back with every field they came with.
"""

import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from cockpit.agents.builtin.models.base import (
    HistoryItem,
    ModelReply,
    ModelRequest,
    ReplyPiece,
    ToolResult,
    UserText,
)
from cockpit.agents.tools import Image
from cockpit.protocol.values import Stop, ToolCall, Usage

Json = dict[str, Any]

OUTPUT_LIMIT = "The reply was cut off at the limit on output tokens. Raise max_output_tokens to allow more."
CONTENT_FILTER = "The provider's content filter stopped the reply."
_CALL_ERRORS: dict[Stop, str] = {
    "cut_off": "The reply was cut off, so this call may be incomplete and was not run. Send less at a time.",
    "refusal": "The reply was refused, so this call was not run.",
    "continue": "The reply was paused before its end, so this call was not run.",
}
DONE: Json = {"type": "cockpit.done"}
"""Stands for the `[DONE]` that ends a stream of Chat Completions, which the SDK keeps to itself."""
GO_ON = "Go on."
NO_OUTPUT = "(no output)"
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass
class Exchange:
    text: str
    calls: list[ToolCall]
    native: list[dict[str, Any]]
    """The provider's own items. Empty when they must be rebuilt from `text` and `calls`."""
    paused: bool = False
    results: list[ToolResult] = field(default_factory=list)

    def answers(self) -> Iterator[tuple[ToolCall, ToolResult]]:
        return zip(self.calls, self.results, strict=False)


Step = str | Exchange


@dataclass(frozen=True)
class ModelOptions:
    model: str
    """Without its prefix."""
    reasoning: str | None = None
    max_output_tokens: int | None = None


class ReplyReader(ABC):
    """Builds one reply from one attempt's events."""

    def __init__(self, name: str, taken_ids: set[str]) -> None:
        self._name = name
        self._taken_ids = set(taken_ids)
        self.usage = Usage()
        """As far as the server has reported it."""

    @abstractmethod
    def feed(self, event: Json) -> Iterator[ReplyPiece]:
        """Take an event in, and give the words that it adds. Unknown events are ignored."""

    @abstractmethod
    def finish(self) -> ModelReply | None:
        """None unless the stream came to a proper end."""

    def _call_id(self, given: object) -> str:
        """Some servers leave ids out or repeat them, and results are paired by id. Any takes 9 characters."""
        usable = isinstance(given, str) and given and given.isascii() and given not in self._taken_ids
        call_id = str(given) if usable else secrets.token_hex(5)[:9]
        self._taken_ids.add(call_id)
        return call_id

    def _reply(
        self,
        *,
        text: str,
        reasoning: str,
        calls: Sequence[ToolCall],
        native: Sequence[Json],
        ending: tuple[Stop, str],
    ) -> ModelReply:
        stop, notice = ending
        error = _CALL_ERRORS.get(stop, "")
        checked = tuple(
            ToolCall(call.id, well_formed(call.name), well_formed(call.arguments), error or call.error)
            for call in calls
        )
        return ModelReply(
            self._name,
            well_formed(text),
            well_formed(reasoning),
            checked,
            stop="calls" if calls and stop in ("done", "continue") else stop,
            usage=self.usage,
            native=encode(native),
            notice=well_formed(notice),
        )


@dataclass(frozen=True)
class Dialect:
    path: str
    body: Callable[[ModelRequest, Sequence[Step], ModelOptions], Json]
    reader: Callable[[str, set[str]], ReplyReader]


def well_formed(text: str) -> str:
    """Joins the halves of a surrogate pair and replaces a lone half, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return well_formed(json.dumps(value, ensure_ascii=False)).encode()


def argument_object(text: str) -> Json:
    """Empty for arguments that are no JSON object. The call's result says what was wrong with them."""
    try:
        return msgspec.json.decode(text, type=dict)
    except (ValueError, RecursionError):
        return {}


def argument_text(text: str) -> str:
    """Servers parse the calls in a history, and one broken call would fail every later request."""
    return text if argument_object(text) else "{}"


def count(record: object, *path: str) -> int:
    """A token count. Compatible servers leave any part of the usage out."""
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record if isinstance(record, int) and record > 0 else 0


def arrange(history: Sequence[HistoryItem], is_own: Callable[[ModelReply], bool]) -> list[Step]:
    """Into a shape that every API accepts: the person's messages and whole exchanges in turn.

    How a step is shaped depends only on what came before it. So each request begins with the one before,
    which keeps the prompt cache warm and Anthropic's thinking blocks valid.
    """
    steps: list[Step] = []
    ids: set[str] = set()
    for item in history:
        if isinstance(item, UserText):
            _say(steps, item.text)
        elif isinstance(item, ToolResult):
            if steps and isinstance(steps[-1], Exchange):
                steps[-1].results.append(item)
        elif item.calls or item.text.strip():
            _prompt(steps)
            steps.append(_exchange(item, is_own(item), ids))
    _prompt(steps)
    return steps


def result_text(result: ToolResult) -> str:
    text = "\n\n".join(part.text for part in result.parts)
    return text if text.strip() else NO_OUTPUT


def images_of(result: ToolResult) -> list[Image]:
    return [part.image for part in result.parts if part.image]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def _say(steps: list[Step], text: str) -> None:
    """Messages in a row are joined, as many chat templates insist that the roles alternate."""
    if not text.strip():
        return
    if steps and isinstance(steps[-1], str):
        steps[-1] += f"\n\n{text}"
    else:
        steps.append(text)


def _prompt(steps: list[Step]) -> None:
    """See that the model has something to answer. Some reject a history that ends with their own words."""
    if not steps or (isinstance(last := steps[-1], Exchange) and not last.calls and not last.paused):
        steps.append(GO_ON)


def _exchange(reply: ModelReply, own: bool, ids: set[str]) -> Exchange:
    # A reply that ended badly can hold half an item, such as thinking with no signature.
    whole = own and reply.stop not in ("cut_off", "refusal")
    native = msgspec.json.decode(reply.native) if whole else []
    if native and ids.isdisjoint(call.id for call in reply.calls):
        ids.update(call.id for call in reply.calls)
        return Exchange(reply.text, list(reply.calls), native, paused=reply.stop == "continue")
    return Exchange(reply.text, [_portable(call, ids) for call in reply.calls], [])


def _portable(call: ToolCall, ids: set[str]) -> ToolCall:
    """The call with an id and a name that the strictest of the APIs accepts."""
    call_id, spare = call.id, len(ids)
    while call_id in ids or not _PORTABLE_ID.fullmatch(call_id):
        call_id, spare = f"earlier_{spare}", spare + 1
    ids.add(call_id)
    return ToolCall(call_id, portable_name(call.name), call.arguments)


def portable_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"
