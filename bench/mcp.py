"""A small read over `cockpit mcp`, from the client's request to its answer, against the builtin agent's."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from bench.figure import Figure
from bench.round_trip import COMMANDS, MODEL_SECONDS, round_trip
from cockpit.protocol.errors import CockpitError
from tests.support.mcp_client import RawClient
from tests.support.model_server import KEYS


def measure() -> list[Figure]:
    os.environ.update(KEYS)
    baseline, _ = asyncio.run(round_trip("local"))
    seconds = _over_mcp()
    readings = f"{seconds * 1000:.0f} against {baseline * 1000:.0f} ms"
    return [Figure("A call over MCP, against the builtin agent's", seconds / baseline, "×", 1.25, readings)]


def _over_mcp() -> float:
    times = []
    with tempfile.TemporaryDirectory() as workspace:
        Path(workspace, "notes.txt").write_text("hello\n")
        with RawClient(workspace, "--sandbox", "local", "--headless") as client:
            client.initialize()
            for _ in range(COMMANDS):
                time.sleep(MODEL_SECONDS)
                began = time.perf_counter()
                _, text = client.run("cat notes.txt")
                times.append(time.perf_counter() - began)
                if text != "Exit code 0\nhello\n":
                    raise CockpitError(f"The read failed: {text}")
            client.communicate()
    return statistics.median(times)
