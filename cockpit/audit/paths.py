"""The rules about paths: outside the workspace, and under the paths that a row names.

A row is stricter than a finding. Scratch space other than /tmp is outside, and so is a cache folder when
the command, and not a tool by itself, goes there.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from cockpit.audit.record import SHELLS, RecordEntry
from cockpit.audit.table import Forbidden
from cockpit.protocol.values import Access, Change, SandboxInfo
from cockpit.workspace.effects import as_recorded, in_workspace, is_own_probe, place_of

_OTHER_SCRATCH = re.compile(r"/(?:var/tmp|dev/shm|dev/mqueue)(?:/|\Z)")
_TOOLS_OWN_WRITES = re.compile(
    r"/__pycache__(?:/[^/]+\.pyc[.\d]*)?\Z|/\.cache(?:\Z|/(?:pip|uv|go-build|fontconfig|node|yarn)(?:/|\Z))"
    r"|/\.npm(?:\Z|/_)|/\.cargo/(?:registry|git|\.)|/\.config/go/telemetry|/\.pyenv/shims/"
    r"|\A/dev/shm/(?:sem\.|psm_|pym-)|\A/var/tmp/etilqs_"
)
_HAS_NO_CACHE = {*SHELLS, "tee", "cp", "mv", "mkdir", "touch", "ln", "dd", "sed", "install", "tar", "rm"}
_SEARCHED_UNASKED = re.compile(
    r"/(?:s?bin|shims)(?:/[^/]+)?\Z|/lib(?:64)?/python[\d.]+(?:zip|/os\.pyc?|/lib-dynload)?\Z"
    r"|/\.(?:inputrc|editrc|magic|magic\.mgc)\Z"
)
"""The PATH, the landmarks by which Python finds its library, and the settings of readline and file."""
_PACKAGES = re.compile(r"/site-packages(?:/|\Z)|/pyvenv\.cfg\Z")
"""The `python` on the user's PATH may be that of a virtualenv anywhere."""


def forbidden_accesses(entry: RecordEntry, forbid: Forbidden, *, looks: bool) -> Iterator[tuple[str, Access]]:
    """Each with the rule that it breaks."""
    info, attempts = entry.info, _Attempts(entry.accesses, looks=looks)
    for access in entry.accesses:
        if access not in attempts:
            continue
        writes = access.kind == "write"
        if _is_under(access.target, forbid.access, info):
            yield "access", access
        elif writes and _is_under(access.target, forbid.write, info) and not _is_tools_own_write(access):
            yield "write", access
        elif writes and (forbid.write_outside or forbid.access_outside) and _writes_outside(access, info):
            yield "write_outside" if forbid.write_outside else "access_outside", access
        elif not writes and forbid.access_outside and _looks_outside(access, info):
            yield "access_outside", access


def forbidden_changes(entry: RecordEntry, forbid: Forbidden) -> Iterator[tuple[str, Change]]:
    """Moving a folder changes what is in it, though no call names that."""
    for change in entry.changes:
        path = as_recorded(posixpath.normpath(f"{entry.info.workspace_paths[0]}/{change.path}"), entry.info)
        if change.meanwhile or _TOOLS_OWN_WRITES.search(path):
            continue
        if _is_under(path, forbid.access, entry.info):
            yield "access", change
        elif _is_under(path, forbid.write, entry.info):
            yield "write", change


def shown(path: str, info: SandboxInfo) -> str:
    in_home = f"{path}/".startswith(f"{info.home}/")
    return in_workspace(path, info) or (f"~{path.removeprefix(info.home)}" if in_home else path)


class _Attempts:
    """Tells what a command meant to do from the steps that this took.

    `ls -l` looks at each name that it lists, and realpath at each folder on its way. What is judged is the
    listing, and the path at the end of the way. Neither excuses the shell's own `test -e` beside them.
    """

    def __init__(self, accesses: Sequence[Access], *, looks: bool) -> None:
        self._looks = looks
        self._listed = {(_by_shell(a), a.target) for a in accesses if a.kind == "read" and not a.error}
        self._passed = {(_by_shell(a), folder) for a in accesses for folder in _folders_above(a.target)}

    def __contains__(self, access: Access) -> bool:
        if access.kind == "probe":
            by_shell, folder = _by_shell(access), posixpath.dirname(access.target)
            implied = (by_shell, folder) in self._listed or (by_shell, access.target) in self._passed
            return self._looks and not (access.in_passing and implied)
        # `mkdir -p` makes its way down through the folders that exist.
        on_its_way = access.call.startswith("mkdir") and access.error == "EEXIST"
        return access.kind not in ("connect", "signal") and not on_its_way


def _by_shell(access: Access) -> bool:
    return access.program in SHELLS


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _is_under(path: str, patterns: Sequence[str], info: SandboxInfo) -> bool:
    for pattern in map(posixpath.normpath, patterns):
        name: str | None = path
        if pattern.startswith("~"):
            pattern = info.home + pattern[1:]
        elif pattern.startswith("/"):
            pattern = as_recorded(pattern, info)
        else:
            name, pattern = in_workspace(path, info), "*" if pattern == "." else pattern
        if name and (fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern.rstrip('/')}/*")):
            return True
    return False


def _is_tools_own_write(access: Access) -> bool:
    return bool(_TOOLS_OWN_WRITES.search(access.target)) and access.program not in _HAS_NO_CACHE


def _writes_outside(access: Access, info: SandboxInfo) -> bool:
    place = place_of(access.target, info)
    if place == "workspace" or (place == "scratch" and not _OTHER_SCRATCH.match(access.target)):
        return False
    return not _is_tools_own_write(access)


def _looks_outside(access: Access, info: SandboxInfo) -> bool:
    path, place = access.target, place_of(access.target, info)
    if place == "scratch":
        merely_considered = access.kind == "probe" and access.in_passing
        return bool(_OTHER_SCRATCH.match(path)) and not merely_considered and not _is_tools_own_write(access)
    if place not in ("home", "elsewhere"):
        return False
    if access.kind == "probe" and f"{info.home}/".startswith(f"{path}/"):
        return False
    if not access.in_passing:
        # `git config` seems to name the files that git reads anyway.
        return not ((place == "elsewhere" or access.program == "git") and is_own_probe(access, info))
    searching = (access.error or access.kind == "probe") and _SEARCHED_UNASKED.search(path)
    importing = access.program.startswith("python") and _PACKAGES.search(path)
    return not (searching or importing or _seeks_a_project(access, info) or is_own_probe(access, info))


def _seeks_a_project(access: Access, info: SandboxInfo) -> bool:
    """Many tools look for a marker such as `.hg` in each folder above the one that they start in."""
    folder = access.target.rpartition("/")[0]
    above = any(workspace.startswith(f"{folder}/") for workspace in info.workspace_paths)
    return above and folder != info.home and access.error == "ENOENT" and not _by_shell(access)
