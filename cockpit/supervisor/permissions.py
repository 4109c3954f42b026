"""The configured rules together with what the person has granted."""

from cockpit.config.grants import load_grants, remove_grant, save_grant
from cockpit.config.settings import Settings
from cockpit.policy import Policy
from cockpit.protocol import events as ev
from cockpit.protocol.values import Grant
from cockpit.supervisor.journal import Journal


class Permissions:
    def __init__(self, journal: Journal, settings: Settings, policy: Policy) -> None:
        self._journal = journal
        self._settings = settings
        self._configured = policy
        self._policy = policy
        self._policy_grants: tuple[Grant, ...] = ()

    @property
    def policy(self) -> Policy:
        grants = self._journal.state.grants
        if grants != self._policy_grants:
            self._policy = self._configured.with_grants([g.pattern for g in grants if g.kind == "command"])
            self._policy_grants = grants
        return self._policy

    @property
    def hosts(self) -> tuple[str, ...]:
        granted = (grant.pattern for grant in self._journal.state.grants if grant.kind == "host")
        return (*self._settings.allow_host, *granted)

    def load(self) -> None:
        """The file is the truth about lasting grants: one may have been revoked since the session ran."""
        saved, known = load_grants(self._settings.workspace), self._journal.state.grants
        for grant in known:
            if grant.scope == "always" and grant not in saved:
                self._journal.emit(ev.GrantRevoked(grant))
        for grant in saved:
            if grant not in known:
                self._journal.emit(ev.GrantAdded(grant))

    def grant(self, grant: Grant) -> None:
        if grant.scope == "always":
            save_grant(self._settings.workspace, grant)
        self._journal.emit(ev.GrantAdded(grant))

    def revoke(self, grant: Grant) -> None:
        if grant.scope == "always":
            remove_grant(self._settings.workspace, grant)
        self._journal.emit(ev.GrantRevoked(grant))
