"""The panes alone in an app, on a stored history or on a real session."""

import contextlib
from dataclasses import dataclass

from cockpit.service.local import LocalClient
from cockpit.state import SessionState, fold
from cockpit.state.live import LiveSession
from cockpit.store import Store
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.panes import Panes
from cockpit.ui.widgets.guard import GuardedView
from cockpit.ui.widgets.key_bar import KeyBar
from tests.support import sessions
from tests.support.histories import store_history
from tests.support.sandboxes import require
from tests.support.ui import screen_text, see, until

SMALL, LARGE = (80, 24), (160, 48)


@dataclass
class StoredFeed:
    store: Store
    state: SessionState

    async def body(self, seq):
        return await self.store.body(self.state.id, seq)

    def search(self, query):
        return self.store.search(query)


class Host(KeyboardApp):
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, feed, session=None, keys=None):
        super().__init__()
        self.panes = Panes(feed, session)
        self.keys = keys or {}

    def on_load(self):
        self.set_keymap(self.keys)

    def compose(self):
        yield self.panes
        yield KeyBar()


@contextlib.asynccontextmanager
async def showing(history, tmp_path, size=LARGE):
    async with await Store.open(tmp_path / "store.db") as store:
        id = await store_history(store, history)
        app = Host(StoredFeed(store, fold(await store.events(id))))
        async with app.run_test(size=size, notifications=True) as pilot:
            yield pilot


def call(command, purpose="", **fields):
    return {"command": command, "purpose": purpose, **fields}


def launch(folder, *turns, files=None, **settings):
    scripted = sessions.scripted_launch(folder, *turns, **settings)
    for name, text in (files or {}).items():
        (folder / "workspace" / name).write_text(text)
    return scripted


@contextlib.asynccontextmanager
async def supervising(tmp_path, *turns, size=LARGE, keys=None, **options):
    """A real session in the `local` sandbox on a scratch workspace. Only the model is scripted."""
    require("local")
    async with contextlib.AsyncExitStack() as stack:
        client = LocalClient()
        stack.push_async_callback(client.close)
        hub = await client.hub()

        async def attach(launch):
            session = await LiveSession.attach(client, (await hub.start(launch)).id)
            stack.push_async_callback(session.detach)
            return session

        session = await attach(launch(tmp_path, *turns, **options))
        app = Host(Feed(session.state, client), session, keys)
        async with app.run_test(size=size, notifications=True) as pilot:
            pilot.hub, pilot.session, pilot.state = hub, session, session.state
            pilot.attach, pilot.workspace = attach, tmp_path / "workspace"
            yield pilot


async def reaches(pilot, n, state):
    commands = pilot.state.commands
    await until(pilot, lambda: len(commands) >= n and commands[n - 1].state == state, f"#{n} to be {state}")


async def told(pilot, n):
    """The result that the model was given."""
    await until(pilot, lambda: pilot.state.command(n).ended)
    return await sessions.told(pilot.hub, pilot.session, n)


def pane_text(pilot, name):
    """What the screen shows inside one pane's border, the border included."""
    x, y, width, height = pilot.app.panes.query_one(f"#{name}").region
    return "\n".join(line[x : x + width] for line in screen_text(pilot.app).split("\n")[y : y + height])


async def see_in(pilot, name, *texts):
    def shown():
        text = pane_text(pilot, name)
        return all(wanted in text for wanted in texts) and text

    return await until(pilot, shown, f"{texts} in {name}")


async def look(pilot):
    """Waits as a person must before deciding: until what is on top has been shown for long enough."""
    await pilot.pause()
    pilot.app.panes.sync()
    await until(pilot, lambda: any(v.guard.ready for v in pilot.app.screen.query(GuardedView)), "the guard")


async def opens(pilot, key, words):
    """Presses a key that opens a dialog, and waits until the dialog takes keys."""
    below = pilot.app.screen
    await pilot.press(key)
    await see(pilot, words)
    screen = pilot.app.screen
    await until(pilot, lambda: screen is not below and (screen.focused or not screen.focus_chain))


async def answer(pilot, n, *keys):
    await reaches(pilot, n, "waiting")
    await look(pilot)
    await pilot.press(*keys)
