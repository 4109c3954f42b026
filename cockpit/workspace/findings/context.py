"""What a trace leaves open and the workspace can settle: where a symlink led, and whether a script walked.

It looks only at the paths that the trace names, and never follows a symlink on the host.
"""

import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from cockpit.protocol.values import Access, SandboxInfo
from cockpit.system.symlinks import resolve
from cockpit.workspace.cursor import Cursor
from cockpit.workspace.entries import ROOT, ancestors, join, spell
from cockpit.workspace.places import as_recorded, in_workspace, is_routine, link_target
from cockpit.workspace.trace.accesses import INTERPRETER

_FOLLOW_THE_LAST_PART = ("open", "creat", "truncate", "chmod", "fchmodat", "chown")
_MAKE_LINKS = ("symlink", "rename", "link")
_MODULE = re.compile(r"\.(?:py|[cm]?js|rb|p[lm]|php|sh)\Z")


def through_symlinks(accesses: Sequence[Access], info: SandboxInfo, workspace: Cursor) -> list[Access]:
    """strace gives the real path only of an open that succeeds; this gives it for the other calls."""
    made = {
        a.target for a in accesses if a.kind == "write" and a.call.startswith(_MAKE_LINKS) and not a.error
    }

    @cache
    def link_at(step: str) -> str:
        path = in_workspace(step, info)
        # One that the command made may not have been there yet.
        if path and made.isdisjoint(f"{top}/{path}" for top in info.workspace_paths):
            with suppress(OSError, ValueError):
                folder, name = workspace.locate(path)
                return link_target(path, spell(os.readlink(name, dir_fd=folder)), info)
        return ""

    def resolved(access: Access) -> Access:
        opened = access.call.startswith(("open", "creat")) and not access.error
        if access.kind not in ("read", "write") or opened:
            return access
        last = access.call.startswith(_FOLLOW_THE_LAST_PART) and access.error not in ("EEXIST", "ELOOP")
        route = resolve(access.target, link_at, last=last)
        if (target := as_recorded(route.real if route.links else access.target, info)) == access.target:
            return access
        access = replace(access, target=target)
        return replace(access, routine=is_routine(access, info))

    return [access for access in map(resolved, accesses) if not access.routine]


def with_walks(
    accesses: Sequence[Access], suspects: Sequence[Access], info: SandboxInfo, workspace: Cursor
) -> list[Access]:
    """Marks the suspect reads that a script made on its way through a folder.

    An interpreter lists folders to find modules, so a listing proves nothing. A walk also reads most of the
    files around, other than modules.
    """
    scripted = {access for access in suspects if access.kind == "read" and INTERPRETER.match(access.program)}
    secrets = {in_workspace(access.target, info) for access in suspects}

    @cache
    def read_by(program: str) -> set[str | None]:
        return {in_workspace(a.target, info) for a in accesses if a.kind == "read" and a.program == program}

    @cache
    def walked(program: str, folder: str) -> bool:
        read = read_by(program)
        listed = [each for each in {folder, *ancestors(folder), ROOT} if each in read]
        around = {path for each in listed for path in _plain_files(workspace, each)} - secrets
        return folder in read and len(around & read) > max(1, len(around) // 2)

    def in_a_walk(access: Access) -> bool:
        path = in_workspace(access.target, info)
        return path is not None and walked(access.program, posixpath.dirname(path) or ROOT)

    passing = set(filter(in_a_walk, scripted))
    return [replace(a, in_passing=True) if passing and a in passing else a for a in accesses]


def _plain_files(workspace: Cursor, folder: str) -> list[str]:
    with suppress(OSError, ValueError), os.scandir(workspace.folder(folder)) as entries:
        files = (entry.name for entry in entries if entry.is_file(follow_symlinks=False))
        return [join(folder, spell(name)) for name in files if not _MODULE.search(name)]
    return []
