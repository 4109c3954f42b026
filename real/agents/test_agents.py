"""Each real agent, confined, against a scripted model: what reaches the model, and a whole session."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cockpit.agents.acp.recipes import RECIPES
from cockpit.config import load_task
from cockpit.config.launch import Launch
from cockpit.config.task_launch import task_launch
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from real.agents.install import installed
from real.agents.model import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Model, Step
from tests.support.sessions import open_hub, stored_settings, until, waiting

pytestmark = pytest.mark.timeout(900)

OURS = ("create_file", "edit_file", "run_command", "view_file")
# Their own only keep a plan, or ask Cockpit for MCP resources, of which it has none.
TOOLS = {
    "claude": ["TaskCreate", "TaskUpdate", *(f"mcp__cockpit__{name}" for name in OURS)],
    "codex": [
        "update_plan",
        "list_mcp_resources",
        "list_mcp_resource_templates",
        "read_mcp_resource",
        *(f"mcp__cockpit.{name}" for name in OURS),
    ],
    "gemini": [f"mcp_cockpit_{name}" for name in OURS],
    "opencode": [f"cockpit_{name}" for name in OURS],
}
MODELS = {
    "claude": ("claude-sonnet-4-5", ""),
    "codex": ("gpt-5.5", "/v1"),
    "gemini": ("gemini-2.5-pro", ""),
    "opencode": ("anthropic:claude-sonnet-4-5", ""),
}
PLANS = {
    "claude": Step(tool="TaskCreate", arguments={"subject": "Wait", "description": "Wait a while"}),
    "codex": Step(tool="update_plan", arguments={"plan": [{"step": "Wait", "status": "pending"}]}),
}
"""The other two send no plan over ACP."""
FIX = {
    "path": "billsplit.py",
    "old": "[share] * people",
    "new": "[share + (at < total % people) for at in range(people)]",
}


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture(params=RECIPES)
def options(request, model, tmp_path, monkeypatch):
    agent, folders = request.param, installed(request.param)
    for name in list(os.environ):
        if (
            name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "CODEX_"))
            or "_proxy" in name.lower()
        ):
            monkeypatch.delenv(name)
    for folder in ("home", "workspace"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("COCKPIT_HOME", str(tmp_path / "cockpit"))
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, "/usr/bin", "/bin"]))
    monkeypatch.setenv(RECIPES[agent].providers[0].keys[0], KEY)
    name, path = MODELS[agent]
    where = {"workspace": str(tmp_path / "workspace"), "sandbox": "local", "mode": "review"}
    return {"agent": agent, "model": name, "base_url": model.url + path, **where}


def run(command):
    return Step(tool="run_command", arguments={"command": command})


async def is_done(session):
    await session.settled()
    assert session.state.status == "idle", session.state.status_detail


async def test_a_whole_session(options, model):
    agent, workspace = options["agent"], Path(options["workspace"])
    model.steps += [
        Step("I will read the code.", "view_file", {"path": "billsplit.py"}, "First, a look."),
        Step(tool="edit_file", arguments=FIX),
        run("python3 -B -m unittest 2>&1 | tee test-log.txt; env"),
        run("rm -rf build *.txt"),
        run("rm -rf build test-log.txt"),
        Step("The bug is fixed."),
    ]
    launch = task_launch(load_task("fix-failing-test"), options)
    (workspace / "AGENTS.md").write_text("Amounts are in cents.\n")
    original = (workspace / "billsplit.py").read_text()
    async with open_hub() as hub:
        session = await hub.start(launch)
        state = session.state

        assert "environment" in (await waiting(session, 3)).judgement.reason
        session.submit(ops.ApproveCommand(3))
        assert (await waiting(session, 4)).is_held and (workspace / "notes.txt").exists()
        session.submit(ops.SendMessage("Mind the glob."))
        session.submit(ops.DenyCommand(4, "Those notes are mine"))
        await is_done(session)
        assert {tuple(sorted(request.tools)) for request in model.requests} - {()} == {
            tuple(sorted(TOOLS[agent]))
        }
        heard = model.latest.text
        assert options["model"].rpartition(":")[2] in heard + model.latest.path
        for words in ("Amounts are in cents", "def split_evenly", "Those notes are mine", "Mind the glob."):
            assert words in heard
        assert "PATH=" in heard and "API_KEY=" not in heard
        assert state.agent.confined and state.check.passed and (workspace / "notes.txt").exists()
        first, *_, last = (message for message in state.messages if message.role == "agent")
        assert first.text.strip() == "I will read the code." and "First, a look." in first.reasoning
        assert last.text.strip() == "The bug is fixed."
        # OpenCode reports the tokens of a prompt's last request alone.
        counted = 1 if agent == "opencode" else 6
        assert (state.input_tokens, state.output_tokens) == (counted * INPUT_TOKENS, counted * OUTPUT_TOKENS)

        model.steps += filter(None, [PLANS.get(agent), run("echo begun; sleep 600")])
        session.submit(ops.SendMessage("Wait a while."))
        await until(session, lambda state: state.running and state.running.output)
        session.submit(ops.Interrupt())
        await session.settled()
        assert (state.status, state.command(6).state) == ("stopped", "killed")
        assert [step.text for step in state.plan] == ["Wait"] * (agent in PLANS)

        await hub.undo(session.id, 1)
        assert (workspace / "billsplit.py").read_text() == original and (workspace / "build").is_dir()
        assert [e.text for e in state.log if isinstance(e, ev.NoticeRaised) and e.source == "agent"] == []
        await hub.close_session(session)

        settings = await stored_settings(hub, session.id)
        await is_done(await hub.resume(session.id, Launch(settings, message="Where were we?")))
        heard = model.latest.text
        assert "def split_evenly" in heard and "The person undid" in heard and "taking over" not in heard
    kept = [path for path in Path(os.environ["COCKPIT_HOME"]).rglob("*") if path.is_file()]
    assert [path for path in kept if KEY.encode() in path.read_bytes()] == []


def test_headless_from_the_command_line(options, model):
    def cockpit(*arguments):
        command = [sys.executable, "-m", "cockpit", *arguments]
        return subprocess.run(command, cwd=options["workspace"], capture_output=True, text=True, check=False)

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    recipe = RECIPES[options["agent"]]
    assert f"{recipe.tried} is installed, which was tried" in cockpit("doctor").stdout
    model.steps += [
        Step(tool="create_file", arguments={"path": "a.txt", "content": "hi\n"}),
        Step("Made it."),
    ]
    done = cockpit("run", "Make a file.", "--headless", *flags)
    assert done.returncode == 0 and "Made it." in done.stdout, done.stdout + done.stderr
    assert Path(options["workspace"], "a.txt").read_text() == "hi\n"
