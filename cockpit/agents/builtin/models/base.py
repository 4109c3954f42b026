"""What every model adapter offers, and the history that it is given."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Protocol

from cockpit.agents.tools import ResultPart, ToolSpec
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Stop, ToolCall, Usage


class ModelError(CockpitError):
    """A request failed, and sending it again will not help or has not helped."""


class ContextFull(ModelError):
    pass


class Refused(ModelError):
    """The server will not take this request, for a reason that Cockpit does not know."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause


@dataclass(frozen=True)
class Window:
    tokens: int
    is_assumed: bool
    may_truncate: bool
    """The server might drop what does not fit, instead of refusing it."""


@dataclass(frozen=True)
class UserText:
    text: str


@dataclass(frozen=True)
class ModelReply:
    model: str
    """With its prefix. Another model is sent the plain fields in place of `native`."""
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    """Every call in `native`. The providers' shell tools are named `shell`, with `{"commands": [...]}`,
    and `bash`, with `{"command": ...}` or `{"restart": true}`."""
    stop: Stop = "done"
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    native: bytes = b"[]"
    """The provider's own items, as a JSON array."""
    notice: str = ""
    """What the person should know about how it ended, such as the grounds of a refusal."""


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    parts: tuple[ResultPart, ...]
    """One for each command of the call; only OpenAI's `shell` has several."""


HistoryItem = UserText | ModelReply | ToolResult


@dataclass(frozen=True)
class ModelRequest:
    system: str
    tools: Sequence[ToolSpec]
    history: Sequence[HistoryItem]
    """Append-only. A reply is followed at once by one result for each of its calls, in order."""
    cache_key: str
    turn: int = 0
    """How many replies the session has had, which is a script's place."""
    native_shell: bool = False
    """Also offer the provider's own shell tool."""
    summary: bool = False
    """The last message asks for a summary, so no tool should be called."""


@dataclass(frozen=True)
class ReplyPiece:
    text: str
    reasoning: bool = False


@dataclass(frozen=True)
class Retry:
    """The attempt failed and its deltas are void; the next starts after `delay` seconds."""

    attempt: int
    delay: float
    reason: str


Update = ReplyPiece | Usage | Retry | ModelReply
"""A `Usage` is all that the attempt has spent so far, which counts even if it then breaks off."""


class Model(Protocol):
    name: str
    notice: str
    """What the person should know about using it."""

    async def window(self) -> Window | None: ...

    def cost(self, usage: Usage) -> float | None:
        """Quick, once `window` has returned."""

    def stream(self, request: ModelRequest) -> AsyncGenerator[Update, None]:
        """Ends with exactly one `ModelReply`, or raises `ModelError`."""

    async def close(self) -> None: ...
