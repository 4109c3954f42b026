"""From a permitted host to an open connection: the address rules, then the user's own proxy or none."""

import asyncio
import base64
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib import request as urllib_request
from urllib.parse import unquote, urlsplit

from cockpit.protocol.errors import UsageError
from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK, authority, canonical, is_address, is_public

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]
Connector = Callable[[str, int], Awaitable[Streams]]

CONNECT_SECONDS = 10


class Refusal(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


@dataclass(frozen=True)
class Hop:
    host: str
    port: int
    authorization: str = field(default="", repr=False)

    @classmethod
    def at(cls, url: str) -> "Hop":
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme != "http" or not parts.hostname:
                raise ValueError
            login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            return cls(parts.hostname, parts.port or 80, basic(login) if parts.username else "")
        except ValueError:
            raise UsageError(
                "`--network ask` can go on only through a proxy of the form http://HOST:PORT. "
                "Check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY."
            ) from None


@dataclass(frozen=True)
class Upstream:
    """The user's own proxies. The default is none."""

    http: Hop | None = None
    https: Hop | None = None
    no_proxy: str = ""

    @classmethod
    def from_environment(cls) -> "Upstream":
        given = urllib_request.getproxies_environment()
        urls = (given.get(scheme) or given.get("all") for scheme in ("http", "https"))
        http, https = (Hop.at(url) if url else None for url in urls)
        return cls(http, https, given.get("no", ""))

    def hop(self, host: str, port: int, tunnel: bool) -> Hop | None:
        for entry in self.no_proxy.lower().replace(",", " ").split():
            name = entry.lstrip("*.")
            if entry == "*" or any(f".{it}".endswith(f".{name}") for it in (host, authority(host, port))):
                return None
        return self.https if tunnel else self.http


def basic(login: str) -> str:
    return f"Basic {base64.b64encode(os.fsencode(login)).decode()}"


async def resolve(host: str, port: int) -> list[str]:
    # These names are the loopback's by RFC 6761, but not every C library knows that.
    if f".{host}".endswith(".localhost"):
        return list(LOOPBACK)
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


@dataclass(frozen=True)
class Router:
    resolver: Resolver
    connector: Connector
    allows_address: Callable[[str, int], bool]

    async def open(self, host: str, port: int, hop: Hop | None) -> tuple[Streams, Hop | None]:
        """The name is resolved once, and without a hop it is one of those very addresses that is dialled."""
        try:
            found = [host] if is_address(host) else await self.resolver(host, port)
        except OSError:
            found = []
        addresses = list(dict.fromkeys(canonical(address.partition("%")[0]) for address in found))
        usable = [it for it in addresses if is_public(it) or self.allows_address(it, port)]
        if addresses and not usable:
            raise Refusal(
                403,
                f"{addresses[0]} is a loopback, private or link-local address. "
                f"It must be allowed as such: --allow-host {authority(addresses[0], port)}",
            )
        # Another proxy would resolve the name anew, so it is given only one whose addresses all passed.
        # Behind one, outside names often do not resolve here at all.
        if hop and usable == addresses and not any(ip_address(it).is_loopback for it in usable):
            return await self._dial([hop.host], hop.port, "the upstream proxy"), hop
        if not usable:
            raise Refusal(502, "the name does not resolve")
        return await self._dial(usable, port, "it"), None

    async def _dial(self, addresses: Sequence[str], port: int, whom: str) -> Streams:
        why = ""
        for address in addresses:
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await self.connector(address, port)
            except OSError as error:
                why = describe(error)
        raise Refusal(502, f"cannot connect to {whom}: {why}")


def describe(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    return (os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)).lower()
