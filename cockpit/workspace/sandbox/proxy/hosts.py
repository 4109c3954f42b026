"""Host names and addresses. Each has one spelling here, so what is shown is what is checked and dialled."""

import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote

from cockpit.protocol.errors import UsageError

LOOPBACK = ("127.0.0.1", "::1")
PROXY_PORT = 31280
_NAME = re.compile(r"(?!.{254})[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_NUMBER = re.compile(r"(\d+|0x[0-9a-f]*)")
_AUTHORITY = re.compile(r"(?:\[(?P<v6>[^\]]*:[^\]]*)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAT64 = ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")


def canonical(host: str) -> str:
    """Raises ValueError. `0x7f.1`, `2130706433` and `::ffff:7f00:1` are all 127.0.0.1."""
    if ":" in host:
        address = IPv6Address(host)
        if address.scope_id:
            raise ValueError(host)
        return str(address.ipv4_mapped or address)
    name = host.encode("idna").decode().lower().removesuffix(".")
    if not _NAME.fullmatch(name):
        raise ValueError(host)
    if not _NUMBER.fullmatch(name.rpartition(".")[2]):
        return name
    try:
        return str(IPv4Address(socket.inet_aton(name)))
    except OSError:
        raise ValueError(host) from None


def split_authority(text: str) -> tuple[str, int | None]:
    """Raises ValueError. An IPv6 address needs brackets only before a port."""
    found = _AUTHORITY.fullmatch(text)
    if not found:
        return canonical(text), None
    port = int(found["port"]) if found["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError(text)
    return canonical(found["v6"] or found["host"]), port


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        # These forms carry an IPv4 address, and lead to it.
        if inner := IPv4Address(address.packed[12:]) if address in _NAT64 else address.sixtofour:
            return is_public(str(inner))
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS


class HostRules:
    """`HOST` allows every port, and `*.example.org` every name under example.org but not that name itself.

    `localhost` says as plainly as an address where it leads, so it allows its two addresses too.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        rules = [_rule(pattern) for pattern in patterns]
        self._rules = rules + [(at, port) for host, port in rules if host == "localhost" for at in LOOPBACK]

    @property
    def addresses(self) -> set[str]:
        return {host for host, _ in self._rules if is_address(host)}

    def ports(self, host: str) -> set[int | None]:
        """Those allowed on this host. None stands for all."""
        try:
            host = canonical(host)
        except ValueError:
            return set()
        return {
            port for name, port in self._rules if (host.endswith(name) if name[0] == "." else host == name)
        }

    def allows(self, host: str, port: int) -> bool:
        return not self.ports(host).isdisjoint((None, port))


def _rule(pattern: str) -> tuple[str, int | None]:
    wildcard = pattern.strip().startswith("*.")
    try:
        host, port = split_authority(pattern.strip().removeprefix("*."))
        if wildcard and is_address(host):
            raise ValueError(pattern)
    except ValueError:
        raise UsageError(
            f"{pattern!r} is not a host to allow. Write HOST or HOST:PORT, with no scheme or path, "
            "such as example.org, *.example.org:443 or [::1]:8080."
        ) from None
    return f".{host}" if wildcard else host, port


def proxy_variables(credential: str | None, allowed_hosts: Iterable[str]) -> dict[str, str]:
    """Those that lead a command to the proxy."""
    login = f"{quote(credential, safe=':')}@" if credential else ""
    url = f"http://{login}127.0.0.1:{PROXY_PORT}"
    allowed = {_without_port(host.lower()) for host in allowed_hosts}
    inside = ",".join(name for name in ("localhost", *LOOPBACK) if name not in allowed)
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": inside}
    return variables | {name.upper(): value for name, value in variables.items()}


def _without_port(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 else host
