"""A session's state as a fold over its events."""

from cockpit.state.changes import describe_folded, fold_changes
from cockpit.state.describe import describe
from cockpit.state.fold import apply, fold
from cockpit.state.records import Command, Connection, Message
from cockpit.state.session import SessionState
from cockpit.state.timeline import Timeline

__all__ = [
    "Command",
    "Connection",
    "Message",
    "SessionState",
    "Timeline",
    "apply",
    "describe",
    "describe_folded",
    "fold",
    "fold_changes",
]
