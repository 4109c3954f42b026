"""One scripted turn as each API's events. A `None` among them marks where a fault cuts the stream."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from cockpit.protocol.values import Usage


@dataclass
class Call:
    """On Responses, `Call("shell", {"commands": [...]})` is a native shell call."""

    name: str
    arguments: dict | str
    id: str | None = None
    """None for a fresh one; empty to leave it out."""

    def wire(self):
        text = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        return fresh("call") if self.id is None else self.id, text


@dataclass
class Turn:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    stop: str = ""
    """Or "cut_off", "refusal", and on Messages "pause"."""
    usage: Usage = Usage(100, 20)  # noqa: RUF009 (frozen)
    fault: str = ""
    """After all the content and before the end: "drop", "end" (cleanly), "error", "garbage" or "hang"."""


def fresh(prefix):
    return f"{prefix}_{secrets.token_hex(8)}"


def words(text):
    return re.findall(r"\S+\s*|\s+", text)


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def error_body(api, message, code):
    if api == "anthropic":
        return {"type": "error", "error": {"type": code or "invalid_request_error", "message": message}}
    return {"error": {"message": message, "type": "invalid_request_error", "code": code or None}}


def error_event(api):
    if api == "openai":
        return {"type": "error", "code": "server_error", "message": "Overloaded"}
    return error_body(api, "Overloaded", "overloaded_error" if api == "anthropic" else "server_error")


def responses(turn, body, rules):
    items = []
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    yield {"type": "response.of_a_later_version"}
    for item, deltas in _response_items(turn):
        yield {"type": "response.output_item.added", "item": {"type": item["type"], "id": item["id"]}}
        yield from ({"type": f"response.{kind}.delta", "delta": delta} for kind, delta in deltas)
        yield {"type": "response.output_item.done", "item": item}
        items.append(item)
    rules.remember_output(body["model"], items)
    yield None
    usage = turn.usage
    status = "incomplete" if turn.stop else "completed"
    reason = {"cut_off": "max_output_tokens", "refusal": "content_filter"}.get(turn.stop)
    cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "input_tokens_details": cached,
    }
    response = {
        "status": status,
        "output": items,
        "incomplete_details": reason and {"reason": reason},
        "usage": counts,
    }
    yield {"type": f"response.{status}", "response": response}


def _response_items(turn):
    if turn.reasoning:
        summary = [{"type": "summary_text", "text": turn.reasoning}]
        item = {
            "type": "reasoning",
            "id": fresh("rs"),
            "summary": summary,
            "encrypted_content": fresh("sealed"),
        }
        yield item, [("reasoning_summary_text", word) for word in words(turn.reasoning)]
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        item = {
            "type": "message",
            "id": fresh("msg"),
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
        item["phase"] = "commentary" if turn.calls else "final_answer"
        yield item, [("output_text", word) for word in words(turn.text)]
    for call in turn.calls:
        call_id, arguments = call.wire()
        item = {"id": fresh("fc"), "status": "completed"} | ({"call_id": call_id} if call_id else {})
        if call.name == "shell":
            yield item | {"type": "shell_call", "action": call.arguments}, []
        else:
            item |= {"type": "function_call", "name": call.name, "arguments": arguments}
            yield item, [("function_call_arguments", half) for half in halves(arguments)]


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def chat(turn, body, rules):
    yield chunk(role="assistant", content=None)
    yield from (chunk(reasoning_content=word) for word in words(turn.reasoning))
    yield from (chunk(content=word) for word in words(turn.text))
    calls = [(index, call.name, *call.wire()) for index, call in enumerate(turn.calls)]
    for index, name, call_id, _ in calls:
        opening = {"index": index, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk(tool_calls=[opening | ({"id": call_id} if call_id else {})])
    # The calls' fragments are interleaved, so that only the index tells them apart.
    for half in (0, 1):
        for index, _, _, arguments in calls:
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": halves(arguments)[half]}}])
    yield None
    yield chunk(
        {"cut_off": "length", "refusal": "content_filter"}.get(turn.stop, "tool_calls" if calls else "stop")
    )
    if body.get("stream_options", {}).get("include_usage"):
        usage = turn.usage
        cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
        counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
        yield {"choices": [], "usage": counts | {"prompt_tokens_details": cached}}
    yield b"data: [DONE]\n\n"


def messages(turn, body, rules):
    usage = turn.usage
    counts = {
        "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": 1,
    }
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": counts}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_message_blocks(turn, body, rules)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield None
    reasons = {"cut_off": "max_tokens", "refusal": "refusal", "pause": "pause_turn"}
    delta = {"stop_reason": reasons.get(turn.stop, "tool_use" if turn.calls else "end_turn")}
    if turn.stop == "refusal":
        delta["stop_details"] = {"category": "cyber", "explanation": "It looked like an attack."}
    rules.paused = turn.stop == "pause"
    yield {
        "type": "message_delta",
        "delta": delta,
        "usage": {"output_tokens": usage.output_tokens, "input_tokens": None},
    }
    yield {"type": "message_stop"}


def _message_blocks(turn, body, rules):
    if turn.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": word} for word in words(turn.reasoning)]
        if turn.stop != "cut_off" or turn.text or turn.calls:
            deltas.append(
                {"type": "signature_delta", "signature": rules.sign(body, body["messages"], turn.reasoning)}
            )
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if turn.text:
        yield (
            {"type": "text", "text": ""},
            [{"type": "text_delta", "text": word} for word in words(turn.text)],
        )
    for call in turn.calls:
        call_id, arguments = call.wire()
        block = {"type": "tool_use", "name": call.name, "input": {}} | ({"id": call_id} if call_id else {})
        yield block, [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]


STREAMS = {"openai": responses, "chat": chat, "anthropic": messages}
