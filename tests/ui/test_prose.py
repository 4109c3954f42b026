"""Prose decides nothing, wherever it is typed, and a key that stands alone still does."""

import time

import pytest
from textual import events
from textual.content import Content
from textual.keys import _character_to_key

from cockpit.protocol import ops
from cockpit.ui.dialogs.questions import Confirmation
from cockpit.ui.keys.actions import only_moves
from cockpit.ui.keys.prose import HOLD, Rhythm, Role
from cockpit.ui.keys.rebinding import catalogue
from cockpit.ui.panes.message_box import MessageBox
from cockpit.ui.start import Live
from tests.support.ui import card_is_seen, catch_up, open_cockpit, scripted_launch, see, see_no, until

REAL_RHYTHM = True
SENTENCES = (
    "why do",
    "yes please",
    "no wait",
    "always ask",
    "undo it",
    "just go",
    "run it",
    "Fy x",
    "y u no",
)
ROLES = dict.fromkeys("ynareuxF", Role.ACTION) | dict.fromkeys("jkg ", Role.MOVE)


@pytest.mark.parametrize("gap", [0, 0.1, HOLD - 0.01])
def test_every_letter_of_a_sentence_is_kept(gap):
    for sentence in SENTENCES:
        rhythm = Rhythm()
        kept = [rhythm.letter(c, ROLES.get(c, Role.NOTHING), i * gap) for i, c in enumerate(sentence)]
        assert "".join(kept) == sentence
        assert rhythm.enter_is_prose(len(sentence) * gap + 3)
        assert not rhythm.enter_is_prose(len(sentence) * gap + 6)


def test_a_sentence_waits_longer_for_a_slow_typist():
    slow, quick = Rhythm(), Rhythm()
    for rhythm, gap in ((slow, 1.4), (quick, 0.1)):
        rhythm.letter("w", Role.NOTHING, -gap)
        rhythm.letter("h", Role.NOTHING, 0)
    assert (slow.letter("y", Role.ACTION, 2), quick.letter("y", Role.ACTION, 2)) == ("y", "")


def test_only_what_moves_the_view_is_spared_the_wait():
    verbs = {e.action.binding.action.partition("(")[0] for e in catalogue() if only_moves(e.action.binding)}
    scrolling = {
        "move",
        "rows",
        "page",
        "scroll_card",
        "turn",
        "start",
        "end",
        "first",
        "go",
        "follow",
        "hunk",
    }
    playing = {"toggle_play", "step", "command", "finding", "speed", "skip_idle", "search"}
    assert verbs == scrolling | playing


def send(app, text, gap=0.0):
    """Stamped as if they had been read `gap` apart, so that a loaded machine changes nothing."""
    start = time.monotonic()
    for index, character in enumerate(text):
        name = {"\r": "enter", "\b": "backspace"}.get(character) or _character_to_key(character)
        key = events.Key(name, character)
        key.time = start - (len(text) - 1 - index) * gap
        app.post_message(key)


async def arrives(pilot, box, text):
    await until(pilot, lambda: box.text == text, f"{text!r} in the message box")
    box.load_text("")


async def test_prose_decides_nothing_anywhere_and_ends_up_in_the_message_box(tmp_path):
    launch = scripted_launch(tmp_path, "alpha", "touch new", ["rm notes.txt", "rm new"], mode="manual")
    async with open_cockpit(Live((launch,))) as pilot:
        app, session = pilot.app, await until(pilot, lambda: pilot.app.agents.current)
        state, box, live = session.state, app.screen.query_one(MessageBox), app.screen
        await until(pilot, lambda: state.waiting)
        await pilot.press("tab")
        await card_is_seen(pilot)
        await pilot.press("y")
        await until(pilot, lambda: state.waiting and state.waiting.n == 2)
        await card_is_seen(pilot)

        for index, sentence in enumerate(SENTENCES):
            if app.focused is box:
                app.simulate_key("tab")
            send(app, sentence, gap=index % 2 * (HOLD - 0.05))
            await arrives(pilot, box, sentence)
            assert app.screen is live and app.focused is box
        app.simulate_key("tab")
        app.post_message(events.Paste("y\r\ny"))
        await arrives(pilot, box, "y\ny")

        for opener, title in (
            ("f2", "Inbox"),
            ("f8", "Undo #1"),
            ("f5", "nothing asks"),
            ("ctrl+q", "Quit?"),
        ):
            app.simulate_key(opener)
            await see(pilot, title)
            dialog = app.screen
            send(app, "yes, jj ok\b\bgo\r\r")
            await arrives(pilot, box, "yes, jj go\n\n")
            assert app.screen is dialog
            app.simulate_key("escape")
            await until(pilot, lambda: app.screen is live)

        answers = []
        send(app, "tell me wh")
        await until(pilot, lambda: box.text == "tell me wh")
        await app.push_screen(Confirmation("Now?", Content()), answers.append)
        send(app, "y\r")
        await arrives(pilot, box, "tell me why\n")
        await pilot.press("escape")
        await until(pilot, lambda: answers == [None])

        await pilot.press("tab")
        await card_is_seen(pilot)
        send(app, "n\r")
        await until(pilot, lambda: state.pending or state.messages[-1].text == "n")
        assert [command.decision for command in state.commands[1:]] == [None, None]
        assert not state.command(1).undone and state.mode == "manual"


async def test_a_held_key_decides_only_what_was_on_show_at_the_press(tmp_path):
    launch = scripted_launch(tmp_path, "alpha", ["rm notes.txt", "touch new"], mode="manual")
    async with open_cockpit(Live((launch,))) as pilot:
        app, session = pilot.app, await until(pilot, lambda: pilot.app.agents.current)
        await until(pilot, lambda: session.state.waiting)
        await pilot.press("tab")
        await card_is_seen(pilot)
        held = []
        app.held_signal.subscribe(app, held.append, immediate=True)
        send(app, "y")
        app.post_message(events.Key("escape", None))
        await until(pilot, lambda: held[-1:] == [None], "the key to be let go")
        await catch_up(pilot, session)
        assert session.state.command(1).state == "waiting"

        send(app, "y")
        await see(pilot, "y approve…")
        session.submit(ops.DenyCommand(1))
        await see(pilot, "changed just as you pressed")
        await see_no(pilot, "y approve…")
        assert session.state.command(2).decision is None
