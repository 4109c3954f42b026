import time

import pytest

from cockpit.protocol import events as ev
from cockpit.protocol.errors import UsageError
from cockpit.store.errors import StoreError
from cockpit.store.verification import verify
from tests.support.histories import History, build_history, store_history
from tests.support.stores import prune, sql

HISTORY = build_history(4)
LAST = len(HISTORY.events)
OUTPUT = next(event.seq for event in HISTORY.events if isinstance(event, ev.OutputReceived))
DECISION = next(event.seq for event in HISTORY.events if getattr(event, "by", "") == "user")
DAY = 86400


def at(seq):
    return f"WHERE session = 1 AND seq = {seq}"


@pytest.mark.parametrize(
    ("tampering", "seq", "words"),
    [
        ([f"UPDATE events SET data = replace(data, 'user', 'mode') {at(DECISION)}"], DECISION, "command 2"),
        ([f"UPDATE events SET data = x'ff00' {at(5)}"], 5, "cannot be read"),
        ([f"UPDATE bodies SET data = 'all is well' {at(OUTPUT)}"], OUTPUT, "was changed"),
        ([f"UPDATE bodies SET command = NULL {at(OUTPUT)}"], OUTPUT, "was changed"),
        ([f"DELETE FROM bodies {at(OUTPUT)}"], OUTPUT, "was changed"),
        ([f"DELETE FROM events {at(9)}", f"DELETE FROM events {at(20)}"], 9, "was removed"),
        (["DELETE FROM events WHERE session = 1 AND seq > 30"], 31, f"events 31 to {LAST} are missing"),
        (
            [f"DELETE FROM events {at(LAST)}", "UPDATE sessions SET length = length - 1 WHERE key = 1"],
            LAST,
            "cut off",
        ),
        ([f"INSERT INTO events SELECT 1, seq + 1, digest, data FROM events {at(LAST)}"], LAST + 1, "added"),
        (["DELETE FROM sessions WHERE key = 1", "DELETE FROM events WHERE session = 1"], None, "removed"),
    ],
)
async def test_the_first_record_that_was_tampered_with_is_named(store, path, tampering, seq, words):
    tampered, intact = await store_history(store, HISTORY), await store_history(store, HISTORY)
    assert await verify(store) == []
    sql(path, *tampering)
    (problem,) = await verify(store)
    assert (problem.session, problem.seq) == (tampered, seq)
    assert words in str(problem)
    assert await verify(store, tampered) == [problem]
    assert await verify(store, intact) == []


@pytest.mark.parametrize(("key", "words"), [(1, "entry 1 in the ledger"), (2, "cut off after entry 1")])
async def test_a_session_removed_with_its_ledger_entry_still_shows(store, path, key, words):
    for _ in range(2):
        await store_history(store, HISTORY)
    sql(path, f"DELETE FROM sessions WHERE key = {key}", f"DELETE FROM ledger WHERE entry = {key}")
    (problem,) = await verify(store)
    assert words in problem.text


async def test_an_unknown_session_does_not_pass_as_verified(store):
    with pytest.raises(UsageError):
        await verify(store, "abc")


async def test_a_session_with_a_hole_is_not_read_as_if_whole(store, path):
    id = await store_history(store, HISTORY)
    sql(path, f"DELETE FROM events {at(9)}", "UPDATE sessions SET tally = '{'")
    with pytest.raises(StoreError, match=f"cockpit verify {id}"):
        await store.events(id)
    assert [each.id for each in await store.sessions()] == [id]


async def megabyte_sessions(store, *ages_in_days):
    ids = []
    for age in ages_in_days:
        history = History(at=time.time() - age * DAY)
        history.run("cat big", ["0123456789abcde\n" * 4096] * 16)
        ids.append(await store_history(store, history.close()))
    return ids


def on_disk(path):
    return sum(file.stat().st_size for file in path.parent.glob("sessions.db*") if file.is_file())


async def test_pruning_by_age_shrinks_the_file_and_leaves_a_store_that_verifies(store, path):
    *old, recent = await megabyte_sessions(store, 60, 50, 40, 1)
    assert await prune(store, older_than=30 * DAY, dry_run=True) == old
    assert on_disk(path) > 4 << 20
    assert await prune(store, older_than=30 * DAY) == old
    assert on_disk(path) < 1.3 * (1 << 20)
    assert [each.id for each in await store.sessions()] == [recent]
    assert await verify(store) == []


async def test_pruning_by_size_takes_the_oldest_but_never_a_live_session(store):
    live, second, third, _ = await megabyte_sessions(store, 4, 3, 2, 1)
    await store.claim(live)
    assert await prune(store) == []
    assert await prune(store, max_size=5 << 20) == []
    assert await prune(store, max_size=5 << 20, extra_sizes={second: 9 << 20}) == [second]
    assert await prune(store, max_size=int(2.5 * (1 << 20))) == [third]
    await prune(store, max_size=0, older_than=0)
    assert [each.id for each in await store.sessions()] == [live]
