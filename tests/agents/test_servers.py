"""Whole sessions against the dialects of real servers."""

import json
import socket
import socketserver
import threading

import pytest

from cockpit.agents.builtin.models.base import ModelReply
from cockpit.agents.builtin.non_answers import non_answer
from cockpit.agents.tools import EDIT_FILE, RUN_COMMAND
from cockpit.config.settings import Price, Server
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.values import Usage
from cockpit.store.exporting import export
from tests.support import model_vendors as vendors
from tests.support.model_server import KEY, Events, ModelServer, Status, Turn
from tests.support.model_server import run as call
from tests.support.model_streams import chunk
from tests.support.sessions import until, waiting

chat = pytest.mark.parametrize("api", ["chat"])
anthropic = pytest.mark.parametrize("api", ["anthropic"])


def notices(session):
    return " ".join(event.text for event in session.state.log if isinstance(event, ev.NoticeRaised))


def summaries(session):
    return sum(isinstance(event, ev.HistorySummarised) for event in session.state.log)


def asks_for_a_summary(request):
    return "Write a summary" in json.dumps(request.body)


@pytest.mark.parametrize(
    ("api", "vendor"),
    [
        *(("chat", name) for name in ("OpenAIChat", "Mistral", "Unknown", "DeepSeek", "Groq", "OpenRouter")),
        ("chat", "NoFinishReason"),
        ("openai", "Azure"),
    ],
)
async def test_a_session_with_a_message_amid_its_calls(start, server, remote, vendor):
    server.vendor = getattr(vendors, vendor)()
    server.add(
        Turn("One.", [call("touch a")], "Hm, so."), Turn("", [call("echo b")]), Turn("", [call("echo c")])
    )
    session = await start(max_output_tokens=500, reasoning="none", **remote)
    await waiting(session, 1)
    session.submit(ops.SendMessage("Also this."))
    session.submit(ops.ApproveCommand(1))
    await session.settled()
    assert (session.state.status, summaries(session)) == ("idle", 0), session.state.status_detail
    assert [command.succeeded for command in session.state.commands] == [True] * 3
    assert (session.state.messages[1].text, session.state.messages[1].reasoning) == ("One.", "Hm, so.")
    last = server.requests[-1]
    assert (last.user_texts, len(last.results)) == (["Go.", "Also this."], 3)
    assert len(server.refusals) == len(set(server.refusals)), "each refusal is learnt from"


@chat
async def test_a_model_that_is_known_for_its_quirks_is_not_refused_first(start, server, remote):
    server.vendor = vendors.Unknown()
    server.add(Turn("", [call("ls")]))
    session = await start(**remote | {"model": "chat:devstral-small"})
    await session.settled()
    assert (session.state.status, server.refusals) == ("idle", [])


@chat
async def test_an_empty_reasoning_goes_back_as_it_came(run, server, remote):
    ls = {"index": 0, "id": "a", "function": {"name": "run_command", "arguments": '{"command": "ls"}'}}
    server.vendor = vendors.DeepSeek()
    server.add(Events([chunk(reasoning_content=""), chunk("tool_calls", tool_calls=[ls])]))
    assert ((await run(**remote)).state.status, server.refusals) == ("idle", [])


@chat
async def test_a_router_names_the_cause_behind_it(run, server, remote):
    raw = json.dumps({"error": {"message": "Your region is not served"}})
    error = {
        "message": "Provider returned error",
        "code": 403,
        "metadata": {"raw": raw, "provider_name": "X"},
    }
    server.add(Events([{"error": error}]))
    assert "X said: Your region is not served" in (await run(**remote)).state.status_detail


@chat
@pytest.mark.parametrize("lines", [150, 3000])
async def test_a_server_that_drops_the_task_is_found_out(run, server, remote, workspace, lines):
    server.vendor = ollama = vendors.Ollama()
    work = [f"seq -f 'line %g' {lines}; : {n}" for n in range(12 if lines < 1000 else 2)]

    def model(request):
        if asks_for_a_summary(request):
            return Turn("The task is to count.")
        return Turn("", [call(work.pop(0))]) if work else Turn("Done.")

    server.then = model
    session = await run(message="The task is to count.", mode="auto", max_output_tokens=99, **remote)
    assert session.state.status == "idle", session.state.status_detail
    assert notices(session).count("OLLAMA_CONTEXT_LENGTH") == 1 and "within 4,096 tokens" in notices(session)
    blind = sum("The task is to count" not in json.dumps(messages) for messages in ollama.read)
    unused = sum(isinstance(event, ev.TokensSpent) for event in session.state.log)
    assert blind - 1 <= unused <= blind and summaries(session)
    assert {request.body["max_tokens"] for request in server.requests} == {99}


