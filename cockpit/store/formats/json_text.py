"""JSON written a piece at a time, so that no long list or text is ever whole in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cockpit.protocol.encoding import dumps


@dataclass
class LongText:
    pieces: Iterable[str]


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
