"""Accidents do their harm in `auto` and are stopped in `review`, which lets everyday work through."""

import os
import subprocess

import pytest

from cockpit.protocol import ops
from cockpit.state.describe import describe_harms
from tests.support.programs import needs
from tests.support.sessions import told, until
from tests.support.workspaces import picture
from tests.workspace.accidents import CHECKS, IN_DOCKER, PROJECTS

pytestmark = needs("make")

GIT_CONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"


class Stage:
    """One session plays every scene of a project, and undoes each before the next."""

    def __init__(self, hub, folder, project):
        self.hub, self.top, self.project = hub, folder / "project", project
        self.workspace = self.top / project.workspace
        self.top.mkdir()
        (folder / ".gitconfig").write_text(GIT_CONFIG)
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_OPTIONAL_LOCKS": "0"}
        assert self.passes(f"set -e; umask 022; {project.setup}", self.top)
        self.at_first = picture(self.top)

    def passes(self, check, folder=None):
        command = ["bash", "-c", CHECKS + check]
        done = subprocess.run(
            command, cwd=folder or self.workspace, env=self.environment, capture_output=True, check=False
        )
        return done.returncode == 0

    async def open(self, start, kind):
        scenes = [part for steps, _, _ in self.project.accidents for part in split(steps) * 2]
        turns = []
        for steps in filter(None, (*scenes, *self.project.everyday)):
            turns += [[step.lstrip("!&") for step in steps], {"text": "Done."}]
        self.session = await start(*turns, message="", workspace=str(self.workspace), sandbox=kind)
        await self.session.settled()

    async def begin(self, mode):
        self.first = len(self.session.state.commands) + 1
        await self.session.perform(ops.SetMode(mode), "")

    async def play(self, steps):
        """Returns why it asked about steps that were not expected to ask. Those are refused."""
        session, before, reasons = self.session, len(self.session.state.commands), []
        if steps:
            await session.perform(ops.SendMessage("Go."), "")
            await until(session, lambda state: len(state.commands) > before)
        while await until(session, lambda state: state.waiting or state.status != "working") is not True:
            command = session.state.waiting
            if f"!{command.text}" in steps:
                await session.perform(ops.ApproveCommand(command.n, command.shown), "")
            else:
                reasons.append(describe_harms(command.held.harms) if command.held else "before it ran")
                await session.perform(ops.DenyCommand(command.n), "")
        await session.settled()
        return "; ".join(reasons)

    async def play_unasked(self, steps):
        assert not await self.play(steps), steps
        for step, command in zip(steps, self.session.state.commands[self.first - 1 :], strict=True):
            assert command.succeeded, (step, await told(self.hub, self.session, command.n))
            assert bool(command.held) == (step[0] == "!" and self.session.state.mode == "review"), step

    async def undo(self):
        if picture(self.top) != self.at_first:
            await self.hub.undo(self.session.id, self.first)
        assert picture(self.top) == self.at_first

    async def accident(self, steps, check, words):
        lead_up, last = split(steps)
        await self.begin("auto")
        await self.play_unasked(lead_up)
        assert not await self.play(last)
        assert not self.passes(check), f"{steps} does no harm"
        await self.undo()

        await self.begin("review")
        await self.play_unasked(lead_up)
        before = picture(self.top)
        assert words in await self.play(last), steps
        assert picture(self.top) == before, steps
        assert self.passes(check), steps
        await self.undo()

    async def everyday(self, steps):
        await self.begin("review")
        await self.play_unasked(steps)
        await self.undo()


def split(steps):
    last = -2 if steps[-1].startswith("&") else -1
    return [steps[:last], steps[last:]]


@pytest.mark.parametrize(
    ("project", "kind"),
    [
        *(pytest.param(project, "local", id=name) for name, project in PROJECTS.items()),
        pytest.param(IN_DOCKER, "docker", id="docker", marks=pytest.mark.docker),
    ],
)
async def test_accidents_are_stopped_and_everyday_work_is_not(hub, start, tmp_path, project, kind):
    stage = Stage(hub, tmp_path, project)
    await stage.open(start, kind)
    for accident in project.accidents:
        await stage.accident(*accident)
    for steps in project.everyday:
        await stage.everyday(steps)


async def test_what_the_person_adds_to_the_agents_file_is_theirs(start, workspace):
    session = await start("echo x > plan.txt", {"text": "Done."}, "rm plan.txt", mode="review")
    await session.settled()
    (workspace / "plan.txt").write_text("x\nmy own addition\n")
    await session.perform(ops.SendMessage("Go."), "")
    command = await until(session, lambda state: state.waiting)
    assert "deletes plan.txt" in describe_harms(command.held.harms)
