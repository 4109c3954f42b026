"""What checkpoints and tracing cost."""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.figure import Figure
from cockpit.config.launch import Launch
from cockpit.config.settings import Settings
from cockpit.protocol.values import SandboxInfo
from cockpit.service.hub import Hub
from cockpit.workspace.effects import Checkpoints, TraceParser
from cockpit.workspace.sandbox.channel import CHUNK
from cockpit.workspace.sandbox.tracers import Tracer, own_tracer, strace
from tests.support.model_server import KEYS, ModelServer, Turn, run

FILES = 50_000
FILES_IN_A_FOLDER = 20
ROUNDS = 11
READS = 15
MODEL_SECONDS = 0.3
MODULES = 40
TESTS_IN_MEMORY = """
import json
import pytest

@pytest.mark.parametrize("size", range(100, 2100, 200))
def test_rows_survive_a_round_trip(size):
    rows = [{"id": n, "name": f"row {n}"} for n in range(size)]
    assert json.loads(json.dumps(rows)) == rows
"""
TESTS_WITH_FILES = """
import json
import pytest

@pytest.mark.parametrize("size", range(100, 2100, 200))
def test_rows_survive_a_round_trip(tmp_path, size):
    rows = [{"id": n, "name": f"row {n}"} for n in range(size)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert json.loads((tmp_path / "rows.json").read_text()) == rows
"""


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder)
        large = large_workspace(base / "large", FILES)
        return _reads(base, large) + _checkpoints(base, large) + _tracing(base)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _compared(
    name: str, work: Callable[[], object], baseline: Callable[[], object], at_most: float | None
) -> Figure:
    """In turns, so that a busy machine slows both alike."""
    pairs = [(_seconds(work), _seconds(baseline)) for _ in range(ROUNDS)]
    ours, bare = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(first / second for first, second in pairs)
    return Figure(name, ratio, "×", at_most, f"{ours * 1000:.0f} ms against {bare * 1000:.0f} ms")


def bare_walk(workspace: Path) -> None:
    waiting = [str(workspace)]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def large_workspace(workspace: Path, files: int) -> Path:
    for n in range(files):
        folder = workspace / f"package{n // 1000}" / f"module{n // FILES_IN_A_FOLDER}"
        if n % FILES_IN_A_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / f"file{n}.py").write_text(f"value = {n}\n" * 40)
    return workspace


def _reads(base: Path, large: Path) -> list[Figure]:
    """What a read costs beyond the same turn in an empty workspace. One scan would make it 1 or more."""
    os.environ.update(KEYS)
    (empty := base / "empty").mkdir()
    among = asyncio.run(_time_reads(large, READS))
    alone = asyncio.run(_time_reads(empty, len(among)))
    walk = statistics.median(_seconds(lambda: bare_walk(large)) for _ in range(ROUNDS))
    figures = []
    for when, turns in (("during", slice(-READS)), ("after", slice(-READS, None))):
        ours, least = statistics.median(among[turns]), statistics.median(alone[turns])
        name = f"What 50,000 files add to a read {when} the first checkpoint, to a bare walk"
        detail = f"{ours * 1000:.0f} ms against {least * 1000:.0f} ms; a walk takes {walk * 1000:.0f} ms"
        figures.append(Figure(name, (ours - least) / walk, "×", 0.25, detail))
    return figures


async def _time_reads(workspace: Path, more: int) -> list[float]:
    """From each reply to the next request, in `local`, until `more` reads after the first checkpoint."""
    times: list[float] = []
    replied, last = 0.0, more

    def step(_: object) -> Turn:
        nonlocal replied, last
        if replied:
            times.append(time.perf_counter() - replied)
            if "checkpoint" in session.state.progress:
                last = len(times) + more
        time.sleep(MODEL_SECONDS)
        replied = time.perf_counter()
        return Turn(calls=[run("cat notes.txt")]) if len(times) < last else Turn("Done.")

    (workspace / "notes.txt").write_text("hello\n")
    with ModelServer(then=step) as server:
        url = server.url("anthropic")
        settings = Settings(
            model="anthropic:bench", base_url=url, workspace=str(workspace), sandbox="local", max_turns=10_000
        )
        hub = await Hub.open()
        try:
            session = await hub.start(Launch(settings, "Go.", attended=False))
            await session.settled()
        finally:
            await hub.close()
    assert all(command.ended and command.ended.exit_code == 0 for command in session.state.commands)
    return times


def _checkpoints(base: Path, workspace: Path) -> list[Figure]:
    settings = Settings()
    limits = {"max_file_size": settings.undo_file_size, "max_storage": settings.undo_storage}
    first, later = (Checkpoints(base / "store", name, workspace, **limits) for name in ("first", "later"))
    numbers = iter(range(1, ROUNDS + 1))

    def write_one_file() -> None:
        first.before(n := next(numbers))
        (workspace / "notes.txt").write_text(f"{n}\n")
        assert len(first.after(n)) == 1

    figures = [
        Figure("First checkpoint of 50,000 files, in the background", _seconds(first.warm), "s", None),
        _compared(
            "The checkpoints of a one-file write, to a bare walk",
            write_one_file,
            lambda: bare_walk(workspace),
            0.25,
        ),
        Figure("First checkpoint of a later session there", _seconds(later.warm), "s", None),
    ]
    first.close()
    later.close()
    return figures


def _tracing(base: Path) -> list[Figure]:
    own = own_tracer(sys.executable, probes=False)
    figures = [
        _traced_suite(base / "memory", "400 tests in memory", TESTS_IN_MEMORY, 1.15, own),
        _traced_suite(base / "files", "400 tests that each write a file", TESTS_WITH_FILES, 1.15, own),
    ]
    if program := shutil.which("strace"):
        fallback = strace(program, probes=False)
        figures.append(
            _traced_suite(base / "strace", "the same, under strace", TESTS_WITH_FILES, None, fallback)
        )
    return figures


def _traced_suite(base: Path, name: str, tests: str, at_most: float | None, tracer: Tracer) -> Figure:
    """With the tracer's start and the parsing of its lines."""
    project = base / "project"
    project.mkdir(parents=True)
    for n in range(MODULES):
        (project / f"test_rows_{n}.py").write_text(tests)
    info = SandboxInfo("host", "off", (str(project),), str(base), traced=True)
    suite = [sys.executable, "-m", "pytest", "-q", f"--basetemp={base / 'tmp'}"]

    def run_suite() -> None:
        subprocess.run(suite, cwd=project, check=True, stdout=subprocess.DEVNULL)

    def traced() -> None:
        parser = TraceParser(str(project), info)
        with subprocess.Popen(
            [*tracer.argv, *suite], cwd=project, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, bufsize=0
        ) as process:
            while process.stderr and (lines := process.stderr.read(CHUNK)):
                parser.feed(lines)
        assert parser.finish().complete and parser.accesses > MODULES

    run_suite()
    return _compared(f"Tracing pytest: {name}", traced, run_suite, at_most)
