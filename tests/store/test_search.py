import asyncio
import random
import re
from contextlib import aclosing, suppress

import psutil
import pytest

from cockpit.protocol import events as ev
from cockpit.protocol.errors import UsageError
from cockpit.protocol.search import Query
from cockpit.text import without_terminal_codes
from tests.support.histories import START, History, build_history, store_history
from tests.support.stores import next_line, other_process, sql


async def find(store, typed, session=None):
    return [hit async for hit in store.search(Query.parse(typed, session))]


async def printed(store, *chunks):
    history = History()
    history.run("run", list(chunks))
    await store_history(store, history)
    return [event.seq for event in history.events if isinstance(event, ev.OutputReceived)]


async def test_the_middle_of_long_output_is_found(store):
    output = "".join(f"line {number}\n" for number in range(1, 50001))
    chunks = [output[start : start + 16384] for start in range(0, len(output), 16384)]
    seqs = await printed(store, *chunks)
    (hit,) = await find(store, "line 25000")
    assert (hit.kind, hit.n, hit.line, hit.span) == ("output", 1, "line 25000", (0, 10))
    assert chunks[seqs.index(hit.seq)].split("\n")[hit.line_in_body] == "line 25000"


async def test_a_match_across_chunks_and_colours_is_found_once_where_it_ends(store):
    seqs = await printed(store, "one\na nee", "\x1b[3", "1mdl\x1b[0me and", " a needle\ntwo\nneedle", "\n")
    assert [(hit.seq, hit.line_in_body, hit.line, hit.span) for hit in await find(store, "needle")] == [
        (seqs[2], 0, "a needle and a needle", (2, 8)),
        (seqs[3], 2, "needle", (0, 6)),
    ]
    assert await find(store, "31m") == []


async def test_a_line_is_whole_across_thousands_of_events(store):
    await printed(store, "start ", *["."] * 2200, " end")
    (hit,) = await find(store, "start " + "." * 2200 + " end")
    assert hit.line.startswith("start ...") and hit.line.endswith("…")


async def test_a_match_never_joins_two_commands_or_the_sides_of_a_gap(store):
    history = History()
    history.run("first", "nee")
    n = history.run("second", "dle nee", state=None)
    history.print(n, "dle", gap=1000)
    await store_history(store, history)
    assert await find(store, "needle") == []
    assert [hit.n for hit in await find(store, "kind:output nee")] == [1, 2]


FRAGMENTS = [*"aAmKk1[éÉsi %_\\\n"]
AWKWARD = [*"ſİ\0\r", "\r\n", "\x1b[31m", "\x1b[K", "\x1b[2J", "\x1b]0;a\x07"]


@pytest.mark.parametrize("seed", range(4))
async def test_any_cutting_of_output_gives_the_hits_of_the_whole(store, seed):
    chance = random.Random(seed)
    history, outputs = History(), []
    for _ in range(40):
        parts = FRAGMENTS * 4 + (AWKWARD if chance.random() < 0.5 else [])
        outputs.append(output := "".join(chance.choices(parts, k=chance.randrange(150))))
        size = chance.choice([1, 2, 5, 13, 40])
        history.run("run", [output[start : start + size] for start in range(0, len(output), size)])
    await store_history(store, history)
    shown = [
        (n, line) for n, text in enumerate(outputs, 1) for line in without_terminal_codes(text).split("\n")
    ]
    for _ in range(25):
        line = chance.choice([line for _, line in shown if line])
        start = chance.randrange(len(line))
        text = line[start : start + chance.choice([1, 2, 3, 5, 30])]
        query = Query(chance.choice([text, text.lower()]), kinds=frozenset({"output"}))
        expected = [(n, line) for n, line in shown if query.pattern().search(line)]
        assert [(hit.n, hit.line) async for hit in store.search(query)] == expected


@pytest.mark.parametrize(
    ("typed", "lines"),
    [
        ("ошибка", ["Ошибка: ÉCHEC", "ошибка: échec"]),
        ("Ошибка", ["Ошибка: ÉCHEC"]),
        ("échec", ["Ошибка: ÉCHEC", "ошибка: échec"]),
        ("ÉCHEC", ["Ошибка: ÉCHEC"]),
        ("istanbul", ["İstanbul"]),
        ("0%_", ["100%_a.b"]),
        ("a.b", ["100%_a.b"]),
        ("'; --", []),
        (r"re:^\S+ échec$", ["Ошибка: ÉCHEC", "ошибка: échec"]),
    ],
)
async def test_text_is_literal_and_smart_about_case_in_messages_and_output(store, typed, lines):
    text = "Ошибка: ÉCHEC\nошибка: échec\n100%_a.b\n100 axb\nİstanbul\n"
    history = History()
    history.say(text)
    history.run("run", text)
    await store_history(store, history)
    hits = [(hit.kind, hit.line) for hit in await find(store, typed)]
    assert hits == [(kind, line) for kind in ("message", "output") for line in lines]


