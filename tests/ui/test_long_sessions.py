"""A long session costs no more to use than an empty one, counted in calls and widgets."""

import cProfile

from cockpit.protocol.requests import Settle
from cockpit.ui.start import Resumed
from tests.support.histories import build_history
from tests.support.ui import open_cockpit, save_histories, scripted_launch, see, type_text

SENTENCE = "fifty characters of a message, typed into the box."


async def cost_of_typing(tmp_path, commands):
    (id,) = await save_histories(build_history(commands, lines=20))
    launch = scripted_launch(tmp_path, f"with-{commands}", message="")
    async with open_cockpit(Resumed(id, launch)) as pilot:
        await see(pilot, "idle", "The tests pass now")
        await pilot.app.agents.client.call(Settle(id))
        assert len(pilot.app.agents.current.state.commands) == commands
        await pilot.pause()
        with cProfile.Profile() as profile:
            for start in range(0, len(SENTENCE), 5):
                await type_text(pilot, SENTENCE[start : start + 5])
        assert pilot.app.focused.text == SENTENCE
        return sum(entry.callcount for entry in profile.getstats()), len(pilot.app.screen.query("*"))


async def test_typing_after_thousands_of_commands_does_no_more_work_with_no_more_widgets(tmp_path):
    calls_when_empty, widgets_when_empty = await cost_of_typing(tmp_path, 0)
    calls, widgets = await cost_of_typing(tmp_path, 5000)
    assert widgets == widgets_when_empty < 40
    assert calls < 1.5 * calls_when_empty
