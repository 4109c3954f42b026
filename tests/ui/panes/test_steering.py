"""Everything else that a person does to a session, through the real engine and sandbox."""

import asyncio
import contextlib
import sys

import pytest
from textual import events

from cockpit.config.settings import Server
from cockpit.protocol.errors import CockpitError
from cockpit.ui.dialogs.editor import edited, editor_command
from cockpit.ui.panes.message_box import MessageBox
from tests.support.model_server import ModelServer
from tests.support.programs import needs
from tests.support.sandboxes import require
from tests.support.terminal import COCKPIT, Terminal
from tests.support.ui import see, see_no, type_text, until
from tests.ui.panes.harness import SMALL, answer, call, launch, look, opens, see_in, supervising, told


async def test_messages_can_have_several_lines_and_be_recalled(tmp_path):
    async with supervising(tmp_path, {"text": "Hello."}, message="", size=SMALL) as pilot:
        box = pilot.app.query_one(MessageBox)
        await see(pilot, "Tell the agent what to do", "No commands yet")
        await pilot.press("enter", "a", "ctrl+j", "z", "enter")
        await see(pilot, "Hello.")
        assert pilot.state.messages[0].text == "a\nz"
        await pilot.press("d", "up")
        await until(pilot, lambda: box.text == "a\nz")
        await pilot.press("down")
        await until(pilot, lambda: box.text == "d")
        pilot.app.post_message(events.Paste("one\r\ntwo \x1b[2J می\u200cروم"))
        await until(pilot, lambda: box.text == "done\ntwo \\x1b[2J می\u200cروم")


async def test_a_running_command_shows_its_output_and_can_get_more_time_or_be_killed(tmp_path):
    async with supervising(tmp_path, [call("echo so far; sleep 600", timeout=60)], mode="auto") as pilot:
        await see_in(pilot, "commands", "#1 running", "of 1 min", "│ so far")
        await pilot.press("tab", "o", "t")
        await see(pilot, "of 3 min")
        assert pilot.app.clipboard == "so far\n"
        await pilot.press("x")
        await see(pilot, "#1 killed", "Done.")


async def test_a_background_job_can_be_killed(tmp_path):
    async with supervising(tmp_path, "sleep 600 &", mode="auto", size=SMALL) as pilot:
        await see(pilot, "1 background job")
        await pilot.press("tab", "tab")
        await see_in(pilot, "sandbox", "sleep 600")
        await pilot.press("x")
        await see_no(pilot, "1 background job")


async def test_the_switcher_lists_what_each_server_reports(tmp_path):
    with ModelServer(key=None) as near, ModelServer() as locked:
        near.models = [{"id": "small"}, {"id": "[b]large"}]
        servers = {"near": Server(near.url("chat")), "locked": Server(locked.url("chat"))}
        async with supervising(tmp_path, servers=servers) as pilot:
            await opens(pilot, "ctrl+l", "anthropic:NAME")
            await see(pilot, "near:small", "near:[b]large", "wants an API key")
            await type_text(pilot, "lar")
            await see_no(pilot, "near:small")
            await pilot.press("down", "enter")
            await until(pilot, lambda: pilot.state.model == "near:[b]large")


async def test_a_preview_on_request_and_a_switch_of_mode_and_model(tmp_path):
    other = tmp_path / "other.toml"
    other.write_text('version = 1\nturns = [{ text = "" }, { text = "Another model speaks." }]')
    async with supervising(tmp_path, "echo b > a.txt", files={"a.txt": "a\n"}, mode="manual") as pilot:
        await answer(pilot, 1, "tab", "p")
        await see_in(pilot, "commands", "modifies a.txt", "- a", "+ b")
        await opens(pilot, "f5", "every command asks")
        await pilot.press("down", "enter")
        await see(pilot, "guarded mode")
        await opens(pilot, "ctrl+l", "anthropic:NAME")
        await type_text(pilot, "nonsense")
        await pilot.press("enter")
        await see(pilot, "is not a model's name")
        await pilot.press("ctrl+u")
        await type_text(pilot, f"script:{other}")
        await pilot.press("enter")
        await until(pilot, lambda: pilot.state.model == f"script:{other}")
        await answer(pilot, 1, "n")
        await see(pilot, "Another model speaks.")


