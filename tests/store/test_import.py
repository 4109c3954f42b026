import gzip
import io
import json
import os
import random
import subprocess

import pytest
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.encoding import event_line
from cockpit.protocol.errors import UsageError
from cockpit.protocol.requests import FORMATS
from cockpit.protocol.search import Query
from cockpit.state import describe, fold
from cockpit.store import importing
from cockpit.store.importing import LARGEST_FILE, import_file
from cockpit.store.verification import verify
from tests.support.histories import History, build_history, store_history
from tests.support.stores import export, exported, prune, sql


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.json"


def lines_of(history):
    return "".join(
        event_line(each, history.bodies.get(each.seq, b"").decode()) for each in history.events
    ).encode()


async def imported(store, file):
    return await store.events(await import_file(store, file))


def call(id, name, **arguments):
    return {"tool_call_id": id, "function_name": name, "arguments": arguments}


def trajectory(*steps, **root):
    numbered = [{"step_id": id, "source": "agent", "message": ""} | step for id, step in enumerate(steps, 1)]
    document = {"schema_version": "ATIF-v1.6", "agent": {"name": "other", "version": "2"}, "steps": numbered}
    return json.dumps(document | root, indent=1, ensure_ascii=False)


FOREIGN = trajectory(
    {
        "source": "user",
        "message": [{"type": "text", "text": "Café?"}],
        "timestamp": "2026-03-01T12:00:00+02:00",
    },
    {
        "tool_calls": [
            call("a", "bash_command", keystrokes="ls\n", duration=0.1),
            call("b", "shell", command=["bash", "-lc", "echo hi"]),
            call("c", "editor", command="view", path="a.py"),
        ],
        "observation": {
            "results": [
                {"source_call_id": "b", "content": "hi\n"},
                {"source_call_id": "a", "content": "a.py\n", "extra": {"exit_code": 3}},
            ]
        },
        "metrics": {"prompt_tokens": 100, "completion_tokens": 20},
    },
    {"tool_calls": [call("d", "finish")], "observation": {"results": [{"content": "Are you sure?"}]}},
    {"message": "Oops", "observation": {"results": [{"content": "Parsing errors"}]}},
)


async def test_events_come_back_under_a_fresh_id_and_marked(store, file):
    history = build_history()
    original = await store_history(store, history)
    file.write_text(await exported(store, original, "events"))
    id = await import_file(store, file)
    first, *rest = await store.events(id)
    assert id != original and await store.resolve("last") == id
    assert first == replace(history.events[0], session=id, imported_from="run.json")
    assert rest == history.events[1:]
    assert await store.bodies(id, history.bodies) == history.bodies
    assert await verify(store) == []
    assert await prune(store, older_than=3600) == [original], "age counts from the import"


async def test_a_file_cannot_choose_the_settings_of_a_resume(store, file):
    history = History()
    history.events[0] = replace(history.events[0], settings={"sandbox": "host"})
    history.add(ev.SessionResumed("/", "m", "auto", ev.Budget(), {"base_url": "http://127.0.0.1:1"}))
    file.write_bytes(lines_of(history))
    events = await imported(store, file)
    assert (events[0].settings, events[-1].settings) == ({}, {})


async def test_cockpits_own_atif_keeps_every_commands_record(store, file):
    original = await store_history(store, build_history())
    file.write_text(await exported(store, original, "atif"))
    id = await import_file(store, file)
    before, after = [
        [json.loads(line) | {"timestamp": ""} for line in (await exported(store, each, "audit")).splitlines()]
        for each in (original, id)
    ]
    assert after == before and len(after) == 12


async def test_another_agents_run_claims_only_what_its_source_says(store, file):
    file.write_text(FOREIGN)
    id = await import_file(store, file)
    records = [json.loads(line) for line in (await exported(store, id, "audit")).splitlines()]
    assert [(record["command"], record["output"], record["state"]) for record in records] == [
        ("ls", "a.py\n", "finished"),
        ("bash -lc 'echo hi'", "hi\n", "finished"),
        ('editor {"command":"view","path":"a.py"}', "", "interrupted"),
        ("finish", "Are you sure?", "finished"),
    ]
    unknown = ("verdict", "reason", "decided_by", "exit_code", "duration_seconds", "trace", "claim")
    assert {record[key] for record in records for key in unknown} == {None}
    assert records[0]["timestamp"] == "2026-03-01T10:00:00.000Z"
    (summary,) = await store.sessions()
    assert (summary.outcome, summary.imported, summary.tokens, summary.cost) == ("imported", True, 120, None)
    for text in ("café", "parsing errors", "no time for 3 steps"):
        assert len([hit async for hit in store.search(Query(text))]) == 1
    document = await exported(store, id, "markdown")
    assert "guarded" not in document and "**Findings:** unknown" in document


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_files_saved_on_windows_load(store, file, encoding):
    history = History()
    history.say("Café?")
    for text in (FOREIGN, lines_of(history).decode()):
        file.write_bytes(f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding))
        assert fold(await imported(store, file)).messages[0].text == "Café?"


async def test_a_trajectory_as_python_writes_it_loads(store, file):
    metrics = {"prompt_tokens": 7.0, "cost_usd": float("nan"), "logprobs": [float("-inf")]}
    file.write_text(trajectory({"message": "cut HALF", "metrics": metrics}).replace("HALF", r"\ud83d"))
    state = fold(await imported(store, file))
    assert (state.messages[0].text, state.tokens, state.cost) == ("cut ?", 7, None)


