"""How long a verdict takes. COCKPIT_BENCH_COMMANDS may name JSON Lines with a `command` field."""

import json
import os
import statistics
import time
from pathlib import Path

from bench.figure import Figure
from cockpit.policy import Place, Policy

CASES = Path(__file__).parent.parent / "tests" / "policy" / "cases.jsonl"


def measure() -> list[Figure]:
    path = Path(os.environ.get("COCKPIT_BENCH_COMMANDS", CASES))
    commands = [json.loads(line)["command"] for line in path.read_text().split("\n") if line]
    policy, place = Policy(), Place(("/workspace", "/testbed"), "/workspace", "/home/agent")
    seconds, stopped = [], 0
    for command in commands:
        start = time.perf_counter()
        stopped += policy.judge(command, place).verdict != "allow"
        seconds.append(time.perf_counter() - start)
    detail = f"{len(commands)} commands from {path.name}"
    # The labelled cases are mostly writes by design, so only real commands have a target.
    target = None if path == CASES else 50.0
    start = time.perf_counter()
    policy.judge("ls; " * 250_000, place)
    intricate = time.perf_counter() - start
    return [
        Figure("policy: median verdict", statistics.median(seconds) * 1000, "ms", 1.0, detail),
        Figure(
            "policy: commands that do not run unasked", 100 * stopped / len(commands), "%", target, detail
        ),
        Figure("policy: verdict on 1 MB of tiny commands", intricate, "s", 1.0, "250,000 simple commands"),
    ]
