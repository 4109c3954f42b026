"""What a screen asks of the app, so that no screen needs to know another."""

from dataclasses import dataclass

from textual.message import Message

from cockpit.protocol.search import Hit
from cockpit.state.live import LiveSession


@dataclass
class _AboutAgent(Message):
    session: LiveSession


class ShowAgent(_AboutAgent): ...


class CloseAgent(_AboutAgent): ...


class RenameAgent(_AboutAgent): ...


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
