"""The pieces that a shell command is read into, and the limits on what is read at all."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

MAX_BYTES = 2 * 1024**2
MAX_NESTING = 32
MAX_EFFORT = 150_000
"""Reading one token costs 1. This is enough to follow about 2,000 short commands."""


class OverLimit(Exception):
    """The command cannot be checked, so it is refused. The message says which limit it passed."""


class TooIntricate(Exception):
    """Following the command would keep a person waiting."""


class Effort:
    """The work left for one command. Counting it, not timing it, gives the same verdict on any machine."""

    def __init__(self) -> None:
        self._left = MAX_EFFORT

    def spend(self, effort: int) -> None:
        self._left -= effort
        if self._left < 0:
            raise TooIntricate


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise OverLimit(f"the command is nested more than {MAX_NESTING} levels deep; write it more simply")


class Snippet(NamedTuple):
    """A piece of the command, which stands somewhere between two offsets.

    Inside `sh -c` or backticks the offsets are those of the whole, as quoting may have changed the text.
    """

    text: str
    start: int
    end: int


class Text(NamedTuple):
    text: str
    quoted: bool


class Variable(NamedTuple):
    name: str
    quoted: bool
    sigil: str = ""
    """`#` for the length, `!` for indirection."""
    modifier: Word = ()
    """Whatever follows the name in braces, such as `:-default`."""


class Substitution(NamedTuple):
    script: Script
    quoted: bool
    as_file: bool = False
    """`<(...)` or `>(...)`."""


class Arithmetic(NamedTuple):
    expression: Word


class Array(NamedTuple):
    items: tuple[Word, ...]


Piece = Text | Variable | Substitution | Arithmetic | Array
Word = tuple[Piece, ...]


@dataclass(slots=True)
class Redirect:
    operator: str
    target: Word
    """For a heredoc, its body."""
    source: Snippet


@dataclass(slots=True)
class Simple:
    """A simple command, the head of a `for` or `case`, or the redirects after a compound command."""

    source: Snippet
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    is_head: bool = False
    """Its words name no program."""


@dataclass(slots=True)
class Script:
    source: Snippet
    outline: str = ""
    """The script's keywords and operators, with one letter in place of each `Simple`."""
    simples: dict[int, Simple] = field(default_factory=dict)
    """By the offset of their letter in the outline."""
    problem: str = ""
    """Why bash might read it otherwise, or not at all."""