async def test_undo_shows_its_plan_never_overwrites_unasked_and_can_be_taken_back(tmp_path):
    files = {"a.txt": "a\n", "b.txt": "b\n"}
    async with supervising(tmp_path, "echo new > a.txt; rm b.txt", files=files, mode="auto") as pilot:
        a, b = pilot.workspace / "a.txt", pilot.workspace / "b.txt"
        await see(pilot, "Done.", "idle")
        await pilot.press("ctrl+s")
        await see(pilot, "Changes in this session", "1 deleted, 1 modified", "+ new")
        a.write_text("mine\n")
        await pilot.press("escape", "tab", "u")
        await see(pilot, "Conflicts", "! a.txt", "restore  b.txt")
        await look(pilot)
        await pilot.press("y")
        assert not b.exists()
        await pilot.press("F")
        await until(pilot, lambda: pilot.state.command(1).undone)
        await see(pilot, "undone")
        assert (a.read_text(), b.read_text()) == ("a\n", "b\n")

        await pilot.press("U")
        await see(pilot, "Brings back the changes of")
        await look(pilot)
        await pilot.press("enter")
        await until(pilot, lambda: not pilot.state.command(1).undone)
        assert a.read_text() == "mine\n" and not b.exists()


async def test_a_pause_offers_to_go_on(tmp_path):
    async with supervising(tmp_path, "ls", max_turns=1, size=SMALL) as pilot:
        await see(pilot, "Paused:", "^g go on", "‖ paused")
        await pilot.press("ctrl+g")
        assert "Paused:" not in await see(pilot, "Done.")


async def test_a_run_that_does_more_than_its_preview_offers_undo(tmp_path):
    options = {"files": {"a.txt": "a\n", "b.txt": "b\n"}, "mode": "effects"}
    async with supervising(tmp_path, "rm b.txt; if [ -e flag ]; then rm a.txt; fi", **options) as pilot:
        await see(pilot, "#1 waiting", "deletes b.txt")
        (pilot.workspace / "flag").touch()
        await answer(pilot, 1, "ctrl+y")
        await see(pilot, "Paused:", "f8 undo #1", "Finding")
        await pilot.press("f8")
        await see(pilot, "restore  a.txt")
        await look(pilot)
        await pilot.press("y")
        await until(pilot, (pilot.workspace / "a.txt").exists)


@needs("curl")
async def test_a_connection_waits_under_its_command(tmp_path):
    async def greet(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nConnection: close\r\n\r\ngreetings")
        writer.close()

    answers = {"ctrl+y": (True, "once"), "n": (False, "once"), "s": (True, "session"), "a": (True, "always")}
    async with contextlib.AsyncExitStack() as stack:
        addresses = []
        for host in range(1, 5):
            server = await stack.enter_async_context(await asyncio.start_server(greet, f"127.0.0.{host}", 0))
            addresses.append("{}:{}".format(*server.sockets[0].getsockname()))
        fetches = [f"curl -s --noproxy '' http://{address}/" for address in addresses]
        pilot = await stack.enter_async_context(supervising(tmp_path, fetches, mode="auto", network="ask"))
        await pilot.press("tab")
        for n, (key, (allowed, scope)) in enumerate(answers.items(), 1):
            await see_in(pilot, "commands", f"↳ {addresses[n - 1]}", "$ curl", "allow once")
            await look(pilot)
            await pilot.press(key)
            assert ("greetings" in await told(pilot, n)) == allowed
            decision = list(pilot.state.connections.values())[n - 1].decision
            assert (decision.allowed, decision.scope, decision.by) == (allowed, scope, "user")


async def test_an_editor_gets_the_command_and_gives_it_back():
    swap = "import sys, pathlib; p = pathlib.Path(sys.argv[1]); p.write_text(p.read_text().replace('a', 'b'))"
    assert await edited("rm a\nls a", [sys.executable, "-c", swap]) == "rm b\nls b"


@pytest.mark.parametrize(
    ("editor", "complaint"),
    [
        ("", "No editor is set"),
        ("false", "exited with 1"),
        ("/no/editor", "Check EDITOR"),
        ("'", "Fix EDITOR"),
    ],
)
async def test_an_editor_that_fails_changes_nothing(monkeypatch, editor, complaint):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", editor)
    with pytest.raises(CockpitError, match=complaint):
        await edited("ls", editor_command())


def test_the_terminal_is_handed_to_the_editor_and_taken_back(tmp_path):
    require("local")
    editor = tmp_path / "editor"
    editor.write_text('#!/bin/sh\necho "editing $(cat "$1")"\nread -r line\necho "$line" > "$1"\n')
    editor.chmod(0o755)
    settings = launch(tmp_path, "touch a.txt").settings
    argv = [COCKPIT, "run", "Go on.", "--model", settings.model, "--sandbox", "local", "--mode", "guarded"]
    with Terminal(argv, size=SMALL, cwd=settings.workspace, env={"VISUAL": str(editor)}) as terminal:
        terminal.see("#1 waiting")
        terminal.press("tab")
        terminal.see("e edit")
        terminal.type("e")
        terminal.see("Edit #1")
        terminal.press("ctrl+g")
        terminal.see("editing touch a.txt")
        terminal.type("touch b.txt\r")
        terminal.see("#1 waiting", "$ touch b.txt", "creates b.txt")
