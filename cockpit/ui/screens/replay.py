"""A session played back on the same four panes. It reads the store and runs nothing."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import Describe, Follow
from cockpit.protocol.search import Hit
from cockpit.state.live import events_so_far, follow
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.feeds.playback import Direction, Playback
from cockpit.ui.keys.actions import bind, palette_only
from cockpit.ui.panes import Panes
from cockpit.ui.screens.base import Page
from cockpit.ui.screens.search import SearchScreen
from cockpit.ui.text import literal
from cockpit.ui.widgets.key_bar import KeyBar
from cockpit.ui.widgets.timeline_bar import TimelineBar

_FRAME = 0.1


def _key(keys: str, action: str, id: str, meaning: str, footer: str = "", pair: str = "") -> Binding:
    """These outrank the panes' own keys, which would scroll with the arrows, Home and End."""
    binding = bind(keys, action, f"replay.{id}", footer or meaning, meaning, priority=True)
    return replace(binding, show=bool(footer), key_display=pair or None)


async def load_playback(client: Client, id: str) -> Playback:
    live = (await client.call(Describe(id))).live
    events = await events_so_far(client, id)
    return await asyncio.to_thread(Playback, events, live=live)


class ReplayScreen(Page[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        _key("space", "toggle_play", "play", "Play or pause", "Play"),
        _key("left", "step(-1)", "step_back", "Step back"),
        _key("right", "step(1)", "step", "Step forward", "Step", "←→"),
        _key("[", "command(-1)", "previous_command", "Go to the previous command"),
        _key("]", "command(1)", "next_command", "Go to the next command", "Command", "[]"),
        _key("!", "finding", "next_finding", "Go to the next finding", "Finding"),
        _key("f", "fork", "fork", "Fork from before a command", "Fork"),
        _key("+,=", "speed(1)", "faster", "Play faster", "Speed", "+-"),
        _key("-", "speed(-1)", "slower", "Play slower"),
        _key("home", "start", "start", "Go to the start"),
        _key("end", "end", "end", "Go to the end, and follow if it is live"),
        _key("i", "skip_idle", "skip_idle", "Skip idle time, or play it", "Idle"),
        _key("/", "search", "search", "Search the whole session and jump", "Jump to"),
        palette_only("replay.resume", "resume", "Resume this session"),
    ]
    DEFAULT_CSS = """
    ReplayScreen Panes { height: 1fr; }
    ReplayScreen #why { height: auto; max-height: 4; padding: 0 1; color: $warning; background: $surface; }
    """

    def __init__(
        self, client: Client, id: str, playback: Playback, *, at: Hit | None = None, why: str = ""
    ) -> None:
        """`why` marks a recording that is not in the person's store, and gives the reason for showing it."""
        super().__init__("")
        self._client, self._session, self._hit, self._why = client, id, at, why
        self.playback = playback
        self.playback.seek(at.seq if at else self.playback.last if self.playback.live else 1)
        self.playback.playing = at is None
        self.panes = Panes(Feed(playback, client, id), None)
        self._bar = TimelineBar(self.playback, self._draw)
        self._ticked = time.monotonic()

    def compose(self) -> ComposeResult:
        if self._why:
            yield Static(literal(self._why), id="why")
        yield self.panes
        yield self._bar
        yield KeyBar()

    def on_mount(self) -> None:
        self._timer = self.set_interval(_FRAME, self._tick, pause=not self.playback.playing)
        self.call_after_refresh(lambda: self.run_worker(self._prepare()))
        if self.playback.live:
            self.run_worker(self._follow())
        if self._hit:
            self.call_after_refresh(self._jump_to, self._hit)

    async def _prepare(self) -> None:
        while self.playback.prepare():
            await asyncio.sleep(0.005)

    async def _follow(self) -> None:
        try:
            async with aclosing(follow(self._client, Follow(self._session, self.playback.last))) as batches:
                async for batch in batches:
                    self.playback.extend(batch.events)
                    self._draw()
        except CockpitError as error:
            self.notify(
                literal(str(error)).plain, title="No longer following", severity="error", markup=False
            )
        self.playback.end()
        self._draw()

    def _tick(self) -> None:
        if self.is_active:
            self.playback.advance(time.monotonic() - self._ticked)
        self._draw()

    def _draw(self, select: int | None = None) -> None:
        self._ticked = time.monotonic()
        if self.playback.playing and not self.playback.following:
            self._timer.resume()
        else:
            self._timer.pause()
        self.panes.sync()
        if select:
            self.panes.select(select)
        self._bar.redraw()

    def _jump_to(self, hit: Hit | None) -> None:
        if hit:
            self.playback.stop_at(hit.seq)
            self._draw(hit.n)
            self.panes.reveal(hit.seq, hit.line_in_body)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if isinstance(self.focused, Input):
            return action == "back"
        if action == "finding":
            return bool(self.playback.marks["finding"]) or self.playback.live
        return action not in ("fork", "resume") or not self._why

    def action_toggle_play(self) -> None:
        self.playback.toggle()
        self._draw()

    def action_step(self, direction: Direction) -> None:
        self.playback.step(direction)
        self._draw()

    def action_command(self, direction: Direction) -> None:
        self._draw(self.playback.to_command(direction))

    def action_finding(self) -> None:
        self._draw(self.playback.to_finding())

    def action_speed(self, direction: Direction) -> None:
        self.playback.change_speed(direction)
        self._bar.redraw()

    def action_start(self) -> None:
        self.playback.stop_at(1)
        self._draw()

    def action_end(self) -> None:
        self.playback.seek(self.playback.last)
        self.playback.playing = self.playback.live
        self._draw()

    def action_skip_idle(self) -> None:
        self.playback.skips_idle = not self.playback.skips_idle
        self._bar.redraw()

    def action_search(self) -> None:
        self.app.push_screen(SearchScreen(self._client, self._session), self._jump_to)

    def action_fork(self) -> None:
        self.app.attempt(self.app.launcher.choose_fork, self._session, self.panes.selected or 1)

    def action_resume(self) -> None:
        self.app.attempt(self.app.launcher.resume, self._session)
