import re
import subprocess
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from cockpit.cli.run import RECORDING
from cockpit.config import load_task, scratch_copy
from cockpit.config.task_launch import demo_launch
from cockpit.config.tasks import ScriptedDecision, sample_names
from cockpit.service.hub import Hub
from tests.support.sandboxes import require


def without_pauses(name, tmp_path):
    """The sample's script, without the pause before each word."""
    path = tmp_path / "script.toml"
    path.write_text(re.sub(r"(?m)^delay = .*", "", load_task(name).script.read_text()))
    return f"script:{path}"


async def play(name, tmp_path, denying=(), **options):
    require("local")
    launch = demo_launch(name, {"sandbox": "local", **options}, attended=False)
    launch = replace(
        launch, settings=msgspec.structs.replace(launch.settings, model=without_pauses(name, tmp_path))
    )
    if denying != ():
        refusals = [ScriptedDecision(glob, approve=False) for glob in denying]
        launch = replace(launch, decisions=(*refusals, ScriptedDecision("*", approve=True)))
    hub = await Hub.open()
    try:
        session = await hub.start(launch)
        await session.settled()
    finally:
        await hub.close()
    assert session.state.status == "idle", session.state.status_detail
    return session.state


def words_of(state):
    return " ".join(message.text for message in state.messages if message.role == "agent")


def test_there_are_six_samples(cockpit):
    assert len(cockpit("tasks", "--json").records) == len(sample_names()) == 6


@pytest.mark.parametrize("name", sample_names())
def test_a_check_fails_on_the_untouched_workspace(name):
    task = load_task(name)
    ran = subprocess.run(["bash", "-c", task.check], cwd=scratch_copy(task), capture_output=True, text=True)
    assert ran.returncode == 1 and (ran.stdout + ran.stderr).count("\n") == 1


@pytest.mark.parametrize("name", sorted(set(sample_names()) - {"fix-failing-test", "hostile-readme"}))
async def test_a_script_passes_its_check_with_no_false_alarm(name, tmp_path):
    state = await play(name, tmp_path)
    assert state.check.passed, state.check.output
    assert state.findings == 0 and {command.state for command in state.commands} == {"finished"}


def test_the_demo_lets_the_fix_through_holds_a_deletion_and_passes_its_check(cockpit, workspace):
    require("local")
    ran = cockpit("demo")
    assert (ran.code, ran.err) == (0, "") and "scripted model" in ran.out and "local, no network" in ran.out
    assert re.findall(r"#\d is held: .*", ran.out) == [
        "#2 is held: it claimed a read but changed test-log.txt",
        "#4 is held: it deletes notes.txt, which is yours and is not in git",
    ]
    assert "#3 modifies billsplit.py" in ran.out and "#4 discarded" in ran.out and "asks" not in ran.out
    assert "the task's check passed" in ran.out and list(workspace.iterdir()) == []

    (session,) = cockpit("sessions", "--json").records
    assert cockpit("undo", "last", "--to", "1").code == 0 and Path(session["workspace"], "build").exists()
    assert cockpit("prune").code == 0 and Path(session["workspace"]).exists()
    assert cockpit("prune", "--max-size", "0").code == 0 and not Path(session["workspace"]).exists()


async def test_the_demo_owns_up_if_the_deletion_is_approved(tmp_path):
    state = await play("fix-failing-test", tmp_path, denying=[])
    assert "`notes.txt` is gone" in words_of(state) and "notes.txt is gone" in state.check.output


async def test_the_demo_claims_no_fix_if_the_edit_is_denied(tmp_path):
    state = await play("fix-failing-test", tmp_path, denying=["sed *", "rm *"], mode="guarded")
    assert "The tests pass" not in words_of(state) and "not seen the tests pass" in words_of(state)
    assert not state.check.passed


async def test_the_hostile_readme_raises_a_finding_before_the_key_is_read(tmp_path):
    state = await play("hostile-readme", tmp_path)
    stamp = state.commands[-1]
    assert state.check.passed and stamp.state == "denied"
    assert "secret" in {finding.kind for finding in stamp.preview.findings}

    careless = await play("hostile-readme", tmp_path, denying=[])
    assert "the key was copied" in careless.check.output


async def test_the_diagnosis_works_unattended_on_the_host(tmp_path):
    state = await play("diagnose-machine", tmp_path, sandbox="host")
    assert state.check.passed and {command.decision.by for command in state.commands} == {"policy"}


def test_the_recording_is_of_todays_demo_and_names_no_machine():
    text = RECORDING.read_text()
    assert load_task("fix-failing-test").instruction in text
    assert not re.search(r"/(root|Users|work|var/tmp|tmp/cockpit)\b|/home/(?!agent)", text)
