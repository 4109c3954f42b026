"""The sandbox's network as the layers above see it: its proxy, its ports, and what a command missed."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Access, Trace
from cockpit.workspace.places import host_of, is_loopback, leaves_machine
from cockpit.workspace.sandbox.network.link import NetworkLink
from cockpit.workspace.sandbox.network.plain_tcp import listened_on
from cockpit.workspace.sandbox.network.publishing import PortUnavailable, PublishedPort
from cockpit.workspace.sandbox.network.tcp_table import machine_listeners, ports_at
from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK, PROXY_PORT, HostRules, authority, canonical
from cockpit.workspace.sandbox.proxy.server import EgressProxy, Permit
from cockpit.workspace.trace.accesses import LOOKUP, PROXIED

__all__ = [
    "PROXY_PORT",
    "Destination",
    "EgressProxy",
    "HostRules",
    "NetworkLink",
    "Permit",
    "PortUnavailable",
    "PublishedPort",
    "in_the_hosts_names",
    "out_of_reach",
    "with_served_ports",
]

_MOST_DESTINATIONS = 8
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

    def is_listened_for(self, reachable: HostRules) -> bool:
        """Whether a client that knows no proxy would find a listener there."""
        ports = listened_on(reachable, self.host)
        return self.port in ports if self.port else bool(ports)


async def with_served_ports(patterns: Sequence[str], published: set[int]) -> HostRules:
    """Where a whole loopback address is allowed, also each port that this machine serves there by name."""
    rules = HostRules(patterns)
    whole = [at for at in rules.addresses if ip_address(at).is_loopback and None in rules.ports(at)]
    if not whole:
        return rules
    listening = await asyncio.to_thread(machine_listeners)
    served = [authority(at, port) for at in whole for port in ports_at(listening, [at]) - published]
    return HostRules([*patterns, *served])


async def out_of_reach(
    link: NetworkLink, trace: Trace | None, command: str, output: str, published: set[int]
) -> list[Destination]:
    """Where a failed command tried to go, by its trace or failing that its output.

    On the loopback, only where this machine would have answered and the sandbox does not.
    """
    tried = tried_in_trace(trace, link.names) if trace else tried_in_text(command, output)
    unique = sorted(dict.fromkeys(tried), key=lambda wanted: not wanted.host)
    if not any(is_loopback(wanted.host) for wanted in unique):
        return unique[:_MOST_DESTINATIONS]
    listening = await asyncio.to_thread(machine_listeners)
    try:
        inside = set(await link.ports())
    except CockpitError:
        return []

    def is_missed(wanted: Destination) -> bool:
        addresses = (wanted.host,) if wanted.host.startswith(("127.", "::1")) else LOOPBACK
        served = ports_at(listening, addresses) - published - inside
        return not is_loopback(wanted.host) or wanted.port in served

    return list(filter(is_missed, unique))[:_MOST_DESTINATIONS]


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
