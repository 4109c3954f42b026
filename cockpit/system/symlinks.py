"""Follows a path's symlinks as the kernel does, on this machine or as a trace or a checkpoint knew them."""

import os
import posixpath
from collections.abc import Callable
from typing import NamedTuple

_MOST_LINKS = 40


class Route(NamedTuple):
    real: str
    links: dict[str, str]
    """Each symlink on the way, at its real place, with its text."""
    spellings: list[str]
    """The whole path as it stood at each of them."""


def link_on_disk(path: str) -> str:
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return ""


def resolve(path: str, link_at: Callable[[str], str | None] = link_on_disk, *, last: bool = True) -> Route:
    """`link_at` gives the text of the symlink at a real path, if there is one; nothing else is looked at.

    Without `last`, a symlink at the path's end stays. So does one in a loop.
    """
    links: dict[str, str] = {}
    spellings: list[str] = []
    reached, ahead = "/" * path.startswith("/"), _names(path)
    while ahead:
        name = ahead.pop()
        if name == "..":
            reached = posixpath.dirname(reached)
            continue
        step = f"{reached}/{name}" if reached not in ("", "/") else reached + name
        if (ahead or last) and len(spellings) < _MOST_LINKS and (text := link_at(step)):
            links[step] = text
            spellings.append(posixpath.normpath(posixpath.join(step, *reversed(ahead))))
            ahead += _names(text)
            step = "/" if text.startswith("/") else reached
        reached = step
    return Route(reached, links, spellings)


def _names(path: str) -> list[str]:
    """The last one first."""
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]
