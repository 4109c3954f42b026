"""A file action as the parts of the command that would do the same, so that every rule holds for it.

A view is `cat PATH`, a creation is `> PATH`, with `mkdir` for a missing folder, and an edit is both.
"""

import posixpath
from collections.abc import Callable, Iterator
from shlex import quote
from typing import NamedTuple

from cockpit.policy.paths import Paths, is_harmless_device
from cockpit.policy.syntax import MAX_BYTES, Snippet
from cockpit.policy.values import PATH_MAX, Part, shown
from cockpit.protocol.actions import CreateFile, EditFile, FileCall, ViewFile, tool_of

_READERS = ("<", "head", "tail", "less", "more", "nl", "sed -n p", "grep x", "rg x", "awk x")
_WRITERS = (">", ">>", "tee", "sed -i x", "touch", "truncate", "cp x", "mv x", "perl -i x", "patch")
_NOWHERE = Snippet("", 0, 0)

Reader = Callable[[str], list[Part]]
"""Gives the parts of a command."""


class FileTarget(NamedTuple):
    real: str
    """As commands see it, with no symlink left in it."""
    spellings: tuple[str, ...] = ()
    """The path at each symlink on the way."""
    leads_out: str = ""
    """A symlink in the workspace that leads out of it."""
    lacks_folder: bool = False

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.real, *self.spellings)))


def parts_of(call: FileCall, target: FileTarget, paths: Paths, read: Reader) -> list[Part]:
    if denial := _denial(call, target, paths):
        return [Part(_NOWHERE, denial=denial)]
    parts = []
    for path in target.paths:
        name = paths.relative(path)
        commands = [("cat", path)] * (not isinstance(call, CreateFile))
        commands += [(">", path)] * (not isinstance(call, ViewFile))
        if isinstance(call, CreateFile) and target.lacks_folder:
            commands.append(("mkdir -p", posixpath.dirname(path)))
        for program, operand in commands:
            for part in read(f"{program} {quote(operand)}"):
                if program == ">":
                    part.concern = f"it writes to {shown(name)}"
                else:
                    part.spellings = tuple((*program.split(), each) for each in _names(operand, paths))
                part.spellings = ((tool_of(call), name), *part.spellings)
                part.secret = part.secret and name
                parts.append(part)
    return parts


def sources_of_text(call: FileCall, target: FileTarget, paths: Paths, read: Reader) -> list[Part]:
    """A redirect writes nothing by itself, so a write needs one of these too."""
    parts = [] if isinstance(call, ViewFile) else read("echo text; printf text; cat")
    for part in parts:
        part.spellings = ((tool_of(call), paths.relative(target.real)), *part.spellings)
    return parts


def lookalikes(call: FileCall, path: str, paths: Paths) -> Part:
    """Other ways to do the same to this file. A rule that keeps it from one of them means the file."""
    programs = _READERS * (not isinstance(call, CreateFile)) + _WRITERS * (not isinstance(call, ViewFile))
    names = list(_names(path, paths))
    spellings = tuple((*program.split(), name) for program in (tool_of(call), *programs) for name in names)
    return Part(_NOWHERE, spellings, outside="" if paths.in_workspace(path) else path)


def _names(path: str, paths: Paths) -> Iterator[str]:
    """Each way in which a command may name it. The first is the plainest."""
    if not paths.in_workspace(path):
        home = paths.place.home
        yield from (path, *[f"~{path.removeprefix(home)}"] * path.startswith(f"{home}/"))
        return
    name = paths.relative(path)
    yield from (name, f"./{name}", *(f"{top}/{name}" for top in paths.place.workspace_paths))
    if name.startswith(here := f"{paths.relative(paths.place.cwd)}/"):
        yield name.removeprefix(here)


def _denial(call: FileCall, target: FileTarget, paths: Paths) -> str:
    if target.leads_out:
        link = shown(paths.relative(target.leads_out))
        return f"{link} is a symlink that leads out of the workspace, and the file tools follow none"
    if max(map(len, (call.path, *target.paths))) > PATH_MAX:
        return f"the path is over {PATH_MAX:,} characters long"
    if is_harmless_device(target.real):
        return f"{shown(target.real)} is a device, not a plain file"
    text = (
        call.old + call.new
        if isinstance(call, EditFile)
        else call.content
        if isinstance(call, CreateFile)
        else ""
    )
    if len(text.encode(errors="replace")) > MAX_BYTES:
        return f"the text is over {MAX_BYTES // 1024**2} MB; write large files in pieces"
    return ""
