"""Keeps the model's API key out of the log, the screen and the model's own context."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

PLACEHOLDER = "REDACTED_API_KEY"
# Local servers take stand-ins such as "ollama" or "not-needed"; replacing those would garble plain text.
SHORTEST_KEY = 12
# As `grep --color` puts around the part of a key that it matched.
_COLOUR = rb"\x1b\[[0-9;]*[mK]"

_Record = TypeVar("_Record", bound=msgspec.Struct)


class Scrubber:
    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = sorted({key.encode() for key in keys if len(key) >= SHORTEST_KEY}, key=len, reverse=True)

    def data(self, data: bytes) -> bytes:
        plain = re.sub(_COLOUR, b"", data) if self.keys and b"\x1b" in data else b""
        for key in self.keys:
            data = data.replace(key, PLACEHOLDER.encode())
            if key in plain:
                coloured = (b"(?:%s)*" % _COLOUR).join(re.escape(bytes([byte])) for byte in key)
                data = re.sub(coloured, PLACEHOLDER.encode(), data)
        return data

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="backslashreplace")).decode()

    def record(self, record: _Record) -> _Record:
        try:
            encoded = msgspec.json.encode(record)
            if not any(msgspec.json.encode(key.decode())[1:-1] in encoded for key in self.keys):
                return record
        except UnicodeEncodeError:
            # A lone surrogate, from a file name or an argument that is not UTF-8, cannot be stored.
            pass
        return msgspec.convert(self._within(msgspec.to_builtins(record)), type(record))

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {name: self._within(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._within(item) for item in value]
        return value


class StreamScrubber:
    """Holds back the end of a piece for as long as it could be the start of a key."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data = self._scrubber.data(self._held + data)
        keep = max(
            (size for key in self._scrubber.keys for size in range(1, len(key)) if data.endswith(key[:size])),
            default=0,
        )
        self._held = data[len(data) - keep :]
        return data[: len(data) - keep]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held
