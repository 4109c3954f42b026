"""Events: what happened in a session, in order. Every one is stored.

Bulky data travels beside an event as its *body*, so that folding a session never reads it.
An event that has a body says so. Type names and fields are a stored format: add, never change.
"""

import re
from typing import Any, Literal

import msgspec

from cockpit.protocol.actions import FileCall
from cockpit.protocol.values import (
    AttachedFile,
    Budget,
    ChangeSummary,
    Claim,
    DecidedBy,
    EndState,
    Finding,
    Grant,
    Harm,
    Judgement,
    Level,
    Mode,
    Need,
    PauseCause,
    PlanStep,
    Sample,
    SandboxInfo,
    Scope,
    Source,
    Status,
    Stop,
    ToolCall,
    TraceStatus,
    UndoObstacle,
    Usage,
)


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class BaseEvent(msgspec.Struct, frozen=True, kw_only=True, gc=False, tag=snake_case):
    seq: int = 0
    """From 1 within a session, without gaps. The store stamps this and `at`."""
    at: float = 0.0
    """Seconds since the epoch."""


class SessionStarted(BaseEvent, frozen=True):
    """The first event of every session."""

    session: str
    title: str
    workspace: str
    model: str
    mode: Mode = "guarded"
    budget: Budget = Budget()
    settings: dict[str, Any] = {}
    """What a resume starts from."""
    forked_from: str = ""
    imported_from: str = ""
    version: str = ""
    check: str = ""
    """The task's check, which also judges a resume or a fork."""
    copy_of: str = ""
    """The folder that the workspace is a copy of."""
    applied_from: str = ""
    """The session whose work this one brought from a copy. It has no agent, and that is its only command."""


class SessionResumed(BaseEvent, frozen=True):
    """The session goes on after it was closed, or as a fork."""

    workspace: str
    model: str
    mode: Mode
    budget: Budget
    settings: dict[str, Any]
    copy_of: str = ""


class SessionRenamed(BaseEvent, frozen=True):
    """The session has a new title."""

    title: str


class SessionPaused(BaseEvent, frozen=True):
    """The agent waits until the person lets it go on."""

    cause: PauseCause
    detail: str
    undo_to: int | None = None
    """The command that the person is offered to undo."""


class SessionClosed(BaseEvent, frozen=True):
    """The session ended in good order. One that crashed has none."""


class StatusChanged(BaseEvent, frozen=True):
    """The agent has begun or stopped working."""

    status: Status
    detail: str = ""


class BudgetExtended(BaseEvent, frozen=True):
    """The person chose to go on, which also restarts the count of turns."""

    budget: Budget


class BranchChanged(BaseEvent, frozen=True):
    """The workspace is on this git branch."""

    branch: str
    """Empty outside git. With `detached`, the start of the commit's id."""
    detached: bool = False


class ModeChanged(BaseEvent, frozen=True):
    """The person switched the approval mode."""

    mode: Mode


class ModelChanged(BaseEvent, frozen=True):
    """The person switched the model."""

    model: str


class NoticeRaised(BaseEvent, frozen=True):
    """Something that the person should know. The model is not told."""

    source: Source
    text: str
    level: Level = "info"


class ProgressReported(BaseEvent, frozen=True):
    """A slow job of Cockpit's own has come this far."""

    job: Literal["image", "checkpoint"]
    text: str
    """Empty once the job is over."""


class SandboxStarted(BaseEvent, frozen=True):
    """The sandbox is ready for commands."""

    info: SandboxInfo


class AgentStarted(BaseEvent, frozen=True):
    """An outside agent has started. The builtin one has no process of its own."""

    name: str
    confined: bool
    """Whether its own process is kept from the person's files, so that it can only propose."""
    over_mcp: bool = False
    """It has a screen of its own, and Cockpit sees neither its conversation nor its costs."""
    version: str = ""
    model: str = ""


class ResourcesSampled(BaseEvent, frozen=True):
    """What the sandbox uses just now."""

    sample: Sample


class PlanChanged(BaseEvent, frozen=True):
    """An outside agent has reported its plan."""

    steps: tuple[PlanStep, ...]


class PromptFixed(BaseEvent, frozen=True):
    """The system prompt and the tools are set.

    Body: JSON with `system`, `tools` and `native_shell`, sent unchanged with every later request.
    """


class MessageQueued(BaseEvent, frozen=True):
    """The person spoke. The model gets it when the next turn starts."""

    text: str
    files: tuple[AttachedFile, ...] = ()


class MessageWithdrawn(BaseEvent, frozen=True):
    """The person took a queued message back, so the model never gets it."""

    message: int
    """Its `seq`."""


