import errno
import io
import json
import re
import tracemalloc
from html.parser import HTMLParser

import atif
import pytest
from markdown_it import MarkdownIt

from cockpit.protocol import events as ev
from cockpit.protocol.requests import FORMATS
from cockpit.protocol.values import Access, Change, Finding, ToolCall
from cockpit.state import fold
from cockpit.store.audit import audit_record
from tests.support.histories import History, build_history, store_history
from tests.support.stores import export, exported


async def audit(store, id):
    return [json.loads(line) for line in (await exported(store, id, "audit")).splitlines()]


async def test_the_audit_record_has_exactly_the_promised_fields(store):
    history = History(at=1_798_207_328.0)
    history.run(
        "rm notes.txt",
        ask=True,
        purpose="Tidy up",
        claim="write",
        changes=[Change("notes.txt", "deleted")],
        findings=[Finding("network", "tried example.com:443")],
        accesses=[
            Access("write", "/workspace/notes.txt", "unlink"),
            Access("write", "/workspace/notes.txt", "unlinkat"),
            Access("connect", "example.com:443", error="ENETUNREACH"),
        ],
    )
    id = await store_history(store, history)
    (record,) = await audit(store, id)
    assert record == {
        "n": 1,
        "timestamp": "2026-12-25T14:02:08.610Z",
        "tool": "run_command",
        "command": "rm notes.txt",
        "purpose": "Tidy up",
        "claim": "write",
        "verdict": "ask",
        "reason": "rm can change files",
        "decided_by": "user",
        "state": "finished",
        "exit_code": 0,
        "duration_seconds": 0.002,
        "output": "",
        "changes": [{"path": "notes.txt", "change": "deleted"}],
        "trace": {
            "read": [],
            "written": ["/workspace/notes.txt"],
            "executed": ["/usr/bin/rm"],
            "connections": ["example.com:443"],
        },
        "findings": [{"kind": "network", "detail": "tried example.com:443"}],
        "undone": False,
    }


async def test_a_record_made_as_a_command_ends_is_the_one_exported_later(store):
    history = build_history()
    id = await store_history(store, history)
    records = await audit(store, id)
    assert [await audit_record(store, id, command) for command in fold(history.events).commands] == records
    denied = records[5]
    assert [denied[key] for key in ("state", "exit_code", "trace", "changes")] == ["denied", None, None, []]
    assert [record["n"] for record in records if record["undone"]] == [11]


async def test_open_commands_are_open_only_while_the_session_lives(store):
    history = History()
    history.print(history.run("yes", "head\n", state=None), "tail\n", gap=2000)
    history.propose("echo next")
    id = await store_history(store, history)
    records = await audit(store, id)
    assert [record["state"] for record in records] == ["interrupted", "not_run"]
    assert records[0]["output"] == "head\n\n[2,000 bytes left out]\ntail\n"
    await store.claim(id)
    assert [record["state"] for record in await audit(store, id)] == ["running", "queued"]


def saying_everywhere(text, chunks):
    history = History(text, workspace=text)
    history.say(text)
    history.add(ev.TurnStarted())
    for chunk in chunks:
        history.add(ev.TextStreamed(chunk))
    history.add(ev.TurnAborted(text))
    history.reply(text, reasoning=text)
    history.run(
        f"echo {text}",
        chunks,
        ask=True,
        purpose=text,
        changes=[Change(text, "created", diff=text)],
        findings=[Finding("secret", text)],
        accesses=[Access("read", text)],
    )
    return history.close()


@pytest.mark.parametrize("format", FORMATS)
async def test_no_export_shows_a_token_even_one_that_came_in_pieces(store, format):
    text = "key ghp_" + "Zq7" * 12 + " ends"
    id = await store_history(store, saying_everywhere(text, re.findall(".{1,9}", text)))
    document = await exported(store, id, format)
    assert "ghp_" + "*" * 36 in document
    assert not re.search("Zq7|q7Z|7Zq", document)


