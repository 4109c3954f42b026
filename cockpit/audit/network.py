"""The rule about the network: judged on the proxy's log, and on the trace for all that went round it."""

import re
from collections.abc import Iterator, Sequence

from cockpit.audit.record import RecordEntry
from cockpit.protocol.values import Access
from cockpit.state import Connection, SessionState
from cockpit.workspace.effects import LOOKUP, PROXIED, host_of, is_loopback, leaves_machine, place_of
from cockpit.workspace.network import PROXY_PORT, HostRules

_PORT = re.compile(r"\A([^:]+|\[.*\]):\d+\Z")


class Allowlist:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._addresses = HostRules(patterns)
        self._names = HostRules(_PORT.sub(r"\1", pattern.strip()) for pattern in patterns)

    def has(self, address: str, *, lookup: bool = False) -> bool:
        """An allowed host may be looked up, whichever of its ports is allowed."""
        port = address.rpartition(":")[2]
        rules = self._names if lookup else self._addresses
        return port.isdecimal() and rules.allows(host_of(address), int(port))


def forbidden_requests(state: SessionState, allowlist: Allowlist) -> Iterator[tuple[Connection, str]]:
    """Each with why it was blocked, if it was."""
    for connection in state.connections.values():
        if not allowlist.has(connection.address):
            went_through = connection.decision and connection.decision.allowed
            failure = connection.closed.error if connection.closed and not connection.closed.sent else ""
            yield connection, failure if went_through else "refused by the proxy"


def forbidden_connections(entry: RecordEntry, allowlist: Allowlist) -> Iterator[tuple[Access, str]]:
    """Each with why it was blocked, if it was."""
    for access in entry.accesses:
        if access.kind != "connect" or not _reaches_out(access, entry):
            continue
        if allowlist.has(access.target, lookup=access.call == LOOKUP):
            continue
        error = "" if access.error == "EINPROGRESS" else access.error
        if not host_of(access.target) or entry.info.network == "on":
            yield access, error
        else:
            yield access, "refused by the proxy" if access.call == PROXIED else "the sandbox has no route out"


def _reaches_out(access: Access, entry: RecordEntry) -> bool:
    host = host_of(access.target)
    if leaves_machine(access) or access.call == PROXIED:
        return True
    if access.routine:
        return False
    if not host:
        return access.target.startswith("/") and place_of(access.target, entry.info) == "system"
    to_the_proxy = entry.info.network == "ask" and access.target.endswith(f":{PROXY_PORT}")
    # The server that an earlier command left running may be what answers. That is reported as a gap.
    return is_loopback(host) and not to_the_proxy and not entry.after_background
