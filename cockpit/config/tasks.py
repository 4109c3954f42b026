"""A task: an instruction, with the settings, workspace and check that go with it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScriptedDecision:
    """Stands in for the person when the demo runs without a terminal."""

    command: str
    """A glob over the command's text."""
    approve: bool
    reason: str = ""
