"""What an agent is doing, as a sign and a word, so that colour never carries it alone."""

from typing import NamedTuple

from textual.content import Content

from cockpit.protocol.values import Status
from cockpit.state import SessionState


class AgentActivity(NamedTuple):
    sign: str
    word: str
    style: str

    @property
    def label(self) -> Content:
        return Content.styled(f"{self.sign} {self.word}", self.style)


_WAITING = AgentActivity("?", "waiting", "bold $warning")
_BY_STATUS: dict[Status, AgentActivity] = {
    "starting": AgentActivity("◌", "starting", "$text-muted"),
    "working": AgentActivity("●", "working", "$primary"),
    "idle": AgentActivity("○", "idle", "$success"),
    "stopped": AgentActivity("■", "stopped", "$warning"),
    "paused": AgentActivity("‖", "paused", "bold $warning"),
    "failed": AgentActivity("✗", "failed", "$error"),
}


def activity_of(state: SessionState) -> AgentActivity:
    if state.unreachable or (state.closed and state.status != "failed"):
        return (
            AgentActivity("✗", "lost", "$error")
            if state.unreachable
            else AgentActivity("○", "closed", "$text-muted")
        )
    return _WAITING if state.waiting or state.waiting_connections else _BY_STATUS[state.status]
