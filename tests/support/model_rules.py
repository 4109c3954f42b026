"""What the real APIs reject, as their documentation and their users' reports describe it."""

import base64
import hashlib
import io
import json
import re
from itertools import pairwise

from PIL import Image

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Rejected(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _check_calls(calls, longest_id):
    ids = [call_id for call_id, _ in calls]
    require(len(set(ids)) == len(ids), "call ids must be unique")
    for call_id, name in calls:
        require(call_id and len(call_id) <= longest_id, f"invalid call id {call_id!r}")
        require(NAME.fullmatch(name), f"invalid tool name {name!r}")


def _check_image(media_type, data):
    require(len(data) <= 5 * 1024**2, "the image exceeds 5 MB")
    try:
        (image := Image.open(io.BytesIO(base64.b64decode(data, validate=True)))).load()
    except (ValueError, OSError):
        raise Rejected("could not process the image") from None
    require(image.format in ("PNG", "JPEG", "GIF", "WEBP"), "unsupported image format")
    require(image.get_format_mimetype() == media_type, "the image does not match its media type")
    require(max(image.size) <= 8000, "the image's dimensions are too large")


def _check_parts(content, text, image, url_of):
    """A string, or a list of parts of these two types."""
    for part in () if isinstance(content, str) else content:
        require(part["type"] in (text, image), f"invalid content type {part['type']}")
        if part["type"] == text:
            require(part["text"].strip(), "text must not be empty")
        else:
            require(url := re.fullmatch(r"data:(.+?);base64,(.+)", url_of(part)), "invalid image URL")
            _check_image(*url.groups())


def _check_tools(tools):
    functions = [tool.get("function", tool) for tool in tools if tool.get("type", "function") == "function"]
    require(len({tool["name"] for tool in functions}) == len(functions), "tool names must be unique")
    for tool in functions:
        schema = tool.get("parameters") or tool["input_schema"]
        require(NAME.fullmatch(tool["name"]) and schema["type"] == "object", f"invalid tool {tool['name']}")
        require(set(schema.get("required", ())) <= set(schema["properties"]), "a required field is unknown")


class Rules:
    def __init__(self):
        self.paused = False
        self._reasoning = {}
        self._follows = {}

    def check(self, api, body):
        try:
            json.dumps(body, ensure_ascii=False).encode()
            require(body["stream"] is True, "this server only streams")
            require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
            _check_tools(body.get("tools", ()))
            {"openai": self._responses, "chat": self._chat, "anthropic": self._messages}[api](body)
        except (UnicodeEncodeError, KeyError, TypeError) as error:
            raise Rejected(f"the request body is not valid: {error!r}") from error

    def remember_output(self, model, items):
        for item, following in pairwise([*items, {"id": None}]):
            if item["type"] == "reasoning":
                self._reasoning[item["id"]] = (model, item, following["id"])
                self._follows[following["id"]] = item["id"]
        self._follows.pop(None, None)

    def sign(self, body, messages, thinking):
        blocks = [(message["role"], block) for message in messages for block in message["content"]]
        # How long the cache lasts is no part of the conversation.
        system = body.get("system") and [b | {"cache_control": {"type": "ephemeral"}} for b in body["system"]]
        prefix = [body["model"], system, body.get("tools"), blocks, thinking]
        return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()

    def _responses(self, body):
        items = body["input"]
        require(items, "input must not be empty")
        waiting, calls = {}, []
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            kind = item.get("type", "message")
            if item.get("id") in self._follows:
                require(
                    before.get("id") == self._follows[item["id"]],
                    "item without its required 'reasoning' item",
                )
            if kind == "reasoning":
                model, original, following = self._reasoning[item["id"]]
                require(
                    (model, original) == (body["model"], item), "The encrypted content could not be verified"
                )
                require(following and after.get("id") == following, "an 'rs_' item lacks its following item")
            elif kind in ("function_call", "shell_call"):
                require(
                    kind == "shell_call" or _is_object(item["arguments"]), "arguments must be a JSON object"
                )
                calls.append((item["call_id"], item.get("name", "shell")))
                waiting[item["call_id"]] = kind
            elif kind in ("function_call_output", "shell_call_output"):
                call = waiting.pop(item["call_id"], None)
                require(f"{call}_output" == kind, f"No tool call found for output {item['call_id']}")
                if call == "shell_call":
                    require(isinstance(item["output"], list), "invalid output")
                else:
                    _check_parts(item["output"], "input_text", "input_image", lambda part: part["image_url"])
            else:
                require(kind == "message" and item["role"] in ("user", "assistant"), f"invalid item {kind}")
                require(
                    item["role"] == "assistant" or not waiting, f"No tool output found for {list(waiting)}"
                )
        require(not waiting, f"No tool output found for {list(waiting)}")
        _check_calls(calls, 64)

    def _chat(self, body):
        require(body.get("tools") != [], "tools must not be empty")
        require(all(tool["type"] == "function" for tool in body.get("tools", ())), "invalid tool type")
        waiting, calls = [], []
        for before, message in pairwise([{"role": None}, *body["messages"]]):
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a preceding call")
                require(isinstance(message["content"], str), "a tool message can hold only text")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, f"tool_calls must be followed by tool messages: {waiting}")
            require(message["role"] != before["role"], "roles must alternate")
            if message["role"] == "user":
                _check_parts(message["content"], "text", "image_url", lambda part: part["image_url"]["url"])
            require(
                message["content"] or message.get("tool_calls") or message.get("refusal"), "empty message"
            )
            require(message.get("tool_calls") != [], "tool_calls must not be empty")
            for call in message.get("tool_calls", ()):
                require(_is_object(call["function"]["arguments"]), "arguments must be a JSON object")
                calls.append((call["id"], call["function"]["name"]))
                waiting.append(call["id"])
        require(not waiting, f"tool_calls must be followed by tool messages: {waiting}")
        require(
            body["messages"][-1]["role"] in ("user", "tool"),
            "the last message must be the user's or a tool's",
        )
        _check_calls(calls, 40)

    def _messages(self, body):
        messages = body["messages"]
        require(body["max_tokens"] > 0 and messages, "max_tokens and messages are required")
        require(messages[0]["role"] == "user", "the first message must be the user's")
        require(
            messages[-1]["role"] == "user" or self.paused, "the conversation must end with a user message"
        )
        require(json.dumps(body).count('"cache_control": {') <= 4, "at most 4 cache_control marks")
        waiting, calls = [], []
        for index, message in enumerate(messages):
            blocks = message["content"]
            require(blocks, "messages must have content")
            answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            require(
                sorted(answered) == sorted(waiting), f"tool_use ids {waiting} have tool_result ids {answered}"
            )
            require(
                all(b["type"] == "tool_result" for b in blocks[: len(answered)]), "results must come first"
            )
            for position, block in enumerate(blocks):
                before = [*messages[:index], {"role": message["role"], "content": blocks[:position]}]
                self._block(body, before, block)
            uses = [(block["id"], block["name"]) for block in blocks if block["type"] == "tool_use"]
            waiting = [call_id for call_id, _ in uses]
            calls += uses
        require(not waiting, f"tool_use ids {waiting} have no tool_result")
        _check_calls(calls, 64)

    def _block(self, body, before, block):
        match block["type"]:
            case "text":
                require(block["text"].strip(), "text content blocks must contain non-whitespace text")
            case "tool_use":
                require(NAME.fullmatch(block["id"]), f"invalid tool_use id {block['id']!r}")
                require(isinstance(block["input"], dict), "input must be an object")
                require(
                    set(block) <= {"type", "id", "name", "input", "caller"}, "extra inputs are not permitted"
                )
            case "tool_result":
                require(
                    block["content"] or not block.get("is_error"), "content cannot be empty with is_error"
                )
                url = "data:{0[source][media_type]};{0[source][type]},{0[source][data]}"
                _check_parts(block["content"], "text", "image", url.format)
            case "thinking":
                signed = self.sign(body, before, block["thinking"]) == block["signature"]
                require(signed, "The thinking block is bound to a different conversation")
            case kind:
                raise Rejected(f"invalid block {kind}")
