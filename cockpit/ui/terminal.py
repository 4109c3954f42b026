"""What Textual's driver leaves out: the window's title, job control, and a terminal that goes away."""

import asyncio
import codecs
import contextlib
import os
import re
import select
import signal
from typing import IO, Any, cast

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

from cockpit.text import visible

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"
_LONGEST_TITLE = 100
_LOOK_SECONDS = 0.1
_COMMITTED_TEXT = re.compile(r"\x1b\[\d*;\d*;(\d+(?::\d+)+)u")
_UNFINISHED_TEXT = re.compile(r"\x1b\[\d*;\d*;\d+:[\d:]*\Z")


class _UnfailingOutput:
    """A failed write would end Textual's writer thread, and the app would then hang on its full queue."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.fileno = file.fileno

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._file.flush()


class TerminalDriver(LinuxDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = cast(Any, _UnfailingOutput(cast(IO[str], self._file)))
        self._title = "cockpit"
        self._holds_terminal = False
        self._is_suspended = False
        self._next_look: asyncio.TimerHandle | None = None
        # Textual's own handlers start its threads anew at each SIGCONT, and keep the old ones.
        self._loop.add_signal_handler(signal.SIGTSTP, self.suspend)
        self._loop.add_signal_handler(signal.SIGCONT, self._look_soon)

    def write(self, data: str) -> None:
        if self._holds_terminal:
            super().write(data)

    def start_application_mode(self) -> None:
        self._holds_terminal, self._is_suspended = True, False
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.write(_SAVE_TITLE + title_sequence(self._title))

    def stop_application_mode(self) -> None:
        if self._holds_terminal:
            self.write(_RESTORE_TITLE)
            super().stop_application_mode()
        self._holds_terminal = self._is_suspended = False

    def disable_input(self) -> None:
        if self._holds_terminal:
            super().disable_input()

    def suspend(self) -> None:
        """Stops the whole job, as the terminal would. Where no shell could resume it, nothing stops."""
        if self._holds_terminal:
            self.suspend_application_mode()
            self._is_suspended = True
        self._loop.remove_signal_handler(signal.SIGTSTP)
        os.killpg(0, signal.SIGTSTP)
        self._loop.add_signal_handler(signal.SIGTSTP, self.suspend)
        self._look_soon()

    def _look_soon(self) -> None:
        if self._next_look is None:
            self._next_look = self._loop.call_later(_LOOK_SECONDS, self._take_the_terminal_back)

    def _take_the_terminal_back(self) -> None:
        """Also after a SIGSTOP, since the shell has had it meanwhile. An editor that has it keeps it."""
        self._next_look = None
        if not (self._holds_terminal or self._is_suspended):
            return
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(self.fileno) != os.getpgrp():
                # After `bg`, a later `fg` sends no signal.
                return self._look_soon()
        if self._holds_terminal and self._key_thread:
            # Textual would throw away what has been typed since `fg`, unless its reader has ended already.
            self.exit_event.set()
            self._key_thread.join()
            self.suspend_application_mode()
            self.exit_event.clear()
        self.resume_application_mode()
        self._app.post_message(self.SignalResume())
        self._app.refresh(layout=True)

    def run_input_thread(self) -> None:
        """Textual gives up on a sequence of over 32 characters, and an input method sends longer ones."""
        parser, decoder, rest = XTermParser(), codecs.getincrementaldecoder("utf-8")("replace"), ""
        while not self.exit_event.is_set():
            if select.select([self.fileno], [], [], _LOOK_SECONDS)[0]:
                text = _COMMITTED_TEXT.sub(_key_by_key, rest + decoder.decode(os.read(self.fileno, 4096)))
                cut = found.start() if (found := _UNFINISHED_TEXT.search(text)) else len(text)
                text, rest = text[:cut], text[cut:]
                for event in parser.feed(text) if text else ():
                    self.process_message(event)
            for event in parser.tick():
                self.process_message(event)

    def set_title(self, title: str) -> None:
        if title != self._title and self._holds_terminal:
            self.write(title_sequence(title))
        self._title = title


def _key_by_key(committed: re.Match[str]) -> str:
    return "".join(f"\x1b[0;;{code}u" for code in committed[1].split(":"))


def title_sequence(title: str) -> str:
    return f"\x1b]0;{' '.join(visible(title[:_LONGEST_TITLE]).split())}\x07"
