"""Zstandard, loaded on first use so that the screen does not wait for it."""

import threading

_MAGIC = b"\x28\xb5\x2f\xfd"
_WORTH_TRYING = 128
_contexts = threading.local()


class DamagedFrame(Exception):
    pass


def compress(data: bytes) -> bytes:
    """The data itself, unless a frame is shorter."""
    if len(data) < _WORTH_TRYING:
        return data
    if not hasattr(_contexts, "compressor"):
        import zstandard

        _contexts.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    frame: bytes = _contexts.compressor.compress(data)
    return frame if len(frame) < len(data) else data


def decompress(frame: bytes) -> bytes:
    import zstandard

    if not hasattr(_contexts, "decompressor"):
        _contexts.decompressor = zstandard.ZstdDecompressor()
    # As a stream, so that a damaged header cannot ask for any amount of memory.
    stream = _contexts.decompressor.decompressobj()
    try:
        data: bytes = stream.decompress(frame)
    except zstandard.ZstdError as error:
        raise DamagedFrame(str(error)) from error
    if not stream.eof:
        raise DamagedFrame("a compressed value is cut short")
    return data


def expand(value: bytes) -> bytes:
    """Reverses `compress` for a MessagePack array or map, which never begins as a frame does."""
    return decompress(value) if value.startswith(_MAGIC) else value
