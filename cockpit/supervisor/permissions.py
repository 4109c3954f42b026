"""The configured rules together with what the person has granted."""

from collections.abc import Sequence
from typing import Literal

from cockpit.config.copies import original_of
from cockpit.config.grants import load_grants, remove_grant, save_grant
from cockpit.config.settings import Settings
from cockpit.policy import Place, Policy, change_rules
from cockpit.protocol import events as ev
from cockpit.protocol.values import Change, Grant, RuleKind
from cockpit.state import Command
from cockpit.supervisor.journal import Journal


class Permissions:
    def __init__(self, journal: Journal, settings: Settings, policy: Policy) -> None:
        self._journal = journal
        self._settings = settings
        self._folder = original_of(settings.workspace) or settings.workspace
        """Lasting grants belong to the project, and so hold in its copies."""
        self.configured = policy
        self._policy = policy
        self._policy_grants: tuple[Grant, ...] = ()

    @property
    def policy(self) -> Policy:
        grants = self._journal.state.grants
        if grants != self._policy_grants:
            self._policy = self.configured.with_grants(self.granted("command"))
            self._policy_grants = grants
        return self._policy

    def granted(self, kind: RuleKind | Literal["host"]) -> list[str]:
        return [grant.pattern for grant in self._journal.state.grants if grant.kind == kind]

    def spares(self, command: Command, changes: Sequence[Change], place: Place) -> bool:
        """Whether the person has said that such changes need not wait."""
        if change_rules.covers(self.granted("changes_in"), changes):
            return True
        rules = () if command.proposal.file else self.granted("changes_by")
        return bool(rules) and self.configured.covers(rules, command.text, place)

    @property
    def hosts(self) -> tuple[str, ...]:
        return (*self._settings.allow_host, *self.granted("host"))

    def load(self) -> None:
        """The file is the truth about lasting grants: one may have been revoked since the session ran."""
        saved, known = load_grants(self._folder), self._journal.state.grants
        for grant in known:
            if grant.scope == "always" and grant not in saved:
                self._journal.emit(ev.GrantRevoked(grant))
        for grant in saved:
            if grant not in known:
                self._journal.emit(ev.GrantAdded(grant))

    def grant(self, grant: Grant) -> None:
        if grant.scope == "always":
            save_grant(self._folder, grant)
        self._journal.emit(ev.GrantAdded(grant))

    def revoke(self, grant: Grant) -> None:
        if grant.scope == "always":
            remove_grant(self._folder, grant)
        self._journal.emit(ev.GrantRevoked(grant))


def may_be_granted(command: Command) -> bool:
    """No rule about changes lets a finding through, nor a preview that may not show everything."""
    if command.held:
        return all(harm.kind != "finding" for harm in command.held.harms)
    preview, judgement = command.preview, command.judgement
    always_asks = not judgement or judgement.insists or judgement.irreversible or command.proposal.step
    return bool(preview and not (always_asks or preview.incomplete or preview.findings))
