"""One simple command: its assignments, its redirects, and the builtins that change the shell itself."""

import re
from collections.abc import Callable
from typing import NamedTuple

from cockpit.policy.denials import overwriting
from cockpit.policy.dispatch import run_program
from cockpit.policy.expansion import Expander, Interpreter, array_of
from cockpit.policy.invocation import Invocation
from cockpit.policy.paths import Paths, is_harmless_device
from cockpit.policy.programs import parse_options, program_named
from cockpit.policy.syntax import Simple, Text, Word
from cockpit.policy.values import (
    ANYTHING,
    EVERYTHING,
    ITEM,
    LISTED,
    NUMBER,
    Argument,
    Arguments,
    Flow,
    Part,
    ShellState,
    absolute,
    shown,
)
from cockpit.policy.variables import is_harmless, steers_programs

_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\+?)=")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SHELL_OPTION = re.compile(r"[-+][euxvEo]+|pipefail|errexit|nounset|xtrace|errtrace")
_DECLARERS = ("export", "declare", "typeset", "local", "readonly")
_DESCRIPTOR = re.compile(r"[0-9]+-?|-")


def run_simple(simple: Simple, shell: ShellState, stdin: str, interpreter: Interpreter) -> Flow:
    expander = Expander(interpreter, shell, simple.source)
    count = next((i for i, word in enumerate(simple.words) if not _assignment_in(word)), len(simple.words))
    arguments = _expanded(simple.words[count:], expander)
    while (
        len(arguments) > 1 and arguments[0].text in ("builtin", "command") and arguments[1].text in _BUILTINS
    ):
        arguments = arguments[1:]
    stdin = open_redirects(simple, expander, stdin)
    shell = expander.shell
    name = arguments[0].text if arguments else ""
    for word in simple.words[:count]:
        variable, value = _assigned(word, expander)
        if (variable, name) != ("IFS", "read"):
            expander.shell = assign(variable, value, expander)
    if not arguments:
        return Flow((expander.shell,), (expander.shell,), ANYTHING if simple.redirects else "")
    environment, expander.shell = expander.shell.variables - shell.variables, shell
    if builtin := _BUILTINS.get(name):
        part = Part(simple.source, (tuple(value.text for value in arguments),), plumbing=True)
        interpreter.note(part)
        return builtin(_Call(part, arguments, expander, stdin, interpreter.paths))
    call = Invocation(arguments, shell, stdin, simple.source, interpreter, run_program, environment)
    printed = run_program(call)
    diverted = any(re.match(r"1?>|&>|2>&1", redirect.source.text) for redirect in simple.redirects)
    return Flow((shell,), (shell,), ANYTHING if diverted and printed not in (LISTED, EVERYTHING) else printed)


def assign(name: str, value: Argument, expander: Expander) -> ShellState:
    if not _IDENTIFIER.fullmatch(name):
        expander.doubt("a variable's name that is not plain can run commands", evaluates=True)
    elif steers_programs(name, value.text):
        concern = f"{shown(name)} changes what programs run"
        expander.interpreter.note(Part(expander.source, ((f"{name}={value.text}",),), concern))
    elif name in ("RANDOM", "SRANDOM", "OPTIND", "HISTCMD", "SECONDS"):
        expander.calculate(value.text)
    return expander.shell.set(name, value)


def _assignment_in(word: Word) -> re.Match[str] | None:
    first = word[0]
    return _ASSIGNMENT.match(first.text) if isinstance(first, Text) and not first.quoted else None


def _assigned(word: Word, expander: Expander) -> tuple[str, Argument]:
    value = expander.text(word)
    name, _, text = value.text.partition("=")
    if name.endswith("+"):
        name = name[:-1]
        old = expander.shell.get(name) or Argument(ANYTHING)
        alike = old.text.startswith(ITEM) == text.startswith(ITEM)
        return name, Argument(
            old.text + text.removeprefix(ITEM) if alike else ANYTHING, old.glob or value.glob
        )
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
        return Flow((self.expander.shell,), (self.expander.shell,), printed)


