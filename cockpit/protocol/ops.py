"""Ops: what a person asks of a session. One that comes too late or cannot be done is refused."""

from typing import Literal

import msgspec

from cockpit.protocol.events import snake_case
from cockpit.protocol.values import Grant, Mode, Need, RuleKind, Scope, UndoPlan, UndoTarget


class BaseOp(msgspec.Struct, frozen=True, tag=snake_case):
    pass


class Shown(msgspec.Struct, frozen=True):
    """What the person had before them. An approval is refused if that no longer holds."""

    text: str
    preview: int = 0
    """The `seq` of the held changes or the preview, if there was either."""


class SendMessage(BaseOp, frozen=True):
    text: str
    mentions: tuple[str, ...] = ()
    """Those that name a file of the workspace are attached."""


class WithdrawMessage(BaseOp, frozen=True):
    seq: int


class RunOwnCommand(BaseOp, frozen=True):
    command: str


class Interrupt(BaseOp, frozen=True):
    """Stop the stream and the running command; what is queued does not run."""


class GoOn(BaseOp, frozen=True):
    """Carry on after a pause, a stop or a failure."""


class ApproveCommand(BaseOp, frozen=True):
    """For the waiting command, or ahead of time for one that is queued behind it."""

    n: int
    shown: Shown | None = None


class DenyCommand(BaseOp, frozen=True):
    n: int
    reason: str = ""


class EditCommand(BaseOp, frozen=True):
    """Replace the waiting command's text. It is judged again and goes on waiting."""

    n: int
    command: str


class AllowAlways(BaseOp, frozen=True):
    """Approve the waiting command and add allow rules."""

    n: int
    patterns: tuple[str, ...]
    scope: Literal["session", "always"]
    shown: Shown | None = None
    kind: RuleKind = "command"


class RevokeGrant(BaseOp, frozen=True):
    grant: Grant


class AllowNeed(BaseOp, frozen=True):
    """One of the state's `needs`, exactly as it was shown."""

    need: Need


class PreviewCommand(BaseOp, frozen=True):
    n: int


class KillCommand(BaseOp, frozen=True):
    n: int


class ExtendTimeout(BaseOp, frozen=True):
    n: int
    seconds: float


class KillBackgroundJob(BaseOp, frozen=True):
    pid: int


class DecideConnection(BaseOp, frozen=True):
    id: int
    allow: bool
    scope: Scope = "once"


class PublishPort(BaseOp, frozen=True):
    port: int


class WithdrawPort(BaseOp, frozen=True):
    port: int


class Undo(BaseOp, frozen=True):
    to: UndoTarget
    force: bool = False
    shown: UndoPlan | None = None
    """The plan that the person agreed to. If it no longer holds, nothing is done."""


class SetMode(BaseOp, frozen=True):
    mode: Mode


class SetModel(BaseOp, frozen=True):
    model: str


class Rename(BaseOp, frozen=True):
    title: str


Op = (
    SendMessage
    | WithdrawMessage
    | RunOwnCommand
    | Interrupt
    | GoOn
    | ApproveCommand
    | DenyCommand
    | EditCommand
    | AllowAlways
    | RevokeGrant
    | AllowNeed
    | PreviewCommand
    | KillCommand
    | ExtendTimeout
    | KillBackgroundJob
    | DecideConnection
    | PublishPort
    | WithdrawPort
    | Undo
    | SetMode
    | SetModel
    | Rename
)
