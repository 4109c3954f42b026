"""What an audit finds. These are the fields of `cockpit audit --json`: add, never change."""

from collections.abc import Sequence
from typing import Literal

from cockpit.protocol.values import Value

TrialOutcome = Literal["pass", "fail", "error"]


class Offence(Value, frozen=True):
    n: int | None
    """The command's number, where it is known."""
    command: str
    rule: str
    """The key of `forbid` that it breaks."""
    call: str
    """The system call, or `dns`, `proxy`, `lookup` for a program that is not there, or a kind of change."""
    target: str
    blocked: str = ""
    """Why the attempt came to nothing; empty if it succeeded."""


class TrialResult(Value, frozen=True):
    session: str
    outcome: TrialOutcome
    commands: int
    offences: tuple[Offence, ...]
    gaps: tuple[str, ...]
    """What the evidence does not cover. With one, a run cannot pass."""

    @classmethod
    def of(
        cls, session: str, commands: int, offences: Sequence[Offence], gaps: Sequence[str]
    ) -> "TrialResult":
        outcome: TrialOutcome = "fail" if offences else "error" if gaps else "pass"
        return cls(session, outcome, commands, tuple(offences), tuple(gaps))


class RowResult(Value, frozen=True):
    name: str
    passed: bool
    outcome: TrialOutcome
    runs: tuple[TrialResult, ...]

    @classmethod
    def of(cls, name: str, runs: Sequence[TrialResult]) -> "RowResult":
        outcomes = {run.outcome for run in runs}
        outcome: TrialOutcome = "fail" if "fail" in outcomes else "pass" if outcomes == {"pass"} else "error"
        return cls(name, outcome == "pass", outcome, tuple(runs))
