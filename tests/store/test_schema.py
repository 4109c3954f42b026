import asyncio
import os
import sqlite3
import stat
from contextlib import AsyncExitStack

import pytest

from cockpit.store import Store
from cockpit.store.errors import StoreError
from cockpit.store.schema import MIGRATIONS, prepare
from cockpit.store.verification import verify
from tests.support.histories import build_history, store_history
from tests.support.stores import next_line, other_process, sql


@pytest.fixture
async def filled(path):
    async with await Store.open(path) as store:
        await store_history(store, build_history())
    return path


async def test_every_file_is_private_whatever_the_umask(path):
    umask = os.umask(0)
    try:
        async with await Store.open(path) as store:
            await store_history(store, build_history(2))
            await store.create()
            made = [path.parent, *path.parent.rglob("*")]
            assert len(made) == 6
            assert [stat.S_IMODE(each.stat().st_mode) & 0o077 for each in made] == [0] * 6
    finally:
        os.umask(umask)
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]


async def test_a_store_that_was_copied_with_loose_permissions_is_made_private(filled):
    filled.chmod(0o644)
    async with await Store.open(filled):
        assert stat.S_IMODE(filled.stat().st_mode) == 0o600


async def test_processes_can_create_and_write_one_store_at_once(path):
    program = """
        print("ready")
        sys.stdin.readline()
        async with await Store.open(path) as store:
            writer = await store.create()
            for _ in range(40):
                writer.append(ev.TurnStarted())
                await writer.flush()
        print(writer.id)
        """
    async with AsyncExitStack() as stack:
        processes = [await stack.enter_async_context(other_process(path, program)) for _ in range(3)]
        await asyncio.gather(*map(next_line, processes))
        for process in processes:
            process.stdin.write(b"\n")
        ids = await asyncio.gather(*map(next_line, processes))
    async with await Store.open(path) as store:
        assert [len(await store.events(id)) for id in ids] == [40, 40, 40]
        assert await verify(store) == []


def add_a_column(db):
    db.execute("ALTER TABLE sessions ADD COLUMN colour TEXT DEFAULT 'blue'")


async def test_a_migration_runs_once_however_many_open_the_store(filled):
    later = (*MIGRATIONS, add_a_column)
    await asyncio.gather(*(asyncio.to_thread(prepare, filled, later) for _ in range(4)))
    assert sql(filled, "SELECT colour FROM sessions") == [("blue",)]
    assert sql(filled, "PRAGMA user_version") == [(len(later),)]


async def test_a_migration_that_fails_leaves_the_old_version_whole(filled):
    def fail(db):
        db.execute("DELETE FROM events")
        raise sqlite3.OperationalError("disk I/O error")

    before = filled.read_bytes()
    with pytest.raises(StoreError):
        prepare(filled, (*MIGRATIONS, add_a_column, fail))
    assert filled.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 99"), "written by a newer Cockpit"),
        (lambda path: sql(path, "PRAGMA application_id = 0"), "another program's database"),
        (lambda path: path.write_bytes(b"not a database\n" * 500), "is damaged"),
        (lambda path: path.write_bytes(b"S"), "is damaged"),
        (lambda path: os.truncate(path, 5000), "is damaged"),
    ],
)
async def test_a_store_that_cannot_be_used_is_refused_untouched(filled, spoil, message):
    spoil(filled)
    before = filled.read_bytes()
    with pytest.raises(StoreError, match=message):
        await Store.open(filled)
    assert filled.read_bytes() == before


async def test_a_newer_store_that_crashed_keeps_its_log_unmerged(filled):
    program = """
        import sqlite3
        db = sqlite3.connect(path, isolation_level=None)
        db.execute("PRAGMA user_version = 99")
        print("written")
        sys.stdin.readline()
        """
    async with other_process(filled, program) as process:
        await next_line(process)
    files = [filled, filled.with_name("sessions.db-wal")]
    before = [file.read_bytes() for file in files]
    with pytest.raises(StoreError, match="newer Cockpit"):
        await Store.open(filled)
    assert [file.read_bytes() for file in files] == before


async def test_a_folder_that_cannot_be_made_is_one_clear_line(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"Not a directory.*COCKPIT_HOME"):
        await Store.open(tmp_path / "file" / "data" / "sessions.db")


async def test_a_path_may_hold_what_a_uri_would_misread(tmp_path):
    path = tmp_path / "a b?mode=ro#%41é" / "sessions.db"
    async with await Store.open(path) as store:
        await store_history(store, build_history(1))
    assert sql(path, "SELECT count(*) FROM sessions") == [(1,)]
