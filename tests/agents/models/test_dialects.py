"""What one API has and the others do not."""

import json

from cockpit.agents.builtin.models.base import ToolResult
from cockpit.agents.tools import ResultPart
from tests.agents.models.conversation import Conversation
from tests.support.model_server import Call, Events, Turn
from tests.support.model_streams import chunk


async def test_a_native_shell_call_gets_an_outcome_for_each_command(server, connect):
    server.add(Turn(calls=[Call("shell", {"commands": ["a", "b", "c"]})]))
    talk = Conversation(connect("openai"), native_shell=True)
    [call] = (await talk.say("Go")).calls
    assert (call.name, json.loads(call.arguments)) == ("shell", {"commands": ["a", "b", "c"]})
    talk.history.append(
        ToolResult(call.id, (ResultPart("A", 2), ResultPart("B", None, True), ResultPart("no")))
    )
    await talk.say()
    body = server.requests[-1].body
    assert (body["tools"][-1]["type"], body["store"], body["prompt_cache_key"]) == (
        "shell",
        False,
        "session-1",
    )
    assert body["input"][-1]["output"] == [
        {"stdout": "A", "stderr": "", "outcome": {"type": "exit", "exit_code": 2}},
        {"stdout": "B", "stderr": "", "outcome": {"type": "timeout"}},
        {"stdout": "", "stderr": "no", "outcome": {"type": "exit", "exit_code": 1}},
    ]


async def test_messages_caches_offers_bash_and_resends_a_paused_reply(server, connect):
    server.add(Turn("So far", reasoning="Hm.", stop="pause"))
    talk = Conversation(connect("anthropic", reasoning="High"), native_shell=True)
    paused = await talk.say("Go")
    await talk.say()
    body = server.requests[-1].body
    assert (paused.stop, body["messages"][-1]["content"]) == ("continue", json.loads(paused.native))
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert (body["tools"][-1]["name"], body["output_config"]) == ("bash", {"effort": "high"})


async def test_chat_calls_that_share_an_index_stay_apart_and_keep_their_extras(server, connect):
    calls = [
        {"id": n, "type": "function", "function": {"name": n, "arguments": "{}"}, "seal": n} for n in "ab"
    ]
    server.add(Events([*(chunk(tool_calls=[call | {"index": 0}]) for call in calls), chunk("stop")]))
    talk = Conversation(connect("chat"))
    assert (await talk.say("Go")).stop == "calls"
    talk.answer()
    await talk.say()
    assert server.requests[-1].body["messages"][2]["tool_calls"] == calls
