"""How often `review` asks, and what it costs against `auto`, when real runs are played on their projects.

COCKPIT_BENCH_RUNS names JSON Lines. Each has an `instance` (a name), an `sdist` and `requires` as pip takes
them, and `commands`, which know the project as /testbed. They run in `local`, with no network.
COCKPIT_BENCH_PROJECTS may name a folder in which the installed projects are kept for the next time.
"""

import asyncio
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import msgspec

from bench.figure import Figure, Skipped
from cockpit.config.loading import screen_defaults
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Mode
from cockpit.state.describe import describe_harms
from tests.support.sessions import open_hub, scripted_launch, until
from tests.support.workspaces import GIT

MODES: tuple[Mode, ...] = ("auto", "review")


class Run(msgspec.Struct):
    instance: str
    sdist: str
    requires: list[str]
    commands: list[str]


class Played(NamedTuple):
    seconds: float
    exit_codes: list[int | None]
    asks: list[str]


def measure() -> list[Figure]:
    if not (path := os.environ.get("COCKPIT_BENCH_RUNS")):
        raise Skipped("COCKPIT_BENCH_RUNS names no file of runs")
    runs = msgspec.json.Decoder(Run).decode_lines(Path(path).read_bytes())
    played: dict[Mode, list[Played]] = {mode: [] for mode in MODES}
    with tempfile.TemporaryDirectory(prefix="cockpit-runs-") as scratch:
        projects = Path(os.environ.get("COCKPIT_BENCH_PROJECTS") or scratch).resolve()
        for at, run in enumerate(runs):
            folder = projects / f"run-{hashlib.sha256(msgspec.json.encode(run)).hexdigest()[:12]}"
            if not (folder / "template").exists():
                install(run, folder)
            # Whichever goes second finds the machine's caches warm, so they take turns.
            for mode in MODES[:: -1 if at % 2 else 1]:
                played[mode].append(asyncio.run(play(run, folder, mode)))
    return figures(runs, played["auto"], played["review"])


def figures(runs: list[Run], auto: list[Played], review: list[Played]) -> list[Figure]:
    asks, differing, ratios = [], [], []
    for run, base, played in zip(runs, auto, review, strict=True):
        asks += [f"{run.instance} {ask}" for ask in played.asks]
        codes = enumerate(zip(base.exit_codes, played.exit_codes, strict=True), 1)
        differing += [f"{run.instance} #{n}" for n, (one, other) in codes if one != other]
        ratios.append(played.seconds / base.seconds)
    commands = sum(len(run.commands) for run in runs)
    failed = sum(code != 0 for played in auto for code in played.exit_codes)
    baseline, seconds = (sum(played.seconds for played in each) for each in (auto, review))
    times = f"{seconds:.0f} against {baseline:.0f} s; single runs {min(ratios):.2f} to {max(ratios):.2f}×"
    asked = "; ".join([f"{len(asks)} in {commands}", *asks])
    compared = "; ".join([f"{failed} commands fail in auto", *differing])
    return [
        Figure("review: asks and pauses", 100 * len(asks) / commands, "in 100", 2, asked),
        Figure("review: time, against auto", seconds / baseline, "×", 1.25, times),
        Figure("review: exit codes unlike auto's", len(differing), "commands", 0, compared),
    ]


def install(run: Run, folder: Path) -> None:
    """Leaves the project in `template`, committed, and in `venv` what it needs to run from `workspace`."""
    workspace, pip = folder / "workspace", [str(folder / "venv/bin/python"), "-m", "pip", "--quiet"]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    _call([sys.executable, "-m", "venv", "venv"], folder)
    source_only = ("--no-deps", "--no-binary", run.sdist.partition("=")[0])
    _call([*pip, "download", *source_only, "--dest", "sdist", run.sdist], folder)
    shutil.unpack_archive(next((folder / "sdist").iterdir()), folder / "unpacked")
    # Root unpacks with the archive's owners, and git refuses another user's folder.
    shutil.copytree(next((folder / "unpacked").iterdir()), workspace, symlinks=True)
    _call([*pip, "install", "--editable", str(workspace), *run.requires], folder)
    # An sdist seldom has its project's .gitignore.
    ignore = r"printf '__pycache__/\n*.egg-info/\n' >> .git/info/exclude"
    _call(["sh", "-ec", f"{GIT} init -q; {ignore}; git add -A; {GIT} commit -qm Start"], workspace)
    workspace.rename(folder / "template")


async def play(run: Run, folder: Path, mode: Mode) -> Played:
    """Someone is there who says yes at once. Each mode starts with nothing saved."""
    workspace = folder / "workspace"
    for leftover in (workspace, folder / "home"):
        shutil.rmtree(leftover, ignore_errors=True)
    shutil.copytree(folder / "template", workspace, symlinks=True)
    _call(["git", "status"], workspace)
    top = f"cd {shlex.quote(str(workspace))}\n"
    commands = [top + command.replace("/testbed", str(workspace)) for command in run.commands]
    launch = scripted_launch(folder, *commands, mode=mode, max_turns=screen_defaults()["max_turns"])
    variables = {"PATH": f"{folder}/venv/bin:{os.environ['PATH']}", "COCKPIT_HOME": str(folder / "home")}
    asks = []
    with patch.dict(os.environ, variables):
        async with open_hub() as hub:
            began = time.perf_counter()
            session = await hub.start(launch)
            state = session.state
            while True:
                await until(session, lambda state: state.waiting or state.status in ("paused", "idle"), 3600)
                if command := state.waiting:
                    why = describe_harms(command.held.harms) if command.held else command.judgement.reason
                    asks.append(f"#{command.n}: {why}")
                    await session.perform(ops.ApproveCommand(command.n, command.shown), "")
                elif state.status == "paused":
                    asks.append(f"paused: {state.status_detail}")
                    await session.perform(ops.GoOn(), "")
                    await until(session, lambda state: state.status != "paused")
                else:
                    break
            seconds = time.perf_counter() - began
    if len(state.commands) != len(commands):
        raise CockpitError(f"{run.instance} stopped after {len(state.commands)} commands in {mode}.")
    return Played(seconds, [command.ended.exit_code for command in state.commands], asks)


def _call(arguments: list[str], folder: Path) -> None:
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise CockpitError(f"{shlex.join(arguments)} failed: {done.stderr[-2000:]}")
