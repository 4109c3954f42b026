"""Actions: what an agent proposes. Only the supervisor carries one out."""

from typing import NamedTuple

from cockpit.protocol.values import Claim, Value


class StepCall(NamedTuple):
    """A step that the person has declared, with its arguments filled in."""

    step: str
    command: str
    requires: tuple[str, ...] = ()
    ask: bool = False
    template: str = ""


class Action(Value, frozen=True):
    command: str
    purpose: str = ""
    claim: Claim | None = None
    cwd: str | None = None
    timeout: float | None = None
    step: StepCall | None = None
    error: str = ""
    """Why it cannot run. It is still listed, so that its call gets a result."""
    call_id: str = ""
    tool: str = ""
