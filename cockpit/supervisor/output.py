"""A command's output on its way to the model and the log, with flat memory: a head, and the true tail."""

import asyncio
import codecs
import re
from collections import deque

from cockpit.protocol import events as ev
from cockpit.state import wording
from cockpit.store.errors import StoreError
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.scrubbing import StreamScrubber
from cockpit.text import without_terminal_codes

HEAD = 8 * 1024
TAIL = 12 * 1024
_LAST = 2048
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
CHUNK = 128 * 1024
STORED_TAIL = 1024 * 1024
MOST_BACKLOG = 2 * 1024 * 1024
PAUSE_SECONDS = 0.05
OVERFLOW_PAUSE_SECONDS = 0.5


class Excerpt:
    """The part that the model is given."""

    def __init__(self) -> None:
        self.size = 0
        self._lines = 0
        self._head = b""
        self._tail = b""

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._lines += data.count(b"\n")
        room = HEAD - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[max(room, len(data) - TAIL) :])[-TAIL:]

    def last_lines(self) -> str:
        end = (self._head + self._tail)[-_LAST:]
        return (_from_line_start(end) if self.size > _LAST else end).decode(errors="replace")

    def text(self) -> str:
        head, tail = self._head, self._tail
        if _is_binary(head + tail):
            return f"[The output is binary data, {wording.size(self.size)}, and is not shown.]"
        if self.size == len(head) + len(tail):
            return _readable(head + tail)
        head, tail = head[: head.rfind(b"\n", HEAD // 2) + 1] or head, _from_line_start(tail)
        lines = self._lines - head.count(b"\n") - tail.count(b"\n")
        left_out = f"{wording.count(lines, 'line')} ({self.size - len(head) - len(tail):,} bytes)"
        remark = f"[... {left_out} left out here. Narrow the command to see them. ...]"
        return "\n".join((_readable(head).removesuffix("\n"), remark, _readable(tail)))


def _from_line_start(data: bytes) -> bytes:
    return data[data.find(b"\n", 0, len(data) // 2) + 1 :]


def _readable(data: bytes) -> str:
    text = without_terminal_codes(data.decode(errors="replace"))
    return _CONTROL.sub(lambda control: f"\\x{ord(control[0]):02x}", text)


def _is_binary(data: bytes) -> bool:
    """Judged by share, since a NUL here and there is just `find -print0`."""
    text = data.decode(errors="replace")
    unreadable = len(_CONTROL.findall(text)) - text.count("\x1b") - text.count("\r") + text.count("\ufffd")
    return unreadable > max(64, len(text) * 0.25)


class OutputRecorder:
    def __init__(self, journal: Journal, n: int, cap: int) -> None:
        self.excerpt = Excerpt()
        self.failure: StoreError | None = None
        """Set if the log could not take the output; from then on only the tail is kept."""
        self._journal = journal
        self._n = n
        self._scrubber = StreamScrubber(journal.scrubber)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._tail_size = min(STORED_TAIL, cap // 2)
        self._room = cap - self._tail_size
        self._unstored = bytearray()
        self._tail: deque[bytes] = deque()
        self._in_tail = 0
        self._gap = 0
        self._timer: asyncio.TimerHandle | None = None

    async def write(self, data: bytes) -> None:
        self._take(self._scrubber.feed(data))
        if len(self._unstored) >= CHUNK:
            self._store_head()
        if self._timer is None:
            pause = PAUSE_SECONDS if self._room else OVERFLOW_PAUSE_SECONDS
            self._timer = asyncio.get_running_loop().call_later(pause, self._report)
        if self._room and self._journal.writer.backlog > MOST_BACKLOG:
            try:
                await self._journal.writer.flush()
            except StoreError as error:
                self.failure, self._room = error, 0
        # A flood never waits for input, so it has to give the screen and other agents their turn.
        await asyncio.sleep(0)

    def finish(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._take(self._scrubber.finish())
        self._store_head()
        tail = b"".join(self._tail)
        kept = tail[-self._tail_size :]
        if self._gap or len(kept) < len(tail):
            self._decoder.reset()
            kept = kept.lstrip(bytes(range(0x80, 0xC0)))
        self._store(kept, gap=self._gap + len(tail) - len(kept), final=True)

    def _take(self, data: bytes) -> None:
        self.excerpt.add(data)
        head, rest = data[: self._room], data[self._room :]
        self._room -= len(head)
        self._unstored += head
        if rest:
            self._tail.append(rest)
            self._in_tail += len(rest)
            while self._in_tail - len(self._tail[0]) >= self._tail_size:
                dropped = len(self._tail.popleft())
                self._in_tail -= dropped
                self._gap += dropped

    def _report(self) -> None:
        self._timer = None
        self._store_head()
        if self._tail:
            self._journal.emit(ev.OutputOverflowed(self._n, self.excerpt.size, self.excerpt.last_lines()))

    def _store_head(self) -> None:
        self._store(bytes(self._unstored))
        self._unstored.clear()

    def _store(self, data: bytes, *, gap: int = 0, final: bool = False) -> None:
        for start in range(0, max(len(data), 1), CHUNK):
            is_last = final and start + CHUNK >= len(data)
            if body := self._decoder.decode(data[start : start + CHUNK], is_last).encode():
                self._journal.emit(ev.OutputReceived(self._n, len(body), body.count(b"\n"), gap), body)
                gap = 0
