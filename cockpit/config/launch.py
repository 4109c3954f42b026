"""What a session is started with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cockpit.config.settings import Settings
from cockpit.config.tasks import ScriptedDecision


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
