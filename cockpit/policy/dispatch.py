"""Works out which program and subcommand a command runs, and hands it to what knows about it."""

import posixpath
import re
from collections.abc import Callable

from cockpit.policy import special
from cockpit.policy.denials import denial_for
from cockpit.policy.invocation import Invocation, by_table, check_flags
from cockpit.policy.programs import UNKNOWN, Program, flags, has_subcommands, parse_options, program_named
from cockpit.policy.values import ANYTHING, Arguments, Part, absolute

_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"}
_VARIANT = re.compile(r"(python|pip)[\d.]+|(mkfs)\.\w+")
_MODULES = ("pip", "json.tool")
_SPECIAL: dict[str, Callable[[Invocation, Part, str, Program], str]] = {
    **dict.fromkeys(("sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "source", "."), special.shell),
    **dict.fromkeys(("echo", "printf"), special.echo),
    "find": special.find,
    "printenv": special.printenv,
    "which": special.which,
    "ps": special.ps,
    "pwd": lambda call, *_: call.shell.cwd,
}


def run_program(call: Invocation) -> str:
    """Notes the parts of a run, and gives what it prints."""
    written, arguments = call.arguments[0].text, call.arguments[1:]
    call.interpreter.budget.spend(10 * len(call.arguments))
    folder, name = posixpath.split(written)
    installed = not folder or posixpath.normpath(folder) in _SYSTEM_FOLDERS
    name = name if installed else written
    part = Part(call.source, (_spelling([name], arguments),), wrappers=call.wrappers, fed=bool(call.stdin))
    call.interpreter.note(part)
    if not installed or " " in name or ANYTHING in name:
        return _stranger(call, part)
    name, arguments = _plainly(call, part, name, arguments)
    program = program_named(name)
    if len(arguments) == 1 and arguments[0].text in flags(program.about):
        return ANYTHING
    if handler := _SPECIAL.get(name):
        return handler(call, part, name, program)
    if program.wraps is not None:
        return special.wrapper(call, part, name, program)
    return _by_subcommand(call, part, name, program, arguments)


def _spelling(names: list[str], arguments: Arguments) -> tuple[str, ...]:
    return (*names, *(value.text for value in arguments))


def _stranger(call: Invocation, part: Part) -> str:
    """A program given by its path or by a variable. It asks, but what it most likely is may be denied."""
    written, arguments, cwd = call.arguments[0].text, call.arguments[1:], call.shell.cwd
    by_table(call, part, written, UNKNOWN, arguments)
    folder, name = posixpath.split(absolute(written, cwd))
    paths, program = call.interpreter.paths, program_named(name)
    if written == ANYTHING:  # As in `$SUDO reboot`.
        call.run(arguments, 1)
    elif folder.endswith("bin") and not paths.in_workspace(folder):
        part.denial = denial_for(name, program, parse_options(arguments, program), cwd, paths.place)
    return ANYTHING


def _plainly(call: Invocation, part: Part, name: str, arguments: Arguments) -> tuple[str, Arguments]:
    """`pip3` and `python3.12 -m pip` are `pip`, to the table and to rules."""
    if variant := _VARIANT.fullmatch(name):
        name = variant[1] or variant[2]
        part.spellings += (_spelling([name], arguments),)
    if (
        name == "python"
        and len(arguments) > 1
        and arguments[0].text == "-m"
        and arguments[1].text in _MODULES
    ):
        name, arguments = arguments[1].text, arguments[2:]
        part.spellings += (_spelling([name], arguments),)
        if not call.interpreter.paths.place.confined:
            part.concern = "python -m prefers a module in the working folder"
    return name, arguments


def _by_subcommand(call: Invocation, part: Part, name: str, program: Program, arguments: Arguments) -> str:
    while has_subcommands(name):
        options = parse_options(arguments, program, stop_at_operand=True)
        if not options.operands:
            break
        subcommand = f"{name} {options.operands[0].text}"
        found = program_named(subcommand)
        if found is UNKNOWN and (program.bare or program.unless or not program.does):
            break
        doubtful = check_flags(call, part, name, program, options)
        name, arguments = subcommand, options.operands[1:]
        program = Program(does=program.does or UNKNOWN.does) if found is UNKNOWN else found
        # A doubtful flag may run a program of its own, or take the next word, so no rule may skip it.
        if not doubtful:
            part.spellings += (_spelling(name.split(" "), arguments),)
            part.subcommand = part.subcommand or name.split(" ")[1]
        if program.wraps is not None:
            part.concern = f"{name} {program.does}"
            inner = parse_options(arguments, program, stop_at_operand=True).operands
            return call.run(inner, len(call.arguments) - len(inner))
    return by_table(call, part, name, program, arguments)
