"""Finds a query in text and in chunks of output, a line at a time and at most once in each."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from cockpit.protocol.search import Query
from cockpit.store.passages import EDGE, has_lookalike
from cockpit.text import without_terminal_codes

_LONGEST_LINE = 400
_LEAD_IN = 80

_COLOUR_BYTES = b"\x1b[0123456789;mMkK"
_OTHER_THAN_COLOUR = re.compile(rb"\x1b(?!\[[0-9;]*+[mK])")


class Found(NamedTuple):
    line: str
    span: tuple[int, int]
    line_number: int


class Matcher:
    def __init__(self, query: Query) -> None:
        self._search = query.pattern().search
        self._ignores_case = query.ignores_case
        literal = "" if query.regex else query.text
        self._needs_non_ascii = False
        if self._ignores_case:
            self._needs_non_ascii = not literal.casefold().replace("ı", "i").isascii()
            literal = max(re.split(r"[^\0-\x7f]+", literal), key=len)
        self._clue = literal.encode()
        self._colourless_clue = self._clue.translate(None, _COLOUR_BYTES)
        self.short_clue = self._clue.partition(b"\0")[0][:EDGE].lower().decode(errors="ignore")
        """Every match holds this, but for the case of ASCII letters. It may be empty."""

    def may_match(self, output: bytes) -> bool:
        """Rules out most output at the speed of a byte search. It never rules out a match."""
        if self._needs_non_ascii and output.isascii():
            return False
        if self._ignores_case and has_lookalike(output):
            return True
        clue = self._clue
        if b"\x1b" in output:
            if _OTHER_THAN_COLOUR.search(output):
                return True
            # Dropping from both sides every byte that a colour code can hold beats parsing the codes.
            output, clue = output.translate(None, _COLOUR_BYTES), self._colourless_clue
        return clue in (output.lower() if self._ignores_case else output)

    def matches(self, lines: list[str]) -> Iterator[tuple[int, re.Match[str]]]:
        return ((number, match) for number, match in enumerate(map(self._search, lines)) if match)


def excerpt(match: re.Match[str], line_number: int) -> Found:
    line, (start, end) = match.string, match.span()
    if len(line) <= _LONGEST_LINE:
        return Found(line, (start, end), line_number)
    first = max(0, start - _LEAD_IN)
    last = first + _LONGEST_LINE
    lead, trail = "…" * (first > 0), "…" * (last < len(line))
    shift = len(lead) - first
    return Found(lead + line[first:last] + trail, (start + shift, min(end, last) + shift), line_number)


class _Piece(NamedTuple):
    seq: int
    data: bytes
    chunk: bytes
    """The whole chunk, if `data` is only its last line; else empty."""


class OutputMatcher:
    """Matches a stream of chunks. A line is judged once it is whole, however many chunks it spans."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._open_line: list[_Piece] = []

    def feed(self, seq: int, chunk: bytes) -> list[tuple[int, Found]]:
        end = chunk.rfind(b"\n")
        if end < 0:
            self._open_line.append(_Piece(seq, chunk, b""))
            return []
        pieces = [*self._open_line, _Piece(seq, chunk[:end], b"")]
        rest = chunk[end + 1 :]
        self._open_line = [_Piece(seq, rest, chunk)] if rest else []
        return self._match(pieces)

    def finish(self) -> list[tuple[int, Found]]:
        """Where the output ends or has a gap."""
        pieces, self._open_line = self._open_line, []
        return self._match(pieces) if pieces else []

    def _match(self, pieces: list[_Piece]) -> list[tuple[int, Found]]:
        """Only the last piece holds newlines, so only the first line can span pieces."""
        block = b"".join([piece.data for piece in pieces])
        if not self._matcher.may_match(block):
            return []
        hits = []
        for number, match in self._matcher.matches(_shown(block).split("\n")):
            piece = pieces[-1] if number else _piece_that_completes(match, pieces)
            hits.append((piece.seq, excerpt(match, number + piece.chunk.count(b"\n"))))
        return hits


def _shown(output: bytes) -> str:
    return without_terminal_codes(output.decode(errors="replace"))


def _piece_that_completes(match: re.Match[str], pieces: list[_Piece]) -> _Piece:
    wanted = match.string[: match.end()]

    def is_shown_by(index: int) -> bool:
        return _shown(b"".join([piece.data for piece in pieces[: index + 1]])).startswith(wanted)

    return pieces[bisect_left(range(len(pieces) - 1), True, key=is_shown_by)]
