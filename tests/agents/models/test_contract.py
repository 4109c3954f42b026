"""What all three adapters owe, through the real SDKs. The server fails any test that sends a bad request."""

import asyncio
import json
import random
from contextlib import aclosing

import pytest

from cockpit.agents.builtin.models import open_model
from cockpit.agents.builtin.models.base import ModelError, ModelReply, ToolResult, UserText
from cockpit.agents.tools import ResultPart
from cockpit.config.settings import Settings
from cockpit.protocol.values import ToolCall, Usage
from tests.agents.models.conversation import Conversation
from tests.support.model_server import APIS, Call, Turn, run


async def test_text_and_reasoning_stream_and_usage_includes_cached_tokens(api, server):
    usage = Usage(1000, 50, cache_read_tokens=700, cache_write_tokens=200)
    server.add(Turn("Héllo there 🙂", reasoning="A greeting.", usage=usage))
    talk = Conversation(await open_model(f"{api}:test:7b", Settings(base_url=server.url(api))))
    reply = await talk.say("Hi")
    await talk.model.close()
    assert talk.streamed() == ["Héllo ", "there ", "🙂"]
    assert talk.streamed(reasoning=True) == ["A ", "greeting."]
    assert reply == ModelReply(
        f"{api}:test:7b", "Héllo there 🙂", "A greeting.", (), "done", usage, reply.native
    )
    [sent] = server.requests
    assert (sent.body["model"], sent.system, sent.user_texts) == ("test:7b", "Be brief.", ["Hi"])


async def test_parallel_calls_keep_their_order_and_their_results(api, server, connect):
    server.add(Turn("Looking.", [run("ls"), run("pwd", claim="read")]))
    talk = Conversation(connect(api))
    reply = await talk.say("Look")
    assert reply.stop == "calls"
    assert [(call.name, json.loads(call.arguments), call.error) for call in reply.calls] == [
        ("run_command", {"command": "ls"}, ""),
        ("run_command", {"command": "pwd", "claim": "read"}, ""),
    ]
    first, second = reply.calls
    talk.history += [
        ToolResult(first.id, (ResultPart("a.txt", 0),)),
        ToolResult(second.id, (ResultPart(""),)),
    ]
    await talk.say()
    assert server.requests[-1].results == {first.id: "a.txt", second.id: "(no output)"}


async def test_native_items_go_back_verbatim_even_from_a_new_process(api, server, connect):
    server.add(Turn("One.", [run("ls")], reasoning="First."), Turn("Two.", reasoning="Second."))
    talk = Conversation(connect(api))
    first = await talk.say("Go")
    talk.answer()
    second = await talk.say("Also this")
    talk.model = connect(api)
    await talk.say("More")
    body = server.requests[-1].body
    sent = body.get("input") or body["messages"]
    if api == "anthropic":
        sent = [block for message in sent for block in message["content"]]
    kept = json.loads(first.native) + json.loads(second.native)
    assert [item for item in sent if item in kept] == kept
    assert "First." in json.dumps(kept)


@pytest.mark.parametrize("stop", ["cut_off", "refusal"])
async def test_calls_of_a_reply_that_ended_badly_must_not_run(api, server, connect, stop):
    server.add(Turn("So", [run("ls"), Call("run_command", '{"command":"make","cwd":"/wo')], "Hm.", stop))
    talk = Conversation(connect(api))
    reply = await talk.say("Go")
    assert reply.stop == stop
    assert reply.notice
    assert ["not run" in call.error for call in reply.calls] == [True, True]
    talk.answer("not run", None)
    assert (await talk.say()).text == "Done."


@pytest.mark.parametrize("arguments", ['{"command": "ls', "[1]", "null", '{"n": NaN}'])
async def test_malformed_arguments_are_reported_as_written_and_do_not_spoil_the_history(
    api, server, connect, arguments
):
    server.add(Turn(calls=[Call("no such.tool", arguments)], reasoning="Hm."))
    talk = Conversation(connect(api))
    [call] = (await talk.say("Go")).calls
    assert (call.name, call.arguments) == ("no such.tool", arguments)
    talk.answer("bad call", None)
    assert (await talk.say()).text == "Done."


async def test_missing_and_repeated_ids_are_replaced(api, server, connect):
    calls = [
        Call("run_command", {"command": c}, id) for c, id in zip("abcd", ["x", "x", "", ""], strict=True)
    ]
    server.add(Turn(calls=calls, reasoning="Hm."), Turn(calls=calls))
    talk = Conversation(connect(api))
    for _ in range(2):
        reply = await talk.say("Go")
        assert [json.loads(call.arguments)["command"] for call in reply.calls] == list("abcd")
        talk.answer()
    await talk.say()
    assert len(server.requests[-1].results) == 8


