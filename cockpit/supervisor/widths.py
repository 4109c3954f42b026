"""The widths that "always" offers for what waits, and what each would have let through so far."""

import asyncio

from cockpit.policy import change_rules
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change, RuleKind, Width
from cockpit.state import Command, SessionState
from cockpit.store import Store
from cockpit.supervisor.approvals import LONG_COMMAND, judged_by
from cockpit.supervisor.permissions import Permissions, may_be_granted
from cockpit.supervisor.workspace import Workspace

_MOST_RECALLED = 200


class Widths:
    def __init__(
        self, state: SessionState, store: Store, workspace: Workspace, permissions: Permissions
    ) -> None:
        self._state, self._store, self._workspace, self._permissions = state, store, workspace, permissions

    async def offer(self, n: int) -> list[Width]:
        """The narrowest first."""
        command = self._state.command(n)
        kind: RuleKind = "changes_by" if command.is_held else "command"
        in_folder = await asyncio.to_thread(change_rules.rules_for, await self._changes(command))
        offers: list[tuple[str, RuleKind, tuple[str, ...]]] = [
            ("This command", kind, self._patterns(command, wide=False)),
            ("This program and subcommand", kind, self._patterns(command, wide=True)),
            ("This kind of change in this folder", "changes_in", in_folder),
        ]
        asked = [c for c in self._state.commands if c.request and c.n != n][-_MOST_RECALLED:]
        widths: list[Width] = []
        for name, kind, rules in offers:
            is_new = rules and all(rules != width.rules for width in widths)
            if is_new and await self._covers(kind, rules, command):
                through = [each.n for each in asked if await self._covers(kind, rules, each)]
                widths.append(Width(name, kind, rules, tuple(through)))
        return widths

    async def check(self, n: int, kind: RuleKind, rules: tuple[str, ...]) -> None:
        """Raises why these rules would not have spared the question."""
        command = self._state.command(n)
        if not may_be_granted(command):
            raise CockpitError(f"No such rule lets #{n} through: it has a finding, or always asks.")
        if not (rules and await self._covers(kind, rules, command)):
            raise CockpitError(f"That does not cover all that #{n} does.")

    def _patterns(self, command: Command, *, wide: bool) -> tuple[str, ...]:
        if not (wide or command.is_held):
            return command.request.suggestions if command.request else ()
        if not _is_plain(command):
            return ()
        place = self._workspace.place(command.proposal.cwd)
        return self._permissions.policy.suggest(command.text, place, wide=wide, writes=command.is_held)

    async def _covers(self, kind: RuleKind, rules: tuple[str, ...], command: Command) -> bool:
        place, policy = self._workspace.place(command.proposal.cwd), self._permissions.configured
        await asyncio.sleep(0)
        if kind == "changes_in":
            return may_be_granted(command) and change_rules.covers(rules, await self._changes(command))
        if kind == "changes_by":
            is_open_to_it = command.held and may_be_granted(command) and _is_plain(command)
            return bool(is_open_to_it) and policy.covers(rules, command.text, place)
        if command.held or not command.judgement or len(command.text) > LONG_COMMAND:
            return False
        judgement = judged_by(policy.with_grants(rules), command, self._workspace)
        return judgement.verdict == "allow" and judgement.rule in rules

    async def _changes(self, command: Command) -> tuple[Change, ...]:
        event = command.held or command.preview
        return (await self._store.evidence(self._state.id, event.seq)).changes if event else ()


def _is_plain(command: Command) -> bool:
    return not (command.proposal.file or command.proposal.step) and len(command.text) <= LONG_COMMAND
