"""The dialects of real servers: what each refuses, in its own words, and how its stream differs."""

# ruff: noqa: E501

import json
import re
from dataclasses import replace
from itertools import pairwise

from cockpit.protocol.values import Usage
from tests.support.model_rules import Rejected, require
from tests.support.model_streams import STREAMS, chunk, halves


def replies(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


class Vendor:
    """Its refusals are answers like any other: unlike those of `Rules`, they do not fail the test."""

    def check(self, body):
        pass

    def events(self, api, turn, body, rules):
        return STREAMS[api](turn, body, rules)


class OpenAIChat(Vendor):
    def check(self, body):
        words = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        require("max_tokens" not in body, words)


class Mistral(Vendor):
    def check(self, body):
        for name in ("max_completion_tokens", "stream_options"):
            require(name not in body, str({"detail": [{"type": "extra_forbidden", "loc": ["body", name]}]}))
        for before, message in pairwise(body["messages"]):
            roles = before["role"], message["role"]
            require(roles != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
            require("reasoning_content" not in message, "reasoning_content: Extra inputs are not permitted")
            for id in (call["id"] for call in message.get("tool_calls", ())):
                words = f"Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
                require(re.fullmatch(r"[a-zA-Z0-9]{9}", id), words)

    def events(self, api, turn, body, rules):
        for piece in halves(turn.reasoning):
            yield chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}])
        yield chunk(content=[{"type": "text", "text": turn.text}])
        yield from super().events(api, replace(turn, text="", reasoning=""), body, rules)


class Unknown(Mistral):
    """As strict about order and ids, and it never says why."""

    def check(self, body):
        try:
            super().check({"messages": body["messages"]})
        except Rejected:
            raise Rejected("Bad Request") from None


class DeepSeek(Vendor):
    def check(self, body):
        words = "The `reasoning_content` in the thinking mode must be passed back to the API."
        require(all("reasoning_content" in reply for reply in replies(body) if "tool_calls" in reply), words)


class Groq(Vendor):
    def check(self, body):
        words = "for 'role:assistant': property 'reasoning_content' is unsupported"
        require(all("reasoning_content" not in reply for reply in replies(body)), words)


class OpenRouter(Vendor):
    def check(self, body):
        for block in (block for reply in replies(body) for block in reply.get("reasoning_details", ())):
            require(block.get("signature") == f"signs {block.get('text')}", "Provider returned error")

    def events(self, api, turn, body, rules):
        block = {"type": "reasoning.text", "index": 0}
        for piece in halves(turn.reasoning):
            yield chunk(reasoning=piece, reasoning_details=[block | {"text": piece, "signature": None}])
        yield chunk(reasoning_details=[block | {"signature": f"signs {turn.reasoning}"}])
        yield from super().events(api, replace(turn, reasoning=""), body, rules)


class NoFinishReason(Vendor):
    def events(self, api, turn, body, rules):
        for event in super().events(api, turn, body, rules):
            if not isinstance(event, dict) or not ("usage" in event or event["choices"][0]["finish_reason"]):
                yield event


class Azure(Vendor):
    def check(self, body):
        require(
            body.get("reasoning", {}).get("effort") != "none",
            "Unsupported value: 'none' for reasoning.effort",
        )
        for item in (item for item in body["input"] if item.get("type") == "reasoning"):
            require("reasoning.encrypted_content" in body.get("include", ()), f"Item {item['id']} not found")


class Ollama(Vendor):
    """It drops the oldest messages until the rest fits, and says so only in its counts."""

    def __init__(self, window=4096):
        self.window = window
        self.read = []
        """The messages that reached the model, for each request."""

    def events(self, api, turn, body, rules):
        system, *messages = body["messages"]

        def tokens():
            return len(json.dumps([system, body.get("tools"), messages])) // 4

        while tokens() > self.window and messages[1:]:
            del messages[0]
        self.read.append(messages)
        return super().events(api, replace(turn, usage=Usage(min(tokens(), self.window), 20)), body, rules)


CONTEXT_FULL = {
    "Gemini": (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."),
    "xAI": (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens."),
    "Groq": (413, "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000"),
    "Groq again": (400, "Please reduce the length of the messages or completion."),
    "Together": (400, "The input (516368 tokens) is longer than the model's context length (262144 tokens)."),
    "Together again": (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193."),
    "LM Studio": (400, "The number of tokens to keep from the initial prompt is greater than the context length"),
    "Bedrock": (400, "Input is too long for requested model."),
    "Kimi": (400, "Invalid request: Your request exceeded model token limit: 262144"),
    "llama.cpp": (400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
    "llama.cpp again": (500, "Context size has been exceeded."),
    "Mistral": (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"),
    "OpenAI's limit by the minute": (429, "Request too large for gpt on tokens per min (TPM): Limit 30000"),
}  # fmt: skip
