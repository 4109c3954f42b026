from types import SimpleNamespace

from cockpit.config import Settings
from cockpit.config.launch import Launch
from cockpit.ui.start import Live
from tests.support.ui import open_cockpit, see, type_text, until


def first_run(tmp_path, message=""):
    return open_cockpit(Live((Launch(Settings(workspace=str(tmp_path)), message),)), size=(80, 24))


async def test_a_first_run_with_no_key_explains_and_offers_the_demo(tmp_path):
    async with first_run(tmp_path) as pilot:
        await see(
            pilot, "No API key is set", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "local server", "Try the demo"
        )
        await pilot.press("enter")
        await see(pilot, "scripted model", "waiting for you")
    assert not list(tmp_path.iterdir())


async def test_a_local_server_needs_both_its_model_and_its_address(tmp_path):
    async with first_run(tmp_path) as pilot:
        await pilot.press("down", "enter")
        await see(pilot, "Local server")
        await type_text(pilot, "qwen")
        await pilot.press("enter")
        await see(pilot, "Give both", "qwen")


async def test_a_task_with_no_key_fails_in_one_line(tmp_path):
    async with first_run(tmp_path, "Fix it") as pilot:
        failure = await until(pilot, lambda: pilot.app.failure)
    assert "No API key is set" in str(failure) and failure.exit_code == 2


async def test_with_no_sandbox_the_demo_says_why_and_points_to_the_recording(tmp_path, monkeypatch):
    async def cannot_start(kind, **images):
        return SimpleNamespace(ok=False, detail="Forbidden.", fix="Allow it.")

    monkeypatch.setattr("cockpit.workspace.sandbox.check_sandbox", cannot_start)
    async with first_run(tmp_path) as pilot:
        await pilot.press("enter")
        await see(pilot, "Welcome to Cockpit", "Forbidden. Allow it.", "recording.")
        assert not pilot.app.agents.sessions


async def test_an_unusable_key_is_not_called_a_missing_one(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "pasted\u200bbadly")
    async with first_run(tmp_path) as pilot:
        failure = await until(pilot, lambda: pilot.app.failure)
    assert "Copy the key again" in str(failure)
