"""One simple command: its assignments, and the builtins that change the shell itself."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cockpit.policy.dispatch import run_program
from cockpit.policy.expansion import Expander
from cockpit.policy.invocation import Invocation
from cockpit.policy.options import parse_options
from cockpit.policy.paths import Paths
from cockpit.policy.programs import program_named
from cockpit.policy.redirects import open_redirects
from cockpit.policy.syntax import Array, Simple, Text, Word
from cockpit.policy.values import (
    ANYTHING,
    EVERYTHING,
    LISTED,
    NUMBER,
    Argument,
    Arguments,
    Part,
    absolute,
    shown,
)
from cockpit.policy.variables import is_harmless, steers_programs

MAX_FOLDERS = 16
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\+?)=")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SHELL_OPTION = re.compile(r"[-+][euxvEo]+|pipefail|errexit|nounset|xtrace|errtrace")
_ODD_NAME = "a variable's name that is not plain can run commands"
_DECLARERS = ("export", "declare", "typeset", "local", "readonly")


Folders = tuple[str, ...]
"""Each folder that the shell could be in."""


class Flow(NamedTuple):
    """Where a command leaves the shell, and what it prints."""

    succeeded: Folders
    failed: Folders
    printed: str = ANYTHING
    jumps: bool = False

    @property
    def either(self) -> Folders:
        return merged(self.succeeded + self.failed)


def merged(folders: Iterable[str]) -> Folders:
    distinct = tuple(dict.fromkeys(folders))
    return distinct if len(distinct) <= MAX_FOLDERS else (ANYTHING,)


def run_simple(simple: Simple, expander: Expander, stdin: str) -> Flow:
    interpreter, here = expander.interpreter, (expander.cwd,)
    count = next((i for i, word in enumerate(simple.words) if not _assignment_in(word)), len(simple.words))
    arguments = _expanded(simple.words[count:], expander)
    while (
        len(arguments) > 1 and arguments[0].text in ("builtin", "command") and arguments[1].text in _BUILTINS
    ):
        arguments = arguments[1:]
    stdin = open_redirects(simple, expander, stdin)
    name = arguments[0].text if arguments else ""
    for word in simple.words[:count]:
        variable, value = _assigned(word, expander)
        if (variable, name) != ("IFS", "read"):
            assign(variable, value, expander)
    if not arguments:
        return Flow(here, here, ANYTHING if simple.redirects else "")
    if builtin := _BUILTINS.get(name):
        part = Part(simple.source, (tuple(value.text for value in arguments),), plumbing=True)
        interpreter.note(part)
        return builtin(_Call(part, arguments, expander, stdin, interpreter.paths))
    call = Invocation(arguments, expander.cwd, stdin, expander, run_program)
    printed = run_program(call)
    diverted = any(re.match(r"1?>|&>|2>&1", redirect.source.text) for redirect in simple.redirects)
    return Flow(here, here, ANYTHING if diverted and printed not in (LISTED, EVERYTHING) else printed)


def assign(name: str, value: Argument, expander: Expander) -> None:
    if not _IDENTIFIER.fullmatch(name):
        expander.doubt(_ODD_NAME, evaluates=True)
    elif steers_programs(name, value.text):
        concern = f"{shown(name)} changes what programs run"
        expander.interpreter.note(Part(expander.source, ((f"{name}={value.text}",),), concern))
    elif name in ("RANDOM", "SRANDOM", "OPTIND", "HISTCMD", "SECONDS"):
        expander.calculate(value.text)
    expander.remember(name, value)


def _assignment_in(word: Word) -> re.Match[str] | None:
    first = word[0]
    return _ASSIGNMENT.match(first.text) if isinstance(first, Text) and not first.quoted else None


def _assigned(word: Word, expander: Expander) -> tuple[str, Argument]:
    value = expander.text(word)
    name, _, text = value.text.partition("=")
    if name.endswith("+"):
        name = name[:-1]
        text = expander.lookup(name).text + " " * isinstance(word[-1], Array) + text
    return name, Argument(text, value.glob)


def _expanded(words: list[Word], expander: Expander) -> Arguments:
    first = words[0][0] if words else None
    name = first.text if isinstance(first, Text) else ""
    values: list[Argument] = []
    for word in words:
        if name == "[[" or (name in _DECLARERS and _assignment_in(word)):
            values.append(expander.text(word))
        else:
            values += expander.arguments(word)
    return tuple(values)


class _Call(NamedTuple):
    part: Part
    arguments: Arguments
    expander: Expander
    stdin: str
    paths: Paths

    def done(self, printed: str = "") -> Flow:
        return Flow((self.expander.cwd,), (self.expander.cwd,), printed)


def _change_folder(call: _Call) -> Flow:
    cwd, name = call.expander.cwd, call.arguments[0].text
    operands = [value for value in call.arguments[1:] if not re.fullmatch(r"-[LPe-]", value.text)]
    target = operands[0] if operands else Argument(call.paths.place.home if name == "cd" else "-")
    if re.fullmatch(r"-|[-+]\w+", target.text):
        target = call.expander.lookup("OLDPWD") if name == "cd" else Argument(ANYTHING)
    call.paths.inspect(call.part, [target], cwd, "names")
    call.expander.remember("OLDPWD", Argument(cwd))
    return Flow((absolute(target.text, cwd),), (cwd,), "")


def _declare(call: _Call) -> Flow:
    name = call.arguments[0].text
    options = parse_options(call.arguments[1:], program_named(name))
    if not options.operands or options.has({"-p"}):
        call.part.secret = "the environment"
    elif any(flag not in ("-a", "-r", "-x") for flag, _ in options.flags):
        call.part.concern = f"{name} with these options can make later words run commands"
    for operand in options.operands:
        variable, equals, text = operand.text.partition("=")
        keeps_value = not equals and variable in call.expander.interpreter.assigned
        value = call.expander.lookup(variable) if keeps_value else Argument(text, operand.glob)
        # An exported value outlives this command, and arithmetic in a later one would evaluate it.
        if re.search(rf"[`${ANYTHING}]", value.text) and (name != "local" or options.flags):
            call.part.concern = f"{name} keeps a value that is only known when it runs"
        # `assign` notes a variable that steers programs, as a part of its own.
        unfamiliar = not is_harmless(variable, value.text) and not steers_programs(variable, value.text)
        if unfamiliar and (name == "export" or options.has({"-x"})):
            call.part.concern = call.part.concern or f"{shown(variable)} would carry over to later commands"
        assign(variable, value, call.expander)
    return call.done()


def _unset(call: _Call) -> Flow:
    for operand in parse_options(call.arguments[1:], program_named("unset")).operands:
        assign(operand.text, Argument(""), call.expander)
    return call.done()


def _read(call: _Call) -> Flow:
    options = parse_options(call.arguments[1:], program_named(call.arguments[0].text))
    if options.has({"-C"}):
        call.part.concern = "-C runs a command for each line"
    names = [*options.operands, *options.values({"-a"})] or [Argument("REPLY")]
    for name in names:
        assign(name.text, Argument(call.stdin or ANYTHING), call.expander)
    return call.done()


def _set(call: _Call) -> Flow:
    if len(call.arguments) == 1:
        call.part.secret = "the environment"
    elif not all(_SHELL_OPTION.fullmatch(value.text) for value in call.arguments[1:]):
        call.part.concern = "set changes how the shell reads later commands"
    return call.done(ANYTHING)


def _test(call: _Call) -> Flow:
    texts = [value.text for value in call.arguments]
    for index, (text, following) in enumerate(zip(texts, call.arguments[1:], strict=False)):
        if text in ("-v", "-R") and not _IDENTIFIER.fullmatch(following.text):
            call.part.concern, call.part.evaluates = _ODD_NAME, True
        elif re.fullmatch(r"-(eq|ne|lt|le|gt|ge)", text) and texts[0] == "[[":
            call.expander.calculate(f"{texts[index - 1]} {following.text}")
        elif re.fullmatch(r"-([b-hkprsuwxGLNOS]|nt|ot|ef)", text):
            call.paths.inspect(call.part, [following], call.expander.cwd, "names")
    return call.done()


def _wait(call: _Call) -> Flow:
    if any(re.match(rf"-\w*p|{ANYTHING}", value.text) for value in call.arguments):
        call.part.concern = "wait -p sets a variable"
    return call.done()


def _let(call: _Call) -> Flow:
    for value in call.arguments[1:]:
        call.expander.calculate(value.text.replace(NUMBER, "0"))
    return call.done()


_BUILTINS: dict[str, Callable[[_Call], Flow]] = {
    **dict.fromkeys(("cd", "pushd", "popd"), _change_folder),
    **dict.fromkeys(_DECLARERS, _declare),
    **dict.fromkeys(("read", "mapfile", "readarray"), _read),
    **dict.fromkeys(("test", "[", "[["), _test),
    **dict.fromkeys(("let", "(("), _let),
    **dict.fromkeys((":", "true", "false", "return"), lambda call: call.done()),
    **dict.fromkeys(("break", "continue"), lambda call: call.done()._replace(jumps=True)),
    "exit": lambda call: Flow((), (), ""),
    "set": _set,
    "unset": _unset,
    "wait": _wait,
}
