"""Programs that the table cannot describe: later words depend on their output, or they run a command."""

import re
from collections.abc import Iterator

from cockpit.config.secrets import is_secret_variable
from cockpit.policy.invocation import Invocation, check_flags
from cockpit.policy.programs import Options, Program, flags, parse_options
from cockpit.policy.values import ANYTHING, EVERYTHING, LISTED, Argument, Arguments, Part, is_known, shown
from cockpit.policy.variables import steers_programs

_FIND_VALUED = re.compile(
    r"-(i?(name|path|regex|wholename|lname)|x?type|size|perm|user|group|m..depth|[acm](time|min)|printf)"
)
_FIND_NARROWS = re.compile(
    r"-(i?(name|path|regex|wholename|lname)|size|perm|(no)?(user|group)|[acm](time|min)|empty|[ac]?newer\w*"
    r"|inum|samefile|xtype|type l)"
)
_NOT_POSIX = re.compile(r"\$'|\[\[|(?<!\$)\(\(|&>|=\(")


def find(call: Invocation, part: Part, name: str, program: Program) -> str:
    arguments = tuple(value for value in call.arguments[1:] if value.text not in ("-H", "-L", "-P"))
    count = next((i for i, value in enumerate(arguments) if value.text[:1] in "-(!"), len(arguments))
    roots = arguments[:count] or (Argument("."),)
    call.inspect(part, roots, "names")
    found, vital = call.listing(part, roots), call.is_vital(roots)
    sweeps, previous, rest = vital, "", iter(arguments)
    for text, _ in rest:
        wanted = next(rest, Argument("")).text if _FIND_VALUED.fullmatch(text) else ""
        if text == "-printf" or (wanted and call.selects_a_secret(wanted.lower())):
            found = ANYTHING
        if _FIND_NARROWS.match(f"{text} {wanted}"):
            sweeps &= wanted == "*" or previous in ("!", "-not")
        elif text in ("-o", "-or"):
            sweeps = vital
        elif text in ("-exec", "-execdir", "-ok", "-okdir"):
            inner = _command_in(rest, EVERYTHING if sweeps else found)
            found = found if call.run(inner, len(call.arguments) - len(inner) - 1) == found else ANYTHING
        elif text in flags(program.unsafe) or text.startswith(ANYTHING):
            part.concern, part.turned_by = f"find {shown(text)} can delete or write files", text
            if text == "-delete" and sweeps:
                part.denial = f"find would destroy {shown(' '.join(root.text for root in roots))}"
        previous = text
    return EVERYTHING if sweeps else found


def _command_in(rest: Iterator[Argument], found: str) -> Arguments:
    words: list[Argument] = []
    for word in rest:
        if word.text == ";" or (word.text == "+" and words and words[-1].text == "{}"):
            break
        words.append(word)
    return tuple(Argument(word.text.replace("{}", found), word.glob) for word in words)


def echo(call: Invocation, part: Part, name: str, program: Program) -> str:
    words = [value.text for value in call.arguments[1:]]
    if name == "printf" and words and re.match(rf"-v|{ANYTHING}", words[0]):
        part.concern = "printf -v sets a variable"
    elif name == "printf" and any(
        re.search(r"%[-+ #.\dhlL]*n", word.replace("%%", "")) for word in words[:2]
    ):
        part.concern = "printf %n sets a variable"
    if globs := [value for value in call.arguments if value.glob]:
        call.inspect(part, globs, "names")
        return EVERYTHING if call.is_vital(tuple(globs)) else ANYTHING
    if name == "printf" and words[:1] == ["%s\\n"]:
        text = "\n".join(words[1:])
    elif name == "printf":
        text = words[0].replace("\\n", "\n") if len(words) == 1 else ANYTHING
    else:
        text = " ".join(words[1:] if words[:1] in (["-e"], ["-n"]) else words)
    return ANYTHING if text.startswith("-") or re.search(r"[\\%]", text) else text


def printenv(call: Invocation, part: Part, name: str, program: Program) -> str:
    names = [value.text for value in parse_options(call.arguments[1:], program).operands]
    secrets = [f"${each}" for each in names if is_secret_variable(each) or not is_known(each)]
    part.secret = next(iter(secrets), "") if names else "the environment"
    return ANYTHING


