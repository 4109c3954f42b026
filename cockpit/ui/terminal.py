"""What Textual's driver leaves out: the window's title, and a terminal that goes away."""

import contextlib
from typing import IO, Any, cast

from textual.drivers.linux_driver import LinuxDriver

from cockpit.text import visible

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"
_LONGEST_TITLE = 100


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

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self._holds_terminal = True
        self.write(_SAVE_TITLE + title_sequence(self._title))

    def stop_application_mode(self) -> None:
        self._holds_terminal = False
        self.write(_RESTORE_TITLE)
        super().stop_application_mode()

    def set_title(self, title: str) -> None:
        if title != self._title and self._holds_terminal:
            self.write(title_sequence(title))
        self._title = title


def title_sequence(title: str) -> str:
    return f"\x1b]0;{' '.join(visible(title[:_LONGEST_TITLE]).split())}\x07"
