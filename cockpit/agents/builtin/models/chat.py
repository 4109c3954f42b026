"""Chat Completions, as OpenAI and compatible servers speak it. It sends only what all of them know."""

from collections.abc import Iterator, Sequence

from cockpit.agents.builtin.models.base import ModelReply, ModelRequest, ReplyPiece
from cockpit.agents.builtin.models.failures import ModelFailure
from cockpit.agents.builtin.models.wire import (
    CONTENT_FILTER,
    DONE,
    OUTPUT_LIMIT,
    Dialect,
    Exchange,
    Json,
    ModelOptions,
    ReplyReader,
    Step,
    argument_text,
    count,
    data_url,
    encode,
    images_of,
    portable_name,
    result_text,
)
from cockpit.agents.tools import ToolSpec
from cockpit.protocol.values import Stop, ToolCall, Usage

# This API has no shell tool of its own, so a session that relies on one gets the same thing as a function.
_BASH = ToolSpec(
    "bash",
    "Run a command in bash.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)
_PROPER_ENDS = (
    "stop",
    "tool_calls",
    "function_call",
    "eos",
    "eos_token",
    "stop_sequence",
    "end_turn",
    "tool_use",
)
_REASONING_FIELDS = ("reasoning_content", "reasoning")


def _body(request: ModelRequest, steps: Sequence[Step], options: ModelOptions) -> Json:
    messages: list[Json] = [{"role": "system", "content": request.system}]
    for step in steps:
        if isinstance(step, Exchange):
            messages += _messages(step)
        elif messages[-1]["role"] == "user":
            messages[-1]["content"].append({"type": "text", "text": step})
        else:
            messages.append({"role": "user", "content": step})
    body: Json = {
        "model": options.model,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if tools := [*request.tools, *([_BASH] if request.native_shell else [])]:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in tools
        ]
        if request.summary:
            body["tool_choice"] = "none"
    if options.reasoning:
        body["reasoning_effort"] = options.reasoning
    if options.max_output_tokens:
        body["max_tokens"] = options.max_output_tokens
    return body


def _messages(exchange: Exchange) -> Iterator[Json]:
    message: Json = (
        exchange.native[0] if exchange.native else {"role": "assistant", "content": exchange.text or None}
    )
    if exchange.calls:
        own_calls = message.get("tool_calls") or [{}] * len(exchange.calls)
        message["tool_calls"] = [
            own | _wire_call(call) for own, call in zip(own_calls, exchange.calls, strict=True)
        ]
    yield message
    for call, result in exchange.answers():
        yield {"role": "tool", "tool_call_id": call.id, "content": result_text(result)}
    # A tool's message can only hold text.
    shown: list[Json] = []
    for call, result in exchange.answers():
        for image in images_of(result):
            shown.append({"type": "text", "text": f"[Cockpit] The image from the call {call.id}:"})
            shown.append({"type": "image_url", "image_url": {"url": data_url(image)}})
    if shown:
        yield {"role": "user", "content": shown}


def _wire_call(call: ToolCall) -> Json:
    function = {"name": portable_name(call.name), "arguments": argument_text(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


class _ChatReader(ReplyReader):
    def __init__(self, name: str, taken_ids: set[str]) -> None:
        super().__init__(name, taken_ids)
        self._texts: dict[str, list[str]] = {}
        self._thinking: list[str] = []
        """From servers that send it as a part of the content."""
        self._details: list[Json] = []
        self._calls: list[Json] = []
        self._open_calls: dict[int | None, Json] = {}
        self._finish_reason: str | None = None
        self._has_begun = self._has_ended = False

    def feed(self, event: Json) -> Iterator[ReplyPiece]:
        choices = event.get("choices") or ()
        if usage := event.get("usage"):
            self.usage = Usage(
                count(usage, "prompt_tokens"),
                count(usage, "completion_tokens"),
                count(usage, "prompt_tokens_details", "cached_tokens"),
                count(usage, "prompt_tokens_details", "cache_write_tokens"),
            )
        self._has_ended = event is DONE or bool(usage and not choices and self._has_begun)
        for choice in choices[:1]:
            self._has_begun = True
            if choice.get("error"):
                raise ModelFailure.reported(choice)
            yield from self._take(choice.get("delta") or {})
            self._finish_reason = choice.get("finish_reason") or self._finish_reason

    def _take(self, delta: Json) -> Iterator[ReplyPiece]:
        if isinstance(parts := delta.get("content"), list):
            self._thinking.append(thinking := "".join(_text_in(part.get("thinking")) for part in parts))
            yield ReplyPiece(thinking, reasoning=True)
            delta["content"] = _text_in(parts)
        for field in ("content", "refusal", *_REASONING_FIELDS):
            # An empty `reasoning_content` is wanted back as well.
            if delta.get(field) or (field == "reasoning_content" and delta.get(field) == ""):
                self._texts.setdefault(field, []).append(delta[field])
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            yield ReplyPiece(thought, reasoning=True)
        if words := delta.get("content") or delta.get("refusal"):
            yield ReplyPiece(words)
        for detail in delta.get("reasoning_details") or ():
            self._merge_detail(detail)
        for fragment in delta.get("tool_calls") or ():
            self._merge(fragment)

    def _merge_detail(self, fragment: Json) -> None:
        """A block's signature comes last, and is for the whole of its text. Encrypted ones come whole."""
        place = fragment.get("type"), fragment.get("index")
        block = next((b for b in reversed(self._details) if (b.get("type"), b.get("index")) == place), None)
        if block is None or "data" in fragment or (place[1] is None and block.get("signature")):
            self._details.append(fragment)
            return
        for key, value in fragment.items():
            if key in ("text", "summary"):
                block[key] = (block.get(key) or "") + (value or "")
            elif value:
                block[key] = value

    def _merge(self, fragment: Json) -> None:
        index, function = fragment.pop("index", None), fragment.pop("function", None) or {}
        call = self._open_calls.get(index)
        # Some servers give every call the same index, or none. A name under a new id then begins the next.
        begins = function.get("name") and (index is None or fragment.get("id"))
        if call is None or (begins and call["function"]["name"] and not _same_id(call, fragment)):
            call = self._open_calls[index] = {"type": "function", "function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        # What else a call carries is kept, as some servers want a signature in it back.
        call.update((key, value) for key, value in fragment.items() if value and key not in call)
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call["function"]["arguments"] += (
            arguments if isinstance(arguments, str) else encode(arguments).decode()
        )

    def finish(self) -> ModelReply | None:
        if self._finish_reason is None and not self._has_ended:
            return None
        reason = (self._finish_reason or "stop").lower()
        if reason == "model_context_window_exceeded":
            raise ModelFailure(reason)
        if reason == "error":
            raise ModelFailure("it ended the reply with an error", code="server_error")
        texts = {field: "".join(pieces) for field, pieces in self._texts.items()}
        message: Json = {"role": "assistant", "content": None, **texts}
        if thinking := "".join(self._thinking):
            message["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
            message["content"] += [{"type": "text", "text": texts["content"]}] if "content" in texts else []
        for call in self._calls:
            call["id"] = self._call_id(call.get("id"))
        if self._calls:
            message["tool_calls"] = self._calls
        if self._details:
            message["reasoning_details"] = self._details
        return self._reply(
            text=texts.get("content", "") + texts.get("refusal", ""),
            reasoning=texts.get("reasoning_content") or texts.get("reasoning") or thinking,
            calls=[
                ToolCall(c["id"], c["function"]["name"], c["function"]["arguments"] or "{}")
                for c in self._calls
            ],
            native=[message],
            ending=("refusal", "The model refused.") if "refusal" in texts else _ending(reason),
        )


def _text_in(parts: list[Json] | str | None) -> str:
    return parts if isinstance(parts, str) else "".join(part.get("text") or "" for part in parts or ())


def _same_id(call: Json, fragment: Json) -> bool:
    return bool(fragment.get("id")) and fragment["id"] == call.get("id")


def _ending(finish_reason: str) -> tuple[Stop, str]:
    match finish_reason:
        case _ if finish_reason in _PROPER_ENDS:
            return "done", ""
        case "length" | "max_tokens" | "model_length":
            return "cut_off", OUTPUT_LIMIT
        case "content_filter":
            return "refusal", CONTENT_FILTER
    return "cut_off", f"The reply was cut off ({finish_reason})."


CHAT = Dialect("/chat/completions", _body, _ChatReader)
