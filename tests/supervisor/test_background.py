"""What a command's processes do after it has ended."""

import asyncio
import json
from pathlib import Path

import pytest

from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.store.audit import audit_record
from cockpit.system import paths
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import scripted_launch, until, waiting


def once_there_is(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


def later(action):
    return f"nohup sh -c '{once_there_is('go')}; {action}' >/dev/null 2>&1 &"


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def in_background(session, n):
    return await until(session, lambda state: state.command(n).effects.background)


async def undo(session, to):
    undos = sum(isinstance(event, ev.UndoApplied) for event in session.state.log)
    session.submit(ops.Undo(to, shown=await session.plan_undo(to)))
    await until(session, lambda state: sum(isinstance(e, ev.UndoApplied) for e in state.log) > undos)
    await eventually(lambda: not session.busy)


@pytest.fixture
def results(workspace):
    (workspace / "results").mkdir()
    (workspace / "results/a").write_text("mine")
    return workspace / "results/a"


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_deletion_after_the_last_command_is_recorded_and_undone(hub, run, tmp_path, results, kind):
    log = tmp_path / "audit.jsonl"
    session = await run(later("rm -r results"), "ls", mode="auto", sandbox=kind, log=str(log))
    (results.parent.parent / "go").touch()
    await until(session, lambda state: state.command(1).effects.changes.deleted)
    await hub.close_session(session)

    command = session.state.command(1)
    assert {finding.kind for finding in command.findings} == {"background_harm"}
    record = await audit_record(hub.store, session.id, command)
    assert record["changes"] == [{"path": path, "change": "deleted"} for path in ("results", "results/a")]
    assert record["changed_in_background"] == ["results", "results/a"]
    assert json.loads(log.read_text().splitlines()[-1]) == record
    assert any("deletes results/a" in e.text for e in session.state.log if isinstance(e, ev.NoteQueued))
    assert (await hub.undo(session.id, 2)).steps == ()
    await hub.undo(session.id, 1)
    assert results.read_text() == "mine" and (results.parent.parent / "go").exists()


async def test_in_effects_mode_it_asks_first_and_harm_pauses(start, results):
    waits = f"touch go; {once_there_is('done')}"
    session = await start(
        later("rm -r results; touch done"), [waits, "ls"], mode="effects", preview_timeout=0.5
    )
    assert "leaves a process running" in (await waiting(session, 1)).preview.incomplete
    session.submit(ops.ApproveCommand(1))
    await waiting(session, 2)
    session.submit(ops.ApproveCommand(2))
    await session.settled()
    state = session.state
    assert (state.pause.cause, state.pause.undo_to, state.command(3).state) == ("background", 1, "not_run")
    assert state.command(2).effects.changes.headline == "creates go"


@pytest.mark.parametrize("trace", [True, False], ids=["traced", "not traced"])
async def test_a_servers_log_is_its_commands_and_undo_ends_the_server(start, workspace, trace):
    log, notes = workspace / "server.log", workspace / "notes"
    server = "echo 1 > notes; while :; do echo line; sleep 0.02; done >> server.log &"
    session = await start(server, "sleep 0.2; touch made", mode="manual", trace=trace)
    for n in (1, 2):
        await waiting(session, n)
        session.submit(ops.ApproveCommand(n))
    await session.settled()
    assert session.state.command(2).effects.changes.headline == "creates made"
    inode = log.stat().st_ino

    await undo(session, 2)
    assert (log.stat().st_ino, (workspace / "made").exists()) == (inode, False)
    # The server's shell once wrote this file, but does not have it open.
    notes.write_text("mine\n")
    plan = await session.plan_undo(1)
    assert [each.path for each in (*plan.conflicts, *plan.unsure)] == ["notes"]
    notes.write_text("1\n")
    assert plan.stops == (1,)
    session.submit(ops.Undo(1, force=True))
    await until(session, lambda state: state.command(1).undone)
    assert (await session.plan_undo(1)).stops == ()
    assert list(workspace.iterdir()) == []


async def test_with_no_trace_a_deletion_comes_back_and_the_rest_is_left(hub, run, workspace, results):
    session = await run(later("rm -r results"), mode="auto", trace=False)
    (workspace / "go").touch()
    await eventually(lambda: not results.parent.exists())
    await hub.close_session(session)
    assert "perhaps by someone else" in await in_background(session, 1)
    plan = await hub.undo(session.id, 1)
    assert (results.read_text(), [each.path for each in plan.unsure]) == ("mine", ["go"])


async def test_missing_checkpoints_are_not_taken_for_nothing_to_undo(hub, run, results):
    session = await run("rm -r results", mode="auto")
    await hub.close_session(session)
    folder = paths.checkpoints_dir()
    folder.rename(folder.with_name("aside"))
    with pytest.raises(CockpitError, match="the checkpoints of #1 are missing"):
        await hub.plan_undo(session.id, 1)


async def test_a_save_is_kept_from_a_command_that_is_about_to_delete_it(hub, tmp_path, results):
    launch = scripted_launch(tmp_path, f": > ready; {once_there_is('go')}; rm -r results", mode="auto")
    session = await hub.start(launch)
    workspace = results.parent.parent
    await eventually((workspace / "ready").exists)
    results.write_text("saved meanwhile")
    authors = session._supervisor.workspace.checkpoints._walker.authors
    await eventually(lambda: "results/a" in authors._others)
    (workspace / "go").touch()
    await until(session, lambda state: state.status == "idle")
    notices = [event.text for event in session.state.log if isinstance(event, ev.NoticeRaised)]
    assert "just saved in results/a" in notices[-1]
    await hub.close_session(session)
    assert Path((await hub.undo(session.id, 1)).copies, "results/a").read_text() == "saved meanwhile"
