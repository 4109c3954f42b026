"""Puts a history into a shape that every API accepts: the person's messages and whole exchanges in turn.

How a step is shaped depends only on what came before it. So each request begins with the one before,
which keeps the prompt cache warm and Anthropic's thinking blocks valid.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from cockpit.agents.builtin.models.base import HistoryItem, ModelReply, ToolResult, UserText
from cockpit.protocol.values import ToolCall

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


def arrange(history: Sequence[HistoryItem], is_own: Callable[[ModelReply], bool]) -> list[Step]:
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
