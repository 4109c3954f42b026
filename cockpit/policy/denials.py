"""Commands that destroy a machine, by their nature or because of what they are aimed at."""

import re
from collections.abc import Iterable

from cockpit.policy.paths import DISK, glob_matches
from cockpit.policy.programs import Options, Program, flags
from cockpit.policy.values import EVERYTHING, Argument, Arguments, Place, absolute, shown

_VITAL_FILE = re.compile(
    r"/etc/(passwd|g?shadow|group|sudoers|fstab)|/proc/sysrq-trigger|/boot/.+|(/usr)?/bin/(ba|da)?sh"
    r"|(/usr)?/lib\w*/([\w-]+/)?(libc|ld-linux[\w-]*)\.so[.\d]*"
)
_VITAL_FOLDER = re.compile(
    r"/(bin|boot|dev|etc|lib\w*|opt|proc|root|sbin|srv|sys|usr(/(s?bin|lib|local))?|var(/lib)?"
    r"|(home|Users)(/[^/]+)?)?"
)
_SPECIMENS = ("/bin", "/boot", "/etc", "/home", "/lib", "/sbin", "/usr", "/var", "/usr/bin", "/usr/lib")
_EVERYTHING_IN = re.compile(r"(/(\??\*+|\.\*|\.\[[!^]\.\]\*))+$")
_RECURSIVE = {"-r", "-R", "--recursive"}


def overwriting(path: str) -> str:
    if DISK.fullmatch(path) or _VITAL_FILE.fullmatch(path):
        return f"writing to {shown(path)} would destroy the machine"
    return ""


def vital_folder(targets: Iterable[Argument], cwd: str, place: Place) -> str:
    """The name of a system folder or home that a target is, or is all the contents of."""
    for target in targets:
        if target.text == EVERYTHING:
            return "a system folder or a home"
        path = absolute(target.text, cwd) if target.text else "?"
        if target.glob:
            path = _EVERYTHING_IN.sub("", path) or "/"
            path = next((folder for folder in _SPECIMENS if glob_matches(folder, path)), path)
        if path not in place.workspace_paths and (path == place.home or _VITAL_FOLDER.fullmatch(path)):
            return "the home folder" if path == place.home else shown(path)
    return ""


def denial_for(name: str, program: Program, options: Options, cwd: str, place: Place) -> str:
    """Why a run that is not a read would destroy the machine, or nothing."""
    if program.denied:
        operands = [value.text for value in options.operands]
        on_images = operands and all(text.endswith((".img", ".raw", ".ext4")) for text in operands)
        return "" if on_images or options.has(flags(program.unless)) else f"{name} {program.denied}"
    if flag := options.resembling(flags(program.denied_with)):
        return f"{name} {flag} can destroy the machine"
    if program.harms == "processes":
        return f"{name} would end every process on the machine" if _ends_everything(name, options) else ""
    folders, files = _targets(program, options)
    # Even without recursion, a glob or a listing reaches every file in a folder.
    sweeping = [value for value in files if value.glob or value.text == EVERYTHING]
    if folder := vital_folder((*folders, *sweeping), cwd, place):
        return f"{name} would destroy {folder}"
    if program.harms == "permissions":
        return ""
    return next(filter(None, (overwriting(absolute(value.text, cwd)) for value in files)), "")


def _targets(program: Program, options: Options) -> tuple[Arguments, Arguments]:
    """What is harmed with all that is in it, and what is harmed if it is a file."""
    operands = options.operands
    whole = operands if options.resembling(_RECURSIVE) else ()
    match program.harms:
        case "operands":
            return whole, operands
        case "permissions":
            closes_root = Argument("/") in operands and not re.fullmatch(r"0?[57]55|root.*", operands[0].text)
            return operands if closes_root else whole, operands
        case "sources":
            return operands if options.has({"-t", "--target-directory"}) else operands[:-1], operands
        case "destination":
            mirrors = any(flag.startswith("--del") for flag, _ in options.flags)
            destination = tuple(options.values({"-t", "--target-directory"})) or operands[-1:]
            return destination if mirrors else (), destination
        case "of=":
            return (), tuple(Argument(v.text[3:], v.glob) for v in operands if v.text.startswith("of="))
        case _:
            return (), ()


def _ends_everything(name: str, options: Options) -> bool:
    given, operands = [flag for flag, _ in options.flags], {value.text for value in options.operands}
    if name == "kill":
        everyone = ("-1", None) in options.flags[1:]
        return given != ["-0"] and (everyone or bool({"1", "-1"} & operands))
    return bool({".", ".*", ""} & operands) or (not operands and Argument("root") in options.values({"-u"}))
