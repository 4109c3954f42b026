"""A second agent on a copy, whose work is applied from the screen while the first still has the folder."""

from dataclasses import replace

import msgspec

from cockpit.ui.start import Live
from tests.support.sandboxes import require
from tests.support.sessions import write_script
from tests.support.ui import open_cockpit, scripted_launch, see, until


async def test_a_key_applies_a_copys_work_and_another_takes_it_back(tmp_path):
    require("local")
    first = scripted_launch(tmp_path, "shop", "touch first", mode="auto")
    model = write_script(tmp_path / "second.json", "echo more >> notes.txt")
    second = replace(first, settings=msgspec.structs.replace(first.settings, model=model), wants_copy=True)
    notes = tmp_path / "shop/notes.txt"
    async with open_cockpit(Live((first, second))) as pilot:
        sessions = pilot.app.agents.sessions
        await until(pilot, lambda: len(sessions) == 2 and all(s.state.replies == 2 for s in sessions))
        await pilot.press("f4")
        await see(pilot, "copy of ")
        await pilot.press("ctrl+s")
        await see(pilot, "+ more", "a apply")
        for key, question, text in (("a", "Apply the copy's", "mine\nmore\n"), ("A", "back out?", "mine\n")):
            await pilot.press(key)
            await see(pilot, question)
            await pilot.press("y")
            await until(pilot, lambda text=text: notes.read_text() == text)
            await see(pilot, "Changed 1 path" if key == "a" else "Taken back.")
        assert (tmp_path / "shop/first").exists()


async def test_copying_claims_no_more_than_is_known(tmp_path, monkeypatch):
    require("local")
    monkeypatch.setenv("TMUX", "set")
    async with open_cockpit(Live((scripted_launch(tmp_path, "shop", "ls"),))) as pilot:
        await see(pilot, "Done.")
        await pilot.press("tab", "c")
        assert "Copied" not in await see(pilot, "Asked your terminal to copy", "set-clipboard")
