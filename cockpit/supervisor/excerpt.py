"""The part of a command's output that the model is given."""

import re

from cockpit.state import wording
from cockpit.text import without_terminal_codes

HEAD = 8 * 1024
TAIL = 12 * 1024

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class Excerpt:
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

    def last_lines(self, most: int = 2048) -> str:
        end = (self._head + self._tail)[-most:]
        return (_from_line_start(end) if self.size > most else end).decode(errors="replace")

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
