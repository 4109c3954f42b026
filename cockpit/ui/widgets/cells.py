"""Values as they stand in the cell of a table."""

import os
import time
from functools import cache

from textual.content import Content

from cockpit.state import wording
from cockpit.ui.text import MUTED, one_line

_WIDER_THAN_ANY_CELL = 400


def line(text: str, style: str = "") -> Content:
    return one_line(text, _WIDER_THAN_ANY_CELL, style)


def from_home(path: str) -> str:
    """Workspaces are real paths, and the home folder may be reached through a symlink."""
    for home in _spellings(os.path.expanduser("~")):
        if home and f"{path}/".startswith(f"{home}/"):
            return "~" + path.removeprefix(home)
    return path


@cache
def _spellings(folder: str) -> tuple[str, str]:
    return folder.rstrip("/"), os.path.realpath(folder).rstrip("/")


def path_cell(path: str, style: str = MUTED) -> Content:
    return line(from_home(path), style)


def model_cell(model: str) -> Content:
    return line("scripted" if model.startswith("script:") else model, MUTED)


def cost_cell(cost: float | None) -> Content:
    return Content.styled("unknown", MUTED) if cost is None else Content(wording.dollars(cost))


def time_cell(at: float) -> Content:
    try:
        then = time.localtime(at)
    except (OverflowError, OSError, ValueError):
        return Content.styled("unknown", MUTED)
    now = time.localtime()
    layout = "today %H:%M" if then[:3] == now[:3] else "%d %b %H:%M" if then[0] == now[0] else "%d %b %Y"
    return Content.styled(time.strftime(layout, then), MUTED)