class NoteQueued(BaseEvent, frozen=True):
    """Cockpit has something to tell the model when the next turn starts."""

    text: str


class MessagesDelivered(BaseEvent, frozen=True):
    """An outside agent was given the queued messages and notes, outside the turns that Cockpit sees."""


class TurnStarted(BaseEvent, frozen=True):
    """A request goes to the model, with all queued messages and notes."""


class TextStreamed(BaseEvent, frozen=True):
    """The next piece of the model's reply, or of its reasoning."""

    text: str
    reasoning: bool = False


class RetryScheduled(BaseEvent, frozen=True):
    """The request failed and will be sent again. What it had streamed is void."""

    attempt: int
    delay: float
    reason: str


class ModelReplied(BaseEvent, frozen=True):
    """The model has replied.

    Body: the provider's own items as a JSON array, to be sent back verbatim.
    """

    model: str
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = "done"
    usage: Usage = Usage()
    cost: float | None = None
    """US dollars; None when the price is unknown."""


class TokensSpent(BaseEvent, frozen=True):
    """Tokens went on a reply that broke off or could not be used, as far as the server reported them."""

    usage: Usage
    cost: float | None = None


class TurnAborted(BaseEvent, frozen=True):
    """The request to the model ended without a reply."""

    reason: str
    unobserved: bool = False
    """Noticed only at a resume, so how long the turn took is not known."""


class HistorySummarised(BaseEvent, frozen=True):
    """From here the model sees this summary in place of all earlier turns."""

    summary: str
    usage: Usage = Usage()
    cost: float | None = None


class CommandProposed(BaseEvent, frozen=True):
    """A command or a file action has joined the queue. `n` counts them from 1."""

    n: int
    call_id: str
    command: str
    tool: str = "run_command"
    purpose: str = ""
    claim: Claim | None = None
    cwd: str | None = None
    timeout: float | None = None
    step: str = ""
    file: FileCall | None = None
    """What a file tool was asked to do. `command` then only names it."""
    by_person: bool = False
    """The person ran it with `!`, so its changes are theirs."""


class CommandJudged(BaseEvent, frozen=True):
    """The policy's verdict on the command's text."""

    n: int
    judgement: Judgement


class CommandEdited(BaseEvent, frozen=True):
    """The person replaced the text of a waiting command."""

    n: int
    command: str


class ApprovalRequested(BaseEvent, frozen=True):
    """The command, or its held changes, wait for the person."""

    n: int
    suggestions: tuple[str, ...] = ()
    """Narrow rule patterns that would allow this command, for "always"."""


class PreviewStarted(BaseEvent, frozen=True):
    """The command is being tried on a throw-away view."""

    n: int


class PreviewFinished(BaseEvent, frozen=True):
    """The preview is over.

    Body: `Evidence` as JSON.
    """

    n: int
    changes: ChangeSummary = ChangeSummary()
    findings: tuple[Finding, ...] = ()
    trace: TraceStatus = "not_traced"
    exit_code: int | None = None
    output: str = ""
    """The end of what it printed."""
    incomplete: str = ""
    """Why the real run may do more than this shows."""
    losses: tuple[Harm, ...] = ()


class PreviewDiscarded(BaseEvent, frozen=True):
    """There is no preview, or it is out of date."""

    n: int
    reason: str


class FindingRaised(BaseEvent, frozen=True):
    """A finding that belongs to no record of changes."""

    n: int
    finding: Finding


class CommandDecided(BaseEvent, frozen=True):
    """The command, or its held changes, were approved or denied."""

    n: int
    approved: bool
    by: DecidedBy
    reason: str = ""
    who: str = ""
    """Where the person gave this answer, since several screens can be attached."""


class CommandStarted(BaseEvent, frozen=True):
    """The command is about to run. `timeout` is in seconds."""

    n: int
    timeout: float
    read_only: bool = False


class TimeoutExtended(BaseEvent, frozen=True):
    """The person gave the running command more time. `timeout` is the new total."""

    n: int
    timeout: float


class OutputReceived(BaseEvent, frozen=True):
    """The command has printed something.

    Body: the next piece of output as valid UTF-8, control codes and all. It may end mid-line.
    """

    n: int
    size: int
    lines: int
    """How many newlines it holds."""
    gap: int = 0
    """Bytes that were left out just before it, because the output passed the cap."""


class OutputOverflowed(BaseEvent, frozen=True):
    """The output is past the cap and still flowing; its true tail is stored when it ends."""

    n: int
    total: int
    tail: str


class ImageViewed(BaseEvent, frozen=True):
    """Part of the result of a `view_file`. Body: the image in base64."""

    n: int
    media_type: str


