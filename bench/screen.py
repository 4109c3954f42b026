"""The screen's speed and size: the real `cockpit` command in a real pseudo-terminal, on the `local` sandbox.

A first frame has come when the four panes' titles have. Key to paint runs from writing a letter to reading
it back, for 50 letters that the screen shows nowhere else. Memory is the resident size of the screen
and the service together; CPU counts their children too. The idle session has a real SDK loaded.
"""

import asyncio
import json
import os
import random
import re
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from bench.figure import Figure
from tests.support.histories import build_history
from tests.support.services import eventually, is_gone
from tests.support.terminal import COCKPIT, Terminal
from tests.support.ui import save_histories

SIZE = (160, 48)
STARTS = 21
IDLE_SECONDS = 10
LETTERS = "αβγδεζηθικλμνξπρστυφχψω" + "бвгджзийклмнптфцчшщъыьэюяёђ"
APIS = ("anthropic", "openai")
TITLES = ("Conversation", "Commands", "Sandbox", "Log")
LAST_WORDS = "twice"
"""From the last message of a built history."""


class Typing(NamedTuple):
    median: float
    p95: float
    peak_memory: float

    def __str__(self) -> str:
        return f"{self.median * 1000:.1f} ms (p95 {self.p95 * 1000:.0f})"


def services() -> list[psutil.Process]:
    """Those of this run, which has a data folder of its own. They are no children of their screen."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "environ"])
        if "cockpit.service.daemon" in (process.info["cmdline"] or ())
        and (process.info["environ"] or {}).get("COCKPIT_HOME") == os.environ["COCKPIT_HOME"]
    ]


def end(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    eventually(lambda: all(map(is_gone, processes)))


class Screen(Terminal):
    """Takes the service that it has started along, which would otherwise load the next measurement."""

    def __init__(self, *arguments: object, **options: object) -> None:
        self._others = services()
        super().__init__(*arguments, **options)

    def processes(self) -> list[psutil.Process]:
        return [psutil.Process(self.process.pid), *(each for each in services() if each not in self._others)]

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        end([each for each in services() if each not in self._others])


class Scene:
    """Scratch folders, scripts and stored sessions to open Cockpit on."""

    def __init__(self, folder: Path, listener: socket.socket) -> None:
        self._listener = listener
        self.folder = folder
        self.workspace = folder / "workspace"
        self.workspace.mkdir()

    def terminal(self, *argv: str, **env: str) -> Screen:
        """Every program gets a bytecode cache, as it has when installed, whatever this shell says."""
        cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode")}
        return Screen(argv, size=SIZE, cwd=self.workspace, env=cache | env)

    def cockpit(
        self, *arguments: str, turns: list[dict] | None = None, delay: float = 0, mode: str = "auto"
    ) -> Screen:
        script = self.folder / "script.json"
        script.write_text(json.dumps({"version": 1, "delay": delay, "turns": turns or []}))
        options = [
            "--model",
            f"script:{script}",
            "--sandbox",
            "local",
            "--mode",
            mode,
            "--max-turns",
            "9999",
        ]
        return self.terminal(COCKPIT, *arguments, *options)

    def with_a_key(self, api: str = "anthropic") -> Screen:
        """As most people start it. The address is a listener of our own, to which nothing is ever sent."""
        address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        keys = {f"{name.upper()}_API_KEY": "not-a-real-key" * (name == api) for name in APIS}
        return self.terminal(COCKPIT, "--base-url", address, "--sandbox", "local", **keys)

    def stored(self, commands: int) -> str:
        history = build_history(commands, lines=20)
        history.events[0] = replace(history.events[0], workspace=str(self.workspace))
        return asyncio.run(save_histories(history))[0]


def arrival(terminal: Screen, texts: tuple[str, ...], start: int = 0) -> float:
    """When all these had been written. It reads raw bytes, as emulating the screen would cost time."""
    deadline = time.perf_counter() + 120
    while any(terminal.received.find(text.encode(), start) < 0 for text in texts):
        if not terminal.read(1) and (terminal.process.poll() is not None or time.perf_counter() > deadline):
            terminal.draw()
            raise RuntimeError(f"{texts} never came. The screen:\n{terminal.text}")
    return time.perf_counter()


def drain(terminal: Screen, seconds: float) -> None:
    end = time.perf_counter() + seconds
    while (left := end - time.perf_counter()) > 0:
        terminal.read(left)


def memory(terminal: Screen, field: str) -> float:
    status = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in terminal.processes())
    return sum(map(int, re.findall(rf"{field}:\s+(\d+)", status))) / 1024


def cpu_seconds(terminal: Screen) -> float:
    everyone = {each for top in terminal.processes() for each in (top, *top.children(recursive=True))}
    return sum(sum(each.cpu_times()[:4]) for each in everyone)


def start_times(openings: dict[str, tuple[Callable[[], Screen], tuple[str, ...]]]) -> dict[str, float]:
    """Medians of starts that take turns, after one round to warm the caches."""
    times: dict[str, list[float]] = {name: [] for name in openings}
    for _ in range(STARTS + 1):
        for name, (opening, texts) in openings.items():
            with opening() as terminal:
                times[name].append(arrival(terminal, texts) - terminal.started)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def type_letters(terminal: Screen) -> Typing:
    pauses, taken = random.Random(0), []
    for letter in LETTERS:
        drain(terminal, pauses.uniform(0.05, 0.15))
        start, pressed = len(terminal.received), time.perf_counter()
        terminal.type(letter)
        taken.append(arrival(terminal, (letter,), start) - pressed)
    return Typing(statistics.median(taken), statistics.quantiles(taken, n=20)[-1], memory(terminal, "VmHWM"))


def typing_at_rest(terminal: Screen, ready: str = "idle") -> Typing:
    with terminal:
        arrival(terminal, (ready,))
        drain(terminal, 2)
        return type_letters(terminal)


def typing_under_load(terminal: Screen, begun: str) -> Typing:
    with terminal:
        arrival(terminal, (begun,))
        drain(terminal, 2)
        typing = type_letters(terminal)
        terminal.press("ctrl+o")
        arrival(terminal, ("Workspace",))
        terminal.see("Workspace", "╯")
        if "working" not in terminal.text or re.search("idle|failed|paused|starting", terminal.text):
            raise RuntimeError(f"The load did not last while typing. The screen:\n{terminal.text}")
        return typing


def eight_busy_agents(scene: Scene) -> Screen:
    """Each streams 50 words a second between commands, with no pause for a model to think."""
    words = "The total is rounded **twice**, so I will read `ledger.py` again and then run the tests. " * 2
    commands = ("seq 200", "echo more >> notes.txt", "ls -l /usr/bin | head -50")
    turns = [{"text": words, "calls": [{"command": commands[turn % 3]}]} for turn in range(600)]
    return scene.cockpit("run", *(f"busy agent {n}" for n in range(8)), turns=turns, delay=0.02)


def floods(scene: Scene) -> Screen:
    """One gigabyte after another, so that the typing falls wholly within them."""
    command = "yes 'flood: a line of output, about as long as one from a test run or a compiler' | head -c 1G"
    return scene.cockpit("run", "make noise", turns=[{"calls": [{"command": command}]}] * 100)


def a_long_diff(scene: Scene) -> Screen:
    """It waits in `review` mode. Twenty files of 500 lines each, with a word changed in every line."""
    (folder := scene.folder / "diff").mkdir()
    for n in range(20):
        (folder / f"part{n}.py").write_text("".join(f"tax_{k} = round(price * {n})\n" for k in range(500)))
    turns = [{"calls": [{"command": "sed -i s/round/to_cents/ *.py"}]}]
    return scene.cockpit("run", "Rename it", "--workspace", str(folder), turns=turns, mode="review")


def completing(scene: Scene) -> tuple[float, float]:
    """Seconds from a letter after `@` until the file that it finds is painted, and from the first `@`."""
    folder = scene.folder / "large"
    for n in range(100_000):
        if n % 20 == 0:
            (inner := folder / f"package{n // 2000}" / f"module{n // 20}").mkdir(parents=True)
        (inner / f"source_file_{n}.py").touch()
    for n, letter in enumerate(LETTERS):
        (inner / f"{letter}-wanted-{n}.py").touch()
    with scene.cockpit("--workspace", str(folder)) as terminal:
        arrival(terminal, ("idle",))
        # Until the first checkpoint is over.
        for _ in range(120):
            before = cpu_seconds(terminal)
            drain(terminal, 1)
            if cpu_seconds(terminal) - before < 0.1:
                break
        taken = []
        for typed, answer in (("@", "source_file"), *((c, f"-wanted-{n}.py") for n, c in enumerate(LETTERS))):
            start, pressed = len(terminal.received), time.perf_counter()
            terminal.type(typed)
            taken.append(arrival(terminal, (answer,), start) - pressed)
            terminal.type("\x7f" * (typed != "@"))
            drain(terminal, 0.2)
    return statistics.median(taken[1:]), taken[0]


def idle(scene: Scene, api: str) -> tuple[float, float]:
    """Resident megabytes and percent of a core."""
    with scene.with_a_key(api) as terminal:
        arrival(terminal, ("idle",))
        drain(terminal, 8)
        before = cpu_seconds(terminal)
        drain(terminal, IDLE_SECONDS)
        return memory(terminal, "VmRSS"), (cpu_seconds(terminal) - before) / IDLE_SECONDS * 100


def ratio(name: str, seconds: float, baseline: float, at_most: float) -> Figure:
    return Figure(name, seconds / baseline, "×", at_most, f"{seconds:.2f} s against {baseline:.2f} s")


def first_frame(scene: Scene) -> list[Figure]:
    bare = [sys.executable, str(Path(__file__).with_name("bare_app.py"))]
    times = start_times(
        {"bare": (lambda: scene.terminal(*bare), TITLES), "cockpit": (scene.with_a_key, TITLES)}
    )
    return [ratio("First frame, against a bare Textual app", times["cockpit"], times["bare"], 1.25)]


def long_sessions(scene: Scene) -> list[Figure]:
    """A resume is open when its last message shows, and a replay when its timeline does."""
    openings = {}
    for commands in (0, 10_000):
        id = scene.stored(commands)
        openings[f"resume {commands}"] = (lambda id=id: scene.cockpit("resume", id), (LAST_WORDS,))
        openings[f"replay {commands}"] = (
            lambda id=id: scene.terminal(COCKPIT, "replay", id),
            (f"of {commands:,}",),
        )
    times = start_times(openings)
    return [
        ratio(
            f"Opening 10,000 commands to {verb}, against none", times[f"{verb} 10000"], times[f"{verb} 0"], 2
        )
        for verb in ("replay", "resume")
    ]


def attaching(scene: Scene) -> list[Figure]:
    """Each session is kept live by a screen of its own."""
    with ExitStack() as live:
        openings = {}
        for commands in (0, 10_000):
            (folder := scene.folder / f"live-{commands}").mkdir()
            id = scene.stored(commands)
            arrival(live.enter_context(scene.cockpit("resume", id, "--workspace", str(folder))), ("idle",))
            openings[str(commands)] = (lambda id=id: scene.terminal(COCKPIT, "attach", id), (LAST_WORDS,))
        times = start_times(openings)
    return [ratio("Attaching to 10,000 commands, against none", times["10000"], times["0"], 2)]


def key_to_paint(scene: Scene) -> list[Figure]:
    empty = typing_at_rest(scene.cockpit())
    cases = [
        ("after 5,000 commands", 1.5, typing_at_rest(scene.cockpit("resume", scene.stored(5000)))),
        ("with a 20,000-line diff", 1.5, typing_at_rest(a_long_diff(scene), "tax_3")),
        ("with 8 busy agents", 3, typing_under_load(eight_busy_agents(scene), "seq 200")),
        ("during a 1 GB flood", 3, typing_under_load(floods(scene), "flood: a line")),
    ]
    letter, first = completing(scene)
    readings = f"{letter * 1000:.1f} ms against {empty}; the session's first @ took {first:.2f} s"
    return [
        Figure("A letter after @ among 100,000 files", letter / empty.median, "×", 3, readings),
        *(
            Figure(
                f"Key to paint {case}", typing.median / empty.median, "×", most, f"{typing} against {empty}"
            )
            for case, most, typing in cases
        ),
        *(Figure(f"Peak memory {case}", typing.peak_memory, "MB", 200) for case, _, typing in cases),
    ]


def at_rest(scene: Scene) -> list[Figure]:
    # Compiling an SDK takes memory that an installed one never needs, so that is done beforehand.
    for api in APIS:
        with scene.terminal(
            sys.executable, "-c", f"import {api}.types, {api}.resources, genai_prices.data"
        ) as warming:
            warming.wait(300)
    readings = {api: idle(scene, api) for api in APIS}
    sizes = ", ".join(f"{size:.0f} MB with {api}" for api, (size, _) in readings.items())
    return [
        Figure("Memory when idle", max(size for size, _ in readings.values()), "MB", 160, sizes),
        Figure(
            "CPU when idle",
            max(cpu for _, cpu in readings.values()),
            "%",
            1,
            f"of a core, over {IDLE_SECONDS} s",
        ),
    ]


def measure() -> list[Figure]:
    with (
        tempfile.TemporaryDirectory(prefix="cockpit-screen-") as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        scene = Scene(Path(folder).resolve(), listener)
        return [
            figure
            for part in (first_frame, long_sessions, attaching, key_to_paint, at_rest)
            for figure in part(scene)
        ]
