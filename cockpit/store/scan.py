"""The scan behind a search.

It reads in short pages and keeps no read open between them, so a caller may leave it waiting, or drop
it, at no cost to the writers. It yields None after each page, to give the caller that chance.
"""

import sqlite3
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property

from cockpit.protocol.events import Event
from cockpit.state import Command, fold
from cockpit.store import rows
from cockpit.store.matching import Found, Matcher, OutputMatcher, excerpt
from cockpit.store.passages import Kind, folded, passage
from cockpit.store.query import KINDS, Hit, Query
from cockpit.store.rows import Head
from cockpit.store.summary import settled

_EVENTS_IN_A_STRETCH = 2048
_CHUNKS_IN_A_PAGE = 32


def scan(db: sqlite3.Connection, query: Query, live: Collection[str]) -> Iterator[Hit | None]:
    matcher = Matcher(query)
    for head in rows.heads(db, query.session):
        if query.has_findings and not head.tally.findings:
            continue
        yield from _SessionScan(db, head, query, matcher, head.id in live).hits()


def _kinds(query: Query) -> frozenset[str]:
    """With no text, a filter on commands lists those commands, and no filter lists nothing."""
    if query.kinds or query.text:
        return query.kinds or frozenset(KINDS)
    return frozenset({"command"} if query.states or query.has_findings else ())


class _SessionScan:
    def __init__(
        self, db: sqlite3.Connection, head: Head, query: Query, matcher: Matcher, live: bool
    ) -> None:
        self._db = db
        self._head = head
        self._query = query
        self._matcher = matcher
        self._live = live
        self._kinds = _kinds(query)
        self._output = OutputMatcher(matcher)
        self._printing = 0

    def hits(self) -> Iterator[Hit | None]:
        for start in range(0, self._head.length, _EVENTS_IN_A_STRETCH):
            end = min(start + _EVENTS_IN_A_STRETCH, self._head.length)
            waiting = deque(self._event_hits(start, end) if self._kinds - {"output"} else ())
            if "output" in self._kinds:
                for seq, hits in self._output_hits(start, end):
                    for hit in hits:
                        while waiting and waiting[0].seq < hit.seq:
                            yield waiting.popleft()
                        yield hit
                    while waiting and waiting[0].seq < seq:
                        yield waiting.popleft()
                    yield None
            yield from waiting
            yield None

    def _event_hits(self, start: int, end: int) -> Iterator[Hit]:
        (lines,) = self._db.execute(
            "SELECT CAST(group_concat(data, char(10)) AS BLOB) FROM ("
            "SELECT data FROM words CROSS JOIN events USING (session, seq) "
            "WHERE session = ? AND seq > ? AND seq <= ? AND instr(text, ?) ORDER BY seq)",
            (self._head.key, start, end, "" if self._query.regex else folded(self._query.text)),
        ).fetchone()
        for event in rows.decode_events(self._head, lines or b""):
            kind, text = passage(event) or ("event", "")
            if kind not in self._kinds:
                continue
            n = getattr(event, "n", None)
            # With nothing to look for, the event is the hit, and not each of its lines.
            searched = text.split("\n")[: None if self._query.text else 1]
            for number, match in self._matcher.matches(searched):
                if self._admits(n):
                    yield self._hit(event, kind, n, excerpt(match, number))

    def _output_hits(self, start: int, end: int) -> Iterator[tuple[int, list[Hit]]]:
        """The hits of each page, with the event up to which the page reaches."""
        while page := self._chunks(start, end, _CHUNKS_IN_A_PAGE):
            hits: list[Hit] = []
            for seq, n, gap, chunk in page:
                if n != self._printing or gap:
                    hits += self._placed(self._output.finish())
                    self._printing = n
                if found := self._output.feed(seq, chunk):
                    hits += self._placed(found)
            start = page[-1][0]
            yield start, hits
        following = self._chunks(end, self._head.length, 1)
        if not following or following[0][1] != self._printing:
            yield start, self._placed(self._output.finish())

    def _chunks(self, start: int, end: int, most: int) -> list[tuple[int, int, int, bytes]]:
        return self._db.execute(
            "SELECT seq, command, gap, CAST(data AS BLOB) FROM bodies INDEXED BY output "
            "WHERE session = ? AND seq > ? AND seq <= ? AND command IS NOT NULL ORDER BY seq LIMIT ?",
            (self._head.key, start, end, most),
        ).fetchall()

    def _placed(self, found: list[tuple[int, Found]]) -> list[Hit]:
        if not found or not self._admits(self._printing):
            return []
        events = {seq: rows.event(self._db, self._head, seq) for seq in {seq for seq, _ in found}}
        return [self._hit(events[seq], "output", self._printing, place) for seq, place in found]

    def _hit(self, event: Event, kind: Kind, n: int | None, found: Found) -> Hit:
        return Hit(self._head.id, self._head.tally.title, event.seq, event.at, kind, n, *found)

    def _admits(self, n: int | None) -> bool:
        states, has_findings = self._query.states, self._query.has_findings
        if not states and not has_findings:
            return True
        if n is None:
            return False
        command = self._commands[n - 1]
        return (not states or command.state in states) and (not has_findings or bool(command.findings))

    @cached_property
    def _commands(self) -> list[Command]:
        commands = fold(rows.events(self._db, self._head)).commands
        return commands if self._live else list(map(settled, commands))
