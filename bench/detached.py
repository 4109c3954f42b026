"""How soon an approval reaches its command, among many detached agents that each wait for one.

The time runs from sending the approval until the command reads the clock. Each agent has a service of its
own, as after `cockpit run --detach` in as many terminals.
"""

import asyncio
import itertools
import statistics
import tempfile
import time
from pathlib import Path

from bench.figure import Figure
from bench.screen import end, services
from cockpit.protocol.ops import ApproveCommand
from cockpit.service.machine import MachineClient
from cockpit.state.live import LiveSession
from tests.support.services import detach
from tests.support.sessions import previewed, until

AGENTS = 32
APPROVALS = 32


async def _median_delay(folders: dict[str, Path]) -> float:
    client, delays = MachineClient(), []
    sessions = [await LiveSession.attach(client, id) for id in folders]
    for session in sessions:
        await previewed(session, 1)
    for session in itertools.islice(itertools.cycle(sessions), APPROVALS):
        n, sent = session.state.waiting.n, time.time()
        await session.ask(ApproveCommand(n))
        await until(session, lambda state, n=n: state.command(n).ended)
        delays.append(float((folders[session.id] / "clock").read_text()) - sent)
        await previewed(session, n + 1)
        await asyncio.sleep(0.1)
    await asyncio.gather(*(session.detach() for session in sessions))
    await client.close()
    return statistics.median(delays)


def _among(agents: int) -> float:
    turns = ["echo $EPOCHREALTIME > clock"] * (APPROVALS + 1)
    with tempfile.TemporaryDirectory(prefix="cockpit-detached-") as top:
        folders = [Path(top, f"agent-{number}") for number in range(agents)]
        try:
            return asyncio.run(_median_delay({detach(folder, *turns): folder for folder in folders}))
        finally:
            end(services())


def measure() -> list[Figure]:
    alone, crowded = _among(1), _among(AGENTS)
    readings = f"{crowded * 1000:.0f} ms against {alone * 1000:.0f} ms"
    return [Figure(f"An approval among {AGENTS} agents, against one", crowded / alone, "×", 3, readings)]
