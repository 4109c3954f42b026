"""The units in which two versions of a text are compared."""

import itertools
import re
from collections import Counter

Lines = Counter[bytes]

LARGEST_TEXT = 4 << 20
_WORD = re.compile(rb"[\w\x80-\xff]+")
_TOKEN = re.compile(rb"[\w\x80-\xff]+|\S")
_INDENTED = re.compile(rb"(?m)^[ \t]+\S")
_ONE_QUOTE = bytes.maketrans(b"'", b'"')
_LAYOUT = frozenset({b",", b";", b"(", b")", b"\\"})


def as_text(data: bytes | None) -> bytes | None:
    return None if data is None or b"\0" in data else data


def in_order(text: bytes | None) -> list[bytes]:
    """Its lines, without the spacing and line endings, which editors and git change by themselves."""
    return [line for raw in (text or b"").splitlines() if (line := b" ".join(raw.split()))]


def lines_of(text: bytes | None) -> Lines:
    return Counter(in_order(text))


def words_of(text: bytes | None) -> Counter[bytes]:
    return Counter(_WORD.findall(text or b""))


def only_formats(old: bytes | None, new: bytes | None) -> bool:
    """Whether they differ just as a formatter would leave them: in spacing, quotes, commas and brackets."""
    if old is None or new is None:
        return False
    was, now = ([token for token in _tokens(text) if token not in _LAYOUT] for text in (old, new))
    return was == now and not scrambles(old, new)


def scrambles(old: bytes | None, new: bytes | None) -> bool:
    """Whether the words are still there, but not their order, their indentation or their lines."""
    was, now = in_order(old), in_order(new)
    if (
        not (old and new)
        or len(was) < 4
        or 2 * (words_of(old) & words_of(new)).total() < words_of(old).total()
    ):
        return False
    if 4 * len(now) <= len(was) or (len(_INDENTED.findall(old)) > 2 and not _INDENTED.search(new)):
        return True
    shared = set(was) & set(now)
    pairs, left = (set(itertools.pairwise(x for x in lines if x in shared)) for lines in (was, now))
    return len(pairs) > 2 and 2 * len(pairs & left) < len(pairs)


def not_within(lines: Lines, added: list[bytes]) -> int:
    """How many of the lines are lost, and not only added to, wrapped or joined."""
    if len(lines) * len(added) > 1_000_000:
        return lines.total()
    new = [_tokens(line) for line in added]
    joined = b"\0%s\0" % b"\0".join(itertools.chain(*new))

    def lives_on(line: bytes) -> bool:
        tokens = _tokens(line)
        is_extended = (all(token in rest for token in tokens) for rest in map(iter, new))
        return b"\0%s\0" % b"\0".join(tokens) in joined or any(is_extended)

    return sum(times for line, times in lines.items() if not lives_on(line))


def _tokens(text: bytes) -> list[bytes]:
    return _TOKEN.findall(text.translate(_ONE_QUOTE))
