"""Programs whose arguments the table cannot describe, or whose output later words depend on."""

import re
from collections.abc import Iterator

from cockpit.config.secrets import is_secret_variable
from cockpit.policy.invocation import Invocation
from cockpit.policy.options import parse_options
from cockpit.policy.programs import Program, flags
from cockpit.policy.values import ANYTHING, EVERYTHING, Argument, Arguments, Part, is_known, shown

_FIND_VALUED = re.compile(
    r"-(i?(name|path|regex|wholename|lname)|x?type|size|perm|user|group|m..depth|[acm](time|min)|printf)"
)
_FIND_NARROWS = re.compile(
    r"-(i?(name|path|regex|wholename|lname)|size|perm|(no)?(user|group)|[acm](time|min)|empty|[ac]?newer\w*"
    r"|inum|samefile|xtype|type l)"
)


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
                part.denial = f"find would wreck {shown(' '.join(root.text for root in roots))}"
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