@chat
async def test_a_prompt_that_never_fitted_fails_with_the_cause(run, server, remote, workspace):
    server.vendor = vendors.Ollama()
    (workspace / "AGENTS.md").write_text("Do it so. " * 2000)
    server.add(Turn("", [call("touch a")]))
    state = (await run(mode="auto", **remote)).state
    assert (state.status, state.commands) == ("failed", []) and "read only 4,096" in state.status_detail


@chat
@pytest.mark.parametrize("vendor", [vendors.Ollama(32768), vendors.Vendor()], ids=["true counts", "made up"])
async def test_a_server_with_room_is_not_suspected(run, server, remote, vendor):
    server.vendor = vendor
    server.add(*(Turn("", [call(f"seq -f 'line %g' 30{n}")], usage=Usage(1500, 20)) for n in range(5)))
    session = await run(mode="auto", **remote)
    assert (session.state.status, summaries(session), len(session.state.commands)) == ("idle", 0, 5)


@chat
@pytest.mark.parametrize(
    "overflow",
    [Status(400, "输入超长"), Status(422, ""), Turn("Half", stop="cut_off", usage=Usage(8000, 192))],
    ids=["other words", "no words", "as a reply that is cut off"],
)
async def test_a_full_context_of_a_server_never_met_is_compacted(run, server, remote, overflow):
    def model(request):
        if asks_for_a_summary(request):
            return Turn("I counted.")
        return overflow if request.results else Turn("Done.")

    server.add(Turn("", [call("seq 3000")]))
    server.then = model
    session = await run(**remote)
    assert (session.state.status, summaries(session)) == ("idle", 1), session.state.status_detail


@chat
async def test_a_refusal_for_another_reason_keeps_its_words_and_the_history(run, server, remote):
    server.add(Turn("", [call("seq 3000")]))
    server.then = Status(400, "This account is closed")
    session = await run(**remote)
    assert "This account is closed" in session.state.status_detail and not summaries(session)


@pytest.mark.parametrize("reply", [Turn(), Turn('<tool_call>{"name": "run_command"}</tool_call>')])
async def test_a_reply_that_is_no_answer_is_asked_for_again_and_then_fails(start, server, remote, reply):
    server.add(reply, reply, Turn("", [call("ls")]), reply, Turn("Done."), reply, reply, reply)
    session = await start(**remote)
    await session.settled()
    assert (session.state.status, len(session.state.commands)) == ("idle", 1)
    assert "[Cockpit] You" in server.requests[1].user_texts[-1]
    session.submit(ops.SendMessage("More."))
    await session.settled()
    assert session.state.status == "failed" and "reminded 2 times" in session.state.status_detail


@pytest.mark.parametrize(
    ("text", "is_answer"),
    [
        (" \n", False),
        ("<think>I should list the files.</think>", False),
        ('{"name": "run_command", "arguments": {"command": "ls"}}', False),
        ("I will edit it.\n```json\n{'tool': 'edit_file', 'args': {}}\n```", False),
        ('[TOOL_CALLS]run_command[ARGS]{"command": "ls"}', False),
        ("<function=run_command>\n<parameter=command>ls</parameter>", False),
        ("<｜tool▁calls▁begin｜>", False),
        ('Let me look.\nrun_command(command="ls")', False),
        ("<run_command>ls</run_command>", False),
        ('{"command": "ls"}', False),
        ("```bash\nls\n```", False),
        ("Done. To check it, run:\n```bash\nmake test\n```", True),
        ("I used run_command (twice), and the parser now skips `<tool_call>`.", True),
        ('package.json now has {"name": "bash"}.', True),
    ],
)
def test_what_counts_as_an_answer(text, is_answer):
    assert (non_answer(ModelReply("m", text), [RUN_COMMAND, EDIT_FILE]) is None) == is_answer


@anthropic
async def test_a_summary_and_a_long_wait_keep_anthropics_cache(run, server, remote):
    server.add(Turn("", [call("ls")], "Hm.", usage=Usage(900, 20)), Turn("I listed."))
    await run(context_window=1000, **remote)
    first, summary = (request.body for request in server.requests[:2])
    assert summary | {"messages": summary["messages"][:1]} == first
    assert first["cache_control"]["ttl"] == first["system"][0]["cache_control"]["ttl"] == "1h"


