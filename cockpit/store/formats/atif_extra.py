"""What Cockpit knows of a command beyond ATIF's own fields. It travels in a result's `extra.cockpit`."""

from typing import Literal

import msgspec

from cockpit.protocol.values import (
    ChangeSummary,
    Claim,
    CommandState,
    DecidedBy,
    Evidence,
    Finding,
    Verdict,
)


class CommandExtra(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    command: str
    """As the model proposed it."""
    edited_to: str | None = None
    purpose: str = ""
    claim: Claim | None = None
    verdict: Verdict | None = None
    reason: str = ""
    approved: bool | None = None
    decided_by: DecidedBy | None = None
    decision_reason: str = ""
    timeout: float | None = None
    """Null unless the command started."""
    state: CommandState
    exit_code: int | None = None
    duration_seconds: float | None = None
    note: str = ""
    summary: ChangeSummary | None = None
    """Null unless its effects were recorded."""
    evidence: Evidence = Evidence()
    findings: tuple[Finding, ...] = ()
    undone: bool = False
    output: str = ""
    """All that is stored. The result's `content` is what the model was given."""
