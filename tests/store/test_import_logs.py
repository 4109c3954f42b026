import asyncio
import io
import json
import random

import pytest
import zstandard

from cockpit.protocol import events as ev
from cockpit.protocol.errors import UsageError
from cockpit.protocol.requests import FORMATS
from cockpit.protocol.search import Query
from cockpit.state import describe, fold
from cockpit.state.describe import describe_end
from cockpit.store.formats import logs
from cockpit.store.importing import import_file
from cockpit.store.recording import vetted
from cockpit.store.verification import verify
from tests.support import agent_logs as a
from tests.support.agent_logs import LOGS
from tests.support.stores import export, exported, prune


class Read:
    """A log as the events that an import would store."""

    def __init__(self, content):
        if not isinstance(content, bytes):
            content = a.as_lines(content) if isinstance(content, list) else a.as_document(content)
        log = logs.read(bytearray(content))
        self.losses = log.losses()
        recorded = list(vetted(log.events("untitled"), "log"))
        self.events = [event for event, _ in recorded]
        self.state = fold(self.events)
        bodies = {event.seq: body.decode() for event, body in recorded}
        self.commands = [
            (command.text, describe_end(command.ended), "".join(bodies[each.seq] for each in command.output))
            for command in self.state.commands
        ]

    def texts(self, kind):
        return [event.text for event in self.events if isinstance(event, kind) and event.text]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize(
    ("name", "model", "tokens", "cost", "codes"),
    [
        ("claude", "claude-x", 330, None, [1, None]),
        ("codex", "gpt-x", 330, None, [1, 0]),
        ("early codex", "unknown model", 0, None, [1, 0]),
        ("mini", "mini-x", 330, 0.75, [1, 0]),
        ("mini 1", "mini-x", 330, None, [1, 0]),
        ("bare mini", "unknown model", 330, None, [1, 0]),
    ],
)
async def test_a_log_can_be_replayed_searched_and_exported(store, file, name, model, tokens, cost, codes):
    file.write_bytes(LOGS[name])
    remarks = []
    id = await import_file(store, file, remarks.append)
    (summary,) = await store.sessions()
    assert (summary.model, summary.tokens, summary.cost, summary.outcome) == (model, tokens, cost, "imported")
    assert a.TASK in summary.title and summary.workspace == "/shop" * (name != "bare mini") and not remarks
    events = await store.events(id)
    replies = [event for event in events if isinstance(event, ev.ModelReplied)]
    assert (len(replies), replies[0].reasoning, replies[-1].text) == (3, a.THOUGHT, a.ANSWER)
    assert sum(isinstance(event, ev.MessageQueued) for event in events) == 1 and events[0].at == a.START

    test, edit = records = [json.loads(line) for line in (await exported(store, id, "audit")).splitlines()]
    assert (test["command"], test["output"], edit["output"]) == ("pytest -q", a.FAILURE, "Updated.")
    assert all(word in edit["command"] for word in ("till.py", "floor", "round"))
    assert [record["exit_code"] for record in records] == codes
    assert not any(record[key] for record in records for key in ("verdict", "decided_by", "trace", "changes"))
    assert "**Findings:** unknown" in await exported(store, id, "markdown")
    for words in ("café total", "3 != 4", "adds up"):
        assert [hit async for hit in store.search(Query(words))]
    for format in FORMATS:
        await export(store, id, format, io.BytesIO())

    for format in ("events", "atif"):
        file.write_text(await exported(store, id, format))
        again = fold(await store.events(await import_file(store, file)))
        assert [command.ended.exit_code for command in again.commands] == codes
    assert await verify(store) == []


def test_steps_keep_their_times():
    (test, _) = Read(a.CLAUDE).state.commands
    assert (test.proposal.at, test.ended.at) == pytest.approx((a.START + 6, a.START + 8), abs=0.01)
    assert Read([a.CLAUDE[0] | {"timestamp": a.START * 1000}]).events[0].at == a.START
    assert "It gives no time for 9 steps" in " ".join(Read(a.EARLY_CODEX).texts(ev.NoticeRaised))


