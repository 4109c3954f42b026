"""Makes the events of a session that another program recorded: their numbers, times and output."""

import time
from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.state import wording
from cockpit.store.recording import Recorded

NO_RESULT = "the source gives no result"

_CHUNK = 32 * 1024
# Apart enough that seeking by time keeps the order of events.
_TICK = 1e-6


class EventBuilder:
    def __init__(self, first_time: float | None, steps: int) -> None:
        self._timed = first_time is not None
        self._at = time.time() - steps - 1 if first_time is None else first_time
        self._seq = self._commands = 0
        self._made: deque[Recorded] = deque()

    def time_caveats(self, untimed: int) -> list[str]:
        if not self._timed:
            return ["It gives no times: its steps are shown a second apart, ending at the import."]
        return [f"It gives no time for {wording.count(untimed, 'step')}, shown at a neighbour's."] * (
            untimed > 0
        )

    def start_step(self, at: float | None) -> None:
        self._at = max(self._at, at or 0) if self._timed else self._at + 1

    def next_command(self) -> int:
        self._commands += 1
        return self._commands

    def add(self, event: ev.Event, body: bytes = b"") -> None:
        self._seq += 1
        self._made.append((replace(event, seq=self._seq, at=self._at), body))
        self._at += _TICK

    def add_output(self, n: int, output: bytes) -> None:
        start = 0
        while start < len(output):
            end = start + _CHUNK
            while end < len(output) and output[end] & 0xC0 == 0x80:
                end += 1  # Not inside a letter.
            chunk, start = output[start:end], end
            self.add(ev.OutputReceived(n, len(chunk), chunk.count(b"\n")), chunk)

    def take(self) -> Iterator[Recorded]:
        while self._made:
            yield self._made.popleft()
