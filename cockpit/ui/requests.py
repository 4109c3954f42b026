"""What a screen asks of the app, so that no screen needs to know another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

if TYPE_CHECKING:
    from cockpit.service import Session
    from cockpit.store import Hit


@dataclass
class ShowAgent(Message):
    session: Session


@dataclass
class CloseAgent(Message):
    session: Session


@dataclass
class RenameAgent(Message):
    session: Session


@dataclass
class ReplaySession(Message):
    id: str


@dataclass
class ResumeSession(Message):
    id: str


@dataclass
class ForkSession(Message):
    id: str
    near: int | None = None
    """The command to suggest; the last one if None."""


@dataclass
class JumpTo(Message):
    hit: Hit
