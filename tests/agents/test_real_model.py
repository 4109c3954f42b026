"""Opt-in: a real model drives a task. Set COCKPIT_TEST_MODEL, and COCKPIT_TEST_BASE_URL for a local one."""

import os

import pytest

MODEL = os.environ.get("COCKPIT_TEST_MODEL")


@pytest.mark.real_model
@pytest.mark.skipif(not MODEL, reason="set COCKPIT_TEST_MODEL and COCKPIT_TEST_BASE_URL to use a real model")
@pytest.mark.timeout(1800)
async def test_a_real_model_drives_a_task(run, workspace):
    (workspace / "data.csv").write_text("a\nb\nc\n")
    session = await run(
        model=MODEL,
        base_url=os.environ.get("COCKPIT_TEST_BASE_URL"),
        message="Run a command that counts the lines in data.csv.",
        mode="auto",
        max_turns=3,
        max_output_tokens=200,
    )
    print(*session.state.messages, *(command.text for command in session.state.commands), sep="\n")
    assert session.state.status in ("idle", "paused"), session.state.status_detail
    assert any(command.state == "finished" for command in session.state.commands)
    assert session.state.replies >= 2
    assert session.state.tokens > 0
