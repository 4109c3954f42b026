"""Keys that arrive all at once, as they do over a slow link."""

import asyncio

from cockpit.ui.launcher import Launcher
from cockpit.ui.start import Live
from tests.support.ui import card_is_seen, open_cockpit, scripted_launch, see, see_no, type_text, until


async def waiting_with_the_focus_on_it(pilot):
    session = await until(pilot, lambda: pilot.app.agents.current)
    await until(pilot, lambda: session.state.waiting)
    await pilot.press("tab")
    await card_is_seen(pilot)
    return session


async def test_what_is_typed_for_a_dialog_reaches_it_and_decides_nothing(tmp_path):
    launch = scripted_launch(tmp_path, "alpha", "rm notes.txt", mode="manual")
    async with open_cockpit(Live((launch,)), size=(80, 24)) as pilot:
        session = await waiting_with_the_focus_on_it(pilot)
        for opener, title in (("ctrl+t", "New agent"), ("ctrl+r", "Sessions")):
            await type_text(pilot, "say yes", after=opener)
            await see(pilot, title, "say yes")
            await pilot.press("escape")
            await see_no(pilot, title)
            await card_is_seen(pilot)
        assert session.state.command(1).decision is None


async def test_typing_for_a_screen_that_is_slow_to_open_decides_nothing(tmp_path, monkeypatch):
    async def never_opens(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(Launcher, "start_another", never_opens)
    monkeypatch.setattr("cockpit.ui.keys.keyboard._LONGEST_HOLD", 0)
    launch = scripted_launch(tmp_path, "alpha", "rm notes.txt", mode="manual")
    async with open_cockpit(Live((launch,)), size=(80, 24)) as pilot:
        session = await waiting_with_the_focus_on_it(pilot)
        await type_text(pilot, "y", after="ctrl+t")
        await see(pilot, "only just appeared")
        assert session.state.command(1).decision is None
