"""What checkpoints and tracing cost."""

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
from cockpit.config.settings import Settings
from cockpit.effects import Checkpoints, TraceParser
from cockpit.protocol.values import SandboxInfo
from cockpit.sandbox.strace import strace_options

FILES = 50_000
FILES_IN_A_FOLDER = 20
ROUNDS = 7
MODULES = 40
TESTS = """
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
        return _checkpoints(Path(folder)) + (_tracing(Path(folder)) if shutil.which("strace") else [])


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _compared(
    name: str, work: Callable[[], object], baseline: Callable[[], object], at_most: float
) -> Figure:
    """In turns, so that a busy machine slows both alike."""
    pairs = [(_seconds(work), _seconds(baseline)) for _ in range(ROUNDS)]
    ours, bare = (statistics.median(side) for side in zip(*pairs, strict=True))
    return Figure(name, ours / bare, "×", at_most, f"{ours * 1000:.0f} ms against {bare * 1000:.0f} ms")


def _bare_walk(workspace: Path) -> None:
    waiting = [str(workspace)]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _checkpoints(base: Path) -> list[Figure]:
    workspace, settings = base / "large", Settings()
    for n in range(FILES):
        folder = workspace / f"package{n // 1000}" / f"module{n // FILES_IN_A_FOLDER}"
        if n % FILES_IN_A_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / f"file{n}.py").write_text(f"value = {n}\n" * 40)
    info = SandboxInfo("host", "off", (str(workspace),), str(base))
    limits = {"max_file_size": settings.undo_file_size, "max_storage": settings.undo_storage}
    first, later = (Checkpoints(base / "store", name, workspace, **limits) for name in ("first", "later"))
    numbers = iter(range(1, ROUNDS + 1))

    def write_one_file() -> None:
        first.before(n := next(numbers))
        (workspace / "notes.txt").write_text(f"{n}\n")
        assert len(first.after(n, None, info)) == 1

    figures = [
        Figure("First checkpoint of 50,000 files, in the background", _seconds(first.warm), "s", None),
        _compared(
            "A one-file write among them, to a bare walk", write_one_file, lambda: _bare_walk(workspace), 3
        ),
        Figure("First checkpoint of a later session there", _seconds(later.warm), "s", None),
    ]
    first.close()
    later.close()
    return figures


def _tracing(base: Path) -> list[Figure]:
    project, output = base / "project", base / "trace"
    project.mkdir()
    for n in range(MODULES):
        (project / f"test_rows_{n}.py").write_text(TESTS)
    info = SandboxInfo("host", "off", (str(project),), str(base), traced=True)
    suite = [sys.executable, "-m", "pytest", "-q", f"--basetemp={base / 'tmp'}"]

    def run(*wrapper: str) -> None:
        subprocess.run([*wrapper, *suite], cwd=project, check=True, capture_output=True)

    def traced() -> None:
        run("strace", *strace_options(probes=False), "-o", str(output))
        parser = TraceParser(str(project), info)
        parser.feed(output.read_bytes())
        assert parser.finish().complete

    run()
    return [_compared("A Python test suite traced and parsed, to untraced", traced, run, 1.15)]
