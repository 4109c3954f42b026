"""From a `Start` to its first screen. What the first frame does not need is imported where it is used."""

import asyncio
import os
import tempfile
from pathlib import Path
from typing import Any, assert_never

from textual.app import App

from cockpit.text import visible
from cockpit.ui.agents import Agents
from cockpit.ui.launcher import Launcher
from cockpit.ui.navigation import Navigation
from cockpit.ui.screens.browser import BrowserScreen
from cockpit.ui.screens.welcome import WelcomeScreen
from cockpit.ui.start import Fork, Live, Recorded, Replay, Resume, Start


async def draw_first_screen(start: Start, app: App[Any], agents: Agents, navigation: Navigation) -> None:
    """What can be drawn with no store, sandbox or model."""
    match start:
        case Live() if _lacks_a_model(start):
            await app.push_screen(WelcomeScreen())
        case Live():
            await navigation.expect_agent(start.settings, start.launches[0].title)
        case Resume() | Fork():
            await navigation.expect_agent(start.settings)
            for notice in start.launch.notices:
                app.notify(visible(notice), severity="warning", timeout=15, markup=False)
        case Replay(session=None):
            await app.push_screen(BrowserScreen(agents))


async def carry_out(
    start: Start, app: App[Any], agents: Agents, navigation: Navigation, launcher: Launcher
) -> None:
    match start:
        case Live():
            if not _lacks_a_model(start):
                await launcher.start_all(start.launches)
        case Resume():
            await launcher.resume(start.session, start.launch)
        case Fork():
            await launcher.fork(start.session, start.at, start.launch, start.restore)
            if not agents.sessions:
                app.exit()
        case Replay():
            store = (await agents.hub()).store
            if start.session is not None:
                await navigation.replay(await store.resolve(start.session))
        case Recorded():
            await _play_recording(start, app)
        case _:
            assert_never(start)


def _lacks_a_model(start: Live) -> bool:
    """A key that is set but unusable is not this case: the engine says what is wrong with it."""
    has_key = any(os.environ.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"))
    return not (has_key or start.settings.model or any(launch.message for launch in start.launches))


async def _play_recording(start: Recorded, app: App[Any]) -> None:
    """A store of its own, which lasts until the app ends, lets a recording be searched like any session."""
    from cockpit.store import Store, import_file
    from cockpit.ui.screens.replay import ReplayScreen, load_replay

    with tempfile.TemporaryDirectory(prefix="cockpit-recording-") as folder:
        async with await Store.open(Path(folder) / "recording.db") as store:
            feed = await load_replay(store, await import_file(store, start.path))
            await app.push_screen(ReplayScreen(feed, why=start.why))
            await asyncio.Future()
