"""Separates a command's own bytes from the shell's bookkeeping, on both of its streams. Pure."""

import os
import re
import signal
from collections.abc import Iterator

_LONGEST_FRAME = 4096


class FrameSplitter:
    """Finds frames in output: a secret marker, a letter, a payload and a NUL.

    Each frame is one write of less than a pipe's atomic size, so other writers cannot tear it.
    """

    def __init__(self, marker: bytes) -> None:
        self._marker = marker
        self._held = b""

    def feed(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        """Yields `(letter, payload)`, with an empty letter for plain output. `b""` ends the stream."""
        ended = not data
        data, self._held = self._held + data, b""
        while (start := data.find(self._marker)) >= 0:
            body = start + len(self._marker)
            end = data.find(b"\0", body + 1, body + _LONGEST_FRAME)
            if end < 0 and len(data) < body + _LONGEST_FRAME:
                data, self._held = data[:start], data[start:]
                break
            if plain := data[: body if end < 0 else start]:
                yield "", plain
            if end >= 0:
                yield chr(data[body]), data[body + 1 : end]
            data = data[max(body, end + 1) :]
        else:
            start = data.rfind(self._marker[:1], -len(self._marker))
            if start >= 0 and not ended and self._marker.startswith(data[start:]):
                data, self._held = data[:start], data[start:]
        if data:
            yield "", data


class TraceWindow:
    """Keeps the command's lines, from the shell's opening of `begin` on.

    It is `closed` once the supervisor opens `state`. Only background processes' lines come after that.
    """

    def __init__(self, begin: str, state: str) -> None:
        self._begin = f'"{begin}"'.encode()
        self._state = _as_strace_quotes(state)
        self._saving = re.compile(rb'\d+ +open(at)?\((AT_FDCWD[^"]*)?' + re.escape(self._state))
        self._held = b""
        self._supervisor = b""
        self._shell = b""
        self._skip_resumed = False
        self._shell_exited = False
        self.closed = False
        self.complaints = b""
        """What was written there before the command began, other than calls."""

    def feed(self, data: bytes) -> bytes:
        lines, newline, self._held = (self._held + data).rpartition(b"\n")
        if not newline:
            return b""
        lines += newline
        if (
            self._shell
            and not (self.closed or self._skip_resumed)
            and self._state not in lines
            and b" +++ " not in lines
        ):
            return lines
        return b"".join(line + b"\n" for line in lines.split(b"\n")[:-1] if self._keeps(line))

    def last_line(self, exit_code: int) -> bytes:
        """The line for a shell that a signal ended, which strace omits for signals that it does not show."""
        if not (self.closed and self._shell) or self._shell_exited:
            return b""
        names = {member.value: member.name for member in signal.Signals}
        return b"%s +++ killed by %s +++\n" % (self._shell, names.get(exit_code - 128, "SIGKILL").encode())

    def _keeps(self, line: bytes) -> bool:
        pid, _, call = line.partition(b" ")
        if not pid.isdigit():
            self.complaints = (self.complaints + line + b"\n")[-2000:]
            return False
        self._supervisor = self._supervisor or pid
        if pid == self._supervisor:
            self.closed |= self._state in line
            return False
        if not self._shell and self._begin in line:
            self._shell = pid
        if pid != self._shell:
            return bool(self._shell)
        if self._skip_resumed or self._saving.match(line):
            self._skip_resumed = line.endswith(b"<unfinished ...>")
            return False
        self._shell_exited |= call.lstrip().startswith((b"+++ exited", b"+++ killed"))
        return True


def _as_strace_quotes(path: str) -> bytes:
    plain = re.sub(rb'["\\]', rb"\\\g<0>", os.fsencode(path))
    return b'"%s"' % re.sub(rb"[\x7f-\xff]", lambda match: b"\\%o" % match[0][0], plain)
