"""What is known of a command's arguments and surroundings before it runs.

Text that only running would tell is written as a mark, which says how much can be assumed of it.
"""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cockpit.config.secrets import Secrets
from cockpit.policy.steering import Steering
from cockpit.policy.syntax import Snippet

PATH_MAX = 4096
MAX_SHELLS = 16
ANYTHING = "\ufdd0"
LISTED = "\ufdd1"
"""Names that a program listed from a place where there is no secret and nothing out of bounds."""
NUMBER = "\ufdd2"
EVERYTHING = f"{ANYTHING}\ufdd3{ANYTHING}"
"""All the names in a system folder or a home. To whatever does not look for it, it is `ANYTHING`."""
ITEM = "\ufdd4"
"""Stands before, between and after the items of an array."""
MARKS = re.compile("[\ufdd0-\ufdd4]")
_PROCESS_LINK = re.compile(
    r"^/+proc/+[^/]+(/task/[^/]+)?/+(?:(root)|cwd|fd/\d+)(?=/)|^/dev/fd(/\d+)?(?=/\.\.)"
)


@dataclass(frozen=True)
class Place:
    """Where a command would run."""

    workspace_paths: tuple[str, ...]
    cwd: str
    home: str
    confined: bool = True
    secrets: Secrets = field(default_factory=Secrets)
    steering: Steering = field(default_factory=Steering)


EXAMPLE_PLACE = Place(("/workspace",), "/workspace", "/home/user")


class Argument(NamedTuple):
    text: str
    glob: bool = False


Arguments = tuple[Argument, ...]


def is_known(text: str) -> bool:
    return ANYTHING not in text and LISTED not in text and NUMBER not in text


def shown(text: str) -> str:
    """Text as it may stand in a reason: on one line, and short."""
    text = "".join(char if char.isprintable() else "…" for char in text[:61])
    return text if len(text) <= 60 else text[:59] + "…"


def absolute(path: str, cwd: str) -> str:
    if path.startswith(ANYTHING) or (cwd.startswith(ANYTHING) and not path.startswith("/")):
        return posixpath.join(ANYTHING, path)
    path = posixpath.join(cwd, path)
    while link := _PROCESS_LINK.match(path):
        if not link[2] or len(path) > PATH_MAX:
            return ANYTHING + path[link.end() :]
        path = path[link.end() :]
    return posixpath.normpath("/" + path.lstrip("/"))


class ShellState(NamedTuple):
    """One state that the shell could be in."""

    cwd: str
    variables: frozenset[tuple[str, Argument]] = frozenset()

    def get(self, name: str) -> Argument | None:
        return next((value for key, value in self.variables if key == name), None)

    def set(self, name: str, value: Argument) -> "ShellState":
        others = {pair for pair in self.variables if pair[0] != name}
        return ShellState(self.cwd, frozenset({*others, (name, value)}))


Shells = tuple[ShellState, ...]


class Flow(NamedTuple):
    """The states that the shell could be in after a command, and what that prints."""

    succeeded: Shells
    failed: Shells
    printed: str = ANYTHING
    jumps: bool = False

    @property
    def either(self) -> Shells:
        return merged(self.succeeded + self.failed)


def merged(shells: Iterable[ShellState]) -> Shells:
    distinct = tuple(dict.fromkeys(shells))
    return distinct if len(distinct) <= MAX_SHELLS else (widened(distinct),)


def widened(shells: Shells) -> ShellState:
    """One state that stands for them all."""
    shared = frozenset.intersection(*(shell.variables for shell in shells))
    differing = {name for shell in shells for name, _ in shell.variables - shared}
    return ShellState(
        agreed(shell.cwd for shell in shells), shared | {(n, Argument(ANYTHING)) for n in differing}
    )


def agreed(texts: Iterable[str]) -> str:
    distinct = set(texts)
    return distinct.pop() if len(distinct) == 1 else EVERYTHING if EVERYTHING in distinct else ANYTHING


@dataclass(slots=True)
class Part:
    """One thing that a command does, before any rule is applied. With nothing against it, it is a read."""

    source: Snippet
    spellings: tuple[tuple[str, ...], ...] = ()
    """Its words, for rules to match: as written, then by its plain name and without global options."""
    concern: str = ""
    """Why it is not a read."""
    turned_by: str = ""
    """The flag or script that turns a reader into something else."""
    evaluates: bool = False
    """The shell would take text in it for code, as it does in arithmetic."""
    destroys: bool = False
    """It deletes or discards something, which makes it the part to show first."""
    denial: str = ""
    """Why it is denied, whatever the rules say."""
    secret: str = ""
    """The argument or variable that is, or may reach, a secret."""
    reaches: str = ""
    """If that argument is a folder: a secret in it that no sandbox hides."""
    steers: tuple[str, str] | None = None
    """A path that it writes and that the host will obey later, and how."""
    outside: str = ""
    """A path that it names outside the workspace, whether or not that matters here."""
    out_of_bounds: str = ""
    """A path that it may not touch unasked, as nothing confines it."""
    plumbing: bool = False
    """Part of the shell's own workings, such as `cd`, which needs no place on an allowlist."""
    subcommand: str = ""
    fed: bool = False
    """It is given input, so its words may not say all that it does."""
    displaced: bool = False
    """It harms files named from another folder than the workspace's top, so its words do not say which."""
    unread: frozenset[str] = frozenset()
    """The words of a command that was too intricate to follow."""
    wrappers: tuple[tuple[tuple[str, ...], int], ...] = ()
    """The words of each wrapper around it, and how many of them are the wrapper's own."""
