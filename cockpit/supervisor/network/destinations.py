"""What a command's trace, or failing that its output, says about the hosts that it wanted. Pure."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.protocol.values import Access, Trace
from cockpit.workspace.effects import LOOKUP, PROXIED, host_of, is_loopback, leaves_machine
from cockpit.workspace.sandbox.proxy import HostRules
from cockpit.workspace.sandbox.proxy.hosts import authority, canonical

# A connection that does not block is refused later, in a call that is not traced.
_MAYBE_REFUSED = ("ECONNREFUSED", "EINPROGRESS")
_NO_SUCH_HOST = re.compile(
    r"(?:(?:Could not|Couldn't|unable to) resolve host(?:name| address)?:?|could not translate host name"
    r"|getaddrinfo (?:EAI_AGAIN|ENOTFOUND)|dial tcp: lookup|UnknownHostException:"
    r"|Temporary failure resolving) \W?([\w.-]+)"
)
_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Name or service not known|failed to lookup address information"
    r"|Network is unreachable|ENETUNREACH|EAI_AGAIN",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"Connection refused|ECONNREFUSED|Failed to connect to", re.IGNORECASE)
_LOOPBACK_PORT = re.compile(r"(localhost|127\.0\.0\.1|::1)\W{1,4}(?:port\W)?([0-9]{1,5})\b")


class Destination(NamedTuple):
    host: str
    """Empty if it is not known."""
    port: int | None = None

    def __str__(self) -> str:
        return authority(self.host, self.port) if self.port else self.host


def in_the_hosts_names(trace: Trace, names: Mapping[str, str], allowed: HostRules) -> Trace:
    """Puts each name in place of the address that stood in for it. What was `allowed` becomes routine."""

    def explained(access: Access) -> Access:
        if access.kind != "connect" or access.call == PROXIED or not (wanted := _destination(access)):
            return access
        if name := names.get(wanted.host):
            wanted = wanted._replace(host=name)
            access = replace(access, target=str(wanted))
        is_allowed = allowed.allows(wanted.host, wanted.port) if wanted.port else allowed.ports(wanted.host)
        return replace(access, routine=True) if is_allowed else access

    return replace(trace, accesses=tuple(map(explained, trace.accesses)))


def tried_in_trace(trace: Trace, names: Mapping[str, str]) -> Iterator[Destination]:
    """Other than through the proxy. One on the loopback may have been reached, or meant the sandbox's."""
    for access in in_the_hosts_names(trace, names, HostRules(())).accesses:
        if access.kind != "connect" or access.call == PROXIED or not (wanted := _destination(access)):
            continue
        if leaves_machine(access):
            yield Destination("") if wanted.port == 53 else wanted
        elif wanted.port and access.error in _MAYBE_REFUSED and not access.routine:
            yield wanted


def tried_in_text(command: str, output: str) -> Iterator[Destination]:
    for name in _NO_SUCH_HOST.findall(output):
        with suppress(ValueError):
            yield Destination("" if is_loopback(name) else canonical(name))
    if _NO_NETWORK.search(output):
        yield Destination("")
    if _REFUSED.search(output):
        for host, port in _LOOPBACK_PORT.findall(f"{output}\n{command}"):
            yield Destination(host, int(port))


def _destination(access: Access) -> Destination | None:
    try:
        host, port = canonical(host_of(access.target)), int(access.target.rpartition(":")[2])
    except ValueError:
        return None
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return Destination(host) if access.call == LOOKUP else Destination(host, port) if port else None
