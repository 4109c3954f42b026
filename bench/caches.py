"""A whole session of one command, for a user whose package caches are large, against one whose are tiny."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

from bench.figure import Figure
from cockpit.protocol.errors import CockpitError
from cockpit.workspace.sandbox.tools import find_tools
from tests.support.sessions import open_hub, scripted_launch

CACHES = (".cache/pip", ".cache/uv", ".npm", ".local/share/pnpm/store", ".cargo/registry")
FOLDERS, FILES = 200, 200
RUNS = 7


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        tiny, large = Path(scratch, "tiny"), Path(scratch, "large")
        _fill(tiny, 1, 1)
        _fill(large, FOLDERS, FILES)
        figures = [_start(kind, tiny, large) for kind in ("local", "docker")]
        search = statistics.median(_search(tiny / "workspace") for _ in range(RUNS))
    return [*figures, Figure("Finding this machine's own tools", search * 1000, "ms", None)]


def _fill(home: Path, folders: int, files: int) -> None:
    for folder in (home / cache / str(number) for cache in CACHES for number in range(folders)):
        folder.mkdir(parents=True)
        for number in range(files):
            (folder / str(number)).touch()


def _start(kind: str, tiny: Path, large: Path) -> Figure:
    runs = [[asyncio.run(_session(kind, home)) for home in (tiny, large)] for _ in range(RUNS)]
    baseline, seconds = map(statistics.median, zip(*runs, strict=True))
    name = f"A session with {len(CACHES) * FOLDERS * FILES:,} cached files against {len(CACHES)}, {kind}"
    return Figure(name, seconds / baseline, "×", 1.25, f"{seconds:.2f} s against {baseline:.2f} s")


async def _session(kind: str, home: Path) -> float:
    kept = {name: value for name, value in os.environ.items() if name.startswith(("COCKPIT_", "DOCKER_"))}
    command = " && ".join(f"touch ~/{cache}/0/new && rm ~/{cache}/0/0" for cache in CACHES)
    launch = scripted_launch(home, command, attended=False, sandbox=kind, mode="auto")
    with mock.patch.dict(os.environ, kept | {"HOME": str(home), "PATH": os.defpath}, clear=True):
        began = time.perf_counter()
        async with open_hub() as hub:
            session = await hub.start(launch)
            await session.settled()
        seconds = time.perf_counter() - began
    if [command.ended and command.ended.exit_code for command in session.state.commands] != [0]:
        raise CockpitError(f"The {kind} sandbox could not use the caches. {session.state.status_detail}")
    return seconds


def _search(workspace: Path) -> float:
    began = time.perf_counter()
    find_tools(workspace, programs=True)
    return time.perf_counter() - began
