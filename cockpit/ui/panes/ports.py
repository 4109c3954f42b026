"""The ports that the Sandbox pane lists: those that commands listen on, and those that are published."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from cockpit.state import SessionState, wording
from cockpit.ui.text import ACCENT, MUTED, literal


class Port(NamedTuple):
    number: int
    listening: bool
    host_ports: tuple[int, ...]
    shared: bool
    """Commands are in this machine's network, so it answers there by itself."""

    @property
    def addresses(self) -> str:
        own = (self.number,) if self.shared else ()
        return ", ".join(f"localhost:{port}" for port in (*own, *self.host_ports))


def ports_of(state: SessionState) -> list[Port]:
    if state.closed or not (info := state.sandbox):
        return []
    listening = state.samples[-1].ports if state.samples else ()
    shared = info.network == "on" and info.kind != "docker"
    return [
        Port(
            number,
            number in listening,
            tuple(p.host_port for p in state.published if p.port == number),
            shared,
        )
        for number in sorted({*listening, *(published.port for published in state.published)})
    ]


def in_words(port: Port) -> Content:
    where = literal(f"→ {port.addresses}", ACCENT) if port.addresses else literal("not published", MUTED)
    idle = literal("" if port.listening else ", nothing listens", MUTED)
    return literal(f":{port.number} ") + where + idle


def summary(ports: Sequence[Port]) -> str:
    if len(ports) != 1:
        return wording.count(len(ports), "port") if ports else ""
    return ports[0].addresses or f":{ports[0].number}"