async def test_streamed_text_and_the_models_copy_are_not_hits(store):
    history = History()
    history.run("echo zebra", "zebra\n", text="A zebra, then.")
    await store_history(store, history)
    assert [hit.kind for hit in await find(store, "zebra")] == ["message", "command", "output"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("state:denied", [("command", 6)]),
        ("has:findings", [("command", 8), ("command", 10)]),
        ("kind:finding", [("finding", 8), ("finding", 10)]),
        ("kind:decision those are mine", [("decision", 6)]),
        ("denied by", [("decision", 6)]),
        ("kind:output,command state:timed_out l", [("command", 9), ("command", 9), ("output", 9)]),
        ("has:findings kind:output check", [("output", 8)]),
        ("", []),
    ],
)
async def test_filters(store, typed, expected):
    await store_history(store, build_history())
    assert [(hit.kind, hit.n) for hit in await find(store, typed)] == expected


async def test_a_command_of_a_crashed_session_is_not_running(store):
    history = History()
    history.run("sleep 30", state=None)
    await store_history(store, history)
    assert await find(store, "state:running") == []
    assert [hit.line for hit in await find(store, "state:interrupted")] == ["sleep 30"]


async def test_hits_come_newest_session_first_and_in_order_within_one(store):
    old = await store_history(store, build_history(250, lines=2))
    new = await store_history(store, build_history(at=START + 9999, title="Newer"))
    hits = await find(store, "in")
    order = [(hit.session != new, hit.seq, hit.line_in_body) for hit in hits]
    assert order == sorted(set(order))
    assert hits[0].title == "Newer"
    assert await find(store, "in", old) == [hit for hit in hits if hit.session == old]
    assert await find(store, "re:in") == hits


async def test_a_long_line_is_cut_down_around_the_match(store):
    await printed(store, "x" * 5000 + "needle" + "y" * 5000)
    (hit,) = await find(store, "needle")
    assert len(hit.line) < 500
    assert hit.line[slice(*hit.span)] == "needle"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("re:(", "Bad regular expression"),
        ("re:a{99999999999999999999}", "Bad regular expression"),
        ("kind:ouput x", "kind takes message, command"),
        ("state:done", "state takes queued, waiting, running, finished"),
        ("has:cats", "has takes findings"),
        ("a\nb", "one line at a time"),
        ("caf\udce9", "not valid UTF-8"),
    ],
)
def test_a_bad_query_names_its_fault(typed, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        Query.parse(typed)


async def test_a_search_left_waiting_holds_nothing_that_a_writer_needs(store, path):
    await printed(store, *["hay\n" * 200] * 300)
    async with aclosing(store.search(Query("hay"))) as hits:
        await anext(hits)
        await printed(store, "more")
        (busy, *_), *_ = sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        assert not busy


async def test_a_regex_that_never_ends_can_be_cancelled_while_writers_go_on(store):
    history = History()
    history.say("aab")
    history.run("run", ["hay\n"] * 40 + ["a" * 80])
    await store_history(store, history)
    others = set(psutil.Process().children())
    hits = store.search(Query("^(a+)+b", regex=True))
    assert (await anext(hits)).line == "aab"
    stuck = asyncio.ensure_future(anext(hits))
    (worker,) = set(psutil.Process().children()) - others
    await printed(store, "written meanwhile")
    assert not stuck.done()
    stuck.cancel()
    with pytest.raises(asyncio.CancelledError):
        await stuck
    assert not worker.is_running()


async def test_a_regex_that_never_ends_does_not_outlive_a_killed_cockpit(store, path):
    history = History()
    history.say("aab")
    history.run("run", "a" * 80)
    await store_history(store, history)
    program = """
        from cockpit.protocol.search import Query
        async for hit in (await Store.open(path)).search(Query("(a+)+b", regex=True)):
            print(hit.line)
        """
    async with other_process(path, program) as cockpit:
        assert await next_line(cockpit) == "aab"
        (worker,) = psutil.Process(cockpit.pid).children()
    with suppress(psutil.NoSuchProcess):
        try:
            async with asyncio.timeout(30):
                while worker.status() != psutil.STATUS_ZOMBIE:
                    await asyncio.sleep(0.05)
        finally:
            worker.kill()


async def test_a_regex_search_imports_nothing_from_the_current_folder(store, tmp_path, monkeypatch):
    (tmp_path / "msgspec.py").write_text("raise SystemExit('the workspace ran')")
    monkeypatch.chdir(tmp_path)
    await printed(store, "needle")
    assert len(await find(store, "re:ne+dle")) == 1
