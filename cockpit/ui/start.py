"""What the screen opens on. Plain data, so that the command line builds one without loading Textual."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cockpit.config.settings import Settings

if TYPE_CHECKING:
    from cockpit.service import Launch


@dataclass(frozen=True)
class Live:
    """One agent for each launch. A later one whose workspace is taken works on a copy."""

    launches: tuple[Launch, ...]

    @property
    def settings(self) -> Settings:
        return self.launches[0].settings


@dataclass(frozen=True)
class Resume:
    session: str
    """An id, a unique prefix of one, or `last`."""
    launch: Launch

    @property
    def settings(self) -> Settings:
        return self.launch.settings


@dataclass(frozen=True)
class Fork:
    session: str
    at: int
    launch: Launch
    restore: bool | None = None
    """Whether to put the workspace back to that point; None leaves it to the person."""

    @property
    def settings(self) -> Settings:
        return self.launch.settings


@dataclass(frozen=True)
class Replay:
    session: str | None
    """None opens the browser."""
    settings: Settings


@dataclass(frozen=True)
class Recorded:
    """Plays an events export, storing nothing."""

    path: Path
    why: str
    """Why the person sees a recording in place of the real thing."""
    settings: Settings


Start = Live | Resume | Fork | Replay | Recorded
