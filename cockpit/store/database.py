"""Connections to the store's file.

A unit of work is one function that runs whole on the connection's thread. A transaction therefore
never waits for the event loop while it holds the lock that other cockpits need.
"""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from cockpit.store.errors import StoreError, explained, primary_code

LOCK_PATIENCE = 30.0
_WAL_KEPT = 8 * 1024**2

_P = ParamSpec("_P")
_T = TypeVar("_T")


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}", uri=True, isolation_level=None, timeout=LOCK_PATIENCE
    )


class Database:
    def __init__(self, path: Path, thread: ThreadPoolExecutor, connection: sqlite3.Connection) -> None:
        self.path = path
        self._thread = thread
        self._connection: sqlite3.Connection | None = connection

    @classmethod
    async def open(cls, path: Path) -> "Database":
        thread = ThreadPoolExecutor(1, "store")
        with explained(path):
            return cls(path, thread, await asyncio.wrap_future(thread.submit(connect, path)))

    async def run(
        self, work: Callable[Concatenate[sqlite3.Connection, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> _T:
        if self._connection is None:
            raise StoreError(f"The session store {self.path} has been closed. Start Cockpit again.")
        with explained(self.path):
            return await asyncio.wrap_future(self._thread.submit(work, self._connection, *args, **kwargs))

    async def close(self) -> None:
        """After the work that is queued."""
        if connection := self._connection:
            self._connection, closed = None, self._thread.submit(connection.close)
            self._thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closed))


@asynccontextmanager
async def own_connection(path: Path) -> AsyncIterator[Database]:
    """For long work, which must not queue ahead of the screen's reads or a session's writes."""
    database = await Database.open(path)
    try:
        yield database
    finally:
        await database.close()


@contextmanager
def snapshot(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN")
    try:
        yield
    finally:
        db.rollback()


@contextmanager
def transaction(db: sqlite3.Connection, *, durable: bool = True) -> Iterator[None]:
    db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
    db.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT}")
    _take_write_lock(db)
    try:
        yield
        db.commit()
    except BaseException:
        db.rollback()
        raise


def _take_write_lock(db: sqlite3.Connection) -> None:
    """Polls briskly. SQLite's own wait backs off to 100 ms, and a flood elsewhere would starve it."""
    deadline = time.monotonic() + LOCK_PATIENCE
    db.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                db.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.0005)
    finally:
        db.execute(f"PRAGMA busy_timeout = {LOCK_PATIENCE * 1000:.0f}")