def which(call: Invocation, part: Part, name: str, program: Program) -> str:
    """Where exactly a program lives does not matter, only that it is the one on the PATH."""
    wanted = " ".join(value.text for value in call.arguments[1:])
    return f"/usr/bin/{wanted}" if re.fullmatch(r"\w[\w.+-]*", wanted) else ANYTHING


def ps(call: Invocation, part: Part, name: str, program: Program) -> str:
    options = parse_options(call.arguments[1:], program)
    bsd_flags = [value.text for value in options.operands[:1] if value.text.isalpha()]
    named = any("environ" in value.text for value in call.arguments)
    if named or options.has({"-E"}) or any("e" in letters for letters in bsd_flags):
        part.secret = "the environment"
    return ANYTHING


def wrapper(call: Invocation, part: Part, name: str, program: Program) -> str:
    options = parse_options(call.arguments[1:], program, stop_at_operand=True)
    if name == "command" and options.has({"-v", "-V"}):
        return ANYTHING
    check_flags(call, part, name, program, options)
    inner = options.operands[program.wraps :]
    inner = _past_assignments(call, part, inner) if name in ("env", "sudo") else inner
    own_words = len(call.arguments) - len(inner)
    if program.does:
        part.concern = f"{name} {program.does}"
    elif any(value.glob or value.text in (ANYTHING, LISTED) for value in call.arguments[:own_words]):
        part.concern = f"{name} gets an argument that is only known when it runs"
    part.plumbing = bool(inner)
    anywhere = options if program.flags_first else parse_options(call.arguments[1:], program)
    if scripts := anywhere.values(flags(program.script_flags)):
        return call.run_text(scripts[0].text)
    if program.runs == "input" and is_known(call.stdin) and call.stdin:
        call.run_text(call.stdin)
    if program.runs == "text":
        return call.run_text(" ".join(value.text for value in inner))
    if name == "env" and not inner:
        part.secret = "the environment"
    if name == "xargs":
        inner = _with_input(inner or (Argument("echo"),), options, call.stdin)
        call.stdin = ""
    if name == "sudo" and not inner and options.has({"-s", "-i"}):
        inner = (Argument("sh"),)
    return call.run(inner, own_words)


def _past_assignments(call: Invocation, part: Part, words: Arguments) -> Arguments:
    for index, word in enumerate(words):
        if "=" not in word.text and word.text != "-":
            return words[index:]
        variable, _, value = word.text.partition("=")
        call.environment |= {(variable, Argument(value, word.glob))}
        if steers_programs(variable, value) or not is_known(variable):
            part.concern = f"{shown(variable)} changes what programs run"
    return ()


def _with_input(command: Arguments, options: Options, stdin: str) -> Arguments:
    plain = is_known(stdin) and len(stdin) < 4096 and not re.search(r"['\"\\]", stdin)
    followed = (plain and not options.has({"-d"})) or stdin in (LISTED, EVERYTHING)
    items = stdin.split() if followed and not options.has({"-a", "--arg-file"}) else [ANYTHING]
    marks = [mark.text for mark in options.values({"-I", "-i"})] or ["{}"] * options.has({"-i", "--replace"})
    if not marks:
        return (*command, *map(Argument, items))
    item = items[0] if len(items) == 1 else ANYTHING
    return tuple(value._replace(text=value.text.replace(marks[-1], item)) for value in command)


def shell(call: Invocation, part: Part, name: str, program: Program) -> str:
    # `+x` undoes `-x`, so it must be read as a flag, and as one that is not known.
    arguments = tuple(
        Argument(re.sub(r"^\+(?=[a-zA-Z]+$)", "-+", v.text), v.glob) for v in call.arguments[1:]
    )
    options = parse_options(arguments, program, stop_at_operand=True)
    check_flags(call, part, name, program, options)
    operands = options.operands
    if options.has({"-c"}) and operands:
        script = operands[0].text
        if not is_known(script) or operands[0].glob:
            part.concern = f"{name} runs a script that is only known when it runs"
        elif program.does or (name != "bash" and _NOT_POSIX.search(script)):
            part.concern = f"{name} may read this script otherwise than bash"
        part.plumbing = True
        return call.run_text(script, operands[1:])
    call.inspect(part, operands, "contents")
    if options.has(flags(program.unless)):
        return ANYTHING
    part.concern = f"{name} {program.does or 'runs a script'}"
    from_input = not operands or options.has({"-s"}) or operands[0].text in ("-", "/dev/stdin")
    return call.run_text(call.stdin) if from_input and is_known(call.stdin) else ANYTHING
