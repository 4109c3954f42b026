import asyncio
import sqlite3
import time
from contextlib import AsyncExitStack, closing

import pytest

from cockpit.protocol import events as ev
from cockpit.protocol.errors import UsageError
from cockpit.protocol.requests import Follow
from cockpit.service.local import LocalClient
from cockpit.state import fold
from cockpit.store import Store
from cockpit.store.errors import SessionBusy, StoreError
from cockpit.store.verification import verify
from tests.support.histories import START, History, build_history, store_history
from tests.support.stores import next_line, other_process, sql


def started(writer):
    return writer.append(ev.SessionStarted(writer.id, "A task", "/work", "script:x"))


async def test_a_session_comes_back_whole_from_another_store(store, path):
    history = build_history(450, lines=3)
    id = await store_history(store, history)
    async with await Store.open(path) as other:
        events = await other.events(id)
        assert len(events) > 4096, "more than one page"
        assert events[1:] == history.events[1:]
        assert await other.events(id, after=4000) == history.events[4000:]
        assert await other.bodies(id, history.bodies) == history.bodies
        assert await other.body(id, 1) == b""
        evidence = await other.evidence(id, fold(events).command(8).effects.seq)
        assert [change.path for change in evidence.changes] == ["check.log"]


async def test_reads_see_each_event_once_whether_or_not_it_is_committed(store):
    writer = await store.create()
    appended = [started(writer)]
    for number in range(60):
        appended.append(writer.append(ev.OutputReceived(1, 1, 0), b"%d" % number))
        commit = asyncio.create_task(writer.flush() if number % 3 else asyncio.sleep(0))
        assert await store.body(writer.id, number + 2) == b"%d" % number
        assert await store.events(writer.id) == appended
        assert await store.events(writer.id, after=number) == appended[number:]
        await commit


async def test_time_never_goes_back_but_a_forks_copies_keep_theirs(store):
    writer = await store.create()
    ahead = time.time() + 3600
    assert writer.append(ev.TurnStarted(at=ahead)).at == ahead
    assert writer.append(ev.TurnStarted(at=START, seq=40)) == ev.TurnStarted(at=START, seq=2)
    await writer.close()
    assert (await store.claim(writer.id)).append(ev.TurnStarted()) == ev.TurnStarted(at=ahead, seq=3)


async def test_half_a_surrogate_pair_is_stored_as_a_question_mark(store):
    writer = await store.create()
    writer.append(ev.MessageQueued("a\ud83db é"))
    await writer.close()
    assert (await store.events(writer.id))[0].text == "a?b é"


async def test_a_cancelled_flush_loses_and_repeats_nothing(store):
    writer = await store.create()
    for _ in range(20):
        writer.append(ev.TurnStarted())
        flush = asyncio.create_task(writer.flush(durable=True))
        await asyncio.sleep(0)
        flush.cancel()
    await writer.close()
    assert [event.seq for event in await store.events(writer.id)] == list(range(1, 21))
    assert await verify(store) == []


async def test_a_durable_flush_does_not_wait_for_another_sessions_flood(store):
    flood, quiet = await store.create(), await store.create()
    chunk = b"y\n" * 32768
    for _ in range(320):
        flood.append(ev.OutputReceived(1, len(chunk), 32768), chunk)
    draining = asyncio.create_task(flood.flush())
    await asyncio.sleep(0)
    started(quiet)
    await quiet.flush(durable=True)
    assert flood.backlog > 300 * len(chunk) * 0.8
    await draining
    assert flood.backlog == 0


async def test_a_durable_flush_writes_even_when_all_is_committed(store, path):
    writer = await store.create()
    started(writer)
    await writer.flush()
    with closing(sqlite3.connect(path)) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchone()
        await writer.flush(durable=True)
        assert watcher.execute("PRAGMA data_version").fetchone() != before


async def test_a_disk_that_fills_drops_nothing_and_a_later_flush_succeeds(store, path):
    async with other_process(
        path,
        """
        import resource
        store = await Store.open(path)
        writer = await store.create()
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, most))
        writer.append(ev.OutputReceived(1, 500_000, 0), b"x" * 500_000)
        try:
            await writer.close()
        except StoreError as error:
            print(error)
        print(len(await store.body(writer.id, 1)))
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        await store.close()
        print(writer.id)
        """,
    ) as process:
        assert "free space" in await next_line(process)
        assert await next_line(process) == "500000"
        assert await store.body(await next_line(process), 1) == b"x" * 500_000
    assert await verify(store) == []


async def test_a_session_has_one_writer_at_a_time(store, path):
    writer = await store.create()
    started(writer)
    await writer.flush()
    async with await Store.open(path) as other:
        for rival in (store, other):
            with pytest.raises(SessionBusy, match=f"cockpit replay {writer.id}"):
                await rival.claim(writer.id)
        await writer.close()
        assert not await other.is_live(writer.id)
        assert (await other.claim(writer.id)).append(ev.TurnStarted()).seq == 2
    with pytest.raises(StoreError, match="is closed"):
        writer.append(ev.TurnStarted())


