"""What commands have written since the last walk, kept on disk so that a crash does not hide who did it.

The file's date is that of Cockpit's last sign of life. The sandbox dies with Cockpit, so a change from well
after that is someone else's, and so is an earlier one that the file does not list.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cockpit.workspace.cursor import Cursor
from cockpit.workspace.entries import ROOT, ancestors, spell
from cockpit.workspace.snapshots.history import Delta

# The calls of the last moment were still on their way when Cockpit died.
_BEFORE_NS, _AFTER_NS = 300_000_000, 2_000_000_000
_PROMPT_NS = 10_000_000_000
"""A rescue this soon brings back whatever was deleted, since an untraced command lists nothing."""


class Spool:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "written"

    def restart(self) -> None:
        with suppress(OSError):
            self._file.write_bytes(b"")

    def add(self, paths: Iterable[str]) -> None:
        with suppress(OSError):
            with self._file.open("a", encoding="utf-8") as file:
                file.writelines(f"{path}\0" for path in paths)
            os.utime(self._file)

    def accounts_for(self, deltas: Iterable[Delta], cursor: Cursor) -> set[str]:
        try:
            died = self._file.stat().st_mtime_ns
            written = set(self._file.read_text(encoding="utf-8", errors="replace").split("\0"))
        except OSError:
            return set()

        def is_commands(delta: Delta) -> bool:
            changed = _changed_at(delta.path, cursor)
            # Bringing a file back loses nothing, and its folder's date moves with any later save.
            if changed > died + _AFTER_NS and delta.after:
                return False
            moved = (spell(folder) for folder in ancestors(delta.path) if not (delta.before and delta.after))
            listed = not written.isdisjoint((spell(delta.path), *moved))
            is_fresh_loss = not delta.after and time.time_ns() < died + _PROMPT_NS
            return listed or is_fresh_loss or died - _BEFORE_NS <= changed <= died + _AFTER_NS

        return {delta.path for delta in deltas if is_commands(delta)}


def _changed_at(path: str, cursor: Cursor) -> int:
    """For a path that is gone, that of the nearest folder."""
    for each in (path, *ancestors(path), ROOT):
        with suppress(OSError):
            if status := cursor.lstat(each):
                return status.st_ctime_ns
    return 0
