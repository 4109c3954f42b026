"""What is known about programs: the records of `programs.toml`, and the options that they take."""

import tomllib
from collections.abc import Set
from functools import cache, cached_property
from importlib.resources import files
from itertools import product
from typing import Literal, NamedTuple

import msgspec

from cockpit.policy.values import Argument, Arguments


class Program(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Each list of flags is one string, with spaces between."""

    does: str = ""
    """Why it is not a read. Empty for a reader."""
    destroys: bool = False
    """What it does is to delete or discard something."""
    denied: str = ""
    """Why it is denied."""
    denied_with: str = ""
    """Flags that get it denied."""
    harms: Literal["", "operands", "permissions", "sources", "destination", "of=", "processes"] = ""
    """What it destroys when it is not a read. Aimed at something vital, it is denied."""
    unless: str = ""
    """Flags that lift `does` and `denied`, such as `tar -t`."""
    bare: int | None = None
    """It is a read after all with at most this many operands."""
    operands: Literal["contents", "names", "text"] = "contents"
    valued: str = ""
    """Flags that take a value."""
    attached: str = ""
    """Flags that take a value only in the same word, such as `date -I`."""
    flags_first: bool = False
    """Nothing after its first operand is a flag."""
    files: str = ""
    """Flags whose value is a file that it reads."""
    unsafe: str = ""
    """Flags that make it write or start a program."""
    unsafe_operand: str = ""
    """A regular expression for operands that do."""
    only: str | None = None
    """If given, any flag not here, in `valued` or in `files` asks."""
    about: str = "--version --help"
    """Arguments that, alone, only print facts about the program."""
    script: Literal["", "pattern", "sed", "awk", "jq", "yq"] = ""
    """The language of its first operand, or of the value of `script_flags`."""
    script_flags: str = ""
    recursive: str = ""
    """Flags that make it read whole folders, or `always`."""
    prints: Literal["", "names", "number", "some lines", "all lines"] = ""
    """The lines are those of its input."""
    wraps: int | None = None
    """It runs the command that follows this many operands."""
    runs: Literal["words", "text", "input"] = "words"
    """A wrapper may join those words into a script, or also read one from its input."""
    chdir: str = ""
    touches: str = ""
    """A path that it reads without being told to."""

    @cached_property
    def valued_flags(self) -> frozenset[str]:
        return flags(f"{self.valued} {self.files} {self.script_flags} {self.chdir}")

    @cached_property
    def known_flags(self) -> frozenset[str]:
        return self.valued_flags | flags(f"{self.only or ''} {self.attached} {self.unless}")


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


@cache
def deniable_programs() -> frozenset[str]:
    """The programs that could destroy a machine, given the right arguments."""
    return frozenset(
        name.split()[0] for name, each in _table().items() if each.denied or each.denied_with or each.harms
    )


def has_subcommands(name: str) -> bool:
    return bool(name) and name in _parents()


class Options(NamedTuple):
    flags: list[tuple[str, Argument | None]]
    operands: Arguments

    def has(self, wanted: Set[str]) -> bool:
        return any(flag in wanted for flag, _ in self.flags)

    def resembling(self, wanted: Set[str]) -> str:
        """The first wanted flag that was given, even if shortened as GNU programs and git permit."""
        for flag, _ in self.flags:
            if flag in wanted or (len(flag) > 2 and any(name.startswith(flag) for name in wanted)):
                return flag
        return ""

    def values(self, wanted: Set[str]) -> list[Argument]:
        return [value for flag, value in self.flags if flag in wanted and value is not None]


def parse_options(arguments: Arguments, program: Program, *, stop_at_operand: bool = False) -> Options:
    """Splits arguments into flags and operands, as getopt would."""
    valued, attached = program.valued_flags, flags(program.attached)
    found: list[tuple[str, Argument | None]] = []
    operands: list[Argument] = []
    rest = iter(arguments)
    for argument in rest:
        text = argument.text
        if text == "--":
            break
        if text == "-" or not text.startswith("-"):
            operands.append(argument)
            if stop_at_operand:
                break
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            if name not in program.known_flags:
                name = min((flag for flag in valued if flag.startswith(name)), default=name)
            following = next(rest, None) if name in valued and not equals else None
            found.append((name, argument._replace(text=value) if equals else following))
        else:
            for index, letter in enumerate(text[1:], 2):
                flag = f"-{letter}"
                if flag in valued or flag in attached:
                    joined = argument._replace(text=text[index:]) if index < len(text) else None
                    found.append((flag, joined or (next(rest, None) if flag in valued else None)))
                    break
                found.append((flag, None))
    return Options(found, (*operands, *rest))