@anthropic
async def test_a_summary_that_is_a_call_is_asked_for_again_and_all_of_it_is_counted(run, hub, server, remote):
    server.add(Turn("", [call("ls")], usage=Usage(900, 20)), Turn("First,", [call("ls")]), Turn("I listed."))
    server.add(Turn("Half", fault="drop", usage=Usage(7000, 20)))
    session = await run(context_window=1000, prices={"test": Price(1e6, 1e6)}, **remote)
    assert "I listed." in server.requests[-1].user_texts[0] and len(session.state.commands) == 1
    assert session.state.tokens == session.state.cost == 920 + 120 + 120 + 7001 + 120
    assert (await hub.store.summary(session.id)).tokens == session.state.tokens
    trajectory = json.loads(b"".join([piece async for piece in export(hub.store, session.id, "atif")]))
    metrics = [step["metrics"] for step in trajectory["steps"] if "metrics" in step]
    for name in ("prompt_tokens", "completion_tokens", "cost_usd"):
        assert sum(each[name] for each in metrics) == trajectory["final_metrics"][f"total_{name}"]


@anthropic
async def test_a_reply_that_is_stopped_is_counted(start, server, remote):
    server.add(Turn("Half", fault="hang", usage=Usage(7000, 20)))
    session = await start(**remote)
    await until(session, lambda state: state.streaming)
    session.submit(ops.Interrupt())
    await session.settled()
    assert session.state.input_tokens == 7000


@pytest.mark.parametrize(
    ("api", "name", "used", "is_assumed"),
    [
        ("openai", "gpt-6.2-sol", 230_000, False),
        ("anthropic", "new", 170_000, True),
        ("chat", "new", 28_000, True),
    ],
)
async def test_it_compacts_below_a_price_step_or_an_assumed_window(
    run, server, remote, api, name, used, is_assumed
):
    server.add(*(Turn("", [call("ls")], usage=Usage(tokens, 20)) for tokens in (used * 8 // 10, used)))
    session = await run(**remote | {"model": f"{api}:{name}"})
    assert [asks_for_a_summary(request) for request in server.requests] == [False, False, True, False]
    assert ("tokens are assumed" in notices(session)) == is_assumed


@chat
async def test_the_vendors_key_goes_elsewhere_only_with_a_notice(run, server, remote):
    assert "The key in OPENAI_API_KEY is sent to 127.0.0.1" in notices(await run(**remote))


@pytest.mark.parametrize("variable", ["ITS_KEY", ""])
async def test_a_server_with_its_own_variable_gets_nothing_of_the_vendors(
    run, server, remote, api, variable, monkeypatch
):
    monkeypatch.setenv("ITS_KEY", "a-key-for-this-server-alone")
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", f"X-Gateway-Token: {KEY}\nauthorization: Bearer {KEY}")
    server.key = "a-key-for-this-server-alone" if variable else None
    server.add(Turn("It is a-key-for-this-server-alone."))
    session = await run(api_key_env=variable, **remote)
    assert session.state.status == "idle" and "is sent to" not in notices(session)
    assert KEY not in str(server.requests[0].headers)
    assert ("server-alone" in session.state.messages[-1].text) == (not variable)


@anthropic
async def test_switching_between_named_servers_takes_each_its_own_key(start, server, remote, monkeypatch):
    monkeypatch.setenv("FAR_KEY", "the-far-servers-key")
    with ModelServer(key="the-far-servers-key") as far, ModelServer(key=None) as near:
        far.models = [{"id": "big", "context_length": 64_000}]
        servers = {"far": Server(far.url("chat"), "FAR_KEY"), "near": Server(near.url("chat"))}
        session = await start(servers=servers, **remote)
        for name in ("far:big", "near:small:7b"):
            await session.settled()
            await session.perform(ops.SetModel(name), "")
            await session.perform(ops.SendMessage("Again."), "")
        await session.settled()
    assert [request.body["model"] for request in (*far.requests, *near.requests)] == ["big", "small:7b"]
    assert near.requests[0].headers["authorization"] == "Bearer none"
    assert "far:big is not known" not in notices(session) and "near:small:7b is not known" in notices(session)


@anthropic
async def test_anthropics_token_serves_as_its_key(run, server, remote, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    assert (await run(**remote)).state.status == "idle"


@chat
@pytest.mark.parametrize("speaks_socks", [True, False])
async def test_a_socks_proxy_works_or_is_named(run, server, remote, monkeypatch, speaks_socks):
    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(99)
            if not speaks_socks:
                return self.request.sendall(b"HTTP/1.1 400 What\r\n\r\n")
            self.request.sendall(b"\5\0")
            port = int.from_bytes(self.request.recv(99)[-2:])
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as onward:
                threading.Thread(target=relay, args=(onward, self.request), daemon=True).start()
                relay(self.request, onward)

    def relay(source, target):
        while data := source.recv(65536):
            passed.append(data)
            target.sendall(data)

    passed = []
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        state = (await run(**remote)).state
        proxy.shutdown()
    assert (
        (state.status == "idle" and passed)
        if speaks_socks
        else "the proxy in ALL_PROXY" in state.status_detail
    )
