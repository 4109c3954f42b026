"""Programs that run another command: `env`, `sudo`, `xargs`, shells and their kin."""

import re

from cockpit.policy.invocation import Invocation, check_flags
from cockpit.policy.options import Options, parse_options
from cockpit.policy.programs import Program, flags
from cockpit.policy.values import ANYTHING, EVERYTHING, LISTED, Argument, Arguments, Part, is_known, shown
from cockpit.policy.variables import steers_programs

_NOT_POSIX = re.compile(r"\$'|\[\[|(?<!\$)\(\(|&>|=\(")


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