HOSTILE = (
    '</pre></code></title><script>alert(1)</script><img src=x onerror="a()">\n```\n````\n# Forged\n'
    "![i](http://127.0.0.1/i) [l](javascript:a()) <http://127.0.0.1/>\n\n---\r\x1b[2J\x9b\u202e\u2028\0 end"
)


class Page(HTMLParser):
    def __init__(self, document):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(document)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("format", FORMATS)
async def test_no_export_can_steer_a_terminal(store, format):
    id = await store_history(store, saying_everywhere(HOSTILE, [HOSTILE]))
    assert not re.search("[\0\r\x1b\x9b\u2028]", await exported(store, id, format))


async def test_outside_text_stays_text_in_the_report(store):
    id = await store_history(store, saying_everywhere(HOSTILE, [HOSTILE]))
    page = Page(await exported(store, id, "html"))
    assert not {"script", "img", "link", "iframe"} & set(page.tags)
    assert {value for name, value in page.attributes if name in ("href", "src")} == {"#command-1"}
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    assert "<script>alert(1)</script>" in page.text
    assert "\u202e" not in page.text and r"\u202e" in page.text


async def test_outside_text_stays_text_in_markdown(store):
    id = await store_history(store, saying_everywhere(HOSTILE, [HOSTILE[:70], HOSTILE[70:]]))
    page = Page(MarkdownIt().render(await exported(store, id, "markdown")))
    assert set(page.tags) == {"h1", "h2", "h3", "ul", "li", "strong", "p", "pre", "code", "blockquote"}
    assert page.tags.count("h1") == 1
    assert "<script>alert(1)</script>" in page.text


async def test_the_report_opens_with_what_a_reviewer_should_see(store):
    id = await store_history(store, build_history())
    overview = Page(await exported(store, id, "html")).text.partition("What happened")[0]
    for words in ("Those are mine", "claimed a read but wrote check.log", "timed out", "(undone)"):
        assert words in overview


async def test_atif_passes_the_validator_whatever_the_model_sent(store):
    odd = History()
    odd.reply(calls=[ToolCall("a", "run_command", '{"command": "ls'), ToolCall("b", "other", "[1]")])
    odd.add(ev.CommandProposed(1, "a", ""))
    odd.add(ev.CommandProposed(2, "unannounced", "make check"))
    bare = History()
    del bare.events[1:]
    for history in (odd, bare, build_history()):
        document = await exported(store, await store_history(store, history), "atif")
        trajectory = atif.Trajectory.model_validate_json(document)
    assert [step.source for step in trajectory.steps] == ["system", "user", *["agent"] * 13]
    (result,) = trajectory.steps[3].observation.results
    assert result.content.startswith("Exit code: 1")
    assert (result.extra["cockpit"]["verdict"], result.extra["cockpit"]["exit_code"]) == ("ask", 1)


class Drain(io.RawIOBase):
    size, end = 0, b""

    def write(self, data):
        self.size += len(data)
        self.end = (self.end + data)[-5000:]


async def test_exports_never_hold_a_commands_whole_output(store):
    history = History()
    history.run("cat big", [("x" * 1023 + "\n") * 32] * 384 + ["RESULT=FAIL\n"])
    id = await store_history(store, history)
    for format in FORMATS:
        out = Drain()
        tracemalloc.start()
        try:
            await export(store, id, format, out)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 6 << 20, format
        assert b"RESULT=FAIL" in out.end
        assert (out.size < 2 << 20) if format == "html" else (out.size > 12 << 20)


async def test_a_destination_that_fails_is_not_blamed_on_the_store(store):
    id = await store_history(store, build_history(1))
    with open("/dev/full", "wb", buffering=0) as out, pytest.raises(OSError) as failure:
        await export(store, id, "audit", out)
    assert failure.value.errno == errno.ENOSPC
