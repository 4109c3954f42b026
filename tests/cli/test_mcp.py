"""`cockpit mcp` as a real process, with the official client and with raw bytes."""

import asyncio
import base64
import json
import os
import signal
from contextlib import contextmanager

import pytest

from cockpit.agents.mcp.messages import LARGEST_MESSAGE
from cockpit.agents.mcp.server import MOST_CALLS, VERSIONS
from cockpit.cli.wiring import ask, new_client, run_with
from cockpit.protocol import ops
from cockpit.protocol import requests as r
from cockpit.protocol.errors import CockpitError
from cockpit.service import sockets
from cockpit.state import fold
from cockpit.state.live import events_so_far
from cockpit.system import paths
from tests.support.mcp_client import RawClient
from tests.support.model_server import Turn
from tests.support.sandboxes import require
from tests.support.services import eventually, is_gone, service_at
from tests.support.terminal import COCKPIT, Terminal

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@pytest.fixture
def connect(workspace):
    require("local")
    (workspace / "notes.txt").write_text("mine\n")

    @contextmanager
    def connect(*options):
        with RawClient(workspace, "--sandbox", "local", *options) as client:
            client.instructions = client.initialize()["instructions"]
            (client.session,) = sockets.session_ids()
            client.service = service_at(sockets.folder() / client.session)
            yield client
        assert paths.faults_log().read_text() == ""

    return connect


def state_of(session):
    return fold(run_with(new_client(), events_so_far, session))


async def work_as_the_official_client(workspace):
    from mcp import Client, MCPError, StdioServerParameters

    require("local")
    (workspace / "notes.txt").write_text("mine\n")
    (workspace / "dot.png").write_bytes(base64.b64decode(PIXEL))
    options = ["mcp", "--sandbox", "local", "--mode", "review"]
    server = StdioServerParameters(command=COCKPIT, args=options, env=dict(os.environ), cwd=workspace)
    person, said = new_client(), asyncio.Queue()

    async def call(name, **arguments):
        async def hear(progress, total, message):
            said.put_nowait(message)

        result = await client.call_tool(name, arguments, progress_callback=hear)
        return result.is_error, result.content[0].text

    async def waiting(n, command):
        calling = asyncio.create_task(call("run_command", command=command))
        while not (words := await said.get()).startswith(f"#{n} waits"):
            pass
        assert "notes.txt" in words and words.endswith(f"cockpit attach {id}")
        assert (workspace / "notes.txt").exists()
        return calling

    async with Client(server) as client:
        (id,) = sockets.session_ids()
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["run_command", "view_file", "create_file", "edit_file"]
        is_error, text = await call("create_file", path="a.txt", content="one\n")
        assert not is_error and "created a.txt" in text
        assert not (await call("edit_file", path="a.txt", old="one", new="two"))[0]
        assert (await call("edit_file", path="a.txt", old="absent", new=""))[0]
        assert "1\ttwo" in (await call("view_file", path="a.txt"))[1]
        image = (await client.call_tool("view_file", {"path": "dot.png"})).content[-1]
        assert (image.type, image.mime_type, image.data) == ("image", "image/png", PIXEL)
        with pytest.raises(MCPError, match="missing required field `command`"):
            await call("run_command")

        calling = await waiting(6, "rm notes.txt")
        await person.call(r.Submit(id, ops.DenyCommand(6, "I need those")))
        is_error, text = await calling
        assert is_error and "I need those" in text and (workspace / "notes.txt").exists()
        calling = await waiting(7, "rm -f notes.txt")
        await person.call(r.Submit(id, ops.ApproveCommand(7)))
        assert not (await calling)[0] and not (workspace / "notes.txt").exists()

        await person.call(r.ApplyUndo(id, 7))
        await person.call(r.Submit(id, ops.SendMessage("Leave my notes alone")))
        first, *others = await asyncio.gather(*(call("run_command", command=f"exit {n}") for n in range(4)))
        result, undone, message = first[1].split("\n\n[Cockpit] ")
        assert (result, message) == ("Exit code 0", "The person writes:\nLeave my notes alone")
        assert "notes.txt" in undone
        assert others == [(False, f"Exit code {n}") for n in (1, 2, 3)]
    await person.close()
    return id


def test_the_official_client_has_a_session_like_any_other(cockpit, workspace):
    id = asyncio.run(work_as_the_official_client(workspace))
    eventually(lambda: not ask(r.Describe(id)).live)
    (summary,) = cockpit("sessions", "--json").records
    assert (summary["title"], summary["outcome"], summary["commands"]) == ("mcp over MCP", "done", 11)
    assert summary["cost"] is None
    records = cockpit("export", id, "--format", "audit").records
    assert [record["tool"] for record in records[:4]] == ["create_file", *["edit_file"] * 2, "view_file"]
    assert "is not confined" in cockpit("replay", id).out
    for format in r.FORMATS:
        assert "exit 3" in cockpit("export", id, "--format", format).out
    assert cockpit("verify").code == cockpit("undo", id, "--to", 1).code == 0
    assert sorted(os.listdir(workspace)) == ["dot.png", "notes.txt"]


