"""OpenAI's Responses API. Nothing is stored with the provider: reasoning goes back in its encrypted form."""

from collections.abc import Iterator, Sequence

from cockpit.agents.builtin.models.base import ModelReply, ModelRequest, ReplyPiece, ToolResult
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
from cockpit.agents.tools import ResultPart
from cockpit.protocol.values import Stop, ToolCall, Usage


def _body(request: ModelRequest, steps: Sequence[Step], options: ModelOptions) -> Json:
    tools: list[Json] = [
        # A strict tool would have to require every one of its parameters.
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": t.schema,
            "strict": False,
        }
        for t in request.tools
    ]
    if request.native_shell:
        tools.append({"type": "shell", "environment": {"type": "local"}})
    items: list[Json] = []
    for step in steps:
        items += (
            [{"role": "user", "content": step}]
            if isinstance(step, str)
            else _items(step, request.native_shell)
        )
    body: Json = {
        "model": options.model,
        "instructions": request.system,
        "input": items,
        "tools": tools,
        "store": False,
        # OpenAI sends it unasked, but Azure does not.
        "include": ["reasoning.encrypted_content"],
        "stream": True,
        "prompt_cache_key": request.cache_key[:64],
    }
    if request.summary and tools:
        body["tool_choice"] = "none"
    if options.reasoning != "none":
        body["reasoning"] = {"summary": "auto"}
    if options.reasoning:
        body.setdefault("reasoning", {})["effort"] = options.reasoning
    if options.max_output_tokens:
        body["max_output_tokens"] = options.max_output_tokens
    return body


def _items(exchange: Exchange, native_shell: bool) -> Iterator[Json]:
    shell_calls = {item["call_id"]: item for item in exchange.native if item["type"] == "shell_call"}
    if exchange.native and (native_shell or not shell_calls):
        yield from _own_items(exchange.native)
    else:
        shell_calls = {}
        if exchange.text.strip():
            yield {"role": "assistant", "content": exchange.text}
        for call in exchange.calls:
            yield {"type": "function_call", "call_id": call.id, **_function(call.name, call.arguments)}
    for call, result in exchange.answers():
        if call.id not in shell_calls:
            yield {"type": "function_call_output", "call_id": call.id, "output": _output(result)}
            continue
        answer = {
            "type": "shell_call_output",
            "call_id": call.id,
            "output": list(map(_shell_output, result.parts)),
        }
        if limit := shell_calls[call.id]["action"].get("max_output_length"):
            answer["max_output_length"] = limit
        yield answer


def _output(result: ToolResult) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": data_url(image)} for image in images_of(result)]
    return [{"type": "input_text", "text": result_text(result)}, *images] if images else result_text(result)


def _own_items(native: Sequence[Json]) -> Iterator[Json]:
    # Reasoning that led to nothing is rejected.
    end = max((index for index, item in enumerate(native) if item["type"] != "reasoning"), default=-1)
    for item in native[: end + 1]:
        if item["type"] == "function_call":
            item = item | _function(item.get("name") or "", item.get("arguments") or "")
        yield item


def _function(name: str, arguments: str) -> Json:
    return {"name": portable_name(name), "arguments": argument_text(arguments)}


def _shell_output(part: ResultPart) -> Json:
    if part.timed_out:
        return {"stdout": part.text, "stderr": "", "outcome": {"type": "timeout"}}
    if part.exit_code is None:
        # The API has no outcome for a command that was denied or stopped, so the text must say it.
        return {"stdout": "", "stderr": part.text, "outcome": {"type": "exit", "exit_code": 1}}
    return {"stdout": part.text, "stderr": "", "outcome": {"type": "exit", "exit_code": part.exit_code}}


class _ResponsesReader(ReplyReader):
    def __init__(self, name: str, taken_ids: set[str]) -> None:
        super().__init__(name, taken_ids)
        self._items: list[Json] = []
        self._response: Json | None = None
        self._reasoned = False

    def feed(self, event: Json) -> Iterator[ReplyPiece]:
        if usage := (event.get("response") or {}).get("usage"):
            self.usage = Usage(
                count(usage, "input_tokens"),
                count(usage, "output_tokens"),
                count(usage, "input_tokens_details", "cached_tokens"),
                count(usage, "input_tokens_details", "cache_write_tokens"),
            )
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                yield ReplyPiece(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._reasoned = True
                yield ReplyPiece(event["delta"], reasoning=True)
            case "response.reasoning_summary_part.added" if self._reasoned:
                yield ReplyPiece("\n\n", reasoning=True)
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed":
                self._response = event["response"]
            case "response.incomplete":
                self._response = event["response"] | {"status": "incomplete"}
            case "response.failed":
                raise ModelFailure.reported(event["response"].get("error"))
            case "error":
                raise ModelFailure.reported(event)

    def finish(self) -> ModelReply | None:
        if self._response is None:
            return None
        items = self._items or self._response.get("output") or []
        parts = [part for item in items if item["type"] == "message" for part in item.get("content") or ()]
        thoughts = [
            part["text"]
            for item in items
            if item["type"] == "reasoning"
            for part in item.get("summary") or item.get("content") or ()
        ]
        return self._reply(
            text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
            reasoning="\n\n".join(thoughts),
            calls=[self._call(item) for item in items if item["type"] in ("function_call", "shell_call")],
            native=items,
            ending=_ending(self._response, items, parts),
        )

    def _call(self, item: Json) -> ToolCall:
        item["call_id"] = self._call_id(item.get("call_id"))
        if item["type"] == "shell_call":
            action = {key: value for key in ("commands", "timeout_ms") if (value := item["action"].get(key))}
            return ToolCall(item["call_id"], "shell", encode(action).decode())
        return ToolCall(item["call_id"], item.get("name") or "", item.get("arguments") or "{}")


def _ending(response: Json, items: Sequence[Json], parts: Sequence[Json]) -> tuple[Stop, str]:
    reason = (response.get("incomplete_details") or {}).get("reason")
    if reason == "content_filter":
        return "refusal", CONTENT_FILTER
    if any(part["type"] == "refusal" for part in parts):
        return "refusal", "The model refused."
    if reason == "max_output_tokens":
        return "cut_off", OUTPUT_LIMIT
    if any(record.get("status") == "incomplete" for record in (response, *items)):
        return "cut_off", f"The reply was cut off ({reason or 'no reason was given'})."
    return "done", ""


RESPONSES = Dialect("/responses", _body, _ResponsesReader)
