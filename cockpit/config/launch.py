"""What a session is started with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from cockpit.config.settings import Settings
from cockpit.config.tasks import ScriptedDecision
from cockpit.protocol.errors import UsageError


@dataclass(frozen=True)
class Launch:
    settings: Settings
    message: str = ""
    title: str = ""
    attended: bool = True
    """Without a person, what would ask is answered by `decisions`, or else refused."""
    notices: tuple[str, ...] = ()
    check: str = ""
    """A shell command that says, once the agent is done, whether the task is."""
    decisions: tuple[ScriptedDecision, ...] = ()
    home_files: Mapping[str, str] = field(default_factory=dict)
    trace_probes: bool = False
    typed_workspace: Path | None = None
    """If it leads to the workspace through a symlink, it does so in the sandbox too."""
    wants_copy: bool = False
    """It is to work on a copy of the workspace, which has not been made yet."""
    over_mcp: bool = False
    """The agent is the client of `cockpit mcp`. It is no setting, as no resume brings that client back."""

    def as_data(self) -> dict[str, Any]:
        """For a request."""
        data: dict[str, Any] = msgspec.to_builtins(self, enc_hook=str)
        return data

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Launch":
        try:
            return msgspec.convert(data, cls, dec_hook=lambda kind, value: kind(value))
        except msgspec.ValidationError as error:
            raise UsageError(f"A session cannot be started from that: {error}.") from None


def is_for_base_url(model: str, settings: Settings) -> bool:
    """A server that was named for one API is never sent another's key, nor its key another server."""
    prefix = (settings.model or model).partition(":")[0].strip().lower()
    return model.partition(":")[0] == prefix or settings.agent != "builtin"
