"""Files of the person's that have no saved copy. A review comes too late for them, so an unasked command sees
them read-only, and one that wants to change them asks first."""

import posixpath
import re
from collections.abc import Sequence

from cockpit.protocol.values import SandboxInfo, Trace
from cockpit.workspace.effects import as_recorded, listed, spell

MOST_GUARDED = 100
"""Each takes a mount."""
_WRITES_TO = (
    r"(?:\b(?:rm|mv|unlink|shred|truncate|gzip|bzip2|xz|zstd|tee)\s[^;&|\n]*|(?:>|\bof=)\s*[^\s;&|]*)"
)
_REFUSALS = {"EROFS": "Read-only file system", "EBUSY": "Device or resource busy"}


def foreseen(command: str, paths: Sequence[str]) -> str:
    """Why the command must ask before it runs, as far as its text shows."""
    if len(paths) > MOST_GUARDED:
        return f"could change any of {len(paths):,} files that have no saved copy, such as {spell(paths[0])}"
    names = {
        path: re.escape(posixpath.basename(path)) for path in paths if posixpath.basename(path) in command
    }
    return _why(
        [
            path
            for path, name in names.items()
            if re.search(rf"{_WRITES_TO}(?<![\w.-]){name}(?![\w.-])", command)
        ]
    )


def tried(paths: Sequence[str], trace: Trace | None, output: str, info: SandboxInfo) -> str:
    """The same, once the guard has stopped it."""
    if trace is None:
        lines = [line for line in output.splitlines() if any(words in line for words in _REFUSALS.values())]
        return _why([path for path in paths if any(posixpath.basename(path) in line for line in lines)])
    # Git touches a pack to keep it from being pruned, and goes on if it cannot.
    refused = {a.target for a in trace.accesses if a.error in _REFUSALS and not a.call.startswith("utime")}
    seen_at = {path: posixpath.normpath(f"{info.workspace_paths[0]}/{spell(path)}") for path in paths}
    return _why([path for path in paths if as_recorded(seen_at[path], info) in refused])


def _why(paths: list[str]) -> str:
    return (
        f"changes {listed(list(map(spell, paths)))}, of which there is no saved copy to go back to"
        if paths
        else ""
    )