@pytest.mark.parametrize(
    "empty", [Turn(), Turn(" \n"), Turn(reasoning="Only this."), Turn(reasoning="Half a", stop="cut_off")]
)
async def test_a_session_goes_on_after_an_empty_reply(api, server, connect, empty):
    server.add(empty)
    talk = Conversation(connect(api))
    assert not (await talk.say("Go")).text.strip()
    await talk.say("Well?")
    assert server.requests[-1].user_texts == ["Go\n\nWell?"]


async def test_lone_surrogates_are_replaced_both_ways(api, server, connect):
    server.add(Turn("a\ud83d b", [Call("run_command", '{"command": "echo \udce9"}')]))
    talk = Conversation(connect(api), system="caf\udce9")
    reply = await talk.say("x\udc80")
    assert (reply.text, "".join(talk.streamed())) == ("a� b", "a� b")
    assert json.loads(reply.calls[0].arguments) == {"command": "echo �"}
    talk.answer("y\udcff")
    await talk.say()
    sent = server.requests[-1]
    assert (sent.system, sent.user_texts, [*sent.results.values()]) == ("caf�", ["x�"], ["y�"])


async def test_messages_in_a_row_and_straight_after_results_all_arrive(api, server, connect):
    server.add(Turn(calls=[run("ls")], reasoning="Hm."))
    talk = Conversation(connect(api))
    await talk.say("one", " ", "two")
    talk.answer()
    await talk.say("three", "four")
    assert server.requests[-1].user_texts == ["one\n\ntwo", "three\n\nfour"]


async def test_a_request_for_a_summary_keeps_the_tools_and_forbids_them_if_the_cache_allows(
    api, server, connect
):
    server.add(Turn("One.", reasoning="Hm."))
    talk = Conversation(connect(api))
    await talk.say("Go")
    await talk.say("Summarise", summary=True)
    before, after = (request.body for request in server.requests)
    assert after["tools"] == before["tools"]
    assert after.get("tool_choice") == (None if api == "anthropic" else "none")
    assert "tool_choice" not in before


async def test_a_foreign_history_with_awkward_ids_is_accepted(api, server, connect):
    talk = Conversation(connect(api))
    for call_id in ("functions.run:0", "x" * 80, "same", "same", "earlier_5", ""):
        call = ToolCall(call_id, "shell", '{"commands": ["a", "b"]}')
        talk.history += [
            ModelReply("script:old.toml", calls=(call,), stop="calls"),
            ToolResult(call_id, (ResultPart("A", 0), ResultPart("B"))),
        ]
    await talk.say()
    assert list(server.requests[-1].results.values()) == ["A\n\nB"] * 6


@pytest.mark.parametrize("seed", range(4))
async def test_any_walk_between_models_gives_valid_requests(server, connect, seed):
    dice = random.Random(seed)
    models = [connect(api, name) for api in APIS for name in ("one", "two")]
    talk = Conversation(models[0], native_shell=True)
    for n in range(40):
        talk.model = dice.choice(models)
        native = (
            Call("shell", {"commands": ["a", "b"]})
            if "openai" in talk.model.name
            else Call("bash", {"restart": True})
        )
        calls = dice.choices([run("ls"), native, Call("run_command", "{", "same")], k=dice.randrange(3))
        stop = dice.choice(["", "", "", "cut_off", "refusal"])
        server.add(Turn(dice.choice(["", " ", f"Text {n}"]), calls, dice.choice(["", f"Thought {n}"]), stop))
        await talk.say(*dice.choices(["Go", "", "More"], k=dice.randrange(3)))
        talk.answer(dice.choice(["", "out"]), dice.choice([0, 1, None]))
    assert server.rejected == []
    assert len(server.requests) == 40


async def test_cancelling_closes_the_connection_and_the_model_can_be_used_again(api, server, connect):
    server.add(Turn("Thinking aloud", fault="hang"))
    talk = Conversation(connect(api))
    task = asyncio.create_task(talk.say("Go"))
    assert await asyncio.to_thread(server.hanging.wait, 30)
    task.cancel()
    await asyncio.wait([task])
    assert await asyncio.to_thread(server.hung_up.wait, 30)
    assert (await talk.say("No, this")).text == "Done."


async def test_closing_the_stream_closes_the_connection(api, server, connect):
    server.add(Turn("Thinking aloud", fault="hang"))
    talk = Conversation(connect(api))
    async with aclosing(talk.model.stream(talk.request())) as updates:
        await anext(updates)
    assert await asyncio.to_thread(server.hung_up.wait, 30)


async def test_the_server_rejects_a_call_without_a_result(api, server, connect):
    server.add(Turn(calls=[run("ls")]))
    talk = Conversation(connect(api))
    [call] = (await talk.say("Go")).calls
    talk.history.append(UserText("No result"))
    with pytest.raises(ModelError, match="answered 400"):
        await talk.say()
    assert call.id in server.rejected[0]
    server.rejected.clear()
