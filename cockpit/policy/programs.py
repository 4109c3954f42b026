"""What is known about programs: the records of `programs.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Literal

import msgspec


class Program(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each list of flags is one string, with spaces between."""

    does: str = ""
    """Why it is not a read. Empty for a reader."""
    wrecks: str = ""
    """Why it is denied."""
    unless: str = ""
    """Flags that lift `does` and `wrecks`, such as `tar -t`."""
    bare: int | None = None
    """It is a read after all with at most this many operands."""
    operands: Literal["contents", "names", "text"] = "contents"
    valued: str = ""
    """Flags that take a value."""
    files: str = ""
    """Flags whose value is a file that it reads."""
    unsafe: str = ""
    """Flags that make it write or start a program."""
    only: str | None = None
    """If given, any flag not here, in `valued` or in `files` asks."""
    about: str = "--version --help"
    """Arguments that, alone, only print facts about the program."""
    script: Literal["", "pattern", "sed", "awk", "jq"] = ""
    """The language of its first operand, or of the value of `script_flags`."""
    script_flags: str = ""
    recursive: str = ""
    """Flags that make it read whole folders, or `always`."""
    prints: Literal["", "names", "number", "lines"] = ""
    """`lines`: some lines of its input."""
    wraps: int | None = None
    """It runs the command that follows this many operands."""
    chdir: str = ""
    touches: str = ""
    """A path that it reads without being told to."""


UNKNOWN = Program(does="is not known to only read", about="")


@cache
def flags(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


@cache
def _table() -> dict[str, Program]:
    text = files("cockpit.policy").joinpath("programs.toml").read_text(encoding="utf-8")
    return {
        " ".join(words): program
        for key, program in msgspec.convert(tomllib.loads(text), dict[str, Program]).items()
        for words in product(*(word.split("|") for word in key.split()))
    }


@cache
def _parents() -> frozenset[str]:
    return frozenset(name.rpartition(" ")[0] for name in _table())


def program_named(name: str) -> Program:
    return _table().get(name, UNKNOWN)


def has_subcommands(name: str) -> bool:
    return bool(name) and name in _parents()
