"""The parts of ATIF that an import reads. Other fields are ignored, so later minor versions load.

What may be large stays `Raw`, a view of the file, until its turn comes.
"""

from typing import Literal

import msgspec

from cockpit.protocol.actions import FileCall
from cockpit.protocol.values import (
    ChangeSummary,
    Claim,
    CommandState,
    DecidedBy,
    Evidence,
    Finding,
    Harm,
    UndoObstacle,
    Verdict,
)


class Media(msgspec.Struct):
    path: str = ""


class AtifPart(msgspec.Struct):
    type: str
    text: str | None = None
    source: Media | None = None


Content = str | list[AtifPart] | None


def text_of(content: Content) -> str:
    if not isinstance(content, list):
        return content or ""
    return "\n".join(
        f"[{part.type}: {part.source.path}]" if part.source else part.text or "" for part in content
    )


class AtifCall(msgspec.Struct):
    tool_call_id: str
    function_name: str
    arguments: dict[str, msgspec.Raw]


class HeldExtra(msgspec.Struct, kw_only=True):
    """Changes that `review` mode took back, and the answer on them."""

    harms: tuple[Harm, ...]
    summary: ChangeSummary = ChangeSummary()
    evidence: Evidence = Evidence()
    exit_code: int | None = None
    stopped: bool = False
    left: tuple[UndoObstacle, ...] = ()
    background: bool = False
    approved: bool | None = None
    decided_by: DecidedBy | None = None
    decision_reason: str = ""
    applied: bool = False
    reason: str = ""


class CommandExtra(msgspec.Struct, kw_only=True):
    """What Cockpit knows of a command beyond ATIF's own fields."""

    version: Literal[1] = 1
    command: str
    """As the model proposed it."""
    file: FileCall | None = None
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
    held: HeldExtra | None = None
    output: str = ""
    """All that is stored. The result's `content` is what the model was given."""


class ResultExtra(msgspec.Struct):
    cockpit: CommandExtra | None = None


class Subagent(msgspec.Struct):
    trajectory_path: str | None = None
    trajectory_id: str | None = None
    session_id: str | None = None


class AtifResult(msgspec.Struct):
    source_call_id: str | None = None
    content: msgspec.Raw = msgspec.Raw(b"null")
    """A `Content`."""
    subagent_trajectory_ref: list[Subagent] | None = None
    extra: ResultExtra | None = None


class Observation(msgspec.Struct):
    results: list[AtifResult]


class Metrics(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None


class Outline(msgspec.Struct, kw_only=True):
    """What must be known of every step before the first is read."""

    step_id: int
    timestamp: str | None = None
    model_name: str | None = None
    metrics: Metrics | None = None


class AtifStep(Outline):
    source: Literal["system", "user", "agent"]
    message: Content
    reasoning_content: str | None = None
    tool_calls: list[AtifCall] | None = None
    observation: Observation | None = None
    is_copied_context: bool | None = None


class Agent(msgspec.Struct):
    name: str
    version: str
    model_name: str | None = None


class SessionExtra(msgspec.Struct):
    title: str = ""
    workspace: str = ""


class RootExtra(msgspec.Struct):
    cockpit: SessionExtra | None = None


class Totals(msgspec.Struct):
    total_prompt_tokens: int | None = None
    total_completion_tokens: int | None = None
    total_cost_usd: float | None = None


class Trajectory(msgspec.Struct):
    agent: Agent
    steps: list[msgspec.Raw]
    schema_version: str = "ATIF-v1"
    final_metrics: Totals | None = None
    notes: str | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list[msgspec.Raw] | None = None
    extra: RootExtra | None = None