def test_bad_input_gets_a_protocol_error_and_the_server_carries_on(connect, workspace):
    def call(params):
        return b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":%s}' % params

    def run(arguments):
        return call(b'{"name":"run_command","arguments":%s}' % arguments)

    cases = [
        (b"not json", None, -32700),
        (b'{"jsonrpc":"2.0","id":"x","method":"pi', "x", -32700),
        (run(b'{"command":"echo \xff"}'), "x", -32700),
        (run(b"[" * 100_000 + b"]" * 100_000), "x", -32700),
        (b"[]", None, -32600),
        (b"null", None, -32600),
        (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":"x"}', "x", -32600),
        (b'{"jsonrpc":"2.0","id":"x","method":7}', "x", -32600),
        (b'{"jsonrpc":"2.0","id":"x","method":"server/discover"}', "x", -32601),
        (b'{"jsonrpc":"2.0","id":"x","method":"initialize"}', "x", -32602),
        *((call(params), "x", -32602) for params in (b"null", b"[]", b'{"name":1}', b'{"name":"approve"}')),
        *((run(arguments), "x", -32602) for arguments in (b'"ls"', b"{}", b'{"command":["ls"]}')),
        *((run(b'{"command":"%s"}' % text), "x", -32602) for text in (b" ", rb"ls \u0000")),
        (run(b'{"command":"ls","timeout":-1}'), "x", -32602),
        (run(b'{"command":"%s"}' % (b"a" * LARGEST_MESSAGE)), "x", -32600),
        (b'{"method":"tools/call","params":"%s","id":"x"}' % (b"a" * 2 * LARGEST_MESSAGE), "x", -32600),
    ]
    with connect("--headless", "--max-turns", "3") as client:
        assert "is refused" in client.instructions
        for line, id, code in cases:
            client.write(line + b"\n")
            answer = client.take(lambda _: True)
            assert (answer["id"], answer["error"]["code"]) == (id, code), line[:100]
        assert client.run("cat notes.txt") == (False, "Exit code 0\nmine\n")

        def peaks():
            return [_peak_memory(pid) for pid in (client.pid, client.service.pid)]

        before = peaks()
        for _ in range(200):
            client.write(b"x" * 2**20)
        client.write(b"\n")
        assert "at most 8 MB" in client.answer(None)["error"]["message"]
        assert all(after - earlier < 40 * 2**20 for earlier, after in zip(before, peaks(), strict=True))

        # None of these calls for an answer.
        client.write(b'\n \r\n{"jsonrpc":"2.0","id":99,"result":{}}\r\n')
        client.notify("notifications/cancelled", {"requestId": []})
        client.notify("tools/call", {"name": "run_command", "arguments": {"command": "ls"}})
        for offered, chosen in (*zip(VERSIONS, VERSIONS, strict=True), ("2099-01-01", VERSIONS[0])):
            assert client.initialize(offered)["protocolVersion"] == chosen
        is_error, text = client.run("rm notes.txt")
        assert is_error and "headless" in text and (workspace / "notes.txt").exists()
        assert [message for message in client.heard if "id" in message] == []
        rest, complaints = client.communicate()
    assert (client.returncode, rest) == (0, b"") and b"no effect: --max-turns" in complaints
    assert len(state_of(client.session).commands) == 2


def _peak_memory(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def test_a_cancelled_call_is_withdrawn_or_killed_and_the_others_go_on(connect, cockpit, workspace):
    with connect("--mode", "manual") as client:
        id = client.session
        asking, queued, last = map(client.begin, ("touch asking", "touch queued", "touch began; sleep 600"))
        assert client.progress("#1 waits")["progressToken"] == "touch asking"
        warning = client.take(lambda message: message.get("method") == "notifications/message")
        assert warning["params"]["data"].endswith(f"cockpit attach {id}")
        client.cancel(queued)
        client.cancel(asking)
        client.progress("#2 waits")
        assert cockpit("approve", id, 1).refused(1, "not waiting")
        assert cockpit("approve", id, 2).code == 0
        eventually((workspace / "began").exists)
        client.cancel(last)
        ended = client.begin("ls")
        client.progress("#3 waits")
        for unknown in (asking, last, "never"):
            client.cancel(unknown)
        assert cockpit("approve", id, 3).code == 0
        is_error, text = client.result(ended)
        assert not is_error and text.startswith("Exit code 0\nbegan\nnotes.txt\n")
        assert "was cancelled after it had started" in text and "created began" in text
        client.cancel(ended)

        flood = [
            client.ask("tools/call", name="view_file", arguments={"path": "x"}) for _ in range(MOST_CALLS)
        ]
        assert "Too many" in client.answer(client.begin("ls"))["error"]["message"]
        client.notify("tools/call", {"name": "run_command"}, id=flood[0])
        assert "under way" in client.answer(flood[0])["error"]["message"]
        assert [message for message in client.heard if "id" in message] == []
    assert [command.state for command in state_of(id).commands[:3]] == ["not_run", "killed", "finished"]


def test_a_stop_or_a_pause_holds_until_the_person_goes_on(connect, cockpit, workspace, server):
    with connect("--mode", "auto", "--max-time", "2") as client:
        id = client.session
        ask(r.Submit(id, ops.SendMessage("For the first agent")))
        is_error, text = client.run("sleep 2")
        assert not is_error and "For the first agent" in text and "The session is paused" in text
        is_error, text = client.run("touch refused")
        assert is_error and f"cockpit attach {id}" in text
        assert not ask(r.Close(id, unless_in_use=True))
        with pytest.raises(CockpitError, match="own screen"):
            ask(r.Submit(id, ops.SetModel("chat:x")))

        for name, halt, words in (
            ("stopped", lambda: ask(r.Submit(id, ops.Interrupt())), "has been stopped"),
            ("ended", lambda: cockpit("stop", id), "has been ended"),
        ):
            ask(r.Submit(id, ops.GoOn()))
            running, queued = client.begin(f"touch {name}; sleep 600"), client.begin("touch queued")
            eventually((workspace / name).exists)
            halt()
            results = client.result(running), client.result(queued), client.run("touch later")
            assert [(is_error, text[:6], words in text) for is_error, text in results] == [
                (True, start, True) for start in ("Killed", "Not ru", "Not ru")
            ]
    assert client.returncode == 0
    assert sorted(os.listdir(workspace)) == ["ended", "notes.txt", "stopped"]

    server.steps.append(Turn("Done."))
    model = ["--model", "chat:test", "--base-url", server.url("chat"), "--max-time", "600"]
    assert cockpit("resume", id, "For the second", *model).code == 0
    told = json.dumps(server.requests[-1].body["messages"])
    assert "Another agent" in told and "For the second" in told and "For the first" not in told
    assert state_of(id).agent is None


@pytest.mark.parametrize("how", ["hangs up", "stops listening", "terminates it", "kills it"])
def test_a_client_that_disappears_leaves_a_whole_record_and_no_process(connect, workspace, how):
    with connect("--mode", "auto") as client:
        client.begin("touch began; sleep 600")
        eventually((workspace / "began").exists)
        processes = [client.service, *client.service.children(recursive=True)]
        if how == "hangs up":
            client.stdin.close()
        elif how == "stops listening":
            client.stdout.close()
            client.ask("ping")
        else:
            os.killpg(client.pid, signal.SIGTERM if how == "terminates it" else signal.SIGKILL)
        assert client.wait() == {"terminates it": 130, "kills it": -9}.get(how, 0)
        assert how == "kills it" or state_of(client.session).closed
        eventually(lambda: all(map(is_gone, processes)))
    state = state_of(client.session)
    assert state.closed and (state.command(1).state, state.command(1).effects.changes.created) == (
        "killed",
        1,
    )


def test_a_second_client_is_refused_until_the_first_has_left_the_workspace(connect, workspace):
    with connect("--mode", "review") as first, RawClient(workspace, "--sandbox", "local") as second:
        assert second.answer(second.begin("ls"))["error"]["message"] == "Send `initialize` first."
        second.initialize()
        is_error, text = second.run("ls")
        assert is_error and "Another agent is working" in text
        first.begin("rm notes.txt")
        first.progress("#1 waits")
        first.communicate()
        assert state_of(first.session).command(1).state == "denied"
        assert second.run("cat notes.txt") == (False, "Exit code 0\nmine\n")

        (id,) = sockets.session_ids()
        service_at(sockets.folder() / id).send_signal(signal.SIGKILL)
        assert second.wait() == 1 and b"was lost" in second.stderr.read()


def test_options_that_no_session_could_start_with_end_it_at_once(workspace):
    with RawClient(workspace, "--sandbox", "host", "--mode", "auto") as client:
        assert (client.wait(), client.stdout.read()) == (2, b"")
        assert b"auto mode is refused" in client.stderr.read()


def test_the_screen_shows_its_question_and_that_it_is_not_confined(connect, workspace):
    with connect("--mode", "manual") as client, Terminal([COCKPIT, "attach"], size=(80, 30)) as screen:
        screen.see("raw over MCP", "agent not confined", "connected")
        calling = client.begin("touch made")
        screen.see("touch made", "waiting for you")
        assert client.progress("#1 waits")["message"] == "#1 waits for an answer in Cockpit"
        ask(r.Submit(client.session, ops.ApproveCommand(1)))
        assert not client.result(calling)[0]
