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
    """The last message asks for a summary, so no tool may be called."""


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


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def stream(self, request: ModelRequest) -> AsyncGenerator[ReplyPiece | Retry | ModelReply, None]:
        """Ends with exactly one `ModelReply`, or raises `ModelError`."""

    async def close(self) -> None: ...