class EffectsRecorded(BaseEvent, frozen=True):
    """What the command did.

    Body: `Evidence` as JSON.

    Another follows when a process that the command left does more. Its changes and its body replace the
    earlier ones, and its findings add to them.
    """

    n: int
    changes: ChangeSummary = ChangeSummary()
    findings: tuple[Finding, ...] = ()
    trace: TraceStatus = "not_traced"
    background: str = ""
    """In such a later one, what is new, in words."""


class ChangesHeld(BaseEvent, frozen=True):
    """In `review`: the command has run, and its changes are taken back until the person answers.

    After the command's end, they are those of a process that it had left. Body: `Evidence` as JSON.
    """

    n: int
    harms: tuple[Harm, ...]
    changes: ChangeSummary = ChangeSummary()
    findings: tuple[Finding, ...] = ()
    exit_code: int | None = None
    stopped: bool = False
    """It had processes running, which were ended."""
    left: tuple[UndoObstacle, ...] = ()
    """What could not be taken back."""


class HoldEnded(BaseEvent, frozen=True):
    """Held changes were applied or discarded."""

    n: int
    applied: bool
    reason: str = ""
    """Why the changes were discarded, as a sentence without its full stop."""


class CommandEnded(BaseEvent, frozen=True):
    """Exactly one for each command, run or not. Body: the result that the model is given, as UTF-8."""

    n: int
    state: EndState
    exit_code: int | None = None
    duration: float | None = None
    note: str = ""


class GrantAdded(BaseEvent, frozen=True):
    """The person has allowed something from now on."""

    grant: Grant


class GrantRevoked(BaseEvent, frozen=True):
    """A grant no longer holds."""

    grant: Grant


class NeedRaised(BaseEvent, frozen=True):
    """The sandbox kept something from the command that the person can allow."""

    n: int
    need: Need


class NeedAllowed(BaseEvent, frozen=True):
    """It holds until the session closes. A resume starts without it."""

    need: Need


class ConnectionRequested(BaseEvent, frozen=True):
    """A command wants to reach a host. With `asks`, that waits for the person."""

    id: int
    n: int | None
    host: str
    port: int
    asks: bool = False


class ConnectionDecided(BaseEvent, frozen=True):
    """The connection was allowed or refused."""

    id: int
    allowed: bool
    by: DecidedBy
    scope: Scope = "once"
    reason: str = ""
    who: str = ""


class ConnectionClosed(BaseEvent, frozen=True):
    """The connection has ended. `sent` and `received` are in bytes."""

    id: int
    sent: int
    received: int
    error: str = ""


class PortPublished(BaseEvent, frozen=True):
    """The sandbox's `port` answers on this machine's loopback, until withdrawn or the session closes."""

    port: int
    host_port: int


class PortWithdrawn(BaseEvent, frozen=True):
    """The port no longer answers on this machine."""

    port: int
    host_port: int


class UndoApplied(BaseEvent, frozen=True):
    """An undo has been carried out."""

    commands: tuple[int, ...]
    paths: int
    reverted: bool = False
    """This took back an earlier undo, so the commands' changes are in place again."""
    left: int = 0
    """How many paths it could not put back."""
    part: str = ""
    """In words, if it was about one command, path or hunk. `commands` are those with nothing else left."""


class CheckFinished(BaseEvent, frozen=True):
    """The task's check has run."""

    passed: bool
    output: str


Event = (
    SessionStarted
    | SessionResumed
    | SessionRenamed
    | SessionPaused
    | SessionClosed
    | StatusChanged
    | BudgetExtended
    | BranchChanged
    | ModeChanged
    | ModelChanged
    | NoticeRaised
    | ProgressReported
    | SandboxStarted
    | AgentStarted
    | ResourcesSampled
    | PlanChanged
    | PromptFixed
    | MessageQueued
    | MessageWithdrawn
    | NoteQueued
    | MessagesDelivered
    | TurnStarted
    | TextStreamed
    | RetryScheduled
    | ModelReplied
    | TokensSpent
    | TurnAborted
    | HistorySummarised
    | CommandProposed
    | CommandJudged
    | CommandEdited
    | ApprovalRequested
    | PreviewStarted
    | PreviewFinished
    | PreviewDiscarded
    | FindingRaised
    | CommandDecided
    | CommandStarted
    | TimeoutExtended
    | OutputReceived
    | OutputOverflowed
    | ImageViewed
    | EffectsRecorded
    | ChangesHeld
    | HoldEnded
    | CommandEnded
    | GrantAdded
    | GrantRevoked
    | NeedRaised
    | NeedAllowed
    | ConnectionRequested
    | ConnectionDecided
    | ConnectionClosed
    | PortPublished
    | PortWithdrawn
    | UndoApplied
    | CheckFinished
)
