"""Has the sandbox look for secrets before each judgement, and tells it which files are the agent's own."""

import asyncio
import posixpath
import re
from contextlib import suppress

from cockpit.protocol.errors import CockpitError
from cockpit.state import Command
from cockpit.supervisor.journal import Journal
from cockpit.workspace.effects import Checkpoints
from cockpit.workspace.sandbox import Sandbox

_FILTERED = (
    "`hide` names {}, but git tracks it through a filter and would commit it as empty. "
    "So such files stay readable, and a command that names or searches them asks."
)


class Survey:
    def __init__(self, journal: Journal, sandbox: Sandbox, checkpoints: Checkpoints) -> None:
        self._journal = journal
        self._sandbox = sandbox
        self._checkpoints = checkpoints
        self._trouble = ""
        self._warned = False
        self._last_write: int | None = None
        sandbox.leave_visible(self._is_agents_work)

    async def renew(self) -> None:
        """Call before judging. Every folder is searched if a command has written since the last time."""
        commands, known = self._journal.state.commands, self._trouble
        last_write = next((command.n for command in reversed(commands) if _wrote(command)), None)
        self._trouble = await asyncio.to_thread(self._look, last_write)
        if self._trouble not in ("", known):
            self._journal.notice(self._trouble, source="effects")
        secrets = self._sandbox.secrets
        unhidden = (
            path for path in secrets.exposed if not path.startswith("../") and secrets.setting_for(path)
        )
        if secrets.confined and not self._warned and (path := min(unhidden, default="")):
            self._warned = True
            self._journal.notice(_FILTERED.format(path), source="sandbox")

    def _is_agents_work(self, path: str) -> bool:
        """With no trace, the person's save looks like the command's, so its text must also name the file."""
        if not self._checkpoints.is_agents_work(path):
            return False
        name = posixpath.basename(path)
        naming = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])")
        untraced = [c for c in self._journal.state.commands if _may_have_written_unseen(c, path)]
        return not untraced or any(naming.search(command.text) for command in untraced)

    def _look(self, last_write: int | None) -> str:
        thorough = last_write != self._last_write
        # Whatever fails here fails again when the command starts, and is reported then.
        with suppress(CockpitError):
            if last_write is not None and self._last_write is None:
                self._checkpoints.load()
            self._last_write = last_write
        return self._sandbox.look_around(thorough=thorough)


def _may_have_written_unseen(command: Command, path: str) -> bool:
    if not command.effects or command.effects.trace == "complete":
        return False
    changes = command.effects.changes
    lists_all = changes.created + changes.modified + changes.deleted <= len(changes.notable)
    return not lists_all or any(change.path == path for change in changes.notable)


def _wrote(command: Command) -> bool:
    return command.effects is not None and command.started is not None and not command.started.read_only
