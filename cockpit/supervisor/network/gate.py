"""Answers the proxy: which connections go through, who said so, and what the model is told."""

import asyncio
from collections.abc import Iterable

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import DecidedBy, Finding, Grant, Scope
from cockpit.state import Connection
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.permissions import Permissions
from cockpit.workspace.network import HostRules, Permit, with_served_ports


class NetworkGate:
    def __init__(self, journal: Journal, permissions: Permissions, *, attended: bool) -> None:
        self._journal = journal
        self._state = journal.state
        self._permissions = permissions
        self._attended = attended
        # One install opens many connections, so an answer holds for the rest of its command.
        self._answers: dict[tuple[int | None, str], bool] = {}
        self._refusals: dict[int, dict[str, str]] = {}
        self._expected: dict[str, int] = {}
        """Where a plain client is likely to go, each with the number of commands proposed by then."""
        self._in_use: set[str] = set()
        """Those of them to which a connection was then allowed."""

    def expect(self, destinations: Iterable[str]) -> None:
        """Has the sandbox listen for these, which allows nothing: a connection to one is decided as any."""
        self._expected |= dict.fromkeys(destinations, len(self._state.commands))

    def stop_expecting(self, n: int) -> None:
        """After command `n`. A listener keeps the sandbox's servers from its port, so it must not stay."""
        self._expected = {address: since for address, since in self._expected.items() if since >= n}

    async def reachable(self) -> HostRules:
        ours = {number for port in self._state.published for number in (port.port, port.host_port)}
        return await with_served_ports([*self._permissions.hosts, *self._expected, *self._in_use], ours)

    def allowed_to(self, n: int) -> HostRules:
        once = [address for (asker, address), allowed in self._answers.items() if allowed and asker == n]
        return HostRules([*self._permissions.hosts, *once])

    def would_ask(self, n: int, host: str, port: int) -> bool:
        return self._standing_answer(Connection(ev.ConnectionRequested(0, n, host, port))) is None

    def refusals(self, n: int) -> list[str]:
        return list(self._refusals.pop(n, {}).values())

    def decide(self, id: int, allow: bool, scope: Scope, who: str) -> None:
        if id not in self._state.waiting_connections:
            raise CockpitError("That connection is no longer waiting.")
        connection = self._state.connections[id]
        if allow and scope != "once":
            self._permissions.grant(Grant("host", connection.address, scope))
        self._answers[connection.request.n, connection.address] = allow
        self._record(id, allow, "user", scope=scope, who=who)
        for other in self._state.waiting_connections:
            if answer := self._standing_answer(self._state.connections[other]):
                self._record(other, *answer)

    async def request(self, n: int, host: str, port: int) -> Permit:
        request = ev.ConnectionRequested(len(self._state.connections) + 1, n, host, port)
        id, answer = request.id, self._standing_answer(Connection(request))
        self._journal.emit(ev.ConnectionRequested(id, n, host, port, asks=answer is None))
        if answer:
            self._record(id, *answer)
        try:
            await self._journal.until(lambda: self._state.connections[id].decision)
            await self._journal.writer.flush(durable=True)
        except (asyncio.CancelledError, CockpitError) as error:
            self._give_up(id, str(error) or "the command stopped waiting")
            if isinstance(error, CockpitError):
                return Permit(id, False, str(error))
            raise
        decision = self._state.connections[id].decision
        assert decision is not None
        return Permit(id, decision.allowed, decision.reason or "the person decided so")

    def allows_address(self, address: str, port: int) -> bool:
        once = [
            allowed for (n, allowed), yes in self._answers.items() if yes and n in self._state.open_commands
        ]
        return HostRules([*self._permissions.hosts, *once]).allows(address, port)

    def closed(self, id: int, sent: int, received: int, error: str) -> None:
        self._journal.emit(ev.ConnectionClosed(id, sent, received, error))
        connection = self._state.connections[id]
        # A plain client sees only that its connection closes.
        if error and not sent + received and (n := connection.request.n) in self._state.open_commands:
            words = f"A connection to {connection.address} failed: {error.rstrip('.')}."
            self._refusals.setdefault(n, {})[connection.address] = words

    def refused(self, host: str, port: int, reason: str) -> None:
        id = len(self._state.connections) + 1
        self._journal.emit(ev.ConnectionRequested(id, None, host, port))
        self._record(id, False, "policy", reason)

    def _standing_answer(self, connection: Connection) -> tuple[bool, DecidedBy, str] | None:
        request = connection.request
        if HostRules(self._permissions.hosts).allows(request.host, request.port):
            return True, "policy", "an allowed host"
        if (earlier := self._answers.get((request.n, connection.address))) is not None:
            return earlier, "user", "as already decided for this command"
        if not self._attended:
            return False, "headless", "it is not an allowed host, and nobody is here to ask"
        return None

    def _give_up(self, id: int, why: str) -> None:
        decision = self._state.connections[id].decision
        if decision is None:
            self._record(id, False, "policy", why)
        elif decision.allowed:
            self.closed(id, 0, 0, why)

    def _record(
        self, id: int, allow: bool, by: DecidedBy, reason: str = "", *, scope: Scope = "once", who: str = ""
    ) -> None:
        self._journal.emit(ev.ConnectionDecided(id, allow, by, scope, reason, who))
        connection = self._state.connections[id]
        n = connection.request.n
        if allow and connection.address in self._expected:
            self._in_use.add(connection.address)
        if allow or n is None:
            return
        self._in_use.discard(connection.address)
        finding = Finding("network", f"tried {connection.address}, which was refused")
        if finding in self._state.command(n).findings:
            return
        self._journal.emit(ev.FindingRaised(n, finding))
        words = f"A connection to {connection.address} was refused: {reason or 'the person denied it'}."
        if self._state.command(n).ended:
            self._journal.emit(ev.NoteQueued(f"{words} It came from a background process."))
        else:
            self._refusals.setdefault(n, {})[connection.address] = words
