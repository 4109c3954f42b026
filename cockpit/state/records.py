"""The immutable parts of a session's state. A change replaces one, so identity says what to repaint."""

from typing import Literal

from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.actions import asked_for
from cockpit.protocol.ops import Shown
from cockpit.protocol.values import AttachedFile, CommandState, Finding, Judgement, Need, Value


class Message(Value, frozen=True):
    seq: int
    at: float
    role: Literal["user", "shell", "agent", "cockpit"]
    """`shell` stands for a command of the person's own."""
    text: str = ""
    reasoning: str = ""
    status: Literal["pending", "withdrawn", "streaming", "done", "cut_short", "error"] = "done"
    """`pending`: the person's message has not reached the model yet."""
    commands: tuple[int, ...] = ()
    files: tuple[AttachedFile, ...] = ()

    @property
    def in_full(self) -> str:
        return with_files(self.text, self.files)


def with_files(text: str, files: tuple[AttachedFile, ...]) -> str:
    """A message as the model is given it."""
    attached = (f"[Cockpit] The person attached {file.path}:\n<file>\n{file.text}\n</file>" for file in files)
    return "\n\n".join((text, *attached))


class Spending(Value, frozen=True):
    """How much a session had done at one moment, or between two."""

    commands: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0


class TurnEnd(Value, frozen=True):
    """The agent has stopped working."""

    commands: range
    spent: Spending


class Command(Value, frozen=True):
    proposal: ev.CommandProposed
    text: str
    """What runs: the proposal's text, or the person's edit of it."""
    state: CommandState = "queued"
    judgement: Judgement | None = None
    request: ev.ApprovalRequested | None = None
    previewing: bool = False
    preview: ev.PreviewFinished | None = None
    no_preview: str = ""
    """Why the last preview was dropped or could not be made."""
    decision: ev.CommandDecided | None = None
    started: ev.CommandStarted | None = None
    timeout: float | None = None
    output: tuple[ev.OutputReceived, ...] = ()
    overflow: ev.OutputOverflowed | None = None
    held: ev.ChangesHeld | None = None
    decision_before_hold: ev.CommandDecided | None = None
    """Once changes are held, `decision` is the answer on those."""
    hold_end: ev.HoldEnded | None = None
    effects: ev.EffectsRecorded | None = None
    findings: tuple[Finding, ...] = ()
    """Of the real run, or raised before it. A preview's findings stay in the preview."""
    needs: tuple[Need, ...] = ()
    ended: ev.CommandEnded | None = None
    undone: bool = False
    undone_in_part: bool = False
    """The undo that took it back could not put everything back."""

    @property
    def n(self) -> int:
        return self.proposal.n

    @property
    def shown(self) -> Shown:
        evidence = self.held if self.is_held else self.preview
        return Shown(self.text, evidence.seq if evidence else 0)

    @property
    def is_held(self) -> bool:
        """It has run, and its changes wait for the person."""
        return self.held is not None and self.hold_end is None

    @property
    def held_later(self) -> bool:
        """What was held came from a process that it had left, so its own changes stand either way."""
        return self.held is not None and self.ended is not None and self.held.seq > self.ended.seq

    @property
    def discarded(self) -> bool:
        """It ran, and its changes were taken back for good."""
        return self.hold_end is not None and not self.hold_end.applied and not self.held_later

    @property
    def unapplied(self) -> ev.ChangesHeld | None:
        """Held changes that do not stand, which are told apart from those that do."""
        return None if self.hold_end and self.hold_end.applied else self.held

    @property
    def run_decision(self) -> ev.CommandDecided | None:
        return self.decision_before_hold if self.held else self.decision

    @property
    def real_findings(self) -> tuple[Finding, ...]:
        """Held changes have findings before, or without, a record of what stands."""
        held = self.held.findings if self.held else ()
        return self.findings + tuple(finding for finding in held if finding not in self.findings)

    @property
    def succeeded(self) -> bool:
        return self.ended is not None and self.state == "finished" and self.ended.exit_code == 0

    @property
    def edited(self) -> bool:
        return self.text != self.proposal.command

    @property
    def in_full(self) -> str:
        """With the text that a file action writes."""
        return "\n".join([self.text, *asked_for(self.proposal.file)])

    def repeats(self, other: "Command") -> bool:
        return (self.text, self.proposal.file) == (other.text, other.proposal.file)


class Connection(Value, frozen=True):
    request: ev.ConnectionRequested
    decision: ev.ConnectionDecided | None = None
    closed: ev.ConnectionClosed | None = None

    @property
    def address(self) -> str:
        host = self.request.host
        return f"[{host}]:{self.request.port}" if ":" in host else f"{host}:{self.request.port}"


def settled(command: Command) -> Command:
    """The command in a session that nothing drives: if it was left open, it is over all the same."""
    if command.is_held and not (command.decision and command.decision.approved):
        reason = "" if command.decision else "It got no answer: the session ended first"
        command = replace(command, hold_end=ev.HoldEnded(command.n, False, reason))
    if command.ended:
        return (
            command if command.state == command.ended.state else replace(command, state=command.ended.state)
        )
    if command.discarded or (command.decision and not command.decision.approved):
        return replace(command, state="denied")
    return replace(command, state="interrupted" if command.started else "not_run")
