"""Calls the person back: the bell when something starts to wait, and a count in the window's title."""

from collections.abc import Callable

from cockpit.state import wording
from cockpit.ui.agents import Agents, name_of


class Attention:
    def __init__(self, agents: Agents, ring: Callable[[], None], set_title: Callable[[str], None]) -> None:
        self._agents, self._ring, self._set_title = agents, ring, set_title
        self._rung_for: set[tuple[str, int]] = set()

    def sync(self) -> None:
        waiting = {item.identity for item in self._agents.waiting()}
        if waiting - self._rung_for:
            self._ring()
        self._rung_for = waiting
        sessions = self._agents.sessions
        subject = name_of(sessions[0].state) if len(sessions) == 1 else wording.count(len(sessions), "agent")
        self._set_title(
            f"({len(waiting)} waiting) " * bool(waiting) + "cockpit" + f" · {subject}" * bool(sessions)
        )
