"""One run of a program, and what the table says of it."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from cockpit.policy.denials import denial_for, vital_folder
from cockpit.policy.expansion import Interpreter
from cockpit.policy.paths import Depth
from cockpit.policy.programs import Options, Program, flags, parse_options
from cockpit.policy.scripts import script_concern
from cockpit.policy.syntax import Snippet, check_nesting
from cockpit.policy.values import (
    ANYTHING,
    EVERYTHING,
    LISTED,
    NUMBER,
    Argument,
    Arguments,
    Part,
    ShellState,
    absolute,
    is_known,
    shown,
)

_HARMLESS_GIT_SETTING = re.compile(
    r"color\.[\w.]+=.*|core\.(pager=(cat)?|quotepath=.*)|diff\.(renames|algorithm)=\w+", re.IGNORECASE
)


@dataclass(slots=True)
class Invocation:
    arguments: Arguments
    shell: ShellState
    stdin: str
    source: Snippet
    interpreter: Interpreter
    dispatch: Callable[["Invocation"], str]
    environment: frozenset[tuple[str, Argument]] = frozenset()
    wrappers: tuple[tuple[tuple[str, ...], int], ...] = ()

    def run(self, arguments: Arguments, own_words: int) -> str:
        """Follows a wrapper to its command."""
        wrapper = (tuple(value.text for value in self.arguments), own_words)
        check_nesting(len(self.wrappers) + 1)
        inner = replace(self, arguments=arguments, wrappers=(*self.wrappers, wrapper))
        return self.dispatch(inner) if arguments else ""

    def run_text(self, script: str, parameters: Arguments = ()) -> str:
        """Follows a script into another shell, which may or may not inherit the variables."""
        variables = {name: Argument(ANYTHING) for name, _ in self.shell.variables} | dict(self.environment)
        variables |= {str(number): value for number, value in enumerate(parameters[:10])}
        shell = ShellState(self.shell.cwd, frozenset(variables.items()))
        return self.interpreter.run_text(script, shell, self.source, self.stdin and ANYTHING)

    def inspect(self, part: Part, values: Arguments | list[Argument], depth: Depth) -> None:
        self.interpreter.paths.inspect(part, values, self.shell.cwd, depth)

    def selects_a_secret(self, pattern: str) -> bool:
        """Whether a pattern for names, as `find -name` takes, picks out secrets."""
        return self.interpreter.paths.is_secret(Argument(pattern, True), "/-", "contents")

    def listing(self, part: Part, roots: Arguments) -> str:
        """What is known of the names under these roots."""
        paths = self.interpreter.paths
        risky = any(paths.is_secret(root, self.shell.cwd, "tree") for root in roots)
        return ANYTHING if risky or (part.outside and not paths.place.confined) else LISTED

    def is_vital(self, roots: Arguments) -> bool:
        return bool(vital_folder(roots, self.shell.cwd, self.interpreter.paths.place))


def check_flags(call: Invocation, part: Part, name: str, program: Program, options: Options) -> bool:
    """Returns whether one of them is a concern."""
    unknown = [
        flag for flag, _ in options.flags if program.only is not None and flag not in program.known_flags
    ]
    unsafe = flags(program.unsafe)
    if name == "git" and all(_HARMLESS_GIT_SETTING.fullmatch(v.text) for v in options.values({"-c"})):
        unsafe -= {"-c"}
    if flag := options.resembling(unsafe):
        part.concern = f"{shown(name)} {shown(flag)} can change files or run programs"
        part.turned_by = "" if program.does else flag
    elif unknown:
        part.concern = f"{shown(name)} {shown(unknown[0])} is not known to only read"
    call.inspect(part, options.values(flags(program.files)), "contents")
    for folder in options.values(flags(program.chdir)):
        call.inspect(part, [folder], "names")
        call.shell = call.shell._replace(cwd=absolute(folder.text, call.shell.cwd))
    return bool(flag or unknown)


def by_table(call: Invocation, part: Part, name: str, program: Program, arguments: Arguments) -> str:
    options = parse_options(arguments, program, stop_at_operand=program.flags_first)
    check_flags(call, part, name, program, options)
    count = sum(2 if value.glob or not is_known(value.text) else 1 for value in options.operands)
    lifted = options.has(flags(program.unless)) or (program.bare is not None and count <= program.bare)
    if (program.does or program.denied) and not lifted:
        _note_write(call, part, name, program, options)
        return ANYTHING
    if program.script:
        options = _without_script(part, program, options)
    if program.script in ("sed", "yq") and options.resembling(flags(program.unsafe)):
        call.interpreter.paths.note_writes(part, options.operands, call.shell.cwd)
    part.concern = part.concern or _argument_concern(name, program, arguments, options)
    _inspect_reads(call, part, name, program, options)
    return _printed(call, part, name, program, options)


def _note_write(call: Invocation, part: Part, name: str, program: Program, options: Options) -> None:
    paths, cwd = call.interpreter.paths, call.shell.cwd
    part.concern = f"{shown(name)} {program.does or program.denied}"
    part.destroys = program.destroys
    part.denial = denial_for(name, program, options, cwd, paths.place)
    named = [*options.operands, *(value for _, value in options.flags if value)]
    paths.note_writes(part, _written(name, program, options), cwd)
    if program.harms:
        relative = any(not value.text.startswith("/") for value in options.operands)
        part.displaced = relative and cwd not in paths.place.workspace_paths
        call.inspect(part, named, "contents")
    # Any word may be a file, as in `if=FILE` or `-d @FILE`, unless it looks like prose or code.
    words = [value for value in named if not re.search(r"[\s(]", value.text)]
    call.inspect(part, [Argument(re.sub(r"^\w*=@?|^@", "", v.text), v.glob) for v in words], "contents")


def _written(name: str, program: Program, options: Options) -> list[Argument]:
    """The paths that a program is sure to write, if it works. A destination may be a file or a folder."""
    operands = list(options.operands)
    if program.harms == "of=":
        return [Argument(value.text[3:]) for value in operands if value.text.startswith("of=")]
    if program.harms in ("operands", "permissions") or name == "touch":
        return operands
    if program.harms not in ("sources", "destination") or not operands:
        return []
    folders = options.values({"-t", "--target-directory"} & set(flags(program.valued))) or [operands.pop()]
    inside = [
        Argument(f"{folders[0].text}/{posixpath.basename(value.text.rstrip('/'))}") for value in operands
    ]
    inside = [] if re.search(r"[^/.]\.[^/]+\Z", folders[0].text) else inside
    return [*folders, *inside, *(operands if program.harms == "sources" else ())]


def _without_script(part: Part, program: Program, options: Options) -> Options:
    scripts, operands = options.values(flags(program.script_flags)), options.operands
    if not scripts and not options.has({"-f", "--file", "--files"}):
        scripts = list(operands[:1])
        # yq takes a lone operand for a file, if there is such a file.
        operands = operands if program.script == "yq" and len(operands) == 1 else operands[1:]
    # A file's name could hold commands of its own.
    script = "\n".join(ANYTHING if v.glob and program.script in ("sed", "awk") else v.text for v in scripts)
    if not part.concern and (concern := script_concern(program.script, script)):
        part.concern, part.turned_by = concern, script
    return options._replace(operands=operands)


def _argument_concern(name: str, program: Program, arguments: Arguments, options: Options) -> str:
    picky = program.unsafe or program.only is not None
    if picky and any(v.text.startswith(ANYTHING) or (v.glob and v.text[0] == "-") for v in arguments):
        return f"{name} gets an argument that is only known when it runs"
    named = (*options.operands, *options.values(flags(program.files)))
    for value in named if program.unsafe_operand else ():
        if re.search(program.unsafe_operand, value.text.replace(NUMBER, "0")) or ANYTHING in value.text:
            return f"{name} {shown(value.text)} is not known to only read"
    return ""


def _is_recursive(program: Program, options: Options) -> bool:
    return program.recursive == "always" or bool(options.resembling(flags(program.recursive)))


def _inspect_reads(call: Invocation, part: Part, name: str, program: Program, options: Options) -> None:
    if program.touches:
        call.inspect(part, [Argument(program.touches)], "contents")
    if program.operands == "text":
        return
    operands, recursive = list(options.operands), _is_recursive(program, options)
    if name.startswith("git "):
        revisions = [value for value in (*operands, *options.values({"-L"})) if ":" in value.text]
        operands += [value._replace(text=value.text.rpartition(":")[2]) for value in revisions]
        call.inspect(part, [Argument(".")], "names")
    depth: Depth = "names" if program.operands == "names" else "tree" if recursive else "contents"
    call.inspect(part, operands or ([] if depth == "contents" else [Argument(".")]), depth)
    # The value of a flag that the table does not know may be a file, too.
    unlisted = [value for flag, value in options.flags if value and flag not in program.known_flags]
    call.inspect(part, [value for value in unlisted if is_known(value.text)], "contents")
    for wanted in options.values({"--include", "--glob", "--iglob", "-g"} if recursive else set()):
        if not wanted.text.startswith("!") and call.selects_a_secret(wanted.text):
            part.secret = wanted.text


def _printed(call: Invocation, part: Part, name: str, program: Program, options: Options) -> str:
    operands, roots = options.operands, options.operands or (Argument("."),)
    if name in ("ls", "dir"):
        if (not operands or options.has({"-d"})) and call.is_vital(roots):
            return EVERYTHING
        if options.has({"-a", "-A", "--all", "--almost-all"}):
            return ANYTHING
    lists = options.has({"-l", "-L", "--files"} if program.script == "pattern" else {"--name-only"})
    if program.prints == "names" or lists:
        return call.listing(part, roots)
    if name == "seq" or (name == "date" and operands == (Argument("+%s"),)):
        return NUMBER if not options.flags else ANYTHING
    if program.prints == "number":
        return NUMBER if not operands and len(options.flags) == 1 else ANYTHING
    if not program.prints or operands or _is_recursive(program, options) or options.has({"-o", "-c"}):
        return ANYTHING
    verbatim = name == "cat" and not options.flags
    passes = call.stdin == LISTED or (call.stdin == EVERYTHING and program.prints == "all lines")
    return call.stdin if verbatim or passes else ANYTHING