def _change_folder(call: _Call) -> Flow:
    shell, name = call.expander.shell, call.arguments[0].text
    operands = [value for value in call.arguments[1:] if not re.fullmatch(r"-[LPe-]", value.text)]
    target = operands[0] if operands else Argument(call.paths.place.home if name == "cd" else "-")
    if re.fullmatch(r"-|[-+]\w+", target.text):
        target = shell.get("OLDPWD") or Argument(ANYTHING) if name == "cd" else Argument(ANYTHING)
    call.paths.inspect(call.part, [target], shell.cwd, "names")
    moved = shell.set("OLDPWD", Argument(shell.cwd))._replace(cwd=absolute(target.text, shell.cwd))
    return Flow((moved,), (shell,), "")


def _declare(call: _Call) -> Flow:
    name = call.arguments[0].text
    options = parse_options(call.arguments[1:], program_named(name))
    if not options.operands or options.has({"-p"}):
        call.part.secret = "the environment"
    elif any(flag not in ("-a", "-r", "-x") for flag, _ in options.flags):
        call.part.concern = f"{name} with these options can make later words run commands"
    for operand in options.operands:
        variable, equals, text = operand.text.partition("=")
        value = Argument(text, operand.glob) if equals else call.expander.shell.get(variable) or Argument("")
        # An exported value outlives this command, and arithmetic in a later one would evaluate it.
        if re.search(rf"[`${ANYTHING}]", value.text) and (name != "local" or options.flags):
            call.part.concern = f"{name} keeps a value that is only known when it runs"
        # `assign` notes a variable that steers programs, as a part of its own.
        unfamiliar = not is_harmless(variable, value.text) and not steers_programs(variable, value.text)
        if unfamiliar and (name == "export" or options.has({"-x"})):
            call.part.concern = call.part.concern or f"{shown(variable)} would carry over to later commands"
        call.expander.shell = assign(variable, value, call.expander)
    return call.done()


def _unset(call: _Call) -> Flow:
    for operand in parse_options(call.arguments[1:], program_named("unset")).operands:
        call.expander.shell = assign(operand.text, Argument(""), call.expander)
    return call.done()


def _read(call: _Call) -> Flow:
    options = parse_options(call.arguments[1:], program_named(call.arguments[0].text))
    if options.has({"-C"}):
        call.part.concern = "-C runs a command for each line"
    names = [*options.operands, *options.values({"-a"})] or [Argument("REPLY")]
    listed = len(names) == 1 and call.stdin in (LISTED, EVERYTHING)
    value = Argument(call.stdin if listed else ANYTHING)
    value = array_of([value]) if call.arguments[0].text != "read" or options.has({"-a"}) else value
    for name in names:
        call.expander.shell = assign(name.text, value, call.expander)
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
            call.part.concern = "a variable's name that is not plain can run commands"
            call.part.evaluates = True
        elif re.fullmatch(r"-(eq|ne|lt|le|gt|ge)", text) and texts[0] == "[[":
            call.expander.calculate(f"{texts[index - 1]} {following.text}")
        elif re.fullmatch(r"-([b-hkprsuwxGLNOS]|nt|ot|ef)", text):
            call.paths.inspect(call.part, [following], call.expander.shell.cwd, "names")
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


def open_redirects(simple: Simple, expander: Expander, stdin: str) -> str:
    """Notes a part for each file that is opened, and gives what the command's input will hold."""
    for redirect in simple.redirects:
        operator = redirect.operator
        expander.interpreter.budget.spend(20)
        if operator.startswith("<<"):
            stdin = expander.text(redirect.target).text
            continue
        if operator.startswith("<"):
            stdin = ANYTHING
        for target in expander.arguments(redirect.target):
            if not (operator.endswith("&") and _DESCRIPTOR.fullmatch(target.text)):
                part = Part(redirect.source, plumbing=True)
                _open(
                    part, target, operator not in ("<", "<&"), expander.shell.cwd, expander.interpreter.paths
                )
                expander.interpreter.note(part)
    return stdin


def _open(part: Part, target: Argument, writes: bool, cwd: str, paths: Paths) -> None:
    path = absolute(target.text, cwd)
    if is_harmless_device(path):
        return
    part.spellings = ((">" if writes else "<", paths.relative(path)),)
    paths.inspect(part, [target], cwd, "contents")
    if path.startswith(("/dev/tcp/", "/dev/udp/")):
        part.concern = "a redirect opens a network connection"
    elif writes:
        part.concern = f"a redirect writes to {shown(target.text)}"
        part.denial = overwriting(path)
        paths.note_writes(part, [target], cwd)