async def test_long_texts_arrive_whole_wherever_they_are_cut(store, file):
    text = 'é🎉\\\n"x' * 150_000
    steps = {"message": text, "tool_calls": [call("a", "edit", text=text, rows=[[0, 1]] * 150_000)]}
    steps["observation"] = {"results": [{"content": f"{text}\ud83d NaN"}]}
    steps["metrics"] = {"cost_usd": float("nan")}
    file.write_text(json.dumps(json.loads(trajectory(steps))))
    id = await import_file(store, file)
    state = fold(await store.events(id))
    (command,) = state.commands
    bodies = await store.bodies(id, [event.seq for event in command.output])
    assert "".join(body.decode() for body in bodies.values()) == f"{text}? NaN"
    assert json.loads(command.text.removeprefix("edit ")) == steps["tool_calls"][0]["arguments"]
    assert state.messages[0].text == text and await verify(store) == []
    assert sql(store.path, "SELECT typeof(data) FROM events UNION SELECT typeof(text) FROM words") == [
        ("text",)
    ]


async def test_a_pipe_is_refused_at_the_limit_or_as_soon_as_it_is_nested_too_deeply(store, file, monkeypatch):
    monkeypatch.setattr(importing, "LARGEST_FILE", 3 << 20)
    os.mkfifo(file)
    for filler, cause in ((" ", "larger than the limit of 3 MB"), ("[", "nested too deeply")):
        endless = f"""exec > "$0"; printf '{{"a":'; tr '\\0' '{filler}' < /dev/zero"""
        with subprocess.Popen(["sh", "-c", endless, file]), pytest.raises(UsageError, match=cause):
            await import_file(store, file)


def ending_with(*events, body=b""):
    history = History()
    history.run("ls")
    for event in events:
        history.add(event, body)
    return lines_of(history)


GOOD = ending_with()
HEADER = b'{"type":"cockpit_events","version":%d,"count":%d}\n'
BROKEN = {
    "it is empty": b" \n",
    "it is compressed": gzip.compress(GOOD),
    "not valid UTF-8": b'{"a": "caf\xe9"}',
    "does not begin with a JSON object": b"# Notes",
    "not an ATIF trajectory: Object missing required field `agent`": b'{"name": "package"}',
    "it is an audit log": b'{"n":1,"timestamp":"2026-12-25T14:02:11.204Z"}\n' * 2,
    "its JSON is cut short": FOREIGN[:400].encode(),
    "line 2: JSON is malformed": b'{\n"agent" 1}',
    "nested too deeply": b'{"a":' * 100_000,
    "reads ATIF-v1": trajectory({}, schema_version="ATIF-v2.0").encode(),
    "in step 3: Invalid enum value": trajectory({"message": "x" * 2**21}, {}, {"source": "other"}).encode(),
    "it has no steps": trajectory().encode(),
    "step 2 is missing": trajectory({}, {"step_id": 3}).encode(),
    "not ISO 8601": trajectory({"timestamp": "01/02/2026"}).encode(),
    "impossible value for input_tokens": trajectory({"metrics": {"prompt_tokens": 10**30}}).encode(),
    "Upgrade Cockpit": HEADER % (2, 0),
    "its header promises 99": HEADER % (1, 99) + GOOD,
    "more than one session": (HEADER % (1, 12) + GOOD) * 2,
    "it holds no events": HEADER % (1, 0),
    "line 11 is not one of Cockpit's events": GOOD[:-9],
    "event 1 is missing": GOOD.partition(b"\n")[2],
    "is misplaced": ending_with(ev.SessionStarted("a", "b", "c", "d")),
    "command 2, which was never proposed": ending_with(ev.CommandStarted(2, 1.0)),
    "command 0, which was never proposed": ending_with(ev.UndoApplied((0,), 1)),
    "numbers command 2 as 1": ending_with(ev.CommandProposed(1, "a", "ls")),
    "after command 1 has ended": ending_with(ev.ApprovalRequested(1)),
    "connection 7, which was never requested": ending_with(ev.ConnectionClosed(7, 0, 0)),
    "lacks the output": ending_with(ev.OutputReceived(1, 5, 0)),
    "has a body that cannot be read": ending_with(ev.EffectsRecorded(1), body=b"[]"),
    "not in seconds since 1970": GOOD.replace(b'"at":17', b'"at":17000'),
}


@pytest.mark.parametrize("cause", BROKEN)
async def test_a_broken_file_gets_one_line_and_stores_nothing(store, path, file, cause):
    file.write_bytes(BROKEN[cause])
    with pytest.raises(UsageError) as refusal:
        await import_file(store, file)
    message = str(refusal.value)
    assert cause in message and "run.json" in message and "\n" not in message
    assert sql(path, "SELECT 1 FROM events UNION SELECT 1 FROM ledger") == []


async def test_a_file_that_is_missing_or_too_large_is_named(store, file):
    with pytest.raises(UsageError, match="no such file"):
        await import_file(store, file)
    file.touch()
    os.truncate(file, LARGEST_FILE + 1)
    with pytest.raises(UsageError, match="larger than the limit of 512 MB"):
        await import_file(store, file)


async def test_whatever_is_accepted_can_be_folded_described_and_exported(store, file):
    chance = random.Random(0)
    lines = lines_of(build_history(lines=2)).splitlines()
    accepted = 0
    for _ in range(80):
        events = list(map(json.loads, lines))
        victim = chance.choice(events)
        numeric = [key for key, value in victim.items() if isinstance(value, int | float) and key != "seq"]
        victim[chance.choice(numeric)] = chance.choice([-1, 0, 1, 12, 13, 2**53, 2**70, 1e308, None, "x"])
        file.write_text("\n".join(map(json.dumps, events)))
        try:
            id = await import_file(store, file)
        except UsageError:
            continue
        accepted += 1
        assert all(map(describe, fold(await store.events(id)).log))
        await export(store, id, chance.choice(FORMATS), io.BytesIO())
    assert 10 < accepted < 70
