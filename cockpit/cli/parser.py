"""argparse, with errors of one line and with options allowed anywhere among the arguments."""

import argparse
import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from cockpit.config.schema import nearest
from cockpit.protocol.errors import UsageError

Args = argparse.Namespace
Handler = Callable[[Args], int]

# argparse loses track of `--` when it intermixes. No argument can hold a NUL, so one marks those after it.
_LITERAL = "\0"


class Parser(argparse.ArgumentParser):
    def __init__(self, **details: Any) -> None:
        super().__init__(**details, allow_abbrev=False)
        self.commands: dict[str, Parser] = {}

    @functools.cached_property
    def _subparsers_action(self) -> "argparse._SubParsersAction[Parser]":
        return self.add_subparsers(title="commands", metavar="COMMAND", prog=self.prog)

    def add_command(self, name: str, handler: Handler, summary: str, details: str = "") -> "Parser":
        description = f"{summary[0].upper()}{summary[1:]}. {details}".strip()
        command = self._subparsers_action.add_parser(name, help=summary, description=description)
        command.set_defaults(handler=handler)
        self.commands[name] = command
        return command

    def parse(self, argv: Sequence[str]) -> Args:
        words = [*argv[1:], "--help"] if argv and argv[0] == "help" else list(argv)
        if "--" in words:
            end = words.index("--")
            words[end:] = [_LITERAL + word for word in words[end + 1 :]]
        parser, words = self._parser_for(words)
        args = parser.parse_args(words) if parser is self else parser.parse_intermixed_args(words)
        return Args(**{key: _unmarked(value) for key, value in vars(args).items()})

    def error(self, message: str) -> NoReturn:
        message = message.replace(_LITERAL, "").removeprefix("argument ")
        fix = f"See `{self.prog} --help`."
        if unknown := re.match(r"unrecognized arguments: (--[\w-]+)", message):
            close = nearest(unknown[1], re.findall(r"--[a-z][a-z-]+", self.format_help()), cutoff=0.7)
            message = f"`{self.prog}` has no option {unknown[1]}"
            fix = f"Did you mean {close}?" if close else fix
        elif message.startswith("unrecognized arguments"):
            fix = f"Put text of several words in quotes, or see `{self.prog} --help`."
        raise UsageError(f"{message}. {fix}")

    def _parser_for(self, words: list[str]) -> tuple["Parser", list[str]]:
        """The command is the first word that is neither an option nor an option's value."""
        takes_value = {
            flag for action in self._actions if action.nargs != 0 for flag in action.option_strings
        }
        for index, word in enumerate(words):
            if word.startswith("-") or (index and words[index - 1] in takes_value):
                continue
            if word in self.commands:
                return self.commands[word], words[:index] + words[index + 1 :]
            if index and words[index - 1].startswith("--") and "=" not in words[index - 1]:
                self.parse_args(words[:index])
            close = nearest(word, self.commands)
            fix = f"Did you mean `{close}`?" if close else "Give a task to `cockpit run`, or see --help."
            raise UsageError(f"{word.removeprefix(_LITERAL)!r} is not a command. {fix}")
        return self, words


def text(argument: str) -> str:
    """Words that will be stored or searched for, which bytes that are not UTF-8 cannot be."""
    return os.fsencode(argument).decode(errors="replace")


def _unmarked(value: object) -> object:
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    return value.removeprefix(_LITERAL) if isinstance(value, str) else value
