"""Keeps the model's API key out of the log, the screen and the model's own context."""

from collections.abc import Iterable
from typing import Any

import msgspec

from cockpit.protocol.events import Event

PLACEHOLDER = "REDACTED_API_KEY"
# Local servers take stand-ins such as "ollama" or "not-needed"; replacing those would garble plain text.
SHORTEST_KEY = 12


class Scrubber:
    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = sorted({key.encode() for key in keys if len(key) >= SHORTEST_KEY}, key=len, reverse=True)

    def data(self, data: bytes) -> bytes:
        for key in self.keys:
            data = data.replace(key, PLACEHOLDER.encode())
        return data

    def event(self, event: Event) -> Event:
        try:
            encoded = msgspec.json.encode(event)
            if not any(msgspec.json.encode(key.decode())[1:-1] in encoded for key in self.keys):
                return event
        except UnicodeEncodeError:
            # A lone surrogate, from a file name or an argument that is not UTF-8, cannot be stored.
            pass
        return msgspec.convert(self._within(msgspec.to_builtins(event)), type(event))

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.data(value.encode(errors="backslashreplace")).decode()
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
