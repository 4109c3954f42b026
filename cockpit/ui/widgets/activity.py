"""What an agent is doing, as a sign and a word, so that colour never carries it alone."""

from typing import NamedTuple

from textual.content import Content

from cockpit.protocol.values import Status
from cockpit.state import SessionState
from cockpit.ui.text import ACCENT, BAD, GOOD, MUTED, WARNING


class Badge(NamedTuple):
    sign: str
    words: str
    style: str

    @property
    def label(self) -> Content:
        return Content.styled(f"{self.sign} {self.words}", self.style)


_BY_STATUS: dict[Status, Badge] = {
    "starting": Badge("◌", "starting", MUTED),
    "working": Badge("●", "working", ACCENT),
    "idle": Badge("○", "idle", GOOD),
    "stopped": Badge("■", "stopped", WARNING),
    "paused": Badge("‖", "paused", f"bold {WARNING}"),
    "failed": Badge("✗", "failed", f"bold {BAD}"),
}


def activity_of(state: SessionState, *, in_full: bool = False) -> Badge:
    """`in_full` is for the header, which has more room, and a failure's reason in view beneath it."""
    if state.unreachable:
        return Badge("✗", "connection lost" if in_full else "lost", f"bold {BAD}")
    if state.closed and (in_full or state.status != "failed"):
        return Badge("○", "closed", MUTED)
    if state.waiting or state.waiting_connections:
        return Badge("?", "waiting for you" if in_full else "waiting", f"bold {WARNING}")
    if state.over_mcp and state.status == "working" and not state.open_commands:
        return Badge("○", "connected" if in_full else "idle", GOOD)
    return Badge("↻", "retrying", WARNING) if in_full and state.retry else _BY_STATUS[state.status]
