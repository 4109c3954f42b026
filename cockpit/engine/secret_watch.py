"""Keeps what the policy knows of the workspace's secrets in step with what the sandbox will mask."""

import asyncio
from contextlib import suppress

from cockpit import effects
from cockpit.config.secrets import Secrets
from cockpit.protocol.errors import CockpitError
from cockpit.sandbox.guards import Surveyor
from cockpit.state import Command, SessionState


class SecretWatch:
    def __init__(
        self,
        globs: tuple[str, ...],
        surveyor: Surveyor | None,
        checkpoints: effects.Checkpoints,
        confined: bool,
    ) -> None:
        self._globs = globs
        self._surveyor = surveyor
        self._checkpoints = checkpoints
        self._confined = confined
        self._last_change: int | None = None
        # On the host a command can copy a secret, so what it makes there is no proof of anything.
        if surveyor and confined:
            surveyor.leave_visible(checkpoints.is_agents_work)

    @property
    def secrets(self) -> Secrets:
        return self._surveyor.secrets if self._surveyor else Secrets(self._globs)

    async def look(self, state: SessionState) -> None:
        """Call before judging. Every folder is searched if a command has written since the last look."""
        last_change = next((command.n for command in reversed(state.commands) if _wrote(command)), None)
        thorough = not self._confined or last_change != self._last_change
        # Whatever fails here fails again when the command starts, and is reported then.
        with suppress(CockpitError):
            if last_change is not None and self._last_change is None:
                await asyncio.to_thread(self._checkpoints.load)
            self._last_change = last_change
            if self._surveyor:
                await asyncio.to_thread(self._surveyor.survey, thorough=thorough)


def _wrote(command: Command) -> bool:
    return command.effects is not None and command.started is not None and not command.started.read_only
