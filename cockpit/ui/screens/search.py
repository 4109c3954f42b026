"""Search in all sessions, or in the whole of one. Hits stream in, and a new key or Escape cancels."""

import asyncio
from contextlib import aclosing

from textual.app import ComposeResult
from textual.content import Content

from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import Search
from cockpit.protocol.search import Hit, Query
from cockpit.state import wording
from cockpit.ui.screens.base import LineInput, ListPage
from cockpit.ui.text import MUTED, WARNING
from cockpit.ui.widgets.cells import line, time_cell
from cockpit.ui.widgets.rows import Column, Rows

MOST_HITS = 5000
_PAUSE_IN_TYPING = 0.15
_BEFORE_THE_MATCH = 14
_HINT = "Narrow with kind:output, state:denied or has:findings; re: is for a pattern."


def _excerpt(hit: Hit) -> Content:
    start, end = hit.span
    before = hit.line[:start].lstrip()
    if len(before) > 2 * _BEFORE_THE_MATCH:
        before = "…" + before[1 - _BEFORE_THE_MATCH :]
    return line(before) + line(hit.line[start:end], f"bold underline {WARNING}") + line(hit.line[end:])


_SESSION = Column[Hit]("Session", lambda hit: line(hit.title or hit.session, MUTED), 12, grow=1)
_COLUMNS: list[Column[Hit]] = [
    Column("When", lambda hit: time_cell(hit.at), 12, from_width=100),
    Column("In", lambda hit: line(hit.kind if hit.n is None else f"#{hit.n} {hit.kind}", MUTED), 14),
    Column("Text", _excerpt, 24, grow=5),
]


class SearchScreen(ListPage[Hit, Hit]):
    """Within one session it closes with the hit. Across all it stays, to come back to after the jump."""

    def __init__(self, client: Client, session: str | None = None) -> None:
        heading = "Search this whole session" if session else "Search all sessions"
        super().__init__(heading, Rows(_COLUMNS if session else [_SESSION, *_COLUMNS], empty=_HINT))
        self._client, self._session = client, session
        self._hits: list[Hit] = []
        self._searching = False

    def parts(self) -> ComposeResult:
        yield LineInput(placeholder="Messages, commands, decisions and output")
        yield self.rows

    def on_mount(self) -> None:
        self._progress = self.set_interval(0.1, lambda: self._report("searching…"), pause=True)

    def narrow(self) -> None:
        self.workers.cancel_node(self)
        self._hits = []
        self._end("" if self.typed.strip() else _HINT)
        if self.typed.strip():
            self._searching = True
            self._progress.resume()
            self.run_worker(self._search(self.typed))

    async def _search(self, typed: str) -> None:
        await asyncio.sleep(_PAUSE_IN_TYPING)
        try:
            async with aclosing(self._client.stream(Search(Query.parse(typed, self._session)))) as hits:
                async for hit in hits:
                    if len(self._hits) == MOST_HITS:
                        self._end("", "there are more: narrow the search")
                        return
                    self._hits.append(hit)
        except CockpitError as error:
            self._end(line(str(error)).plain, "failed")
        else:
            self._end("Nothing found.")

    def _end(self, if_empty: str, remark: str = "") -> None:
        self._searching = False
        self._progress.pause()
        self.rows.empty = if_empty
        self._report(remark)

    def _report(self, remark: str) -> None:
        self.rows.show(list(self._hits))
        found = wording.count(len(self._hits), "hit") if self._hits else ""
        self.frame.border_subtitle = " · ".join(filter(None, (found, remark)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "choose" or bool(self.rows.items)

    def action_back(self) -> None:
        if self._searching:
            self.workers.cancel_node(self)
            self._end("Cancelled.", "cancelled")
        else:
            super().action_back()

    def choose(self, item: Hit) -> None:
        if self._session:
            self.finish(item)
        else:
            self.app.attempt(self.app.navigation.jump_to, item)
