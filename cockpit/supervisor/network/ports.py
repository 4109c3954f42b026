"""The ports that a session publishes: from its settings at the start, and by the person's key later."""

import asyncio
from collections.abc import Iterable
from functools import partial

from cockpit.config.quantities import port_mapping
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.supervisor.journal import Journal
from cockpit.workspace.network import NetworkLink, PortUnavailable, PublishedPort


def check_ports(settings: Settings, inherited: Iterable[int | str] = ()) -> None:
    """A port `inherited` from a stored or an open session is moved if need be, and stops nothing."""
    mappings = dict.fromkeys(map(port_mapping, settings.publish))
    host_ports = [host_port for host_port, _ in mappings]
    for host_port, port in sorted(mappings.keys() - set(map(port_mapping, inherited))):
        if host_ports.count(host_port) > 1:
            raise UsageError(
                f"Port {host_port} of this machine is given for two ports of the sandbox. Drop one."
            )
        try:
            PublishedPort(host_port).release()
        except PortUnavailable as why:
            raise UsageError(
                f"Port {host_port} {why}. Choose another, as in --publish {_another(host_port)}:{port}."
            ) from None


def _another(host_port: int) -> int:
    other = PublishedPort.near(host_port)
    other.release()
    return other.host_port


class Ports:
    def __init__(self, journal: Journal, settings: Settings) -> None:
        self._journal = journal
        self._link: NetworkLink | None = None
        self._changing = asyncio.Lock()
        self._served: list[tuple[int, PublishedPort]] = []
        self._configured = list(dict.fromkeys(map(port_mapping, settings.publish)))

    async def start(self, link: NetworkLink) -> None:
        self._link = link
        if self._configured:
            await link.check()
        while self._configured:
            host_port, port = self._configured.pop(0)
            if link.is_the_machines and host_port == port:
                self._journal.notice(_answers_already(port), "info", "network")
            else:
                self._serve(link, port, self._reserve(host_port, port))

    async def publish(self, port: int) -> None:
        async with self._changing:
            if self._link is None:
                raise CockpitError("The sandbox has not started.")
            if self._link.is_the_machines:
                raise CockpitError(_answers_already(port))
            if not 0 < port < 65536 or any(port == other for other, _ in self._served):
                raise CockpitError(f"Port {port} is published already, or is no port.")
            await self._link.check()
            self._serve(self._link, port, self._reserve(port, port))

    async def withdraw(self, port: int) -> None:
        async with self._changing:
            if not (withdrawn := [published for other, published in self._served if other == port]):
                raise CockpitError(f"Port {port} is not published.")
            for published in withdrawn:
                await published.close()
                self._served.remove((port, published))
                self._journal.emit(ev.PortWithdrawn(port, published.host_port))
            self._journal.emit(ev.NoteQueued(f"The person can no longer reach port {port} of the sandbox."))

    async def close(self) -> None:
        for _, published in self._served:
            await published.close()

    def _reserve(self, host_port: int, port: int) -> PublishedPort:
        try:
            return PublishedPort(host_port)
        except PortUnavailable as why:
            other = PublishedPort.near(host_port)
            text = f"Port {host_port} {why}, so the sandbox's {port} is at localhost:{other.host_port}."
            self._journal.notice(text, "warning", "network")
            return other

    def _serve(self, link: NetworkLink, port: int, published: PublishedPort) -> None:
        published.serve(partial(link.connect, port))
        self._served.append((port, published))
        self._journal.emit(ev.PortPublished(port, published.host_port))
        note = (
            f"The person can reach a server on port {port} of the sandbox at localhost:{published.host_port}."
        )
        self._journal.emit(ev.NoteQueued(note))


def _answers_already(port: int) -> str:
    return (
        f"Commands share this machine's network, so their port {port} answers here without being published."
    )
