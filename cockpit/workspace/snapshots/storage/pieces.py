"""Cuts contents where their bytes say, so that an append or an edit leaves most pieces as they were."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

CHUNK = 1 << 20
"""How much is read at a time."""
LARGEST = 128 << 10
ZEROS = bytes(CHUNK)
_BLOCK = 4096
_EMPTY_BLOCK = bytes(_BLOCK)


def cut(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """The pieces that each chunk completes. One of nothing but zeros comes as `ZEROS` itself, uncut."""
    from pyfastcdc import FastCDC

    cutter = FastCDC(LARGEST // 4, min_size=LARGEST // 8, max_size=LARGEST)
    rest = b""
    for chunk in chunks:
        if chunk == ZEROS:
            yield [rest, ZEROS] if rest else [ZEROS]
            rest = b""
        elif chunk:
            *whole, rest = (bytes(piece.data) for piece in cutter.cut_buf(rest + chunk))
            yield whole
    if rest:
        yield [rest]


def write_with_holes(file: BinaryIO, chunks: Iterable[bytes]) -> None:
    """Fills a new file. A block of zeros is passed over, and so takes no room."""
    position = written = 0
    for chunk in chunks:
        for start, end in _spans_with_data(chunk, position):
            file.seek(position + start)
            file.write(chunk[start:end])
            written = position + end
        position += len(chunk)
    if written < position:
        file.truncate(position)


def _spans_with_data(chunk: bytes, position: int) -> Iterator[tuple[int, int]]:
    if chunk == ZEROS:
        return
    begun: int | None = None
    for edge in range(-(position % _BLOCK), len(chunk), _BLOCK):
        start = max(edge, 0)
        if not _EMPTY_BLOCK.startswith(chunk[start : edge + _BLOCK]):
            begun = start if begun is None else begun
        elif begun is not None:
            yield begun, start
            begun = None
    if begun is not None:
        yield begun, len(chunk)
