import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from cockpit.protocol import ops
from cockpit.protocol.errors import WorkspaceBusy
from cockpit.service.hub import Hub
from cockpit.store import Store
from cockpit.ui.start import Live
from tests.support.programs import needs
from tests.support.ui import (
    card_is_seen,
    click_on,
    open_cockpit,
    run_from_palette,
    scripted_launch,
    see,
    see_no,
    type_text,
    until,
)


async def test_the_first_frame_takes_typing_before_the_store_is_open(tmp_path, monkeypatch):
    store_may_open, really_open = asyncio.Event(), Store.open

    async def open_slowly(path):
        await store_may_open.wait()
        return await really_open(path)

    monkeypatch.setattr(Store, "open", open_slowly)
    async with open_cockpit(Live((scripted_launch(tmp_path, "alpha", message=""),))) as pilot:
        await type_text(pilot, "early words")
        await see(pilot, "Conversation", "Commands", "Sandbox", "Log", "early words")
        store_may_open.set()
        session = await until(pilot, lambda: pilot.app.agents.current)
        await see(pilot, "idle")
        await pilot.press("enter")
        await see(pilot, "Done.")
        assert session.state.messages[0].text == "early words"


async def test_the_inbox_names_each_agent_and_takes_one_decision_for_each_look(tmp_path, monkeypatch):
    launches = [
        scripted_launch(tmp_path, name, f"rm notes.txt # {name}", message="") for name in ("alpha", "beta")
    ]
    async with open_cockpit(Live(tuple(launches)), size=(80, 24)) as pilot:
        await until(pilot, lambda: len(pilot.app.agents.sessions) == 2)
        alpha, beta = pilot.app.agents.sessions
        for session in (beta, alpha):
            session.submit(ops.SendMessage("Go"))
            await until(pilot, lambda s=session: s.state.waiting and s.state.waiting.preview)
        await see(pilot, "2 waiting")
        await pilot.press("f2")
        screen = await see(pilot, "Inbox", "/alpha", "/beta", "# beta", "notes.txt")
        assert screen.index("/beta") < screen.index("/alpha")

        await card_is_seen(pilot)
        monkeypatch.setattr("cockpit.ui.widgets.guard.SEEN_AFTER", 0)
        await pilot.press("y")
        monkeypatch.setattr("cockpit.ui.widgets.guard.SEEN_AFTER", 3600)
        await see_no(pilot, "# beta")
        await pilot.press("y", "ctrl+y")
        await see(pilot, "only just appeared")
        assert alpha.state.waiting

        monkeypatch.setattr("cockpit.ui.widgets.guard.SEEN_AFTER", 0)
        await pilot.press("n")
        await see(pilot, "Nothing waits for you")
        await until(pilot, lambda: beta.state.command(1).ended)
        assert not (tmp_path / "beta/notes.txt").exists()
        assert alpha.state.command(1).state == "denied"


async def test_a_second_agent_gets_a_copy_and_can_be_switched_renamed_and_closed(tmp_path):
    first = scripted_launch(tmp_path, "alpha", message="")
    async with open_cockpit(Live((first,)), {"sandbox": "local"}) as pilot:
        agents = pilot.app.agents
        await see(pilot, "idle")
        await type_text(pilot, "a draft")
        await pilot.press("ctrl+t")
        await see(pilot, "New agent")
        await type_text(pilot, "second task")
        await pilot.press("enter")
        await see(pilot, "Work on a copy?")
        await pilot.press("y")
        await see(pilot, "Done.")
        copy = Path(agents.current.state.workspace)
        assert copy != tmp_path / "alpha" and (copy / "notes.txt").read_text() == "mine\n"

        await pilot.press("ctrl+o")
        await see(pilot, "2 agents", "CPU", "Memory", "Cost", "0%")
        await pilot.press("r")
        await see(pilot, "Rename")
        await type_text(pilot, "[b]new[/]")
        await pilot.press("enter")
        await see(pilot, "2 agents", "[b]new[/]")
        await pilot.press("escape", "f4")
        await see(pilot, "a draft")

        alpha = agents.current
        await run_from_palette(pilot, "close this agent")
        await see(pilot, "Close this agent?", "have not sent")
        await pilot.press("y")
        await until(pilot, lambda: alpha.state.closed)
        await see(pilot, "Done.")
        assert not pilot.app.screen.panes.has_draft(None)
        await run_from_palette(pilot, "close this agent")
        await see(pilot, "No agent is open")


async def test_a_bad_workspace_keeps_what_was_typed(tmp_path):
    async with open_cockpit(Live((scripted_launch(tmp_path, "alpha", message=""),))) as pilot:
        await see(pilot, "idle")
        await pilot.press("ctrl+t")
        await see(pilot, "New agent")
        await type_text(pilot, "my long task")
        await pilot.press("tab")
        await type_text(pilot, "/no/such")
        await pilot.press("enter")
        await see(pilot, "/no/such does not exist", "my long task")


