"""A command's text in a few rows, with the part that caused its verdict always among them."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

from textual.content import Content

from cockpit.protocol.values import Judgement
from cockpit.state import Command, wording
from cockpit.ui.text import FAINT, MOST_STYLED, WARNING, literal
from cockpit.ui.widgets.highlight import shell
from cockpit.ui.widgets.sources import Listing, RowSource
from cockpit.ui.widgets.wrapping import Wrapped, row_starts

FEWEST_ROWS = 3
_PROMPT, _INDENT = Content.styled("$ ", FAINT), Content("  ")
_RUNS_ON = Content.styled("↪ ", FAINT)
"""A wrapped line must not pass for two, or what follows a `#` could look like a command, and the reverse."""
_RISKY = "underline"

_Row = tuple[int, int]
"""Where a row starts and ends in the text as it is shown."""


@lru_cache(4)
def _shown(text: str, judgement: Judgement | None, is_shell: bool) -> tuple[Content, _Row]:
    if not is_shell:
        return literal(text, exact=True), (0, 0)
    content = shell(literal(text.rstrip("\n"), exact=True))
    if judgement is None or judgement.verdict == "allow" or judgement.span[1] <= judgement.span[0]:
        return content, (0, 0)
    start, end = (min(len(literal(text[:index], exact=True)), len(content)) for index in judgement.span)
    stands_out = end - start < len(content) and "\n" not in content.plain[start:end]
    return content.stylize(_RISKY, start, end) if stands_out else content, (start, end)


class _Rows:
    """Finds rows from the text around them, so that a megabyte is never laid out whole."""

    def __init__(self, text: str, width: int) -> None:
        self._text, self._width = text, width
        self._lines: list[tuple[int, int, Sequence[int]]] = []

    def at(self, offset: int) -> _Row:
        start, end, starts = self._line(offset)
        index = bisect_right(starts, offset - start)
        return start + starts[index - 1], start + starts[index] if index < len(starts) else end + 1

    def _line(self, offset: int) -> tuple[int, int, Sequence[int]]:
        for line in self._lines:
            if line[0] <= offset <= line[1]:
                return line
        start, end = self._text.rfind("\n", 0, offset) + 1, self._text.find("\n", offset)
        end = len(self._text) if end < 0 else end
        self._lines.append((start, end, row_starts(self._text[start:end], self._width)))
        return self._lines[-1]


def _gaps(chosen: set[_Row], length: int) -> list[_Row]:
    rows = sorted(chosen)
    ends, starts = [0, *(end for _, end in rows)], [*(start for start, _ in rows), length + 1]
    return [(end, start) for end, start in zip(ends, starts, strict=True) if end < start]


def _choose(text: str, risky: _Row, width: int, most: int) -> set[_Row]:
    """The risky part first, then the start and the end in turn, for as long as they fit."""
    rows = _Rows(text, width)
    chosen = {rows.at(risky[0])}

    def add(offset: int) -> bool:
        more = chosen | {rows.at(offset)}
        fits = len(more) + len(_gaps(more, len(text))) <= most
        if fits:
            chosen.update(more)
        return fits

    add(len(text))
    add(0)
    offset = rows.at(risky[0])[1]
    while offset < risky[1] and len(chosen) <= most // 2 and add(offset):
        offset = rows.at(offset)[1]
    while gaps := _gaps(chosen, len(text)):
        if not (add(gaps[0][0]) | add(gaps[-1][1] - 1)):
            break
    return chosen


@lru_cache(8)
def _excerpt(text: str, judgement: Judgement | None, is_shell: bool, width: int, most: int) -> list[Content]:
    content, risky = _shown(text, judgement, is_shell)
    plain = content.plain
    chosen = _choose(plain, risky, width - 2, max(most, FEWEST_ROWS))
    rows: list[Content] = []
    for start, end in sorted([*chosen, *_gaps(chosen, len(plain))]):
        if (start, end) in chosen:
            row = content[start : min(end, len(plain))].rstrip("\n")
        else:
            row = literal(f"⋯ {_extent(plain, start, end)} not shown", f"bold {WARNING}")
        runs_on = (start, end) in chosen and start > 0 and plain[start - 1] != "\n"
        rows.append((_RUNS_ON if runs_on else _INDENT if rows or not is_shell else _PROMPT) + row)
    return rows


def _extent(text: str, start: int, end: int) -> str:
    whole_lines = text[start - 1 : start] in ("", "\n") and text[end - 1 : end] in ("", "\n")
    lines = text.count("\n", start, end) + (end > len(text))
    if whole_lines or lines > 1:
        return wording.count(lines, "line")
    return wording.count(min(end, len(text)) - start, "character")


def _subject(command: Command) -> tuple[str, Judgement | None, bool]:
    """A file action's own text is left out where a diff shows it."""
    if not command.proposal.file:
        return command.text, command.judgement, True
    seen = (event.changes for event in (command.preview, command.held, command.effects) if event)
    has_diff = command.previewing or any(changes.added or changes.removed for changes in seen)
    return command.text if has_diff else command.in_full, None, False


def excerpt(command: Command, width: int, most: int) -> list[Content]:
    return _excerpt(*_subject(command), width, most)


def fits(command: Command, width: int, most: int) -> bool:
    text = _shown(*_subject(command))[0].plain
    return not _gaps(_choose(text, (0, 0), width - 2, most), len(text))


def full_text(command: Command) -> RowSource:
    """Every line of a command, numbered if there are several."""
    content = _shown(command.in_full, command.judgement, not command.proposal.file)[0]
    lines = content.split(allow_blank=True) if len(content) <= MOST_STYLED else content.plain.split("\n")

    def rows(index: int, width: int) -> Sequence[Content]:
        number = Content.styled(f"{index + 1:>{len(str(len(lines)))}} ", FAINT)
        first = _INDENT if command.proposal.file else number if len(lines) > 1 else _PROMPT
        line = Content(text, strip_control_codes=False) if isinstance(text := lines[index], str) else text
        return Wrapped(line, width, first, _RUNS_ON.pad_left(len(first) - len(_RUNS_ON)))

    return Listing(range(len(lines)), rows)
