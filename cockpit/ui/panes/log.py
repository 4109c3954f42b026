"""The Log pane. While there is a search it lists the hits, from everything that the session stored."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import aclosing
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.search import Hit, Query
from cockpit.state.live import LiveSession
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.keys.actions import bind
from cockpit.ui.panes.log_lines import EventLines, hit_row, latest_line
from cockpit.ui.panes.pane import Pane
from cockpit.ui.text import MUTED, WARNING, literal
from cockpit.ui.widgets.sources import Listing, remark
from cockpit.ui.widgets.viewport import FRAME, Viewport
from cockpit.ui.widgets.wrapping import BLANK

MOST_HITS = 2_000
TYPING_PAUSE = 0.08


class LogPane(Pane, can_focus=True):
    NAME = "Log"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("enter", "jump", "log.jump", "Jump", "Go to the moment of this hit", priority=True),
        Binding("down,j", "move(1)", "Next line or hit", False, id="log.down"),
        Binding("up,k", "move(-1)", "Previous line or hit", False, id="log.up"),
        Binding("pagedown", "page(1)", "Scroll the log down", False, id="log.page_down"),
        Binding("pageup", "page(-1)", "Scroll the log up", False, id="log.page_up"),
        Binding("home", "start", "Go to the start of the log", False, id="log.start"),
        Binding("end", "end", "Follow the end of the log", False, id="log.end"),
    ]

    def __init__(self, feed: Feed, session: LiveSession | None, jump_to: Callable[[Hit], None]) -> None:
        super().__init__(feed, session)
        self._view, self._jump_to = Viewport(), jump_to
        self._input = Input(placeholder="Search (re: kind: state: has:findings)", compact=True)
        self._input.display = self._input.cursor_blink = False
        self._typed = ""
        self._hits: list[Hit] = []
        self._chosen = 0
        self._finished, self._failure = False, ""
        self._has_revealed = False

    def compose(self) -> ComposeResult:
        self._view.begin_with(literal(self.NAME, MUTED))
        yield self._view
        yield self._input

    def entry(self) -> Widget:
        return self._input if self.searching else self

    @property
    def searching(self) -> bool:
        return self._input.display

    @property
    def is_in_use(self) -> bool:
        return self.searching or self._has_revealed

    @property
    def has_news(self) -> bool:
        """Until something else happens."""
        latest = self.state.log[-1:]
        return any(isinstance(event, ev.NoticeRaised) and event.level == "error" for event in latest)

    def on_blur(self) -> None:
        self._has_revealed = False

    def attach(self, feed: Feed, session: LiveSession | None) -> None:
        super().attach(feed, session)
        self._has_revealed = False
        if self.searching:
            self.close_search()

    def sync(self) -> None:
        if self._typed:
            self._show_hits()
            return
        if self.folded:
            self._view.present(self.gist(latest_line(self.state)), "folded")
            return
        lines = EventLines(self.state, self._view.bodies(self.feed))
        source = lines if lines.blocks() else remark("Events and output will appear here.")
        self._view.present(source, self.state.id, follow=True)
        self.label(keys=BLANK if self._view.at_end else self.key_hints({"log.end": "latest"}))

    def reveal(self, seq: int, line_in_body: int) -> None:
        self._has_revealed, self.folded = True, False
        self.close_search()
        log = self.state.log
        if (index := bisect_right(log, seq, key=lambda event: event.seq) - 1) >= 0:
            lines = EventLines(self.state, self._view.bodies(self.feed)).lines(index)
            event = log[index]
            line = line_in_body + (isinstance(event, ev.OutputReceived) and event.gap > 0)
            # An unfinished line is drawn with the piece in which it ends, so its neighbour stands in.
            self._view.mark(index, max(min(line, lines - 1), 0), margin=3)

    def open_search(self) -> None:
        self._input.display = True
        self.screen.set_focus(self._input)
        self._input.select_all()

    def close_search(self) -> None:
        if self.screen.focused is self._input:
            self.screen.set_focus(self)
        self.workers.cancel_group(self, "search")
        self._input.display, self._typed, self._hits = False, "", []
        self._input.clear()
        self.sync()
        self.refresh_bindings()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._typed = self._input.value if self._input.value.strip() else ""
        self._hits, self._chosen, self._finished, self._failure = [], 0, False, ""
        self.workers.cancel_group(self, "search")
        if self._typed:
            self._search(self._typed)
        self.sync()

    @work(group="search")
    async def _search(self, typed: str) -> None:
        await asyncio.sleep(TYPING_PAUSE)
        shown = 0.0
        try:
            async with aclosing(self.feed.search(Query.parse(typed, session=self.state.id))) as hits:
                async for hit in hits:
                    self._hits.append(hit)
                    if len(self._hits) == MOST_HITS:
                        break
                    if time.monotonic() - shown > FRAME:
                        shown = time.monotonic()
                        self.sync()
        except CockpitError as error:
            self._failure = str(error)
        self._finished = True
        self.sync()
        self.refresh_bindings()

    def _show_hits(self) -> None:
        hits = self._hits
        if not hits:
            words = "No match in this session." if self._finished else "Searching…"
            self._view.present(remark(self._failure, WARNING) if self._failure else remark(words), "no hits")
            self.label()
            return

        def row(index: int, width: int) -> list[Content]:
            return [hit_row(hits[index], width, chosen=index == self._chosen)]

        self._view.present(Listing(range(len(hits)), row), ("hits", self._typed))
        if self._view.cursor != (self._chosen, 0):
            self._view.mark(self._chosen)
        more = "+" if not self._finished or self._failure or len(hits) == MOST_HITS else ""
        self.label(literal(f"{self._chosen + 1:,} of {len(hits):,}{more}", MUTED))

    def on_viewport_picked(self, event: Viewport.Picked) -> None:
        if event.block < len(self._hits):
            self._chosen = event.block
            self.sync()
            if event.twice:
                self.action_jump()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "jump" or bool(self._hits)

    def action_jump(self) -> None:
        self._jump_to(self._hits[self._chosen])

    def action_move(self, step: int) -> None:
        if self._hits:
            self._chosen = (self._chosen + step) % len(self._hits)
        else:
            self._view.scroll_rows(step)
        self.sync()

    def action_page(self, pages: int) -> None:
        if self._hits:
            self._chosen = max(0, min(self._chosen + pages * self._view.size.height, len(self._hits) - 1))
        else:
            self._view.scroll_pages(pages)
        self.sync()

    def action_start(self) -> None:
        self._view.to_start()
        self.sync()

    def action_end(self) -> None:
        self._view.cursor = None
        self._view.to_end()
        self.sync()
