"""A reply as it arrives."""

import asyncio

from cockpit.protocol import events as ev
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.scrubbing import StreamScrubber

STREAM_PAUSE_SECONDS = 0.08


class StreamedText:
    """Gathers tokens into a dozen events a second."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._scrubber = StreamScrubber(journal.scrubber)
        self._gathered = b""
        self._reasoning = False
        self._timer: asyncio.TimerHandle | None = None

    def add(self, text: str, *, reasoning: bool) -> None:
        if reasoning != self._reasoning:
            self.finish()
            self._reasoning = reasoning
        self._gathered += self._scrubber.feed(text.encode(errors="replace"))
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(STREAM_PAUSE_SECONDS, self._emit)

    def finish(self) -> None:
        self._gathered += self._scrubber.finish()
        self._emit()

    def _emit(self) -> None:
        if self._timer:
            self._timer.cancel()
        text, self._gathered, self._timer = self._gathered.decode(errors="replace"), b"", None
        if text:
            self._journal.emit(ev.TextStreamed(text, self._reasoning))
