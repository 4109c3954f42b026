"""Cockpit is killed while a harmful command runs, is held, waits or is applied. Files stay whole.

COCKPIT_TEST_EVERY_STEP=1 kills it at each step of the hold and of the apply.
"""

import asyncio
import itertools
import os
import signal
import sys
from pathlib import Path

import pytest

from cockpit.config.launch import Launch
from cockpit.store.verification import verify
from tests.support.sandboxes import require
from tests.support.sessions import stored_settings, told
from tests.support.workspaces import picture

HARM = "rm -r notes; echo gone > plan; mkdir out; echo new > out/new"
SESSION = """
import asyncio, itertools, os, signal, sys
from pathlib import Path
from cockpit.protocol import ops
from cockpit.workspace.snapshots import rescue
from tests.support.sessions import open_hub, scripted_launch, until, waiting

folder, kind, command, moment, rescuer = Path(sys.argv[1]), *sys.argv[2:]
phase, steps = "hold", itertools.count(1)
def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)
def at_a_step(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir") and arguments[-1] != -1:
        if moment.startswith(phase) and moment == f"{phase} {next(steps)}":
            die()
sys.addaudithook(at_a_step)
if not rescuer:
    rescue._WAIT_THEN_RESCUE = "read -r _"

async def main():
    global phase
    async with open_hub() as hub:
        session = await hub.start(scripted_launch(folder, command, mode="review", sandbox=kind))
        print(session.id, flush=True)
        if moment == "run":
            die(await until(session, lambda state: state.running and state.running.output))
        held = await waiting(session, 1)
        if moment == "wait":
            die()
        phase = "apply"
        await session.perform(ops.ApproveCommand(1, held.shown), "")
        await session.settled()
asyncio.run(main())
"""
MOMENTS = ["run", "hold 2", "wait", "apply 2"]
if os.environ.get("COCKPIT_TEST_EVERY_STEP"):
    MOMENTS += [f"{phase} {step}" for phase, step in itertools.product(("hold", "apply"), (1, 3, 4, 5))]


async def killed(workspace, moment, kind="local", rescuer=True):
    """The session's id, and the workspace as it was."""
    require(kind)
    (workspace / "notes").mkdir()
    for name in ("notes/a", "notes/b", "plan"):
        (workspace / name).write_text(f"the only copy of {name}\n")
    before = picture(workspace)
    command = f"{HARM}; echo done; sleep 600" if moment == "run" else HARM
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", SESSION, workspace.parent, kind, command, moment, "yes" * rescuer),
        stdout=asyncio.subprocess.PIPE,
        cwd=Path(__file__).parents[2],
    )
    id = (await process.stdout.readline()).decode().strip()
    assert await process.wait() == -signal.SIGKILL
    return id, before


async def rescue_ends(id):
    def rescuers():
        for each in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                yield id.encode() in each.read_bytes()
            except OSError:
                continue

    async with asyncio.timeout(60):
        while any(rescuers()):
            await asyncio.sleep(0.02)


@pytest.mark.parametrize(("moment", "kind"), [*((moment, "local") for moment in MOMENTS), ("run", "docker")])
async def test_the_files_come_back_by_themselves_and_the_record_says_so(hub, workspace, moment, kind):
    id, before = await killed(workspace, moment, kind)
    await rescue_ends(id)
    assert picture(workspace) == before

    session = await hub.resume(id, Launch(await stored_settings(hub, id), "Go on.", attended=False))
    await session.settled()
    assert picture(workspace) == before
    command = session.state.command(1)
    assert command.state == "denied" and command.held.harms[0].kind == "loss"
    assert "Its changes to the project were taken back." in await told(hub, session, 1)
    assert await verify(hub.store, id) == []


@pytest.mark.parametrize("moment", ["run", "apply 2"])
async def test_if_the_machine_went_down_the_next_session_there_brings_them_back(start, workspace, moment):
    _, before = await killed(workspace, moment, rescuer=False)
    assert picture(workspace) != before
    await (await start("true", mode="review")).settled()
    assert picture(workspace) == before
