import socket

import pytest

from cockpit.agents.builtin.models.base import ContextFull, ModelError
from cockpit.agents.builtin.models.remote import Backoff
from cockpit.protocol.errors import UsageError
from tests.agents.models.conversation import Conversation
from tests.support.model_server import KEY, Events, Status, Turn, context_full, run
from tests.support.model_vendors import CONTEXT_FULL


@pytest.mark.parametrize("fault", ["drop", "end", "error", "garbage"])
async def test_a_stream_that_fails_is_retried_and_its_calls_are_void(api, server, connect, fault):
    server.add(Turn("Half", [run("ls")], fault=fault))
    talk = Conversation(connect(api))
    reply = await talk.say("Go")
    assert (reply.text, reply.calls, len(talk.retries)) == ("Done.", (), 1)
    assert server.requests[0].body == server.requests[1].body


async def test_retries_back_off_and_come_to_an_end(api, server, connect):
    server.add(Status(429, headers={"retry-after-ms": "5"}))
    server.then = Status(529, "Overloaded", headers={})
    talk = Conversation(connect(api))
    with pytest.raises(ModelError, match=r"529: Overloaded\. Gave up after 17 attempts"):
        await talk.say("Go")
    asked, *delays = (retry.delay for retry in talk.retries)
    assert (asked, len(delays), delays[:6]) == (0.005, 15, sorted(set(delays[:6])))
    assert 450 < sum(Backoff().delay(attempt, None) for attempt in range(1, 17)) < 650


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Status(401, f"Wrong: {KEY}"), r"rejected the API key\. Check \w+_API_KEY"),
        (Status(404, "model: test"), "has no model"),
        (Status(404, "Not Found"), "--base-url"),
        (Events([b"<html>"], "text/html"), "--base-url"),
        (Status(429, "No more", "insufficient_quota"), "Add credit"),
        (Status(429, headers={"retry-after": "300"}), "Try again in 300 s"),
        (Status(400, f"Bad\n\x1b{KEY}"), r"400: Bad \[key\]"),
    ],
)
async def test_what_a_retry_cannot_fix_is_one_line_without_the_key(api, server, connect, step, words):
    server.add(step)
    with pytest.raises(ModelError, match=words) as raised:
        await Conversation(connect(api)).say("Go")
    assert KEY not in str(raised.value)
    assert str(raised.value).isprintable()
    assert len(server.requests) == 1


async def test_a_full_context_is_told_apart(api, server, connect):
    server.add(context_full(api))
    with pytest.raises(ContextFull):
        await Conversation(connect(api)).say("Go")


@pytest.mark.parametrize(("status", "words"), CONTEXT_FULL.values(), ids=CONTEXT_FULL)
async def test_so_it_is_in_other_servers_words(server, connect, status, words):
    server.add(Status(status, words))
    with pytest.raises(ContextFull):
        await Conversation(connect("chat")).say("Go")


async def test_a_limit_on_the_rate_of_tokens_is_waited_out(server, connect):
    server.add(Status(429, "Too many tokens, please wait before trying again."))
    assert (await Conversation(connect("chat")).say("Go")).text == "Done."


async def test_a_server_that_is_down_is_named(api, connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"Cannot reach {address}: connection refused"):
            await Conversation(connect(api, base_url=f"http://{address}")).say("Go")


async def test_thinking_bound_to_an_old_prompt_is_left_out_once_and_for_all(server, connect):
    server.then = Turn("Fine.", reasoning="Hm.")
    talk = Conversation(connect("anthropic"))
    await talk.say("Go")
    await talk.say("Again", system="A new prompt.")
    assert "different conversation" in server.rejected.pop()
    await talk.say("More", system="A new prompt.")
    replies = [m["content"] for m in server.requests[-1].body["messages"] if m["role"] == "assistant"]
    assert [[block["type"] for block in blocks] for blocks in replies] == [["text"], ["thinking", "text"]]


@pytest.mark.parametrize(("api", "field"), [("openai", "reasoning"), ("anthropic", "thinking")])
async def test_summaries_are_no_longer_asked_of_a_model_without_them(api, field, server, connect):
    server.add(Status(400, f"{field} is not supported on this model"))
    await Conversation(connect(api)).say("Go")
    assert [field in request.body for request in server.requests] == [True, False]


async def test_chat_needs_no_key_but_then_an_address(server, connect, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    server.key = None
    assert (await Conversation(connect("chat")).say("Go")).text == "Done."
    for base_url in (None, "localhost:11434"):
        with pytest.raises(UsageError, match="http://localhost"):
            connect("chat", base_url=base_url)
