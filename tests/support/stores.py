"""Ways at a store from outside: other processes, raw SQL, and exports as text."""

import asyncio
import io
import sqlite3
import sys
import textwrap
from contextlib import aclosing, asynccontextmanager, closing, suppress

from cockpit.store import exporting, pruning, staging
from cockpit.store.database import own_connection
from cockpit.store.rows import EventRow

_PROGRAM = """
import asyncio, sys
from pathlib import Path
from cockpit.protocol import events as ev
from cockpit.store import Store
from cockpit.store.errors import StoreError
path = Path(sys.argv[1])
async def main():
{body}
asyncio.run(main())
"""


@asynccontextmanager
async def other_process(path, body):
    """Runs `body` as the inside of an async function that knows `path`, `Store` and `ev`."""
    program = _PROGRAM.format(body=textwrap.indent(textwrap.dedent(body), "    "))
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-u", "-c", program, str(path), stdin=pipe, stdout=pipe
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def next_line(process):
    return (await process.stdout.readline()).decode().strip()


def sql(path, *statements):
    """The rows of the last statement."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


async def export(store, id, format, out):
    async with aclosing(exporting.export(store, id, format)) as blocks:
        async for block in blocks:
            out.write(block)


async def add_session(store, id, events, bodies):
    """Stores a whole session that is already stamped."""
    async with own_connection(store.path) as database:
        rows = (EventRow.of(event, bodies.get(event.seq, b"")) for event in events)
        await database.run(staging.add_session, id, rows)


async def exported(store, id, format):
    out = io.BytesIO()
    await export(store, id, format, out)
    return out.getvalue().decode()


async def prune(store, *, dry_run=False, **limits):
    heads = {head.id: head for head in await store.heads()}
    chosen = list(await pruning.choose(store, list(heads.values()), **limits))
    return chosen if dry_run else await pruning.remove(store, [heads[id] for id in chosen])