async def test_closing_the_store_commits_and_frees_its_sessions(store, path):
    writer = await store.create()
    event = started(writer)
    await store.close()
    with pytest.raises(StoreError, match="has been closed"):
        await store.events(writer.id)
    async with await Store.open(path) as other:
        assert await other.events(writer.id) == [event]
        assert not await other.is_live(writer.id)


async def test_a_killed_writer_frees_its_claim_and_keeps_what_it_flushed(store, path):
    async with other_process(
        path,
        """
        writer = await (await Store.open(path)).create()
        writer.append(ev.SessionStarted(writer.id, "Doomed", "/work", "script:x"))
        writer.append(ev.StatusChanged("working"))
        while True:
            event = writer.append(ev.PromptFixed(), b"x" * 20_000)
            await writer.flush()
            print(writer.id, event.seq)
        """,
    ) as process:
        for _ in range(30):
            id, flushed = (await next_line(process)).split()
        assert [(each.live, each.outcome) for each in await store.sessions()] == [(True, "working")]
        with pytest.raises(SessionBusy):
            await store.claim(id)
        assert await verify(store) == []
    assert [(each.live, each.outcome) for each in await store.sessions()] == [(False, "crashed")]
    stored = len(await store.events(id))
    assert stored >= int(flushed)
    assert (await store.claim(id)).append(ev.SessionClosed()).seq == stored + 1
    assert await verify(store) == []


async def test_following_gives_every_event_and_ends_with_the_writer(store, path):
    writer = await store.create()
    appended = [started(writer)]
    await writer.flush()
    followed = []
    async with AsyncExitStack() as stack:
        stack.push_async_callback((other := LocalClient(path)).close)
        async for batch in other.stream(Follow(writer.id)):
            followed += batch.events
            if len(appended) < 3:
                appended.append(writer.append(ev.TurnStarted()))
            elif len(appended) == 3:
                appended.append(writer.append(ev.SessionClosed()))
                await writer.close()
    assert followed == appended


async def test_a_session_is_named_by_id_prefix_or_last(store, path):
    with pytest.raises(UsageError, match="no sessions yet"):
        await store.resolve("last")
    newer = await store_history(store, History(at=START + 100))
    older = await store_history(store, History(at=START))
    assert [await store.resolve(ref) for ref in ("last", older, older[:9].upper())] == [newer, older, older]
    for ref in ("", "%", "' OR 1=1 --"):
        with pytest.raises(UsageError, match="There is no session"):
            await store.resolve(ref)
    with pytest.raises(UsageError, match="There is no session"):
        await store.claim("../outside")
    sql(path, "UPDATE sessions SET id = 'abc' || key")
    with pytest.raises(UsageError, match="2 sessions begin with 'abc'"):
        await store.resolve("abc")


@pytest.mark.parametrize("seed", range(3))
async def test_the_summary_agrees_with_the_fold(store, seed):
    history = build_history(30, seed=seed)
    history.add(ev.SessionRenamed("Renamed"))
    history.add(ev.ModelChanged("chat:local"))
    history.add(ev.HistorySummarised("So far", cost=0.5 if seed else None))
    state = fold(history.events)
    await store_history(store, history)
    (summary,) = await store.sessions()
    for field in ("title", "workspace", "model", "tokens", "cost", "findings"):
        assert getattr(summary, field) == getattr(state, field)
    assert (summary.commands, summary.updated) == (30, state.at)


IDLE, CLOSED = ev.StatusChanged("idle"), ev.SessionClosed()


@pytest.mark.parametrize(
    ("outcome", "ending"),
    [
        ("done", [IDLE, CLOSED]),
        ("passed", [ev.CheckFinished(True, ""), IDLE, CLOSED]),
        ("check failed", [ev.CheckFinished(False, ""), IDLE, CLOSED]),
        ("done", [ev.CheckFinished(True, ""), ev.TurnStarted(), IDLE, CLOSED]),
        ("stopped", [CLOSED]),
        ("failed", [ev.StatusChanged("failed", "no key"), CLOSED]),
        ("paused", [ev.SessionPaused("turns", "25 turns"), CLOSED]),
        ("crashed", []),
        ("crashed", [IDLE, CLOSED, ev.SessionResumed("/work", "m", "auto", ev.Budget(), {})]),
    ],
)
async def test_the_outcome_says_how_a_session_ended(store, outcome, ending):
    history = History()
    history.say("Go")
    for event in ending:
        history.add(event)
    await store_history(store, history)
    assert (await store.sessions())[0].outcome == outcome
