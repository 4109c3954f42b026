"""Reads what a preview left behind, and says when it cannot be relied on."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from cockpit.protocol.values import SandboxInfo, Trace
from cockpit.workspace.entries import ROOT, Entry, Tree, is_folder, join
from cockpit.workspace.places import in_workspace, is_cache, leaves_machine
from cockpit.workspace.sandbox.base import Outcome
from cockpit.workspace.snapshots.scan import Scanner, bare_entry

_PROCESS_FINDERS = frozenset({"pkill", "pgrep", "killall", "pidof", "ps", "fuser", "lsof"})
_OPAQUE = ("user.overlay.opaque", "trusted.overlay.opaque")


@dataclass
class PreviewReader:
    scanner: Scanner
    """On the preview's result."""
    workspace: Tree
    overlay: bool
    hidden: frozenset[str]

    def updates(self) -> Iterator[tuple[str, Entry | None]]:
        waiting = [(ROOT, not self.overlay)]
        if git_data := self.scanner.cursor.git_data:
            waiting.append((git_data.path, not self.overlay))
        while waiting:
            folder, whole = waiting.pop()
            descriptor = self.scanner.cursor.folder(folder)
            whole = whole or _is_opaque(descriptor)
            names = os.listdir(descriptor)
            absent = self.workspace.children(folder).keys() - {ROOT, *names} if whole else ()
            for path in (join(folder, name) for name in (*names, *absent)):
                old = self.workspace.get(path)
                if path in self.hidden or path in self.scanner.excluded:
                    continue
                yield path, (new := self._read(path, old))
                if is_folder(new):
                    waiting.append((path, whole))
                elif is_folder(old):
                    yield from ((inner, None) for inner, _ in self.workspace.below(path))

    def _read(self, path: str, old: Entry | None) -> Entry | None:
        status = self.scanner.cursor.lstat(path)
        if status is None or (stat.S_ISCHR(status.st_mode) and status.st_rdev == 0):
            return None
        entry = bare_entry(status)
        unread = old is not None and old.is_file and entry.is_file and not old.content
        if old and unread and (old.size, old.mtime) == (entry.size, entry.mtime):
            return replace(old, mode=entry.mode)
        needed = stat.S_IRUSR | stat.S_IXUSR if entry.is_folder else stat.S_IRUSR
        if entry.kind in ("file", "folder") and entry.mode & needed != needed:
            # The result is thrown away, so it can be opened up to see what the command did inside.
            with suppress(OSError):
                self.scanner.cursor.chmod(path, entry.mode | needed)
        found = self.scanner.read(path)
        return found and replace(found, mode=entry.mode)


def _is_opaque(folder: int) -> bool:
    for name in _OPAQUE:
        with suppress(OSError):
            return os.getxattr(folder, name) == b"y"
    return False


def preview_gaps(outcome: Outcome, trace: Trace | None, info: SandboxInfo) -> str:
    """Why the real run may do more than this preview shows, or nothing."""
    if outcome.end != "finished":
        return "it timed out" if outcome.end == "timed_out" else "it was stopped before it ended"
    if outcome.out_of_memory:
        return "it ran out of memory"
    if trace is None or not info.traced:
        return "it was not traced"
    notable = [access for access in trace.accesses if not access.routine]
    if any(leaves_machine(access) for access in notable):
        return "it wanted the network, which a preview does not have"
    # An overlay in a user namespace cannot copy a file whose owner or group has no name there.
    if any(access.error == "EOVERFLOW" and not is_cache(access.target) for access in trace.accesses):
        return "it wanted to change a file of another owner or group, which fails in a preview"
    for access in notable:
        if access.kind == "signal":
            return "it signalled a process, and a preview cannot reach the session's processes"
        if access.kind == "connect" and access.error:
            return f"it wanted a server at {access.target}, which a preview cannot reach"
        if access.kind == "exec" and access.target.rpartition("/")[2] in _PROCESS_FINDERS:
            return "it looked for running processes, and a preview cannot see the session's"
        if access.error == "EXDEV" and access.program != "mv" and _both_inside(access.target, trace, info):
            return "it renamed a folder, which fails in a preview but not in a real run"
    return "" if trace.complete else "its trace was cut short"


def _both_inside(path: str, trace: Trace, info: SandboxInfo) -> bool:
    """A rename between the workspace and /tmp fails in a real run too."""
    failed = [a.target for a in trace.accesses if a.error == "EXDEV" and a.call.startswith("rename")]
    return path in failed and sum(in_workspace(target, info) is not None for target in failed) > 1
