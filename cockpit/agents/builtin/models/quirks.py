"""How servers differ, as data: each quirk is a change to the request, and the refusal that asks for it.

A server is known by its refusals, since a proxy hides whose model it serves. `known` only saves the first.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cockpit.agents.builtin.models.wire import Json

_MISTRAL = r"mistral|mixtral|(dev|code|magi|mini)stral"
_UNWANTED = r"(unsupported|not supported|not permitted|not allowed|extra_forbidden|unknown|unrecognized)"


@dataclass(frozen=True)
class Quirk:
    api: str
    says: str
    """Completes "The server ..."."""
    change: Callable[[Json], object]
    refusal: str
    known: str = ""
    """A pattern for "HOST MODEL"."""
    harmless: bool = False
    """Any server takes the changed request, so it is worth a try when a refusal says nothing that we know."""


def _of_role(body: Json, role: str) -> list[Json]:
    return [message for message in body["messages"] if message["role"] == role]


def _answer_results(body: Json) -> None:
    messages: list[Json] = []
    for message in body["messages"]:
        if message["role"] == "user" and messages[-1]["role"] == "tool":
            messages.append({"role": "assistant", "content": "I have the results."})
        messages.append(message)
    body["messages"] = messages


def _shorten_ids(body: Json) -> None:
    calls = [(call, "id") for m in _of_role(body, "assistant") for call in m.get("tool_calls", ())]
    for record, key in (*calls, *((message, "tool_call_id") for message in _of_role(body, "tool"))):
        if not re.fullmatch(r"[A-Za-z0-9]{9}", record[key]):
            record[key] = hashlib.sha256(record[key].encode()).hexdigest()[:9]


def _fill_content(body: Json) -> None:
    for message in _of_role(body, "assistant"):
        message["content"] = message["content"] or ""


def _fill_reasoning(body: Json) -> None:
    for message in _of_role(body, "assistant"):
        message.setdefault("reasoning_content", "")


def _drop_reasoning(body: Json) -> None:
    for message in _of_role(body, "assistant"):
        for name in ("reasoning_content", "reasoning", "reasoning_details"):
            message.pop(name, None)


def _rename_limit(body: Json) -> None:
    if "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")


def _drop_ttl(body: Json) -> None:
    for marked in (body, *body.get("system", ())):
        marked["cache_control"] = {"type": "ephemeral"}


def _drop(*path: str, only: object = None) -> Callable[[Json], None]:
    """Also the record around the field, if that is left empty."""

    def drop(body: Json) -> None:
        record = body.get(path[0], {}) if path[1:] else body
        if path[-1] in record and only in (None, record[path[-1]]):
            del record[path[-1]]
            if not record:
                del body[path[0]]

    return drop


_NO_SUMMARIES = "does not show the model's reasoning"
_MUST_REASON = "cannot turn the model's reasoning off"

QUIRKS = (
    Quirk("chat", "wants max_completion_tokens", _rename_limit, r"max_completion_tokens|max_tokens.*not supp",
          known=r"^\S*(openai\.com|azure\.com) "),
    Quirk("chat", "takes no message straight after a result", _answer_results,
          r"user\W+after\W+(role\W+)?tool|roles? must alternate|message.order", _MISTRAL, harmless=True),
    Quirk("chat", "wants call ids of 9 characters", _shorten_ids,
          r"call.ids?\b.*\b9\b", _MISTRAL, harmless=True),
    Quirk("chat", "wants reasoning_content in every reply", _fill_reasoning,
          r"reasoning_content.*(passed back|missing|required)|missing.*reasoning_content", r"deepseek\.com"),
    Quirk("chat", "does not take reasoning back", _drop_reasoning,
          rf"^(?=.*reasoning(?!_effort)).*{_UNWANTED}"),
    Quirk("chat", "wants text in every reply", _fill_content,
          r"content.*(null|nil|none|string)", harmless=True),
    Quirk("chat", "does not take stream_options", _drop("stream_options"), r"stream_options|include_usage"),
    Quirk("chat", "does not take tool_choice", _drop("tool_choice"), r"tool.choice", harmless=True),
    Quirk("chat", _MUST_REASON, _drop("reasoning_effort", only="none"), r"reasoning|effort|thinking"),
    Quirk("openai", "does not encrypt reasoning", _drop("include"), r"encrypted.content|\binclude\b"),
    Quirk("openai", _MUST_REASON, _drop("reasoning", "effort", only="none"), r"reasoning|effort|\bnone\b"),
    Quirk("openai", _NO_SUMMARIES, _drop("reasoning", "summary"), r"reasoning"),
    Quirk("anthropic", "keeps its cache for five minutes only", _drop_ttl, r"\bttl\b"),
    Quirk("anthropic", _MUST_REASON, _drop("thinking", "type", only="disabled"), r"thinking|disabled"),
    Quirk("anthropic", _NO_SUMMARIES, _drop("thinking"), r"thinking|reasoning"),
)  # fmt: skip


def known_quirks(api: str, host: str, model: str) -> frozenset[Quirk]:
    where = f"{host} {model}".lower()
    return frozenset(q for q in QUIRKS if q.api == api and q.known and re.search(q.known, where))


def suspects(api: str, refusal: str) -> list[list[Quirk]]:
    """What to try, in order."""
    own = [quirk for quirk in QUIRKS if quirk.api == api]
    named = [[quirk] for quirk in own if re.search(quirk.refusal, refusal[:2000], re.DOTALL)]
    return [*named, [quirk for quirk in own if quirk.harmless]]


def changed(body: Json, quirks: Iterable[Quirk]) -> Json:
    for quirk in sorted(quirks, key=QUIRKS.index):
        quirk.change(body)
    return body
