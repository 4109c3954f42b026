"""A scripted model on loopback for the real agents, whose SDKs need every field of their API's events."""

import json
import secrets
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "dummy-key-for-the-scripted-model"
INPUT_TOKENS, OUTPUT_TOKENS = 100, 20


@dataclass
class Step:
    text: str = ""
    tool: str = ""
    """The end of its name, since each agent adds a prefix."""
    arguments: dict = field(default_factory=dict)
    thinking: str = ""


@dataclass
class Request:
    path: str
    text: str
    tools: list[str]


class Model(ThreadingHTTPServer):
    """Only a request that offers tools takes a step. Others, as for a title, get a word."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.requests = deque(), []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """An agent that is stopped hangs up."""

    @property
    def latest(self):
        return next(request for request in reversed(self.requests) if request.tools)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        path, body, model = self.path.partition("?")[0], json.loads(text), self.server
        stream = next((stream for end, stream in _STREAMS.items() if path.endswith(end)), None)
        if stream is None or not any(KEY in value for value in self.headers.values()):
            return self.send_error(404 if stream is None else 401)
        tools = list(_names(body.get("tools") or ()))
        model.requests.append(Request(path, text, tools))
        step = model.steps.popleft() if tools and model.steps else Step("Done.")
        name = next((name for name in tools if name.endswith(step.tool)), step.tool) if step.tool else ""
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in stream(step, name, body.get("model", "")):
            kind = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{kind}data: {json.dumps(event)}\n\n".encode())


def _names(tools):
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from (f"{tool['name']}.{name}" for name in _names(tool["tools"]))
        elif "functionDeclarations" in tool:
            yield from _names(tool["functionDeclarations"])
        else:
            yield tool.get("name") or tool.get("type") or next(iter(tool))


def _id(prefix):
    return f"{prefix}_{secrets.token_hex(8)}"


def _messages(step, name, model):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    blocks = []
    if step.thinking:
        signed = [("thinking", "thinking", step.thinking), ("signature", "signature", "signed")]
        blocks.append(({"type": "thinking", "thinking": ""}, signed))
    if step.text:
        blocks.append(({"type": "text", "text": ""}, [("text", "text", step.text)]))
    if name:
        use = {"type": "tool_use", "id": _id("toolu"), "name": name, "input": {}}
        blocks.append((use, [("input_json", "partial_json", json.dumps(step.arguments))]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for kind, key, value in deltas:
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": f"{kind}_delta", key: value},
            }
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": "tool_use" if name else "end_turn"}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _responses(step, name, model):
    response = {"id": _id("resp"), "model": model, "created_at": 0}
    yield {"type": "response.created", "response": response}
    items = []
    if step.thinking:
        item = {"type": "reasoning", "summary": [{"type": "summary_text", "text": step.thinking}]}
        items.append((item, "summary", "reasoning_summary_text", step.thinking))
    if step.text:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
        items.append((item, "content", "output_text", step.text))
    if name:
        space, _, tool = name.rpartition(".")
        item = {"type": "function_call", "call_id": _id("call"), "name": tool, "status": "completed"}
        item |= {"arguments": json.dumps(step.arguments)} | ({"namespace": space} if space else {})
        items.append((item, "", "", ""))
    for index, (item, parts, kind, text) in enumerate(items):
        item["id"] = _id("item")
        yield {
            "type": "response.output_item.added",
            "output_index": index,
            "item": item | ({parts: []} if parts else {}),
        }
        if kind:
            place = {"item_id": item["id"], "output_index": index, f"{parts}_index": 0}
            yield {"type": f"response.{kind}.delta", "delta": text, **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = sum(usage.values())
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _gemini(step, name, model):
    parts = [{"text": step.thinking, "thought": True}] * bool(step.thinking)
    parts += [{"text": step.text}] * bool(step.text)
    parts += [{"functionCall": {"name": name, "args": step.arguments}}] * bool(name)
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
    yield {"candidates": [candidate], "usageMetadata": usage}


_STREAMS = {"/messages": _messages, "/responses": _responses, ":streamGenerateContent": _gemini}
