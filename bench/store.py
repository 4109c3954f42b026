"""The log at scale: seeking, searching, growth, and what logging adds to a command."""

import asyncio
import gc
import random
import sqlite3
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

from bench.figure import Figure
from cockpit.protocol import events as ev
from cockpit.protocol.search import Query
from cockpit.state import Timeline, fold
from cockpit.store import Store
from tests.support.histories import History, build_history, source_lines, store_history

MB = 1024**2
RUNS = 7
# Ten is linear. The rest allows for the noise of timing; quadratic growth would give a hundred.
LINEAR = 12


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(Path(folder)))


async def _measure(folder: Path) -> list[Figure]:
    plain = source_lines(random.Random(0), 400)
    coloured = "".join(
        f"tests/test_total.py::test_{i} \x1b[32mPASSED\x1b[0m [{i % 100}%]\n" for i in range(330)
    )
    return [
        *await _long_sessions(folder),
        await _search(folder, "100 commands", plain, commands=100),
        await _search(folder, "10,000 commands", plain[: plain.index("\n", 10_450) + 1], commands=10_000),
        # For the record, with no target: commands have no terminal, so they seldom print colour.
        await _search(folder, "colour on every line", coloured, commands=100, at_most=None),
        await _logging(folder),
    ]


async def _best(*jobs: Callable[[], Awaitable[object]]) -> list[float]:
    """The best time of each. They take turns, so that all meet the same load."""
    best = [float("inf")] * len(jobs)
    for _ in range(RUNS):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            await job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def _ratio(name: str, seconds: float, baseline: float, at_most: float | None) -> Figure:
    return Figure(
        name, seconds / baseline, "×", at_most, f"{seconds * 1e3:.1f} ms against {baseline * 1e3:.1f} ms"
    )


async def _long_sessions(folder: Path) -> list[Figure]:
    async with await Store.open(folder / "long.db") as store:
        short, long = [await store_history(store, build_history(commands)) for commands in (1_000, 10_000)]

        async def load(id: str) -> Timeline:
            return Timeline(await store.events(id))

        # Ten in a row, because one short run can slip between the bursts of a busy machine.
        async def load_short_ten_times() -> None:
            for _ in range(10):
                await load(short)

        long_time, ten_short_times = await _best(lambda: load(long), load_short_ten_times)
        peaks = []
        for id in (short, long):
            gc.collect()
            tracemalloc.start()
            timeline = await load(id)
            peaks.append(tracemalloc.get_traced_memory()[1] / MB)
            tracemalloc.stop()
    memory = f"{peaks[1]:.1f} MB against {peaks[0]:.1f} MB"
    return [
        await _seek(timeline),
        _ratio("Load time of 10,000 commands, against 1,000", long_time, ten_short_times / 10, LINEAR),
        Figure("Memory of 10,000 commands, against 1,000", peaks[1] / peaks[0], "×", LINEAR, memory),
    ]


async def _seek(timeline: Timeline) -> Figure:
    async def seek(seq: int) -> None:
        timeline.state_at(seq)

    async def whole() -> None:
        fold(timeline.events)

    # Just before a power of two is as far from a snapshot as a seek can be.
    length = len(timeline.events)
    targets = [*random.Random(0).sample(range(length), 20), length, length // 4096 * 4096 - 1]
    folding, *seeks = await _best(whole, *(lambda seq=seq: seek(seq) for seq in targets))
    return _ratio("Slowest seek in 10,000 commands, against folding them all", max(seeks), folding, 0.1)


async def _search(
    folder: Path, shape: str, chunk: str, *, commands: int, at_most: float | None = 2
) -> Figure:
    """For a rare text, ignoring case. The baseline's table holds the output and nothing else."""
    history = History()
    # As from a pipe, chunks end in the middle of a line.
    chunks = [chunk[9:] + chunk[:9]] * -(-100 * MB // (len(chunk) * commands))
    for _ in range(commands):
        history.run("make report", chunks)
    history.run("tail log", "a rare Needle\n")
    with tempfile.TemporaryDirectory(dir=folder) as own, closing(sqlite3.connect(f"{own}/bare.db")) as bare:
        bare.execute("CREATE TABLE output (text TEXT)")
        with bare:
            printed = (event for event in history.events if isinstance(event, ev.OutputReceived))
            bare.executemany(
                "INSERT INTO output VALUES (?)", ((history.bodies[e.seq].decode(),) for e in printed)
            )
        async with await Store.open(Path(own) / "sessions.db") as store:
            await store_history(store, history)

            async def search() -> None:
                assert len([hit async for hit in store.search(Query("rare needle"))]) == 1

            async def like() -> None:
                assert (
                    len(bare.execute("SELECT rowid FROM output WHERE text LIKE '%rare needle%'").fetchall())
                    == 1
                )

            return _ratio(
                f"Search of 100 MB ({shape}), against a bare LIKE scan", *await _best(search, like), at_most
            )


async def _logging(folder: Path) -> Figure:
    history = History()
    for _ in range(300):
        history.run("cat calc.py", source_lines(history.random, 20))
    times = []
    async with await Store.open(folder / "live.db") as store:
        writer = await store.create()
        start = time.perf_counter()
        for event in history.events:
            writer.append(event, history.bodies.get(event.seq, b""))
            if isinstance(event, ev.CommandStarted):
                await writer.flush(durable=True)
            elif isinstance(event, ev.CommandEnded):
                times.append(time.perf_counter() - start)
                start = time.perf_counter()
    name = "Logging one command, with its decision synced to disk"
    return Figure(name, statistics.median(times) * 1e3, "ms", None, "the median of 300")
