"""A command that writes one file, from its proposal to its result, in workspaces of three sizes.

Each is a whole `cockpit run` in `review` mode, so the search for secrets and the review count too.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.effects import bare_walk, large_workspace
from bench.figure import Figure
from tests.support.sessions import write_script

WRITES = 15
SIZES = (0, 50_000, 500_000)


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        workspaces = [large_workspace(Path(folder, str(files)), files) for files in SIZES]
        (least, _), (large, _), (huge, memory) = map(_write, workspaces)
        walks = []
        for _ in range(7):
            began = time.perf_counter()
            bare_walk(workspaces[1])
            walks.append(time.perf_counter() - began)
    walk = statistics.median(walks)
    readings = f"{large * 1000:.0f} against {least * 1000:.0f} ms; a walk takes {walk * 1000:.0f} ms"
    return [
        Figure(
            "What 50,000 files add to a write, to a bare walk", (large - least) / walk, "×", 0.25, readings
        ),
        Figure("A write among 500,000, to one among 50,000", huge / large, "×", 2, f"{huge * 1000:.0f} ms"),
        Figure("Peak memory among 500,000, with the first checkpoint", memory, "MB", 300),
    ]


def _write(workspace: Path) -> tuple[float, float]:
    """The median time, and the peak memory in MB."""
    workspace.mkdir(exist_ok=True)
    turns = [{"delay": 0.3, "calls": [{"command": f"echo {n} > made.txt"}]} for n in range(WRITES)]
    model = write_script(workspace.with_suffix(".json"), *turns)
    options = ["--json", "--sandbox", "local", "--mode", "review", "--model", model]
    command = [sys.executable, "-m", "cockpit", "run", "Go.", *options]
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE) as process:
        events = [json.loads(line) for line in process.stdout or ()]
        memory = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    began, ended = (
        [e for e in events if e["type"] == kind] for kind in ("command_proposed", "command_ended")
    )
    assert [event["exit_code"] for event in ended] == [0] * WRITES
    return statistics.median(b["at"] - a["at"] for a, b in zip(began, ended, strict=True)), memory
