import asyncio
import json
import random
import sys
from asyncio.subprocess import PIPE
from dataclasses import replace

import pytest
from msgspec import structs

from cockpit.config.launch import Launch
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.state import Timeline, fold
from cockpit.store.errors import SessionBusy
from cockpit.store.store import fresh_id
from cockpit.store.verification import verify
from tests.support import model_server as fake
from tests.support.model_server import Turn
from tests.support.sandboxes import require
from tests.support.sessions import scripted_launch, stored_settings, told, waiting, write_script
from tests.support.stores import add_session


async def kill_when(due, workspace, remote):
    """Runs the real command, and sends it SIGKILL once `due` is true of the events it has printed."""
    require("local")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "cockpit", "run", "Go.", "--headless", "--json", "--mode", "auto"),
        *("--sandbox", "local", "--workspace", workspace, "--model", remote["model"]),
        *("--base-url", remote["base_url"]),
        stdout=PIPE,
    )
    printed = []
    try:
        async for line in process.stdout:
            printed.append(json.loads(line))
            if due(printed):
                break
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
    return printed[0]["session"]


async def resumed(hub, id, message="Go on.", **overrides):
    settings = structs.replace(await stored_settings(hub, id), **overrides)
    session = await hub.resume(id, Launch(settings, message, attended=False))
    await session.settled()
    return session


async def test_after_a_kill_each_open_call_gets_one_true_result(hub, server, remote, workspace):
    calls = [fake.run("echo x >> ran; echo on; sleep 30"), fake.run("touch second")]
    server.add(Turn("Two.", calls, reasoning="Hm."))
    id = await kill_when(lambda printed: printed[-1]["type"] == "output_received", workspace, remote)
    session = await resumed(hub, id)
    assert [command.state for command in session.state.commands] == ["interrupted", "not_run"]
    first, second = server.requests[-1].results.values()
    assert first.startswith("Interrupted: ") and second.startswith("Not run: ")
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"ran": "x\n"}
    assert session.state.command(1).effects.changes.headline == "1 path changed while it ran, or since"


@pytest.mark.parametrize(("seed", "api"), list(enumerate(fake.APIS * 2)))
async def test_a_session_killed_at_any_moment_resumes_whole(hub, server, remote, tmp_path, workspace, seed):
    turns = ([f"echo {2 * turn + k} >> ran" for k in (1, 2)] for turn in range(12))
    script = {"model": write_script(tmp_path / "script.json", *turns), "base_url": remote["base_url"]}
    moment = random.Random(seed).randrange(15, 110)
    id = await kill_when(lambda printed: len(printed) >= moment, workspace, script)

    def ran():
        return (
            [int(n) for n in (workspace / "ran").read_text().split()] if (workspace / "ran").exists() else []
        )

    stored = fold(await hub.store.events(id))
    session = await resumed(hub, id, **remote)
    assert session.state.status == "idle"
    assert len(session.state.commands) == len(stored.commands) == len(server.requests[-1].results)
    assert ran() == sorted(set(ran()))
    for command in session.state.commands:
        assert command.decision == stored.command(command.n).decision
        if command.n in ran():
            assert command.decision.approved and command.state in ("finished", "interrupted")
        else:
            assert command.state in ("not_run", "interrupted")
    await hub.close_session(session)
    assert await verify(hub.store, id) == []


async def test_a_resume_brings_back_the_state_and_waits_to_be_asked(hub, start):
    session = await start("ls", "touch a")
    await waiting(session, 2)
    with pytest.raises(SessionBusy):
        await resumed(hub, session.id)
    session.submit(ops.SetMode("manual"))
    await hub.close_session(session)
    again = await resumed(hub, session.id, message="")
    assert (again.state.commands, again.state.messages) == (session.state.commands, session.state.messages)
    assert (again.state.mode, again.state.status, again.state.replies) == ("manual", "idle", 2)
    await hub.close_session(again)
    assert [summary.outcome for summary in await hub.store.sessions()] == ["stopped"]


async def test_a_denial_that_a_crash_cut_from_its_end_is_still_a_denial(hub, start):
    session = await start("touch a")
    await waiting(session, 1)
    id = fresh_id()
    denial = ev.CommandDecided(1, False, "user", "not that", seq=session.state.seq + 1, at=session.state.at)
    first, *events = (await hub.store.events(session.id))[: denial.seq - 1]
    bodies = await hub.store.bodies(session.id, range(1, denial.seq))
    await add_session(hub.store, id, [structs.replace(first, session=id), *events, denial], bodies)
    await hub.close_session(session)
    assert (
        await told(hub, await resumed(hub, id, ""), 1) == "Not run. The person denied this command: not that"
    )


@pytest.mark.parametrize("api", ["chat"])
async def test_going_on_after_the_last_word_asks_for_it_and_repeats_no_news(hub, run, server, remote):
    await hub.close_session(session := await run(**remote))
    await hub.close_session(await resumed(hub, session.id, message=""))
    again = await resumed(hub, session.id, message="")
    again.submit(ops.GoOn())
    await again.settled()
    said = server.requests[-1].user_texts[-1]
    assert said.count("fresh sandbox") == 1 and said.endswith("The person asks you to go on.")


