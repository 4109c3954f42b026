"""What Cockpit reads of an agent's ACP messages. All other fields are ignored."""

from typing import Annotated, Any, Literal

import msgspec

from cockpit.protocol.values import Usage

VERSION = 1
LOGIN_WANTED = -32000

_Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**12)]


class _Record(msgspec.Struct, rename="camel"):
    pass


class Failure(_Record):
    code: int = 0
    message: str = ""
    data: Any = None


class _SessionCapabilities(_Record):
    resume: dict[str, Any] | None = None


class _Capabilities(_Record):
    load_session: bool = False
    session_capabilities: _SessionCapabilities | None = None

    @property
    def way_to_resume(self) -> str:
        if self.session_capabilities and self.session_capabilities.resume is not None:
            return "session/resume"
        return "session/load" if self.load_session else ""


class _AgentInfo(_Record):
    version: str = ""


class Initialized(_Record):
    protocol_version: int
    agent_capabilities: _Capabilities = msgspec.field(default_factory=_Capabilities)
    agent_info: _AgentInfo | None = None


class _Option(_Record):
    id: str
    category: str | None = None
    current_value: Any = None


class _Models(_Record):
    current_model_id: str = ""


class Opened(_Record):
    session_id: str = ""
    config_options: list[_Option] | None = None
    models: _Models | None = None
    """How agents offered models before there were options."""

    @property
    def model_option(self) -> _Option | None:
        return next((option for option in self.config_options or () if option.category == "model"), None)

    @property
    def model(self) -> str:
        if option := self.model_option:
            return str(option.current_value)
        return self.models.current_model_id if self.models else ""


class _Usage(_Record):
    input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0
    total_tokens: _Tokens = 0
    cached_read_tokens: _Tokens | None = None
    cached_write_tokens: _Tokens | None = None

    def counted(self) -> Usage:
        """Only the total shows whether cached and thinking tokens are counted apart."""
        read, written = self.cached_read_tokens or 0, self.cached_write_tokens or 0
        are_apart = self.total_tokens >= self.input_tokens + self.output_tokens + read + written
        taken = self.input_tokens + (read + written) * are_apart
        return Usage(taken, max(self.output_tokens, self.total_tokens - taken), read, written)


class Answered(_Record):
    stop_reason: str = "end_turn"
    usage: _Usage | None = None


class _Content(_Record):
    type: str
    text: str = ""


class Chunk(_Record):
    content: _Content
    message_id: str | None = None


class _PlanEntry(_Record):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Plan(_Record):
    entries: list[_PlanEntry]


class _Cost(_Record):
    amount: Annotated[float, msgspec.Meta(ge=0, le=1e9)]
    currency: str


class Spent(_Record):
    cost: _Cost | None = None
    """Of the whole session."""


class ToolUse(_Record):
    tool_call_id: str
    title: str | None = None
    name: str | None = None
    kind: str | None = None


class Notification(_Record):
    update: dict[str, Any]


class _Choice(_Record):
    option_id: str
    kind: str


class PermissionWanted(_Record):
    tool_call: ToolUse
    options: list[_Choice]
