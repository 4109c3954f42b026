"""All that the command line prints. Outside text passes through here, and cannot steer a terminal."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Sequence

from cockpit.protocol.encoding import dumps
from cockpit.text import visible


def prepare_streams() -> None:
    """A stream that was closed must not lend its number to the next file opened, such as the store."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        elif mode == "w" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def abandon_stdout() -> None:
    """Or Python would try the buffered rest again as it exits, and complain."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def say(text: str = "") -> None:
    print(visible(text))


def complain(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"cockpit: {one_line(text)}", file=sys.stderr, flush=True)


def one_line(text: str, width: int | None = None) -> str:
    line = visible(re.sub(r"\s*[\n\t]\s*", " ", text.strip()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def exact(text: str) -> str:
    """A path or a piece of a command on one line, with nothing in it hidden."""
    return visible(text, exact=True).replace("\n", "\\n").replace("\t", "\\t")


def say_json(value: object) -> None:
    sys.stdout.buffer.write(f"{dumps(value)}\n".encode())


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def confirm(question: str) -> bool:
    """Without a terminal there is nobody to ask, and giving the command was the answer."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return True
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except (EOFError, UnicodeError):
        return False
