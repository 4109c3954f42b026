from pathlib import Path

import pytest
from textual.binding import Binding
from textual.widgets import TextArea

from cockpit.config import Settings
from cockpit.protocol.errors import UsageError
from cockpit.ui.keys import rebinding
from cockpit.ui.keys.rebinding import catalogue, checked_keymap
from cockpit.ui.start import Live, Replay
from scripts import keys_page
from tests.support.ui import card_is_seen, open_cockpit, scripted_launch, see, see_no, type_text, until


def test_the_keys_page_is_current():
    assert keys_page.PAGE.read_text() == keys_page.page(), "run: python -m scripts.keys_page"


def test_every_binding_has_an_id_and_a_description():
    for owner in {entry.owner for entry in catalogue()}:
        for binding in Binding.make_bindings(vars(owner)["BINDINGS"]):
            assert binding.id and binding.description, (owner, binding)


def test_no_key_of_the_app_takes_an_editing_key_from_the_message_box():
    editing = {binding.key for binding in Binding.make_bindings(TextArea.BINDINGS)} - {"f6", "f7"}
    around = [entry.action for entry in catalogue() if entry.owner.__name__ in ("CockpitApp", "Panes")]
    assert {key for action in around if action.binding.priority for key in action.keys} & editing == {
        "ctrl+y",
        "ctrl+z",
    }


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("Ctrl+A", "ctrl+a"),
        (" f11 , F12", "f11,f12"),
        ("shift+ctrl+left", "ctrl+shift+left"),
        ("shift+w", "W"),
        ("W", "W"),
        ("+", "plus"),
        ("alt++", "alt+plus"),
        (",", "comma"),
        ("?", "question_mark"),
        ("del", "delete"),
        ("alt+→", "alt+right"),
    ],
)
def test_keys_are_read_as_people_write_them(written, key):
    assert checked_keymap({"queue.kill": written}) == {"queue.kill": key}


@pytest.mark.parametrize(
    ("id", "written", "said"),
    [
        ("command.aprove", "f12", "Did you mean 'command.approve'?"),
        ("command.approve", "crtl+a", "Did you mean 'ctrl'?"),
        ("command.approve", "pagedwon", "Did you mean 'pagedown'?"),
        ("command.approve", "", "unknown key"),
        ("command.approve", "f12,", "unknown key"),
        ("command.approve", "ctrl+", "unknown key"),
        ("command.approve", "ctrl+m", "send as enter"),
        ("command.approve", "y", "typing would set it off"),
        ("command.approve", "space", "typing would set it off"),
        ("command.approve", "enter", "typing would set it off"),
        ("pane.zoom", "w", "typing would set it off"),
        ("command.approve", "ctrl+n", "command.deny has too"),
        ("queue.kill", "ctrl+y", "command.approve has too"),
        ("queue.kill", "ctrl+q", "app.quit has too"),
    ],
)
def test_a_bad_rebinding_says_what_is_wrong(id, written, said):
    with pytest.raises(UsageError) as refusal:
        checked_keymap({id: written})
    assert said in str(refusal.value)


def test_every_released_id_still_binds_and_may_take_the_key_of_a_newer_action():
    released = set((Path(__file__).parents[1] / "fixtures/key-ids-v1.txt").read_text().split())
    ids = {entry.action.id for entry in catalogue()}
    assert released <= ids
    assert {id for id in ids if rebinding._NEWER.fullmatch(id)} == ids - released
    assert checked_keymap({"app.theme": "f7"})["need.allow"] != "f7"


def test_two_actions_can_swap_keys():
    swapped = {"command.approve": "ctrl+n", "command.deny": "ctrl+y"}
    assert checked_keymap(swapped) == swapped


async def test_a_rebound_key_replaces_the_old_one_everywhere(tmp_path):
    keys = {"command.approve": "f12", "session.stop": "f11", "app.theme": "f10"}
    async with open_cockpit(Live((scripted_launch(tmp_path, "alpha", "rm notes.txt", keys=keys),))) as pilot:
        await see(pilot, "f12 approve", "f11 stop")
        await pilot.press("f1")
        await see(pilot, "f12  Approve what waits", "f11  Stop the agent")
        await pilot.press("f1", "ctrl+f")
        await see(pilot, "esc close")
        await pilot.press("escape")
        await card_is_seen(pilot)
        await pilot.press("ctrl+y")
        assert pilot.app.agents.current.state.command(1).decision is None
        await pilot.press("f12", "f10")
        await see(pilot, "high-contrast")
        await until(pilot, lambda: not (tmp_path / "alpha/notes.txt").exists())


async def test_footer_and_help_follow_the_focus_and_the_palette_reaches_other_panes(tmp_path):
    async with open_cockpit(
        Live((scripted_launch(tmp_path, "alpha", "rm notes.txt"),)), size=(80, 24)
    ) as pilot:
        footer = (await see(pilot, "waiting for you")).splitlines()[-1]
        assert footer.endswith("^p palette  f1 help") and "edit" not in footer
        await pilot.press("f1")
        assert "Edit the waiting command" not in await see(pilot, "Send the message")
        await pilot.press("escape", "tab", "f1")
        assert "Send the message" not in await see(pilot, "Edit the waiting command")
        await pilot.press("escape", "tab", "ctrl+p")
        await type_text(pilot, "tell the agent why")
        await pilot.press("enter")
        await until(pilot, lambda: type(pilot.app.screen).__name__ == "DenyWithReason")


async def test_the_footer_can_be_clicked():
    async with open_cockpit(Replay(None, Settings())) as pilot:
        lines = (await see(pilot, "f1 help")).splitlines()
        await pilot.click(offset=(lines[-1].index("f1 help"), len(lines) - 1))
        await see(pilot, "Keys that work here")
        await pilot.press("escape")
        await see_no(pilot, "Keys that work here")
