"""The scan behind a search.

It reads in short pages and keeps no read open between them, so a caller may leave it waiting, or drop
it, at no cost to the writers. It yields None after each page, to give the caller that chance.
"""

import sqlite3
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property

from cockpit.protocol.events import Event
from cockpit.protocol.search import KINDS, Hit, Kind, Query
from cockpit.state import Command, fold
from cockpit.state.records import settled
from cockpit.store import rows
from cockpit.store.matching import Found, Matcher, excerpt
from cockpit.store.output_scan import OutputScan
from cockpit.store.passages import folded, passage
from cockpit.store.rows import Head

_EVENTS_IN_A_STRETCH = 2048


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
        self._waiting: deque[Hit] = deque()
        self._events_read = 0 if self._kinds - {"output"} else head.length

    def hits(self) -> Iterator[Hit | None]:
        if "output" in self._kinds:
            for reached, n, found in OutputScan(self._db, self._head, self._matcher).steps():
                for hit in self._output_hits(n, found):
                    yield from self._event_hits_before(hit.seq)
                    yield hit
                yield from self._event_hits_before(reached)
                yield None
        yield from self._event_hits_before(self._head.length + 1)
        yield None

    def _event_hits_before(self, seq: int) -> Iterator[Hit | None]:
        while True:
            while self._waiting and self._waiting[0].seq < seq:
                yield self._waiting.popleft()
            if (start := self._events_read) >= seq - 1:
                return
            self._events_read = min(start + _EVENTS_IN_A_STRETCH, self._head.length)
            self._waiting += self._event_hits(start, self._events_read)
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

    def _output_hits(self, n: int, found: list[tuple[int, Found]]) -> list[Hit]:
        if not found or not self._admits(n):
            return []
        events = {seq: rows.event(self._db, self._head, seq) for seq in {seq for seq, _ in found}}
        return [self._hit(events[seq], "output", n, place) for seq, place in found]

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
