"""How full the model's context is, also on a server that drops what does not fit and says nothing."""

import re
from collections.abc import Sequence

from cockpit.agents.builtin.models.base import (
    HistoryItem,
    ModelReply,
    ModelRequest,
    ToolResult,
    UserText,
    Window,
)

NEARLY_FULL = 0.8
CHARACTERS_PER_TOKEN = 3
_WORD = re.compile(r"[^\W_]+")
"""No tokenizer makes one token of two, so their number is a lower bound."""
_SMALLEST_WINDOW = 2048
_USUAL_WINDOWS = [_SMALLEST_WINDOW << doublings for doublings in range(5)]
"""Those that a local server is given. Tokenizers vary too much to tell larger ones so closely."""
_LEAST_BELIEVED = 1000
"""The prompt and the tools take more, so a smaller count is of something else."""


class Context:
    def __init__(self, window: Window | None) -> None:
        self.window = window.tokens if window else None
        self.truncates = False
        """The server was seen to drop a part of a request."""
        self._may_truncate = bool(window and window.may_truncate)
        self._largest_count = self._latest_count = self._largest_accepted = 0
        self.forget()

    def forget(self) -> None:
        """For when the next request does not begin with the last."""
        self._first: HistoryItem | None = None
        self._items = self._characters = self._least = 0

    def is_nearly_full(self, tokens: int) -> bool:
        return bool(self.window and tokens > self.window * NEARLY_FULL)

    def could_be_why_refused(self, request: ModelRequest) -> bool:
        """It is larger than any that the server has taken, and than the smallest context."""
        self._measure(request)
        return self._characters > max(self._largest_accepted, _SMALLEST_WINDOW * CHARACTERS_PER_TOKEN)

    def cut_short(self, reply: ModelReply) -> bool:
        """Whether the context ended the reply, which most servers report as their limit on output."""
        read, total = reply.usage.input_tokens, reply.usage.input_tokens + reply.usage.output_tokens
        is_at_the_end = _is_round(total) or bool(self.window and 0 <= self.window - total < 16)
        return reply.stop == "cut_off" and read >= _LEAST_BELIEVED and is_at_the_end

    def truncation(self, request: ModelRequest, reply: ModelReply) -> str:
        """Takes in a reply's counts. If the server has read less than was sent, says so."""
        self._measure(request)
        self._largest_accepted = max(self._largest_accepted, self._characters)
        usage = reply.usage
        count = usage.input_tokens + usage.cache_read_tokens * (usage.cache_read_tokens > usage.input_tokens)
        # Some proxies report the same count every time.
        is_made_up = count > self._characters or (count == self._latest_count and not _is_round(count))
        self._latest_count = count
        if not self._may_truncate or count < _LEAST_BELIEVED or is_made_up:
            return ""
        self._largest_count = max(self._largest_count, count)
        at_a_limit = any(count <= window < self._least for window in _USUAL_WINDOWS)
        slack = 32 if at_a_limit else 150 + count // 10
        if self._least <= max(count + slack, _SMALLEST_WINDOW):
            self._least = max(self._least, count)
            return ""
        largest = self._largest_count
        self.window = largest if _is_round(largest) else max(4096, 1 << largest.bit_length())
        self.truncates = True
        return (
            f"The model's server read only {count:,} of the {self._least:,} or more tokens that it was sent: "
            "it drops the start of a prompt that does not fit its context, and the task with it. "
            "Give it a larger context. For Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768."
        )

    def _measure(self, request: ModelRequest) -> None:
        history = request.history
        if not history or history[0] is not self._first or len(history) < self._items:
            self.forget()
            self._first = history[0] if history else None
            self._add([request.system])
            self._characters += sum(len(tool.description) + len(str(tool.schema)) for tool in request.tools)
        for item in history[self._items :]:
            self._add(texts_of(item))
            # A template may leave earlier reasoning out from the next message on.
            if isinstance(item, ModelReply) and (item.reasoning or "</think>" in item.text):
                self._least -= item.usage.output_tokens
        self._items = len(history)

    def _add(self, texts: Sequence[str]) -> None:
        self._characters += sum(map(len, texts))
        self._least += sum(len(_WORD.findall(text)) for text in texts) if self._may_truncate else 0


def texts_of(item: HistoryItem) -> list[str]:
    match item:
        case UserText():
            return [item.text]
        case ModelReply():
            return [item.text, *(call.arguments for call in item.calls)]
        case ToolResult():
            return [part.text for part in item.parts]


def _is_round(tokens: int) -> bool:
    return tokens >= _SMALLEST_WINDOW - 8 and (tokens + 8) % 1024 <= 12