async def test_tasks_on_one_workspace_run_apart(tmp_path):
    launch = scripted_launch(tmp_path, "alpha", "echo x >> notes.txt", mode="auto")
    async with open_cockpit(Live((launch, replace(launch, title="twin")))) as pilot:
        sessions = pilot.app.agents.sessions
        await until(pilot, lambda: len(sessions) == 2 and all(s.state.replies == 2 for s in sessions))
        assert [Path(s.state.workspace, "notes.txt").read_text() for s in sessions] == ["mine\nx\n"] * 2


async def test_refusing_the_copy_at_the_start_ends_the_app_with_the_reason(tmp_path):
    launch = scripted_launch(tmp_path, "alpha", message="")
    other = await Hub.open()
    try:
        await other.start(launch)
        async with open_cockpit(Live((launch,))) as pilot:
            await see(pilot, "Work on a copy?")
            await pilot.press("n")
            with pytest.raises(WorkspaceBusy):
                raise await until(pilot, lambda: pilot.app.failure)
    finally:
        await other.close()


async def test_quitting_asks_while_work_is_in_flight_and_the_palette_can_decide(tmp_path):
    async with open_cockpit(Live((scripted_launch(tmp_path, "alpha", "rm notes.txt"),))) as pilot:
        await see(pilot, "waiting for you")
        await pilot.press("ctrl+q")
        await see(pilot, "Quit?", "waiting  alpha")
        await pilot.press("n")
        await see_no(pilot, "Quit?")
        await run_from_palette(pilot, "command.approve")
        await see(pilot, "Done.", "idle")
        assert not (tmp_path / "alpha/notes.txt").exists()

        await type_text(pilot, "unsent")
        await pilot.press("ctrl+q")
        await see(pilot, "has not been sent")
        await pilot.press("ctrl+q")
        await until(pilot, lambda: not pilot.app.is_running)


async def test_the_palette_does_not_approve_what_came_to_wait_behind_it(tmp_path):
    launch = scripted_launch(tmp_path, "alpha", "touch a", "rm notes.txt")
    async with open_cockpit(Live((launch,))) as pilot:
        await see(pilot, "waiting for you")
        session = pilot.app.agents.current
        await pilot.press("ctrl+p")
        await type_text(pilot, "command.approve")
        session.submit(ops.DenyCommand(1))
        await until(pilot, lambda: session.state.waiting and session.state.waiting.n == 2)
        await pilot.press("enter")
        await see(pilot, "Something new has come to wait")
        assert session.state.waiting


async def test_a_pause_waits_in_the_inbox_and_a_search_leads_to_an_open_agent(tmp_path):
    quiet = scripted_launch(tmp_path, "alpha", message="")
    paused = scripted_launch(tmp_path, "beta", "cat notes.txt", "ls", max_turns=1)
    async with open_cockpit(Live((quiet, paused))) as pilot:
        await see(pilot, "1 waiting")
        await pilot.press("f2")
        assert "approve" not in await see(pilot, "Paused:", "/beta")
        await pilot.press("y", "enter")
        await see(pilot, "Conversation", "‖ paused")

        await pilot.press("f4", "f3")
        await see(pilot, "Search all sessions")
        await type_text(pilot, "kind:output mine")
        await see(pilot, "1 hit")
        await pilot.press("enter")
        await see(pilot, "Message the agent", "cat notes.txt", "‖ paused")


@needs("curl")
async def test_a_connection_is_decided_in_the_inbox(tmp_path):
    async def greet(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        address = "{}:{}".format(*server.sockets[0].getsockname())
        fetch = f"curl -sf --noproxy '' http://{address}/"
        launch = scripted_launch(tmp_path, "alpha", fetch, fetch, mode="auto", network="ask")
        async with open_cockpit(Live((launch,)), size=(80, 24)) as pilot:
            state = (await until(pilot, lambda: pilot.app.agents.current)).state
            await pilot.press("f2")
            for n, key in enumerate("ny", 1):
                await until(pilot, lambda n=n: len(state.connections) == n)
                pilot.app.screen.sync()
                await see(pilot, f"connect to {address}", "/alpha", "$ curl", "of 2 min")
                await card_is_seen(pilot)
                await pilot.press(key)
                await until(pilot, lambda n=n: state.command(n).ended)
                assert (state.command(n).ended.exit_code == 0) == (key == "y")


async def test_an_agent_that_was_left_mid_turn_offers_to_go_on(tmp_path):
    async with open_cockpit(Live((scripted_launch(tmp_path, "alpha", "rm notes.txt"),))) as pilot:
        await see(pilot, "#1 waiting")
        await run_from_palette(pilot, "close this agent")
        await see(pilot, "work in flight")
        session = pilot.app.agents.current
        await pilot.press("y")
        await until(pilot, lambda: session.state.closed)
        await pilot.press("ctrl+r")
        await see(pilot, "1 session")
        await pilot.press("ctrl+g")
        await see(pilot, "Message the agent", "go on")
        await pilot.press("ctrl+g")
        await see(pilot, "Done.")
        await see_no(pilot, "go on")


async def test_a_click_on_a_tab_shows_its_agent(tmp_path):
    launches = tuple(scripted_launch(tmp_path, name, message="") for name in ("alpha", "beta"))
    async with open_cockpit(Live(launches)) as pilot:
        await click_on(pilot, "beta")
        await until(pilot, lambda: pilot.app.agents.current.state.title == "beta")