def test_how_claude_codes_calls_ended():
    ends = [
        (a.tool_result("", "none", stdout="none"), "finished", "none"),
        (a.tool_result("", "", returnCodeInterpretation="No matches"), "finished: No matches", ""),
        (
            a.tool_result("", "<persisted-output>1", stdout="1 2 3", persistedOutputPath="/out"),
            "finished: the log holds only the start of its output",
            "1 2 3",
        ),
        (
            a.tool_result("", "No", True) | {"permissionDecision": {"decision": "reject"}},
            "denied: Claude Code did not permit it",
            "No",
        ),
        (a.tool_result("", "Exit code 3\n", stdout=""), "finished", "Exit code 3\n"),
        (a.tool_result("", "Exit code 127\nno such", True), "exited 127", "no such"),
        (a.tool_result("", "boom", True), "finished: the log says that it failed", "boom"),
        (a.tool_result("", "half", interrupted=True), "interrupted", "half"),
        (a.tool_result("", "Command timed out", True), "timed out", "Command timed out"),
        (a.tool_result("", "", backgroundTaskId="1"), "finished: it went on in the background", ""),
        (a.tool_result("", [{"type": "image", "source": {"data": "AAAA"}}]), "finished", "[image]"),
        (
            a.tool_result("", no := "The user doesn't want to proceed with this tool use.", True),
            "denied: the log says that the user refused it",
            no,
        ),
    ]
    for id, (record, *_) in enumerate(ends):
        record["message"]["content"][0]["tool_use_id"] = str(id)
    calls = [a.tool_use(str(id), "Bash", command="make") for id in range(len(ends) + 1)]
    read = Read(a.claude_log(a.claude_reply("m", *calls), *(record for record, *_ in reversed(ends))))
    expected = [("make", end, output) for _, end, output in ends]
    assert read.commands == [*expected, ("make", "interrupted: the source gives no result", "")]


def test_only_what_the_person_typed_in_claude_code_is_theirs():
    records = a.claude_log(
        {"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"},
        a.claude_user("Caveat", isMeta=True),
        a.claude_user("<command-name>/model</command-name>\n<command-args>big</command-args>"),
        a.claude_user("<local-command-stdout>Set</local-command-stdout>"),
        a.claude_user([a.text("<system-reminder>Hush</system-reminder>"), a.text("Go")]),
        a.claude_user("Look around", isSidechain=True),
        a.claude_reply("side", a.text("Looked"), isSidechain=True),
        a.claude_user([a.text("[Request interrupted by user]")]),
        a.claude_reply("error", a.text("API Error"), model="<synthetic>", isApiErrorMessage=True),
        a.claude_user("So far: nothing", isCompactSummary=True),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Also this"}},
    )
    read = Read(records + records[4:7])
    assert read.texts(ev.MessageQueued) == ["/model big", "Go", "Also this"]
    assert read.texts(ev.ModelReplied) == ["[subagent] Looked"]
    assert (read.state.title, read.state.model, read.state.tokens) == ("Go", "claude-x", 110)
    named = Read([*records, {"type": "summary", "summary": "This one", "leafUuid": "u4"}])
    assert named.state.title == "This one"
    subagent = Read([record | {"isSidechain": True} for record in a.CLAUDE])
    assert (subagent.state.title, subagent.texts(ev.MessageQueued)) == (f"Subagent: {a.TASK}", [])


def test_how_codexs_calls_ended():
    ends = {
        "Exit code: 2\nWall time: 3 seconds\nOutput:\nExit code: 0\n": (
            "exited 2 after 3 s",
            "Exit code: 0\n",
        ),
        "Wall time: 9 seconds\nProcess running with session ID 4\nOutput:\nup": (
            "finished: it went on in the background",
            "up",
        ),
        "exec command rejected by user": (
            "denied: it was rejected in Codex",
            "exec command rejected by user",
        ),
        "aborted": ("interrupted", "aborted"),
        '{"output": 1}': ("finished", '{"output": 1}'),
    }
    calls = [a.codex_call(str(id), "shell", command=["ls", "a b"]) for id in range(len(ends))]
    read = Read(a.codex_log(*calls, *(a.codex_output(str(id), output) for id, output in enumerate(ends))))
    assert read.commands == [("ls 'a b'", *end) for end in ends.values()]


def test_what_a_codex_script_ran_is_listed_and_its_tokens_count_once():
    usage = {"response_id": "r", "usage": {"input_tokens": 100, "output_tokens": 10}}
    ran = {"type": "CommandExecution", "id": "x", "command": ["/bin/zsh", "-lc", "make"], "exit_code": 2}
    changes = {"a.py": {"type": "update", "unified_diff": "-a\n+b"}}
    records = a.codex_log(
        a.item("custom_tool_call", call_id="a", name="exec", input="await go()"),
        {"type": "token_usage_record", "payload": usage},
        a.event("item_completed", item=ran | {"aggregated_output": "no rule", "status": "failed"}),
        a.event(
            "item_completed", item={"type": "FileChange", "id": "y", "changes": changes, "stdout": "M a.py"}
        ),
        a.item("custom_tool_call_output", call_id="a", output=[a.text("Done", "input_text")]),
        a.token_count(1),
    )
    read = Read(records)
    assert read.state.tokens == 110 and read.commands == [
        ("exec await go()", "finished", "Done"),
        ("make", "exited 2", "no rule"),
        ("apply_patch update a.py\n-a\n+b", "finished", "M a.py"),
    ]


