"""The app: the keys that work anywhere, and the steps that the screens ask for.

What the first frame does not need is imported where it is used.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen

from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError
from cockpit.ui.agents import Agents, name_of
from cockpit.ui.keys.actions import palette_only
from cockpit.ui.keys.keyboard import KeyboardApp
from cockpit.ui.navigation import Navigation
from cockpit.ui.opening import carry_out, draw_first_screen
from cockpit.ui.screens.live import LiveScreen
from cockpit.ui.start import Attach, Startup
from cockpit.ui.terminal import TerminalDriver
from cockpit.ui.text import literal, one_line
from cockpit.ui.themes.appearance import Appearance
from cockpit.ui.themes.files import colour_is_unwanted
from cockpit.ui.widgets.activity import activity_of
from cockpit.ui.widgets.guard import GuardedView

if TYPE_CHECKING:
    from cockpit.ui.launcher import Launcher

_SECOND_PRESS = 2.0


class CockpitApp(KeyboardApp, inherit_bindings=False):
    TITLE = "cockpit"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f2", "inbox", "Inbox", tooltip="Open the inbox of all that waits", id="app.inbox"),
        Binding("f4", "next_agent(1)", "Next agent", tooltip="Show the next agent", id="agent.next"),
        Binding("ctrl+o", "overview", "Agents", tooltip="Open the overview of agents", id="app.agents"),
        Binding("ctrl+r", "browse", "Sessions", tooltip="Browse past sessions", id="app.sessions"),
        Binding("ctrl+t", "new_agent", "Start another agent", show=False, id="agent.new"),
        Binding("f3", "search_all", "Search all sessions", show=False, id="app.search"),
        palette_only("agent.previous", "next_agent(-1)", "Show the previous agent"),
        palette_only("agent.rename", "rename_agent", "Rename this agent"),
        palette_only("agent.close", "close_agent", "Close this agent"),
        palette_only("agent.replay", "replay_agent", "Replay this session"),
        palette_only("agent.fork", "fork_agent", "Fork this session"),
        palette_only("app.theme", "choose_theme", "Change the theme"),
        Binding("ctrl+p", "palette", "Palette", priority=True, tooltip="Find any action", id="app.palette"),
        Binding("f1", "help", "Help", priority=True, tooltip="Show the keys that work here", id="app.help"),
        Binding("ctrl+q", "quit", "Quit", priority=True, id="app.quit"),
        Binding("ctrl+z", "suspend", "Suspend, until `fg`", show=False, priority=True, id="app.suspend"),
        Binding("ctrl+c", "quit_if_repeated", "Quit, if pressed twice", show=False, id="app.interrupt"),
    ]
    CSS = """
    Toast { width: 56; padding: 0 1; background: $panel; }
    ToastRack { margin-bottom: 2; }
    .offering > ToastRack { margin-bottom: 4; }
    """

    def __init__(
        self,
        client: Client,
        start: Startup,
        options: Mapping[str, object] = {},
        config_file: Path | None = None,
    ) -> None:
        super().__init__(driver_class=TerminalDriver, ansi_color=colour_is_unwanted())
        self.animation_level = "none"
        self.failure: CockpitError | None = None
        """Why the start failed, to be shown once the terminal is given back."""
        self.started = asyncio.Event()
        self.agents = Agents(client, self._agents_changed)
        self._start = start
        self.navigation = Navigation(self, self.agents)
        self._options, self._config_file = options, config_file
        self._rung_for: set[tuple[str, int]] = set()
        self._appearance = Appearance(self, start.settings.theme)
        if start.settings.keys:
            # The check loads every screen, which only a person with keys of their own need wait for.
            from cockpit.ui.keys.rebinding import checked_keymap

            self.own_keys = checked_keymap(start.settings.keys)
        self._quit_question: Screen[Any] | None = None
        self._under_way: list[object] = []
        self._interrupted_at = -_SECOND_PRESS

    @cached_property
    def launcher(self) -> Launcher:
        from cockpit.ui.launcher import Launcher

        return Launcher(self, self._options, self._config_file)

    def on_load(self) -> None:
        # From Python 3.12 Textual starts tasks eagerly. The sessions and the panes rely on a new task
        # waiting until its maker has finished what it was doing.
        asyncio.get_running_loop().set_task_factory(None)
        # Textual throws away what is drawn while the app mounts. This comes after that, and before any key.
        self.call_later(self._open)

    async def connect(self) -> None:
        """Before the terminal is taken, which ssh may need for a password."""
        if isinstance(self._start, Attach):
            await self.launcher.attach(self._start.session)

    async def _open(self) -> None:
        self.set_keymap(self.own_keys)
        await draw_first_screen(self._start, self)
        self._appearance.report_problems()
        self.call_after_refresh(lambda: self.run_worker(self._carry_out_start()))

    async def _carry_out_start(self) -> None:
        try:
            await carry_out(self._start, self)
        except CockpitError as error:
            self.failure = error
            self.exit(return_code=error.exit_code)
        self.started.set()

    def attempt(self, step: Callable[..., Awaitable[object]], *arguments: object) -> None:
        """Runs a step that may wait for the store or the person. Once started, a failure is only a notice."""
        call = (step, arguments)

        async def work(over: asyncio.Event) -> None:
            try:
                await step(*arguments)
            except CockpitError as error:
                self.complain(str(error))
            finally:
                self._under_way.remove(call)
                over.set()

        # A key that is pressed twice must not do its work twice.
        if call not in self._under_way:
            self._under_way.append(call)
            # What is typed for a screen that is slow to open must decide nothing on this one.
            for view in self.screen.query(GuardedView):
                view.guard.restart()
            self.run_worker(work(self.hold_keys()))

    def complain(self, why: str) -> None:
        self.notify(literal(why).plain, severity="error", timeout=12, markup=False)

    def _agents_changed(self) -> None:
        """Calls the person back: by the bell when something starts to wait, and by the window's title."""
        if not (self.is_running and self.screen_stack):
            return
        self.navigation.sync()
        waiting = {item.identity for item in self.agents.waiting()}
        if waiting - self._rung_for:
            self.bell()
        self._rung_for = waiting
        if isinstance(self._driver, TerminalDriver):
            self._driver.set_title(self.agents.window_title())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        screen = self.screen
        if action == getattr(screen, "OPENED_BY", None):
            return False
        if action in ("rename_agent", "close_agent", "replay_agent", "fork_agent"):
            return isinstance(screen, LiveScreen) and self.agents.current is not None
        return {
            "next_agent": isinstance(screen, LiveScreen) and len(self.agents.sessions) > 1,
            "inbox": bool(self.agents.sessions),
            "overview": bool(self.agents.sessions),
            "choose_theme": not colour_is_unwanted(),
        }.get(action, True)

    def action_inbox(self) -> None:
        from cockpit.ui.screens.inbox import InboxScreen

        self.navigation.open(InboxScreen(self.agents))

    def action_search_all(self) -> None:
        from cockpit.ui.screens.search import SearchScreen

        self.navigation.open(SearchScreen(self.agents.client))

    def action_overview(self) -> None:
        from cockpit.ui.screens.overview import OverviewScreen

        self.navigation.open(OverviewScreen(self.agents))

    def action_browse(self) -> None:
        from cockpit.ui.screens.browser import BrowserScreen

        self.navigation.open(BrowserScreen(self.agents))

    def action_new_agent(self) -> None:
        self.attempt(self.launcher.start_another, self._start.settings)

    async def action_next_agent(self, steps: int) -> None:
        if self.agents.current:
            await self.navigation.show_agent(self.agents.after(self.agents.current, steps))

    def action_rename_agent(self) -> None:
        self.attempt(self.launcher.rename, self.agents.current)

    def action_close_agent(self) -> None:
        self.attempt(self.launcher.close, self.agents.current)

    def action_replay_agent(self) -> None:
        if self.agents.current:
            self.attempt(self.navigation.replay, self.agents.current.id)

    def action_fork_agent(self) -> None:
        if self.agents.current and isinstance(self.screen, LiveScreen):
            self.attempt(self.launcher.choose_fork, self.agents.current.id, self.screen.panes.selected)

    def action_choose_theme(self) -> None:
        self.attempt(self._appearance.choose)

    async def action_help(self) -> None:
        from cockpit.ui.screens.actions import ActionList, carrier, help_for

        if isinstance(self.screen, ActionList):
            self.screen.finish(None)
        else:
            await self.push_screen(help_for(self.screen), carrier(self.agents))

    async def action_palette(self) -> None:
        from cockpit.ui.screens.actions import carrier, palette_for

        await self.push_screen(palette_for(self.screen, self.own_keys), carrier(self.agents))

    async def action_quit(self) -> None:
        from cockpit.ui.dialogs.questions import Confirmation, StopOrLeave

        working = [
            Content("  ") + activity_of(session.state).label + "  " + one_line(name_of(session.state), 52)
            for session in self.agents.sessions
            if session.state.busy
        ]
        draft = [Content("A message that you typed has not been sent.")] * self.navigation.has_draft()
        if self.screen is self._quit_question or not (working or draft):
            self._quit(stops=self.screen is self._quit_question)
        elif working:
            choice = Content(
                "Quitting stops this work, unless you leave it running. Either way you can come back.\n"
            )
            self._quit_question = StopOrLeave(
                "Quit?", Content("\n").join([choice, *working, *(Content("\n") + d for d in draft)])
            )
            self.push_screen(
                self._quit_question, lambda stops: None if stops is None else self._quit(stops=stops)
            )
        else:
            self._quit_question = Confirmation("Quit?", draft[0])
            self.push_screen(self._quit_question, lambda yes: self.exit() if yes else None)

    def _quit(self, *, stops: bool) -> None:
        self.agents.stops_on_quitting = stops
        self.exit()

    async def action_quit_if_repeated(self) -> None:
        before, self._interrupted_at = self._interrupted_at, time.monotonic()
        if self._interrupted_at - before < _SECOND_PRESS:
            await self.action_quit()
        else:
            self.notify("Press it again to quit.", timeout=_SECOND_PRESS)

    def action_suspend(self) -> None:
        if isinstance(self._driver, TerminalDriver):
            self._driver.suspend()

    def action_show_agent(self, id: str) -> None:
        if session := self.agents.find(id):
            self.attempt(self.navigation.show_agent, session)

    def action_resume_agent(self, id: str) -> None:
        self.attempt(self.launcher.resume, id)

    def action_demo(self) -> None:
        self.attempt(self.launcher.start_demo, self._start.settings)

    def action_local_server(self) -> None:
        self.attempt(self.launcher.start_on_local_server)
