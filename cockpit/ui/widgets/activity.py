"""What an agent is doing, as a sign and a word, so that colour never carries it alone."""

from typing import NamedTuple

from textual.content import Content

from cockpit.protocol.values import Status
from cockpit.state import SessionState


class Activity(NamedTuple):
    sign: str
    word: str
    style: str

    @property
    def label(self) -> Content:
        return Content.styled(f"{self.sign} {self.word}", self.style)


_WAITING = Activity("?", "waiting", "bold $warning")
_BY_STATUS: dict[Status, Activity] = {
    "starting": Activity("◌", "starting", "$text-muted"),
    "working": Activity("●", "working", "$primary"),
    "idle": Activity("○", "idle", "$success"),
    "stopped": Activity("■", "stopped", "$warning"),
    "paused": Activity("‖", "paused", "bold $warning"),
    "failed": Activity("✗", "failed", "$error"),
}


def activity_of(state: SessionState) -> Activity:
    if state.unreachable or (state.closed and state.status != "failed"):
        return (
            Activity("✗", "lost", "$error") if state.unreachable else Activity("○", "closed", "$text-muted")
        )
    return _WAITING if state.waiting or state.waiting_connections else _BY_STATUS[state.status]