def test_how_mini_swe_agents_commands_ended():
    def asks(command):
        return a.mini_reply(f"```bash\n{command}\n```")

    trajectory = a.mini_log(
        a.mini_reply("```bash\none\n```\n```bash\ntwo\n```"),
        a.mini_says("user", "Please always provide EXACTLY ONE action"),
        asks("sleep 99"),
        a.mini_says("user", late := "The last command <command>sleep 99</command> timed out."),
        asks("git push"),
        a.mini_says(
            "user", "Command not executed. The user rejected your command with this message: Not yet"
        ),
        asks("finish"),
        a.mini_says("user", "the diff"),
        version="1.9.0",
    )
    read = Read(trajectory)
    assert read.texts(ev.MessageQueued) == [a.TASK, "Not yet"] and read.commands == [
        ("sleep 99", "timed out", late),
        ("git push", "denied: the log says that the user refused it", ""),
        ("finish", "finished", "the diff"),
    ]


def test_what_is_skipped_is_counted_and_the_rest_is_kept():
    for records, unknown in ((a.CLAUDE, {"type": "hologram"}), (a.CODEX, a.event("hologram"))):
        lines = a.as_lines([unknown, *records[:3], unknown, [1], *records[3:]]).splitlines(keepends=True)
        lines.insert(3, b'{"type": "us\n')
        read = Read(b"".join(lines))
        assert read.commands == Read(records).commands
        assert read.losses == [
            "Skipped 2 unknown records (hologram).",
            "Skipped 2 unreadable records (the first at line 4).",
        ]
        assert set(read.losses) < set(read.texts(ev.NoticeRaised))
    read = Read(a.mini_log(a.mini_says("oracle", "?"), 7, *a.MINI["messages"][2:]))
    assert read.commands == Read(a.MINI).commands
    assert read.losses == ["Skipped 1 unknown record (oracle).", "Skipped 1 unreadable record (message 4)."]


@pytest.mark.parametrize("name", LOGS)
def test_a_log_that_is_cut_anywhere_imports_up_to_there(name):
    whole, content = Read(LOGS[name]).commands, LOGS[name]
    after_the_test = content.index(b"till.py")
    for end in (*range(after_the_test, len(content) - 2, 23), len(content) - 2):
        read = Read(content[:end])
        assert read.commands[0] == whole[0]
        between_lines = "mini" not in name and b"\n" in content[end - 1 : end + 1]
        assert ["It is cut off" in loss for loss in read.losses] == [True] * (not between_lines)
    assert read.commands == whole


async def test_a_log_as_it_may_be_saved_gives_the_same_session(store, file):
    async def story(content):
        file.write_bytes(content)
        state = fold(await store.events(await import_file(store, file)))
        return [message.text for message in state.messages], [command.text for command in state.commands]

    for name in ("claude", "codex", "mini"):
        content = LOGS[name]
        windows = f"\n{content.decode()}\n".replace("\n", "\r\n")
        clean = await story(content)
        for saved in (windows.encode("utf-8-sig"), windows.encode("utf-16"), zstandard.compress(content)):
            assert await story(saved) == clean
    inside_a_letter = LOGS["claude"][: LOGS["claude"].index("✗".encode()) + 1]
    assert (await story(inside_a_letter))[1] == ["pytest -q"]
    assert (await story(LOGS["claude"].replace(b"Fix", rb"\ud83d")))[0][0] == "? the café total"


async def test_a_log_is_stored_once_and_can_come_back_after_a_prune(store, file):
    file.write_bytes(LOGS["codex"])
    remarks = []
    (id,) = set(await asyncio.gather(*(import_file(store, file, remarks.append) for _ in range(3))))
    assert remarks == ["It was imported before."] * 2
    assert await prune(store, older_than=0) == [id]
    assert await import_file(store, file) == id and await verify(store) == []


async def test_what_holds_no_conversation_is_refused(store, file):
    refused = {
        "a log of Claude Code with no conversation": a.as_lines([{"type": "summary", "leafUuid": "u"}]),
        "a log of Codex with no conversation": a.as_lines(a.codex_log()),
        "cut short": LOGS["mini"][:200],
        "line 3: JSON is malformed": LOGS["mini"].replace(b'"exit_status":', b'"exit_status"'),
        "not an ATIF trajectory": a.as_document([a.mini_says("user", "Any chat")]),
    }
    for cause, content in refused.items():
        file.write_bytes(content)
        with pytest.raises(UsageError, match=cause):
            await import_file(store, file)
    assert await store.sessions() == []


def test_a_field_of_any_other_type_costs_at_most_its_record():
    chance = random.Random(0)

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    for log in (a.CLAUDE, a.CODEX, a.EARLY_CODEX, a.MINI, a.MINI_1) * 120:
        log = json.loads(json.dumps(log))
        parent, key = chance.choice(list(places(log[1:] if isinstance(log, list) else log["messages"])))
        parent[key] = chance.choice(
            [None, True, -1, 1e300, 2**70, "", "x", [], [None], ["x"], {}, {"type": 1}]
        )
        read = Read(log)
        assert read.commands and all(map(describe, read.state.log))
