"""What a session needs of its agent."""

from typing import Protocol

from cockpit.protocol import events as ev
from cockpit.protocol.values import SandboxInfo
from cockpit.supervisor.supervisor import Propose


class Agent(Protocol):
    @property
    def ready(self) -> bool:
        """Whether `start` has nothing left to do."""

    async def start(self, sandbox: SandboxInfo) -> None:
        """Starts whatever has not started yet, so it can be tried again after a failure."""

    async def work(self, propose: Propose) -> ev.SessionPaused | None:
        """Returns why it paused, or None when it has finished. Cancelled when the person stops it."""

    async def switch_model(self, name: str) -> None:
        """The name is as the person typed it. Raises why it cannot."""

    async def close(self) -> None: ...
