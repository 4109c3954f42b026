"""From a `Startup` to its first screen. What the first frame does not need is imported where it is used."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, assert_never

from cockpit.protocol import requests
from cockpit.state import SessionState
from cockpit.text import visible
from cockpit.ui.start import Attach, Forked, Live, RecordedDemo, Replay, Resumed, Startup

if TYPE_CHECKING:
    from cockpit.ui.app import CockpitApp


async def draw_first_screen(start: Startup, app: CockpitApp) -> None:
    """What can be drawn with no store, sandbox or model."""
    agents, navigation, settings = app.agents, app.navigation, start.settings
    expected = SessionState(workspace=settings.workspace, model=settings.model or "", mode=settings.mode)
    match start:
        case Live() if _lacks_a_model(start):
            from cockpit.ui.screens.welcome import WelcomeScreen

            await app.push_screen(WelcomeScreen())
        case Live():
            expected.title = start.launches[0].title
            await navigation.live_screen(expected)
        case Resumed() | Forked():
            await navigation.live_screen(expected)
            for notice in start.launch.notices:
                app.notify(visible(notice), severity="warning", timeout=15, markup=False)
        case Attach():
            await navigation.show_agent(agents.current or agents.sessions[0])
        case Replay(session=None):
            from cockpit.ui.screens.browser import BrowserScreen

            await app.push_screen(BrowserScreen(agents))


async def carry_out(start: Startup, app: CockpitApp) -> None:
    agents, navigation, launcher = app.agents, app.navigation, app.launcher
    match start:
        case Live():
            if start.offers_to_attach and await launcher.offer_to_attach(start.settings.workspace):
                return
            if not _lacks_a_model(start):
                await launcher.start_all(start.launches)
        case Resumed():
            await launcher.resume(start.session, start.launch)
        case Forked():
            await launcher.fork(start.session, start.at, start.launch, start.restore)
            if not agents.sessions:
                app.exit()
        case Attach():
            if start.session is None:
                app.run_worker(launcher.attach_to_newcomers())
        case Replay():
            if start.session is not None:
                await navigation.replay(await agents.client.call(requests.Resolve(start.session)))
        case RecordedDemo():
            imported = await agents.client.call(requests.Import(str(start.path)))
            await navigation.replay(imported.session, why=start.why)
        case _:
            assert_never(start)


def _lacks_a_model(start: Live) -> bool:
    """A key that is set but unusable is not this case: the service says what is wrong with it."""
    has_key = any(os.environ.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"))
    is_chosen = start.settings.model or start.settings.agent != "builtin"
    return not (has_key or is_chosen or any(launch.message for launch in start.launches))
