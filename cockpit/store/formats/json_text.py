"""JSON written a piece at a time, so that no long list or text is ever whole in memory."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

# JSON allows these raw, but terminals obey the first range and line readers split at the rest.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


@dataclass
class LongText:
    pieces: Iterable[str]


def dumps(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE.sub(lambda character: f"\\u{ord(character[0]):04x}", text)


def stream(value: object) -> Iterator[str]:
    """An iterator becomes a list with an item a line. It and `LongText` may stand in any dict."""
    if isinstance(value, LongText):
        yield '"'
        yield from (dumps(piece)[1:-1] for piece in value.pieces)
        yield '"'
    elif isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else ''}{dumps(key)}:"
            yield from stream(item)
        yield "}"
    elif isinstance(value, Iterator):
        yield "["
        for index, item in enumerate(value):
            yield ",\n" if index else "\n"
            yield from stream(item)
        yield "]"
    else:
        yield dumps(value)
