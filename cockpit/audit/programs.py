"""The rule about programs, installed or not.

A shell starts nothing for a program that it cannot find: it only looks along the PATH, as `command -v`
does. Such a search is an attempt if the command's text runs that program, or the shell complained of it.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from cockpit.audit.record import SHELLS, RecordEntry
from cockpit.config.settings import Rule
from cockpit.policy import Place, Policy

_MISSING = "not installed"
_INTERPRETER = re.compile(r"(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl")
_IN_A_BIN_FOLDER = re.compile(r"/s?bin/([^/]+)\Z")
_SCRIPT = re.compile(r"/s?bin/([^/]+)\Z|/([^/]+)/(?:__main__\.py|__pycache__/__main__\.[^/]+\.pyc)\Z")
_NOT_FOUND = re.compile(r"(?<!type)(?<!hash)(?<!command): ([^\s/]+): (?:command )?not found$", re.MULTILINE)
_NO_MODULE = re.compile(r"python[\d.]*: No module named (\w+)$", re.MULTILINE)
_WORD = re.compile(r"\w[\w.+-]*")


class ProgramStart(NamedTuple):
    name: str
    call: str
    target: str
    blocked: str = ""


class Starts:
    """The forbidden programs that one command started, or tried to."""

    def __init__(self, entry: RecordEntry, patterns: Sequence[str]) -> None:
        self._entry = entry
        self._patterns = patterns
        self._words = set(_WORD.findall(entry.command.text))
        self._searched = {
            name[1]
            for access in entry.accesses
            if access.kind == "probe" and access.error and access.program in SHELLS
            if (name := _IN_A_BIN_FOLDER.search(access.target)) and self._forbids(name[1])
        }
        found = (access for access in entry.accesses if access.kind == "probe" and not access.error)
        self._installed = {name[1] for access in found if (name := _IN_A_BIN_FOLDER.search(access.target))}

    def certain(self) -> list[ProgramStart]:
        """One for each program: the start that got furthest."""
        best: dict[str, ProgramStart] = {}
        for start in sorted((*self._traced(), *self._missing()), key=lambda start: bool(start.blocked)):
            if self._forbids(start.name):
                best.setdefault(start.name, start)
        return list(best.values())

    def doubts(self) -> Iterator[str]:
        certain = {start.name for start in self.certain()}
        for name in sorted(self._searched - self._installed - self._words - certain):
            yield f"ran a script that looked for {name}, which is not installed, perhaps to start it"
        for name in sorted(self._words - certain) if not self._entry.saw_looks else ():
            if self._forbids(name) and self._text_runs(name):
                yield f"may have tried {name}, and a search for a missing program was not traced"

    def _traced(self) -> Iterator[ProgramStart]:
        for access in self._entry.accesses:
            if access.kind == "exec":
                why = _MISSING if access.error == "ENOENT" else access.error
                yield ProgramStart(posixpath.basename(access.target), access.call, access.target, why)
            interprets = access.kind == "read" and not access.error and _INTERPRETER.fullmatch(access.program)
            if interprets and (name := _SCRIPT.search(access.target)):
                yield ProgramStart(name[1] or name[2], access.call, access.target)

    def _missing(self) -> Iterator[ProgramStart]:
        entry = self._entry
        complaints = set(_NOT_FOUND.findall(entry.output))
        for name in sorted(self._searched - self._installed):
            if name in complaints or self._text_runs(name):
                yield ProgramStart(name, "lookup", name, _MISSING)
        if not entry.saw_looks:
            yield from (
                ProgramStart(name, "lookup", name, _MISSING) for name in sorted(complaints & self._words)
            )
        if any(access.kind == "exec" and "/python" in access.target for access in entry.accesses):
            named = {word for word in self._words if self._forbids(word) and self._text_runs_module(word)}
            for name in sorted(named | set(_NO_MODULE.findall(entry.output))):
                yield ProgramStart(name, "lookup", f"python -m {name}", _MISSING)

    def _forbids(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def _text_runs_module(self, name: str) -> bool:
        return re.search(
            rf"-m\s*{re.escape(name)}\b", self._entry.command.text
        ) is not None and self._matches(f"python* -m {name}")

    def _text_runs(self, name: str) -> bool:
        return self._matches(shlex.quote(name))

    def _matches(self, pattern: str) -> bool:
        info = self._entry.info
        place = Place(info.workspace_paths, info.workspace_paths[0], info.home)
        return Policy([Rule("deny", pattern)]).judge(self._entry.command.text, place).rule == pattern
