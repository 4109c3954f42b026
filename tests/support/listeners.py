"""Loopback servers of a test's own."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from cockpit.workspace.network import EgressProxy, HostRules, Permit
from cockpit.workspace.sandbox.proxy.routes import Upstream


class FixedGate:
    def __init__(self, hosts):
        self.rules, self.asked, self.refusals = HostRules(hosts), [], []
        self.allows_address = self.rules.allows

    async def request(self, n, host, port):
        self.asked.append(n)
        return Permit(len(self.asked), self.rules.allows(host, port))

    async def reachable(self):
        return self.rules

    def would_ask(self, n, host, port):
        return False

    def closed(self, *account):
        pass

    def refused(self, host, port, reason):
        self.refusals.append(port)


def proxy_for(*hosts):
    return EgressProxy(FixedGate(hosts), upstream=Upstream())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@asynccontextmanager
async def greeter(address="127.0.0.1"):
    """It speaks first, as a database does, then answers with the size of all that it was sent."""
    heard = []

    async def serve(reader, writer):
        with suppress(OSError):
            writer.write(b"hello\n")
            heard.append(data := await reader.readline())
            writer.write(b"%d\n" % len(data + await reader.read()))
        writer.close()

    async with await asyncio.start_server(serve, address, 0) as server:
        yield SimpleNamespace(port=server.sockets[0].getsockname()[1], heard=heard)


def greet(host, port):
    """A command that prints the greeter's first line, and fails without one."""
    return f"exec 3<>/dev/tcp/{host}/{port} && read -r line <&3 && echo $line"
