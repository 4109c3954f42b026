"""A program in a real pseudo-terminal, with pyte as the screen."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte

COCKPIT = str(Path(sys.executable).with_name("cockpit"))
KEYS = {
    "enter": "\r",
    "tab": "\t",
    "escape": "\x1b",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "end": "\x1b[F",
    "f1": "\x1bOP",
    "f2": "\x1bOQ",
    **{f"ctrl+{chr(96 + code)}": chr(code) for code in range(1, 27)},
}


class Terminal:
    def __init__(self, argv, *, size=(120, 36), env=None, cwd=None):
        columns, rows = size
        self.screen = pyte.Screen(columns, rows)
        self.received = bytearray()
        self._drawn = 0
        self._stream = pyte.ByteStream(self.screen)
        self._master, self._slave = os.openpty()
        fcntl.ioctl(self._slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.modes_at_start = self.modes()
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv],
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            cwd=cwd,
            env={**inherited, "TERM": "xterm-256color", "COLORTERM": "truecolor", **(env or {})},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.wait()
            finally:
                self.process.kill()
                self.process.wait()
        self.hang_up()
        os.close(self._slave)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def modes(self):
        return termios.tcgetattr(self._slave)

    def type(self, text):
        os.write(self._master, text.encode())

    def press(self, *keys):
        for key in keys:
            self.type(KEYS.get(key, key))

    def read(self, timeout):
        """The next bytes, if any come in time. They reach `screen` only through `draw`."""
        if self._master is None:
            time.sleep(timeout)
        elif select.select([self._master], [], [], timeout)[0]:
            data = os.read(self._master, 1 << 16)
            self.received += data
            return data
        return b""

    def draw(self, timeout=0.05):
        while self.read(timeout) and len(self.received) - self._drawn < 1 << 18:
            timeout = 0
        self._stream.feed(bytes(self.received[self._drawn :]))
        self._drawn = len(self.received)

    def until(self, condition, what="the condition", timeout=60):
        deadline = time.monotonic() + timeout
        while True:
            ended = self.process.poll() is not None
            self.draw()
            if result := condition():
                return result
            if ended or time.monotonic() > deadline:
                raise AssertionError(f"Gave up waiting for {what}. The screen:\n{self.text}")

    def see(self, *texts, timeout=60):
        self.until(lambda: all(text in self.text for text in texts), repr(texts), timeout)

    def wait(self, timeout=30):
        """The exit code, once all that the program wrote is on the screen."""
        self.until(lambda: self.process.poll() is not None, "the program to end", timeout)
        self.draw(0)
        return self.process.returncode

    def hang_up(self):
        """As when the terminal's window is closed."""
        if self._master is not None:
            with contextlib.suppress(OSError):
                os.close(self._master)
            self._master = None
