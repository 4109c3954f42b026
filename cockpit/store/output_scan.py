"""Finds a query in a session's output while reading little of it into Python.

SQLite says which chunks hold the query's clue, and the stored edges of chunks show where it spans two.
Only the lines that touch such a chunk are read, decoded and matched.
"""

import re
import sqlite3
from collections.abc import Iterator

from cockpit.store import rows
from cockpit.store.matching import Found, Matcher, OutputMatcher
from cockpit.store.passages import EDGE
from cockpit.store.rows import Head

_CHUNKS_IN_A_PAGE = 256

# The event reached, the command that printed, and its matches by chunk.
Step = tuple[int, int, list[tuple[int, Found]]]


class OutputScan:
    def __init__(self, db: sqlite3.Connection, head: Head, matcher: Matcher) -> None:
        self._db = db
        self._head = head
        self._lines = OutputMatcher(matcher)
        self._clue = matcher.short_clue.encode()
        self._like = "%" + re.sub(r"[%_\\]", r"\\\g<0>", matcher.short_clue) + "%"
        self._printing = 0
        self._reading = False
        """The open line touches a chunk that may match, so it must be read to its end."""
        self._skipped: list[int] = []

    def steps(self) -> Iterator[Step]:
        seq, recent = 0, b""
        while page := self._page(after=seq):
            for seq, n, gap, first, last, has_clue in page:
                if n != self._printing or gap:
                    if self._reading:
                        yield seq, self._printing, self._lines.finish()
                    self._printing, self._reading, self._skipped, recent = n, False, [], b""
                suspect = bool(has_clue) or first is None or self._clue in (recent + first).lower()
                recent = (recent + last)[-EDGE:] if last else b""
                if suspect or self._reading:
                    yield seq, n, self._read(seq, suspect=suspect)
                else:
                    self._skipped.append(seq)
            yield seq, self._printing, []
        yield seq, self._printing, self._lines.finish()

    def _page(self, after: int) -> list[tuple[int, int, int, bytes | None, bytes | None, int | None]]:
        holds_clue = "first_bytes IS NULL OR CAST(data AS TEXT) LIKE :like ESCAPE '\\'" if self._clue else "1"
        return self._db.execute(
            f"SELECT seq, command, gap, first_bytes, last_bytes, CASE WHEN {holds_clue} THEN 1 END "
            "FROM bodies INDEXED BY output WHERE session = :key AND seq > :after AND seq <= :length "
            f"AND command IS NOT NULL ORDER BY seq LIMIT {_CHUNKS_IN_A_PAGE}",
            {"like": self._like, "key": self._head.key, "after": after, "length": self._head.length},
        ).fetchall()

    def _read(self, seq: int, *, suspect: bool) -> list[tuple[int, Found]]:
        self._catch_up()
        chunk = rows.body(self._db, self._head.id, seq)
        found = self._lines.feed(seq, chunk)
        self._reading = suspect or b"\n" not in chunk
        if not self._reading:
            self._lines.finish()
            self._skipped = [seq]
        return found

    def _catch_up(self) -> None:
        """Feeds the start of the open line, from chunks that were skipped and so hold no match."""
        chunks: list[tuple[int, bytes]] = []
        while self._skipped and not (chunks and b"\n" in chunks[-1][1]):
            seq = self._skipped.pop()
            chunks.append((seq, rows.body(self._db, self._head.id, seq)))
        self._skipped = []
        for seq, chunk in reversed(chunks):
            self._lines.feed(seq, chunk)
