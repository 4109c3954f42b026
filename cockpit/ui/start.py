"""What the screen opens on. Plain data, so that the command line builds one without loading Textual."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from cockpit.config.settings import Settings

if TYPE_CHECKING:
    from cockpit.config.launch import Launch


class Live(Struct, frozen=True):
    """One agent for each launch. A later one whose workspace is taken works on a copy."""

    launches: tuple[Launch, ...]
    offers_to_attach: bool = False
    """If a session is live in that workspace."""

    @property
    def settings(self) -> Settings:
        return self.launches[0].settings


class Resumed(Struct, frozen=True):
    session: str
    """An id, a unique prefix of one, or `last`."""
    launch: Launch

    @property
    def settings(self) -> Settings:
        return self.launch.settings


class Forked(Struct, frozen=True):
    session: str
    at: int
    launch: Launch
    restore: bool | None = None
    """Whether to put the workspace back to that point; None leaves it to the person."""

    @property
    def settings(self) -> Settings:
        return self.launch.settings


class Attach(Struct, frozen=True):
    session: str | None
    """None attaches to all that are live, and to those that start later."""
    settings: Settings


class Replay(Struct, frozen=True):
    session: str | None
    """None opens the browser."""
    settings: Settings


class RecordedDemo(Struct, frozen=True):
    """Plays an events export. The client should have a store of its own for it."""

    path: Path
    why: str
    """Why the person sees a recording in place of the real thing."""
    settings: Settings


Startup = Live | Resumed | Forked | Attach | Replay | RecordedDemo
