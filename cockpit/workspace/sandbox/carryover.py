"""What one command hands to the next: its folder and its exported variables. Pure.

The saved text comes from inside the sandbox, so it is parsed as data and never evaluated.
"""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from shlex import quote

_DECLARATION = re.compile(
    rb"""^declare -[a-z]+ ([A-Za-z_]\w*)=(?:"((?>(?:[^"\\]++|\\.)*))"|\$'((?>(?:[^'\\]++|\\.)*))')$""",
    re.MULTILINE | re.DOTALL,
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ESCAPES = dict(zip(b"abEefnrtv", b"\a\b\033\033\f\n\r\t\v", strict=True))
# Bash keeps these for itself, or would let them change how the next shell behaves.
_SHELLS_OWN = re.compile(
    r"_|__(command|prelude|saved|status)|PWD|SHLVL|SHELLOPTS|BASHOPTS|BASH_ENV|BASH_XTRACEFD|BASHPID|ENV|IFS|POSIXLY_CORRECT"
    r"|E?UID|PPID|FUNCNEST|TMOUT|GLOBIGNORE|EXECIGNORE"
)
# The kernel starts no program at all beside a variable of 128 KB.
_LONGEST_VALUE = 120 * 1024


@dataclass(frozen=True)
class Carryover:
    folder: str
    variables: Mapping[str, str]

    def after(self, saved: bytes, start: "Carryover", without: Collection[str]) -> tuple["Carryover", str]:
        """What a command left, and a remark if some of that cannot be carried on."""
        if not saved:
            return self, ""
        declarations, _, tail = (b"\n" + saved).rpartition(b"\n#folder\n")
        if not tail.endswith(b"#end\n"):
            return self, "The exported variables are too large, so they and the folder do not carry over."
        remarks = []
        variables = {name: value for name, value in _parse(declarations).items() if name not in without}
        for name in [name for name, value in variables.items() if len(os.fsencode(value)) > _LONGEST_VALUE]:
            del variables[name]
            remarks.append(f"{name} is too large to carry over.")
        path, first_path = variables.get("PATH", ""), start.variables.get("PATH", "")
        if first_path and not set(path.split(":")) & set(first_path.split(":")):
            variables["PATH"] = f"{path}:{first_path}".lstrip(":")
        folder = os.fsdecode(tail.removesuffix(b"#end\n").removesuffix(b"\n"))
        if not folder.startswith("/"):
            folder = start.folder
            remarks.append(f"The working folder is gone, so the next command starts in {folder}.")
        return Carryover(folder, variables), " ".join(remarks)

    def script(self, start: "Carryover", extra: Mapping[str, str]) -> str:
        """Bash that turns a fresh shell's variables into these."""
        variables = {**self.variables, **extra}
        gone = [name for name in start.variables if name not in variables and _is_carried(name)]
        pairs = [f"{name}={quote(value)}" for name, value in variables.items() if _is_carried(name)]
        return f"{{ unset -v _ {' '.join(gone)}; export _= {' '.join(pairs)}; }} 2>/dev/null"


def _is_carried(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _SHELLS_OWN.fullmatch(name)


def _parse(declarations: bytes) -> dict[str, str]:
    variables = {}
    for match in _DECLARATION.finditer(declarations):
        name, double_quoted, ansi = match.groups()
        if ansi is None:
            value = re.sub(rb'\\([$`"\\])', rb"\1", double_quoted)
        else:
            value = re.sub(rb"\\([0-3][0-7]{2}|.)", _unescape, ansi)
        if _is_carried(name.decode()) and b"\0" not in value:
            variables[name.decode()] = os.fsdecode(value)
    return variables


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8) if len(code) == 3 else _ESCAPES.get(code[0], code[0])])
