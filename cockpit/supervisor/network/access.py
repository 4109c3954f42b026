"""A session's network as a whole: off until it is allowed, and what each command could not reach."""

import asyncio

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Need, Trace
from cockpit.state.describe import describe_need
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.network.gate import NetworkGate
from cockpit.supervisor.permissions import Permissions
from cockpit.supervisor.tasks import Tasks
from cockpit.workspace.network import (
    Destination,
    EgressProxy,
    HostRules,
    NetworkLink,
    in_the_hosts_names,
    out_of_reach,
)
from cockpit.workspace.sandbox import Outcome, RunRequest

NETWORK = {
    "off": "There is no network.",
    "ask": "HTTP, HTTPS and plain TCP reach the hosts that the person allows. The proxy variables are set.",
    "on": "The network is open.",
}
"""As the agent is told."""


class NetworkAccess:
    def __init__(self, journal: Journal, permissions: Permissions, tasks: Tasks, *, attended: bool) -> None:
        self.gate = NetworkGate(journal, permissions, attended=attended)
        self._journal = journal
        self._permissions = permissions
        self._tasks = tasks
        self._attended = attended
        self._proxy: EgressProxy | None = None
        self._link: NetworkLink | None = None
        self._turning_on = asyncio.Lock()
        self._missed: list[Destination] = []
        """By the latest command that needed the network."""
        self._remarks: dict[int, str] = {}

    def proxy(self) -> EgressProxy:
        """Made only when it is wanted, since a proxy of the user's own may be one that it cannot use."""
        self._proxy = self._proxy or EgressProxy(self.gate)
        return self._proxy

    def attach(self, link: NetworkLink) -> None:
        """Before the new sandbox is recorded, so the state still has the one of before a resume."""
        before = self._journal.state.sandbox
        if before and before.network == "ask" and link.mode == "off" and not link.is_the_machines:
            self._journal.emit(ev.NoteQueued("The network is off again."))
        if self._link is None:
            self._journal.subscribe(self._heard)
        self._link = link

    async def close(self) -> None:
        if self._proxy:
            await self._proxy.close()

    def credential(self, n: int) -> str | None:
        return self._proxy.credential(n) if self._proxy else None

    def remarks(self, n: int) -> list[str]:
        return [*self.gate.refusals(n), *filter(None, [self._remarks.pop(n, "")])]

    async def turn_on(self, need: Need) -> None:
        async with self._turning_on:
            if self._link is None or self._link.mode != "off":
                raise CockpitError("The network is on already.")
            self.gate.expect(str(wanted) for wanted in self._missed if wanted.host)
            await self._link.turn_on(self.proxy())
            self._journal.emit(ev.NeedAllowed(need))
            self._journal.emit(ev.NoteQueued(f"The person turned the network on. {NETWORK['ask']}"))

    async def review(
        self, request: RunRequest, outcome: Outcome, trace: Trace | None, output: str
    ) -> Trace | None:
        """After each command. Returns its trace as it is to be recorded."""
        link, n = self._link, request.n
        if link is None or link.mode == "on" or link.is_the_machines:
            return trace
        if link.mode == "ask":
            await self.proxy().settle()
        failed = outcome.end == "timed_out" or (outcome.end == "finished" and outcome.exit_code != 0)
        published = {port.host_port for port in self._journal.state.published}
        missed = await out_of_reach(link, trace, request.command, output, published) if failed else []
        if link.mode == "off":
            self._raise_need(n, missed)
        elif not request.read_only:
            await self._offer_another_try(n, missed)
        return self.explained(n, trace)

    def explained(self, n: int, trace: Trace | None) -> Trace | None:
        """So that a plain client's way to an allowed host is no finding."""
        if trace is None or self._link is None or self._link.mode != "ask":
            return trace
        return in_the_hosts_names(trace, self._link.names, self.gate.allowed_to(n))

    def _heard(self, event: ev.Event) -> None:
        if isinstance(event, ev.GrantAdded | ev.GrantRevoked) and event.grant.kind == "host" and self._link:
            self._tasks.spawn(self._link.update())

    def _raise_need(self, n: int, missed: list[Destination]) -> None:
        if not missed:
            return
        self._missed = missed
        need = Need("network", str(missed[0]))
        self._journal.emit(ev.NeedRaised(n, need))
        self._remarks[n] = f"It needs {describe_need(need)}, which is off. Only the person can allow that."

    async def _offer_another_try(self, n: int, missed: list[Destination]) -> None:
        """Nothing listened where a plain client went, so there was no connection to decide on."""
        reachable, allowed = await self.gate.reachable(), HostRules(self._permissions.hosts)
        self.gate.stop_expecting(n)
        worth_it = [
            wanted
            for wanted in missed
            if wanted.host and (self._attended or (wanted.port and allowed.allows(wanted.host, wanted.port)))
            if not wanted.is_listened_for(reachable)
        ]
        if worth_it:
            self.gate.expect(map(str, worth_it))
            self._remarks[n] = (
                f"It went past the proxy to {worth_it[0]}, which was closed. Run it again as your next "
                "command: the connection will then be made, or put to the person."
            )