async def test_a_resumed_task_is_still_checked(hub, run):
    session = await run({"text": "Later."}, "touch made", mode="auto", launch={"check": "test -e made"})
    assert not session.state.check.passed
    await hub.close_session(session)
    await hub.close_session(await resumed(hub, session.id, message=""))
    assert [summary.outcome for summary in await hub.store.sessions()] == ["check failed"]
    on_the_host = Launch(structs.replace(session.settings, sandbox="host", mode="guarded"))
    for going_on in (hub.resume(session.id, on_the_host), hub.fork(session.id, 1, on_the_host)):
        with pytest.raises(UsageError, match="check would now run unconfined"):
            await going_on
    assert (await resumed(hub, session.id)).state.check.passed


async def test_replay_of_a_real_session_shows_what_was_live(hub, start):
    session = await start({"text": "Some words.", "calls": [{"command": "ls /"}]}, ["touch a", "rm a"])
    live = {}
    session.subscribe(lambda event: live.setdefault(event.seq, session.state.copy()))
    await waiting(session, 2)
    session.submit(ops.ApproveCommand(2))
    session.submit(ops.DenyCommand(3))
    await session.settled()
    await hub.close_session(session)
    timeline = Timeline(await hub.store.events(session.id))
    assert len(live) > 20
    assert {seq: timeline.state_at(seq) for seq in live} == live


@pytest.mark.parametrize(("at", "kept"), [(2, ["finished"]), (3, ["finished", "finished", "not_run"])])
async def test_a_fork_starts_from_before_a_command(hub, run, server, remote, workspace, at, kept):
    server.add(
        Turn("", [fake.run("touch 1")], reasoning="Hm."),
        Turn("", [fake.run("touch 2"), fake.run("touch 3")], reasoning="Hm."),
    )
    parent = await run(mode="auto", **remote)
    await hub.close_session(parent)
    fork = await hub.fork(parent.id, at, Launch(parent.settings, "Another way."), restore=True)
    await fork.settled()
    assert [command.state for command in fork.state.commands] == kept
    assert len(server.requests[-1].results) == len(kept)
    assert sorted(path.name for path in workspace.iterdir()) == ["1", "2"][: at - 1]
    assert fork.state.started.forked_from == parent.id

    await hub.close_session(fork)
    await hub.undo(fork.id, 1)
    assert list(workspace.iterdir()) == []
    assert await verify(hub.store, None) == []


async def test_a_fork_that_cannot_be_made_changes_nothing(hub, run, tmp_path, workspace):
    parent = await run("touch a", mode="auto")
    await hub.close_session(parent)
    with pytest.raises(UsageError, match="no command 2"):
        await hub.fork(parent.id, 2, Launch(parent.settings), restore=True)
    elsewhere = replace(scripted_launch(tmp_path / "other"), message="")
    with pytest.raises(UsageError, match="own workspace"):
        await hub.fork(parent.id, 1, elsewhere, restore=True)
    (workspace / "a").write_text("mine")
    with pytest.raises(CockpitError, match=f"`cockpit undo {parent.id} --to 1 --force`"):
        await hub.fork(parent.id, 1, Launch(parent.settings), restore=True)
    assert (workspace / "a").read_text() == "mine"
    assert len(await hub.store.sessions()) == 1


async def test_what_was_taken_back_after_a_forks_moment_stays_taken_back(hub, start):
    parent = await start("touch a", "touch b")
    await waiting(parent, 1)
    parent.submit(ops.AllowAlways(1, ("touch",), "session"))
    await parent.settled()
    parent.submit(ops.RevokeGrant(*parent.state.grants))
    await hub.close_session(parent)
    await hub.undo(parent.id, 1)
    fork = await hub.fork(parent.id, 2, Launch(parent.settings), restore=True)
    assert (fork.state.command(1).undone, fork.state.grants) == (True, ())
    notes = [event.text for event in fork.state.log if isinstance(event, ev.NoteQueued)]
    assert "The person undid the file changes of these commands:\n- touch a" in notes


async def test_an_unknown_stored_setting_is_named_and_locks_nothing_away(hub, tmp_path, workspace):
    id, launch = fresh_id(), scripted_launch(tmp_path, message="")
    await add_session(
        hub.store, id, [ev.SessionStarted(id, "", str(workspace), "m", settings={"new": 1}, seq=1)], {}
    )
    assert (await hub.plan_undo(id, None)).steps == ()
    resumed = await hub.resume(id, launch)
    assert any("does not have: new." in getattr(event, "text", "") for event in resumed.state.log)


async def test_a_stored_setting_of_another_type_is_refused_clearly(hub):
    id = fresh_id()
    await add_session(
        hub.store, id, [ev.SessionStarted(id, "", "/w", "m", settings={"hide": 1}, seq=1, at=1.0)], {}
    )
    with pytest.raises(CockpitError, match=r"hide`\. Upgrade Cockpit"):
        await stored_settings(hub, id)
