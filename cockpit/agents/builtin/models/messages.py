"""Anthropic's Messages API.

A thinking block is bound to everything before it, and so is the cache, so a request for a summary differs
only in its last message. A call's arguments are kept as the text that was streamed: parsed leniently, a
call that was cut short would pass for a whole one.
"""

from collections.abc import Iterator, Sequence

from cockpit.agents.builtin.models.base import ModelReply, ModelRequest, ReplyPiece
from cockpit.agents.builtin.models.failures import ModelFailure
from cockpit.agents.builtin.models.wire import (
    OUTPUT_LIMIT,
    Dialect,
    Exchange,
    Json,
    ModelOptions,
    ReplyReader,
    Step,
    argument_object,
    count,
    encode,
    images_of,
    portable_name,
    result_text,
)
from cockpit.protocol.values import Stop, ToolCall, Usage

DEFAULT_OUTPUT_TOKENS = 32_000
# Five minutes, the default, pass while the person decides or the tests run.
_CACHE = {"type": "ephemeral", "ttl": "1h"}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def _body(request: ModelRequest, steps: Sequence[Step], options: ModelOptions) -> Json:
    body: Json = {
        "model": options.model,
        "max_tokens": options.max_output_tokens or DEFAULT_OUTPUT_TOKENS,
        "messages": _messages(steps),
        "cache_control": _CACHE,
        "stream": True,
    }
    if request.system.strip():
        # A mark of its own, so that the tools and the prompt stay cached when a summary replaces the rest.
        body["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
    tools: list[Json] = [
        {"name": t.name, "description": t.description, "input_schema": t.schema} for t in request.tools
    ]
    if request.native_shell:
        tools.append({"type": "bash_20250124", "name": "bash"})
    if tools:
        body["tools"] = tools
        # It voids the cached messages, so it is only for a request that has none.
        if request.summary and len(steps) == 1:
            body["tool_choice"] = {"type": "none"}
    if options.reasoning == "none":
        body["thinking"] = {"type": "disabled"}
        return body
    body["thinking"] = {"type": "adaptive", "display": "summarized"}
    if options.reasoning:
        body["output_config"] = {"effort": options.reasoning}
    return body


def _messages(steps: Sequence[Step]) -> list[Json]:
    messages: list[Json] = []

    def add(role: str, blocks: list[Json]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for step in steps:
        if isinstance(step, str):
            add("user", [{"type": "text", "text": step}])
        else:
            add("assistant", _reply_blocks(step))
            add("user", list(_result_blocks(step)))
    return messages


def _reply_blocks(exchange: Exchange) -> list[Json]:
    blocks = exchange.native or [
        {"type": "text", "text": exchange.text},
        *(
            {"type": "tool_use", "id": c.id, "name": c.name, "input": argument_object(c.arguments)}
            for c in exchange.calls
        ),
    ]
    # The API can produce a blank text block, but does not take one.
    return [
        block | {"name": portable_name(block.get("name") or "")} if block["type"] == "tool_use" else block
        for block in blocks
        if block["type"] != "text" or block["text"].strip()
    ]


def _result_blocks(exchange: Exchange) -> Iterator[Json]:
    for call, result in exchange.answers():
        block: Json = {"type": "tool_result", "tool_use_id": call.id, "content": result_text(result)}
        if images := images_of(result):
            sources = [{"type": "base64", "media_type": i.media_type, "data": i.base64} for i in images]
            block["content"] = [
                {"type": "text", "text": result_text(result)},
                *({"type": "image", "source": source} for source in sources),
            ]
        if any(part.exit_code is None for part in result.parts):
            block["is_error"] = True
        yield block


class _MessagesReader(ReplyReader):
    def __init__(self, name: str, taken_ids: set[str]) -> None:
        super().__init__(name, taken_ids)
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._usage: Json = {}
        self._stop: Json = {}

    def feed(self, event: Json) -> Iterator[ReplyPiece]:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                block = event["content_block"]
                if block["type"] == "thinking" and any(field == "thinking" for _, field in self._pieces):
                    yield ReplyPiece("\n\n", reasoning=True)
                self._blocks[event["index"]] = block
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                piece = event["delta"][field]
                self._pieces.setdefault((event["index"], field), []).append(piece)
                if field in ("text", "thinking"):
                    yield ReplyPiece(piece, reasoning=field == "thinking")
            case "message_delta":
                self._stop = event["delta"]
                self._count(event.get("usage") or {})

    def _count(self, news: Json) -> None:
        self._usage |= {key: n for key, n in news.items() if n is not None}
        read, written = (count(self._usage, f"cache_{way}_input_tokens") for way in ("read", "creation"))
        self.usage = Usage(
            count(self._usage, "input_tokens") + read + written,
            count(self._usage, "output_tokens"),
            read,
            written,
            min(written, count(self._usage, "cache_creation", "ephemeral_1h_input_tokens")),
        )

    def finish(self) -> ModelReply | None:
        if not self._stop.get("stop_reason"):
            return None
        if self._stop["stop_reason"] == "model_context_window_exceeded":
            raise ModelFailure(self._stop["stop_reason"])
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        calls = [self._call(block) for block in blocks if block["type"] == "tool_use"]
        return self._reply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="\n\n".join(block["thinking"] for block in blocks if block.get("thinking")),
            calls=calls,
            native=blocks,
            ending=_ending(self._stop, bool(calls)),
        )

    def _call(self, block: Json) -> ToolCall:
        arguments = block.pop("partial_json", "") or encode(block.get("input") or {}).decode()
        block.update(id=self._call_id(block.get("id")), input=argument_object(arguments))
        return ToolCall(block["id"], block.get("name") or "", arguments)


def _ending(stop: Json, has_calls: bool) -> tuple[Stop, str]:
    match stop["stop_reason"]:
        case "tool_use":
            return "done", ""
        case "end_turn" | "stop_sequence" if not has_calls:
            return "done", ""
        case "pause_turn":
            return "continue", ""
        case "max_tokens":
            return "cut_off", OUTPUT_LIMIT
        case "refusal":
            details = stop.get("stop_details") or {}
            category = f" ({details['category']})" if details.get("category") else ""
            return "refusal", f"The model refused{category}. {details.get('explanation') or ''}".strip()
    return "cut_off", f"The reply was cut off ({stop['stop_reason']})."


MESSAGES = Dialect("/v1/messages", _body, _MessagesReader)
