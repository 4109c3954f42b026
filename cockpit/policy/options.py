"""Splits arguments into flags and operands, as getopt would."""

from collections.abc import Set
from typing import NamedTuple

from cockpit.policy.programs import Program, flags
from cockpit.policy.values import Argument, Arguments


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
