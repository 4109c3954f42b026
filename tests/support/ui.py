"""Drives a Textual app by keys, and reads its screen as text."""

import asyncio
import contextlib
import time

from textual import events
from textual.keys import _character_to_key

from cockpit.config import Settings
from cockpit.config.launch import Launch
from cockpit.protocol import ops
from cockpit.service.local import LocalClient
from cockpit.store import Store
from cockpit.system.paths import store_path
from cockpit.ui.app import CockpitApp
from tests.support.histories import store_history
from tests.support.sessions import write_script


def screen_text(app):
    """What a person would see, toasts and the screens behind a dialog included."""
    frame = app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    return "\n".join("".join(strip.text for strip in line).rstrip() for line in frame.strips)


async def until(pilot, condition, what="the condition", timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline or not pilot.app.is_running:
            shown = screen_text(pilot.app) if pilot.app.is_running else "(the app has ended)"
            raise AssertionError(f"Gave up waiting for {what}. The screen:\n{shown}")
        await asyncio.sleep(0.02)
    return result


async def see(pilot, *texts):
    """Waits until all these texts are on the screen at once, and returns the screen."""

    def shown():
        screen = screen_text(pilot.app)
        return all(text in screen for text in texts) and screen

    return await until(pilot, shown, repr(texts))


async def see_no(pilot, text):
    await until(pilot, lambda: text not in screen_text(pilot.app), f"{text!r} to go")


async def catch_up(pilot, session):
    """Until the state shows all that the keys so far have asked for. A session takes its ops in order."""
    await pilot.pause()
    title = f"caught up with {session.state.seq}"
    session.submit(ops.Rename(title))
    await until(pilot, lambda: session.state.title == title)


async def type_text(pilot, text, *, after=None):
    """As fast typing arrives: without waiting for the app between keys. `after` names a key to go first."""
    if after:
        pilot.app.post_message(events.Key(after, after if len(after) == 1 else None))
    for character in text:
        pilot.app.post_message(
            events.Key("enter" if character == "\r" else _character_to_key(character), character)
        )
    await pilot.pause()


@contextlib.asynccontextmanager
async def open_cockpit(start, options=None, *, size=(120, 36), client=None):
    """The whole app on a `Startup`, as a Pilot. Its sessions are closed afterwards."""
    app = CockpitApp(client or LocalClient(), start, options or {})
    try:
        await app.connect()
        async with app.run_test(size=size, notifications=True) as pilot:
            yield pilot
    finally:
        await app.agents.close()


def scripted_launch(folder, name, *commands, message="Go", **settings):
    """An agent called `name`, on a new workspace of that name which holds notes.txt."""
    workspace = folder / name
    workspace.mkdir()
    (workspace / "notes.txt").write_text("mine\n")
    model = write_script(folder / f"{name}.json", *commands)
    chosen = {"workspace": str(workspace), "model": model, "sandbox": "local", **settings}
    return Launch(Settings(**chosen), message, title=name)


async def save_histories(*histories):
    """Puts them in the user's store, and returns their ids."""
    async with await Store.open(store_path()) as store:
        return [await store_history(store, history) for history in histories]


async def run_from_palette(pilot, words):
    await pilot.press("ctrl+p")
    await type_text(pilot, words)
    await pilot.press("enter")


async def card_is_seen(pilot):
    """Until the card on this screen has been in view long enough to take a decision."""
    await until(pilot, lambda: pilot.app.screen.query_one("Card").guard.ready, "the card to be seen")


async def click_on(pilot, text):
    """Where it first shows."""
    lines = (await see(pilot, text)).split("\n")
    y = next(y for y, line in enumerate(lines) if text in line)
    await pilot.click(offset=(lines[y].index(text), y))
