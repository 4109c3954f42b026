"""From the model's reply to Cockpit's next request, for a small read, against one `docker exec` by CLI.

Both ends are timed in the model's server, so the SDK, the policy, the log and the trace all count.
"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.figure import Figure
from cockpit.config.launch import Launch
from cockpit.config.settings import Settings
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import SandboxInfo, SandboxKind
from cockpit.service.hub import Hub
from tests.support.model_server import KEYS, ModelServer, Turn, run

COMMANDS = 25
MODEL_SECONDS = 0.3


def measure() -> list[Figure]:
    os.environ.update(KEYS)
    local, _ = asyncio.run(round_trip("local"))
    docker, info = asyncio.run(round_trip("docker"))
    baseline = _docker_exec(info.image)
    return [
        Figure(
            f"Reply to next request, {kind}",
            seconds / baseline,
            "×",
            0.5,
            f"{seconds * 1000:.0f} ms against {baseline * 1000:.0f} ms for docker exec",
        )
        for kind, seconds in (("local", local), ("docker", docker))
    ]


async def round_trip(kind: SandboxKind) -> tuple[float, SandboxInfo]:
    asked: list[float] = []
    answered: list[float] = []

    def step(_: object) -> Turn:
        asked.append(time.perf_counter())
        time.sleep(MODEL_SECONDS)
        answered.append(time.perf_counter())
        return Turn(calls=[run("cat notes.txt")]) if len(asked) <= COMMANDS else Turn("Done.")

    with tempfile.TemporaryDirectory() as workspace, ModelServer(then=step) as server:
        Path(workspace, "notes.txt").write_text("hello\n")
        settings = Settings(
            model="anthropic:bench",
            base_url=server.url("anthropic"),
            workspace=workspace,
            sandbox=kind,
            max_turns=COMMANDS + 1,
        )
        hub = await Hub.open()
        try:
            session = await hub.start(Launch(settings, "Go.", attended=False))
            await session.settled()
        finally:
            await hub.close()
    state = session.state
    traced = [c for c in state.commands if c.effects and c.effects.trace == "complete"]
    if len(traced) != COMMANDS or not state.sandbox:
        raise CockpitError(f"The {kind} sandbox did not trace every command. {state.status_detail}")
    return statistics.median(a - b for a, b in zip(asked[1:], answered, strict=False)), state.sandbox


def _docker_exec(image: str) -> float:
    start = ["docker", "run", "--rm", "--detach", "--network", "none", image, "sleep", "120"]
    container = subprocess.run(start, check=True, capture_output=True, text=True).stdout.strip()
    try:
        times = []
        for _ in range(COMMANDS):
            began = time.perf_counter()
            subprocess.run(
                ["docker", "exec", container, "cat", "/etc/passwd"], check=True, capture_output=True
            )
            times.append(time.perf_counter() - began)
            time.sleep(MODEL_SECONDS)
        return statistics.median(times)
    finally:
        subprocess.run(["docker", "kill", container], check=False, capture_output=True)
