"""Unified diffs in bounded time and space."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import NamedTuple

MAX_LINE = 2000
_MAX_COMPARISONS = 100_000


class FileDiff(NamedTuple):
    text: str
    added: int = 0
    removed: int = 0
    only_refreshed: bool = False


class Edit(NamedTuple):
    """Old lines, and the new ones that replace them."""

    start: int
    stop: int
    new_start: int
    new_stop: int


class _Matcher(SequenceMatcher[bytes]):
    """difflib alone can take minutes on a long file, so lines that occur once on each side split it first."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, [], [])
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for block in self._blocks():
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (block.a, block.b):
                blocks[-1] = Match(last.a, last.b, last.size + block.size)
            elif block.size:
                blocks.append(block)
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _blocks(self) -> Iterator[Match]:
        a = b = 0
        for i, j in _anchors(self._old, self._new):
            if i > a and j > b:
                yield from _match_gap(self._old[a:i], self._new[b:j], a, b)
            yield Match(i, j, 1)
            a, b = i + 1, j + 1
        yield from _match_gap(self._old[a:], self._new[b:], a, b)


def _match_gap(old: list[bytes], new: list[bytes], a: int, b: int) -> Iterator[Match]:
    shorter = min(len(old), len(new))
    head = next((k for k in range(shorter) if old[k] != new[k]), shorter)
    tail = next((k for k in range(shorter - head) if old[-1 - k] != new[-1 - k]), shorter - head)
    yield Match(a, b, head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    if 0 < len(left) * len(right) <= _MAX_COMPARISONS:
        for i, j, size in SequenceMatcher(None, left, right).get_matching_blocks():
            yield Match(a + head + i, b + head + j, size)
    yield Match(a + len(old) - tail, b + len(new) - tail, tail)


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of lines that occur once on each."""
    in_old, in_new = Counter(old), Counter(new)
    position = {line: j for j, line in enumerate(new) if in_new[line] == 1 and in_old[line] == 1}
    pairs = [(i, position[line]) for i, line in enumerate(old) if line in position]
    ends: list[int] = []
    previous: list[int] = []
    for k, (_, j) in enumerate(pairs):
        length = bisect_left(ends, j, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [k]
    run, k = [], ends[-1] if ends else -1
    while k >= 0:
        run.append(pairs[k])
        k = previous[k]
    return run[::-1]


def split_lines(data: bytes) -> list[bytes]:
    *whole, rest = data.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])


def edits(old: list[bytes], new: list[bytes]) -> list[Edit]:
    return [Edit(*code[1:]) for code in _Matcher(old, new).get_opcodes() if code[0] != "equal"]


def without_hunk(old: bytes, new: bytes, number: int) -> bytes | None:
    """`new`, with that hunk of the diff taken back. They count from 1."""
    before, after = split_lines(old), split_lines(new)
    for at, group in enumerate(_Matcher(before, after).get_grouped_opcodes(), 1):
        if at == number:
            after[group[0][3] : group[-1][4]] = before[group[0][1] : group[-1][2]]
            return b"".join(after)
    return None


def _span(start: int, stop: int) -> str:
    return f"{start + 1}" if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def diff_rows(old: list[bytes], new: list[bytes]) -> Iterator[tuple[str, bytes]]:
    for group in _Matcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@", b"\n"
        for tag, i1, i2, j1, j2 in group:
            yield from ((" " if tag == "equal" else "-", line) for line in old[i1:i2])
            if tag != "equal":
                yield from (("+", line) for line in new[j1:j2])


def unified(path: str, old: bytes | None, new: bytes | None, limit: int) -> FileDiff:
    """None stands for no file. The text stops near `limit` characters; the counts are of all lines."""
    name = path.replace("\n", "\\n")
    parts = [
        f"--- {'/dev/null' if old is None else f'a/{name}'}\n",
        f"+++ {'/dev/null' if new is None else f'b/{name}'}\n",
    ]
    signs: Counter[str] = Counter()
    length = left_out = 0
    for sign, line in diff_rows(split_lines(old or b""), split_lines(new or b"")):
        signs[sign[0]] += 1
        if length >= limit:
            left_out += 1
            continue
        text = line.removesuffix(b"\n").decode(errors="replace")
        if len(text) > MAX_LINE:
            text = f"{text[:MAX_LINE]}… ({len(text) - MAX_LINE:,} more characters)"
        parts.append(f"{sign}{text}\n" + ("" if line.endswith(b"\n") else "\\ No newline at end of file\n"))
        length += len(parts[-1])
    if left_out:
        parts.append(f"… {left_out:,} more lines of this diff are left out\n")
    return FileDiff("".join(parts), signs["+"], signs["-"])
