"""Chat Completions, as OpenAI and compatible servers speak it. It sends only what all of them know."""

from collections.abc import Iterator, Sequence

from cockpit.agents.builtin.models.base import ModelReply, ModelRequest, ReplyPiece
from cockpit.agents.builtin.models.failures import ModelFailure
from cockpit.agents.builtin.models.wire import (
    CONTENT_FILTER,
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
        body["max_completion_tokens"] = options.max_output_tokens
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
        self._details: list[Json] = []
        self._calls: list[Json] = []
        self._open_calls: dict[int | None, Json] = {}
        self._finish_reason: str | None = None
        self._usage: Json | None = None

    def feed(self, event: Json) -> Iterator[ReplyPiece]:
        self._usage = event.get("usage") or self._usage
        for choice in (event.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            for field in ("content", "refusal", *_REASONING_FIELDS):
                if delta.get(field):
                    self._texts.setdefault(field, []).append(delta[field])
            if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                yield ReplyPiece(thought, reasoning=True)
            if words := delta.get("content") or delta.get("refusal"):
                yield ReplyPiece(words)
            self._details += delta.get("reasoning_details") or ()
            for fragment in delta.get("tool_calls") or ():
                self._merge(fragment)
            self._finish_reason = choice.get("finish_reason") or self._finish_reason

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
        if self._finish_reason is None:
            return None
        if self._finish_reason == "error":
            raise ModelFailure("it ended the reply with an error", code="server_error")
        texts = {field: "".join(pieces) for field, pieces in self._texts.items()}
        message: Json = {"role": "assistant", "content": None, **texts}
        for call in self._calls:
            call["id"] = self._call_id(call.get("id"))
        if self._calls:
            message["tool_calls"] = self._calls
        if self._details:
            message["reasoning_details"] = self._details
        return self._reply(
            text=texts.get("content", "") + texts.get("refusal", ""),
            reasoning=texts.get("reasoning_content") or texts.get("reasoning", ""),
            calls=[
                ToolCall(c["id"], c["function"]["name"], c["function"]["arguments"] or "{}")
                for c in self._calls
            ],
            native=[message],
            usage=Usage(
                count(self._usage, "prompt_tokens"),
                count(self._usage, "completion_tokens"),
                count(self._usage, "prompt_tokens_details", "cached_tokens"),
                count(self._usage, "prompt_tokens_details", "cache_write_tokens"),
            ),
            ending=("refusal", "The model refused.") if "refusal" in texts else _ending(self._finish_reason),
        )


def _same_id(call: Json, fragment: Json) -> bool:
    return bool(fragment.get("id")) and fragment["id"] == call.get("id")


def _ending(finish_reason: str) -> tuple[Stop, str]:
    match finish_reason:
        case "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "stop_sequence":
            return "done", ""
        case "length":
            return "cut_off", OUTPUT_LIMIT
        case "content_filter":
            return "refusal", CONTENT_FILTER
    return "cut_off", f"The reply was cut off ({finish_reason})."


CHAT = Dialect("/chat/completions", _body, _ChatReader)
