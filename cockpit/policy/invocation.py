"""One run of a program, judged by the table, and the commands that it would run in turn."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from cockpit.policy.expansion import Interpreter, steers_programs
from cockpit.policy.options import Options, parse_options
from cockpit.policy.paths import Depth, Paths
from cockpit.policy.programs import UNKNOWN, Program, flags, has_subcommands, program_named
from cockpit.policy.scripts import script_concern
from cockpit.policy.secrets import is_secret_variable
from cockpit.policy.syntax import Source, check_nesting
from cockpit.policy.values import (
    ANYTHING,
    LISTED,
    NUMBER,
    Arguments,
    Part,
    Shell,
    Value,
    absolute,
    is_known,
    shown,
)
from cockpit.policy.wrecks import aimed_wreck, removing

_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"}
_HARMLESS_GIT_SETTING = re.compile(r"color\.[\w.]+=.*|core\.(pager=(cat)?|quotepath=.*)", re.IGNORECASE)
_FIND_VALUED = re.compile(
    r"-(i?(name|path|regex|wholename|lname)|x?type|size|perm|user|group|m..depth|[acm](time|min)|printf)"
)


@dataclass(slots=True)
class Invocation:
    arguments: Arguments
    shell: Shell
    stdin: str
    source: Source
    interpreter: Interpreter
    paths: Paths
    environment: frozenset[tuple[str, Value]] = frozenset()
    wrappers: tuple[tuple[tuple[str, ...], int], ...] = ()

    def run(self, arguments: Arguments, own_words: int) -> str:
        """Follows a wrapper to its command."""
        wrapper = (tuple(value.text for value in self.arguments), own_words)
        check_nesting(len(self.wrappers) + 1)
        inner = replace(self, arguments=arguments, wrappers=(*self.wrappers, wrapper))
        return run_program(inner) if arguments else ""

    def run_text(self, script: str, parameters: Arguments = ()) -> str:
        """Follows a script into another shell, which may or may not inherit the variables."""
        variables = {name: Value(ANYTHING) for name, _ in self.shell.variables} | dict(self.environment)
        variables |= {str(number): value for number, value in enumerate(parameters[:10])}
        return self.interpreter.run_text(
            script, Shell(self.shell.cwd, frozenset(variables.items())), self.source
        )


def run_program(call: Invocation) -> str:
    """Notes the parts of a run, and gives what it prints."""
    folder, name = posixpath.split(call.arguments[0].text)
    if folder and posixpath.normpath(folder) not in _SYSTEM_FOLDERS:
        name = call.arguments[0].text
    arguments = call.arguments[1:]
    texts = tuple(value.text for value in arguments)
    part = Part(call.source, ((name, *texts),), wrappers=call.wrappers)
    call.interpreter.note(part)
    program = program_named("mkfs" if name.startswith("mkfs.") else name if " " not in name else "")
    if len(texts) == 1 and texts[0] in flags(program.about):
        return ANYTHING
    if special := _SPECIAL.get(name):
        return special(call, part, name, program)
    if program.wraps is not None:
        return _wrapper(call, part, name, program)
    while has_subcommands(name):
        options = parse_options(arguments, program, stop_at_operand=True)
        if not options.operands:
            break
        subcommand = f"{name} {options.operands[0].text}"
        found = program_named(subcommand)
        if found is UNKNOWN and (program.bare or program.unless):
            break
        _check_flags(call, part, name, program, options)
        name, arguments = subcommand, options.operands[1:]
        program = Program(does=program.does or UNKNOWN.does) if found is UNKNOWN else found
        part.spellings += ((*name.split(" "), *(value.text for value in arguments)),)
        part.has_subcommand = True
        if program.wraps is not None:
            part.concern = f"{name} {program.does}"
            inner = parse_options(arguments, program, stop_at_operand=True).operands
            return call.run(inner, len(call.arguments) - len(inner))
    return _by_table(call, part, name, program, arguments)


def _check_flags(call: Invocation, part: Part, name: str, program: Program, options: Options) -> None:
    known = flags(f"{program.only} {program.valued} {program.files} {program.script_flags} {program.chdir}")
    if name == "git" and all(_HARMLESS_GIT_SETTING.fullmatch(v.text) for v in options.values({"-c"})):
        options = options._replace(flags=[flag for flag in options.flags if flag[0] != "-c"])
    if flag := options.resembling(flags(program.unsafe)):
        part.concern = f"{shown(name)} {shown(flag)} can change files or run programs"
    elif program.only is not None and (flag := next((f for f, _ in options.flags if f not in known), "")):
        part.concern = f"{shown(name)} {shown(flag)} is not known to only read"
    call.paths.inspect(part, options.values(flags(program.files)), call.shell.cwd, "contents")
    for folder in options.values(flags(program.chdir)):
        call.paths.inspect(part, [folder], call.shell.cwd, "names")
        call.shell = call.shell._replace(cwd=absolute(folder.text, call.shell.cwd))


def _by_table(call: Invocation, part: Part, name: str, program: Program, arguments: Arguments) -> str:
    options = parse_options(arguments, program)
    _check_flags(call, part, name, program, options)
    operands, cwd = options.operands, call.shell.cwd
    count = sum(2 if value.glob or not is_known(value.text) else 1 for value in operands)
    lifted = options.has(flags(program.unless)) or (program.bare is not None and count <= program.bare)
    if (program.does or program.wrecks) and not lifted:
        part.concern = f"{shown(name)} {program.does or program.wrecks}"
        aimed = aimed_wreck(name, arguments, options, cwd, call.paths.place)
        on_images = bool(operands) and all(value.text.endswith(".img") for value in operands)
        part.wreck = part.concern if program.wrecks and not on_images else aimed
        named = [Value(re.sub(r"^[-\w]*=@?|^@", "", value.text), value.glob) for value in arguments]
        call.paths.inspect(part, [v for v in named if not re.search(r"[\s(]", v.text)], cwd, "contents")
        return ANYTHING
    if program.script:
        scripts = options.values(flags(program.script_flags))
        if not scripts and not options.has({"-f", "--file", "--files"}):
            scripts, operands = list(operands[:1]), operands[1:]
        script = "\n".join(value.text for value in scripts)
        part.concern = part.concern or script_concern(program.script, script)
    unseen = any(v.text.startswith(ANYTHING) or (v.glob and v.text[0] == "-") for v in arguments)
    if unseen and (program.unsafe or program.only is not None):
        part.concern = part.concern or f"{name} gets an argument that is only known when it runs"
    return _check_operands(call, part, name, program, options._replace(operands=operands))


def _check_operands(call: Invocation, part: Part, name: str, program: Program, options: Options) -> str:
    operands, cwd, paths = list(options.operands), call.shell.cwd, call.paths
    recursive = program.recursive == "always" or bool(options.resembling(flags(program.recursive)))
    if name.startswith("tar") and any(":" in value.text for value in call.arguments):
        part.concern = "tar takes a name with a colon for another machine"
    if program.touches:
        paths.inspect(part, [Value(program.touches)], cwd, "contents")
    if program.operands != "text":
        if name.startswith("git "):
            operands += [v._replace(text=v.text.partition(":")[2]) for v in operands if ":" in v.text]
            paths.inspect(part, [Value(".")], cwd, "names")
        depth: Depth = "names" if program.operands == "names" else "tree" if recursive else "contents"
        paths.inspect(part, operands or ([] if depth == "contents" else [Value(".")]), cwd, depth)
    for wanted in options.values({"--include", "--glob", "--iglob", "-g"} if recursive else set()):
        if not wanted.text.startswith("!") and paths.is_secret(Value(wanted.text, True), "/-", "contents"):
            part.secret = wanted.text
    lists = options.has({"-l", "-L", "--files"} if program.script == "pattern" else {"--name-only"})
    if name in ("ls", "dir") and options.has({"-a", "-A", "--all", "--almost-all"}):
        return ANYTHING
    if program.prints == "names" or lists:
        return _listing(call, part, operands)
    if program.prints == "lines" and not operands and not recursive and not options.has({"-o", "-c"}):
        verbatim = name == "cat" and not options.flags
        return call.stdin if verbatim or call.stdin == LISTED else ANYTHING
    counts = program.prints == "number" and not operands and len(options.flags) == 1
    return NUMBER if counts else ANYTHING


def _listing(call: Invocation, part: Part, roots: list[Value]) -> str:
    risky = any(call.paths.is_secret(root, call.shell.cwd, "tree") for root in roots or [Value(".")])
    return ANYTHING if risky or (part.outside and not call.paths.place.confined) else LISTED


def _wrapper(call: Invocation, part: Part, name: str, program: Program) -> str:
    options = parse_options(call.arguments[1:], program, stop_at_operand=True)
    if name == "command" and options.has({"-v", "-V"}):
        return ANYTHING
    if name in ("su", "runuser", "script", "flock"):
        scripts = parse_options(call.arguments[1:], Program(valued="-c --command")).values(
            {"-c", "--command"}
        )
    else:
        scripts = options.values({"-S", "--split-string"}) if name == "env" else []
    _check_flags(call, part, name, program, options)
    part.concern = f"{name} {program.does}" if program.does else part.concern
    inner = options.operands[program.wraps :]
    while name in ("env", "sudo") and inner and ("=" in inner[0].text or inner[0].text == "-"):
        (variable, _, value), inner = inner[0].text.partition("="), inner[1:]
        call.environment |= {(variable, Value(value))}
        if steers_programs(variable, value) or not is_known(variable):
            part.concern = f"{shown(variable)} changes what programs run"
    own_words = len(call.arguments) - len(inner)
    part.plumbing = bool(inner)
    if scripts:
        return call.run_text(scripts[0].text)
    if name in ("eval", "ssh", "watch", "trap"):
        return call.run_text(" ".join(value.text for value in inner))
    if name == "env" and not inner:
        part.secret = "the environment"
    if name == "xargs":
        inner = _with_input(inner or (Value("echo"),), options, call.stdin)
        call.stdin = ""
    return call.run(inner, own_words)


def _with_input(command: Arguments, options: Options, stdin: str) -> Arguments:
    plain = stdin == LISTED or (is_known(stdin) and len(stdin) < 4096 and not re.search(r"['\"\\]", stdin))
    items = stdin.split() if plain and not options.has({"-a", "--arg-file", "-d"}) else [ANYTHING]
    marks = [mark.text for mark in options.values({"-I"})] + ["{}"] * options.has({"-i", "--replace"})
    if not marks:
        return (*command, *map(Value, items))
    item = items[0] if len(items) == 1 else ANYTHING
    return tuple(value._replace(text=value.text.replace(marks[-1], item)) for value in command)


def _shell(call: Invocation, part: Part, name: str, program: Program) -> str:
    options = parse_options(call.arguments[1:], program, stop_at_operand=True)
    _check_flags(call, part, name, program, options)
    if not options.has({"-c"}) or not options.operands:
        part.concern = f"{name} runs a script"
        call.paths.inspect(part, options.operands, call.shell.cwd, "contents")
        return ANYTHING if options.operands or not is_known(call.stdin) else call.run_text(call.stdin)
    script = options.operands[0].text
    if not is_known(script):
        part.concern = f"{name} runs a script that is only known when it runs"
    elif program.does or (name != "bash" and re.search(r"\$'|\[\[|(?<!\$)\(\(|&>", script)):
        part.concern = f"{name} may read this script otherwise than bash"
    part.plumbing = True
    return call.run_text(script, options.operands[1:])


def _find(call: Invocation, part: Part, name: str, program: Program) -> str:
    arguments = [value for value in call.arguments[1:] if value.text not in ("-H", "-L", "-P")]
    count = next((i for i, value in enumerate(arguments) if value.text[:1] in "-(!"), len(arguments))
    roots, cwd = arguments[:count] or [Value(".")], call.shell.cwd
    call.paths.inspect(part, roots, cwd, "names")
    found, narrowed = _listing(call, part, roots), False
    rest = iter(arguments)
    for argument in rest:
        text = argument.text
        if _FIND_VALUED.fullmatch(text):
            wanted = Value(next(rest, Value("")).text, True)
            narrowed |= bool(re.search(r"name|path|regex|time|min$|size", text)) and wanted.text != "*"
            found = ANYTHING if text == "-printf" or call.paths.is_secret(wanted, "/-", "contents") else found
        elif text in ("-exec", "-execdir", "-ok", "-okdir"):
            inner: list[Value] = []
            for value in rest:
                if value.text == ";" or (value.text == "+" and inner and inner[-1].text == found):
                    break
                inner.append(Value(value.text.replace("{}", found), value.glob))
            if inner and posixpath.basename(inner[0].text) == "rm" and not narrowed:
                part.wreck = removing(name, tuple(roots), cwd, call.paths.place)
            found = (
                found if call.run(tuple(inner), len(call.arguments) - len(inner) - 1) == found else ANYTHING
            )
        elif text in flags(program.unsafe) or text.startswith(ANYTHING):
            part.concern = f"find {shown(text)} can delete or write files"
            if text == "-delete" and not narrowed:
                part.wreck = removing(name, tuple(roots), cwd, call.paths.place)
    return found


def _echo(call: Invocation, part: Part, name: str, program: Program) -> str:
    text = " ".join(value.text for value in call.arguments[1:])
    if name == "printf" and text.startswith(("-v", ANYTHING)):
        part.concern = "printf -v sets a variable"
    if any(value.glob for value in call.arguments):
        call.paths.inspect(part, [value for value in call.arguments if value.glob], call.shell.cwd, "names")
        return ANYTHING
    if name == "printf" and len(call.arguments) == 2:
        text = text.replace("\\n", "\n")
    return ANYTHING if text.startswith("-") or re.search(r"[\\%]", text) else text


def _printenv(call: Invocation, part: Part, name: str, program: Program) -> str:
    names = [value.text for value in parse_options(call.arguments[1:], program).operands]
    secrets = [f"${each}" for each in names if is_secret_variable(each) or not is_known(each)]
    part.secret = next(iter(secrets), "") if names else "the environment"
    return ANYTHING


def _which(call: Invocation, part: Part, name: str, program: Program) -> str:
    """Where exactly a program lives does not matter, only that it is the one on the PATH."""
    wanted = " ".join(value.text for value in call.arguments[1:])
    return f"/usr/bin/{wanted}" if re.fullmatch(r"\w[\w.+-]*", wanted) else ANYTHING


def _ps(call: Invocation, part: Part, name: str, program: Program) -> str:
    operands = parse_options(call.arguments[1:], program).operands
    if operands and re.fullmatch(r"[a-zA-Z]*e[a-zA-Z]*", operands[0].text):
        part.secret = "the environment"
    return ANYTHING


def _date(call: Invocation, part: Part, name: str, program: Program) -> str:
    options = parse_options(call.arguments[1:], program)
    _check_flags(call, part, name, program, options)
    if any(not value.text.startswith("+") for value in options.operands):
        part.concern = "date sets the clock"
    return NUMBER if options.operands == (Value("+%s"),) else ANYTHING


_SPECIAL: dict[str, Callable[[Invocation, Part, str, Program], str]] = {
    **dict.fromkeys(("sh", "bash", "dash", "ash", "zsh", "ksh"), _shell),
    **dict.fromkeys(("echo", "printf"), _echo),
    "find": _find,
    "printenv": _printenv,
    "which": _which,
    "ps": _ps,
    "date": _date,
    "pwd": lambda call, *_: call.shell.cwd,
}
