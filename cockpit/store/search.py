"""Runs a scan off the event loop, and stops it when the caller stops listening.

Plain text is scanned on a thread. A regular expression gets a process: one match can take for ever,
holds the interpreter's lock meanwhile, and can be ended only by a signal.
"""

import asyncio
import os
import sqlite3
import sys
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from cockpit.protocol.search import Hit, Query
from cockpit.store.database import own_connection
from cockpit.store.errors import StoreError
from cockpit.store.scan import scan

_SLICE_SECONDS = 0.03
_HITS_IN_A_SLICE = 256


class Order(msgspec.Struct):
    """What the process that scans for a regular expression is given."""

    path: bytes
    query: Query
    live: set[str]
    parent: int


async def on_a_thread(path: Path, query: Query, live: set[str]) -> AsyncGenerator[Hit]:
    async with own_connection(path) as database:
        steps = await database.run(scan, query, live)
        more = True
        while more:
            hits, more = await database.run(_advance, steps)
            for hit in hits:
                yield hit


def _advance(_: sqlite3.Connection, steps: Iterator[Hit | None]) -> tuple[list[Hit], bool]:
    hits = []
    deadline = time.monotonic() + _SLICE_SECONDS
    for hit in steps:
        if hit:
            hits.append(hit)
        if len(hits) == _HITS_IN_A_SLICE or time.monotonic() > deadline:
            return hits, True
    return hits, False


async def in_a_process(path: Path, query: Query, live: set[str]) -> AsyncGenerator[Hit]:
    pipe = asyncio.subprocess.PIPE
    # -P keeps the current folder, which may be the agent's workspace, off the import path.
    command = (sys.executable, "-P", "-m", "cockpit.store.regex_worker")
    worker = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    assert worker.stdin and worker.stdout and worker.stderr
    decoder = msgspec.json.Decoder(Hit)
    try:
        worker.stdin.write(msgspec.json.encode(Order(bytes(path), query, live, os.getpid())))
        worker.stdin.close()
        unfinished = b""
        while data := await worker.stdout.read(64 * 1024):
            lines, _, unfinished = (unfinished + data).rpartition(b"\n")
            for hit in decoder.decode_lines(lines):
                yield hit
            # A read of what is already buffered does not give way.
            await asyncio.sleep(0)
        complaint = (await worker.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
        if await worker.wait():
            raise StoreError(f"The search ended early. {complaint or 'Its process was killed; try again.'}")
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.communicate()
