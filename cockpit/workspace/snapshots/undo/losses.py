"""What must stay when some content cannot come back. Pure.

Nothing shows where the content went: an archive made by an earlier or later command may hold it, or pieces,
or a copy under another name. So a file goes only if it cannot hold much of it.
"""

from collections.abc import Callable, Collection, Mapping

from cockpit.workspace.entries import Entry

_TEXT_SHRINKS_AT_MOST = 10


def may_hold(
    lost: Collection[Entry],
    leaving: Mapping[str, Entry],
    returning: Collection[bytes],
    read: Callable[[Entry], bytes | None],
) -> list[str]:
    """Of the files that undo would remove or replace. `returning` is the contents that it puts back."""
    room = min(entry.size for entry in lost) // _TEXT_SHRINKS_AT_MOST
    holders = []
    for path, entry in sorted(leaving.items(), key=lambda item: item[1].size):
        if not entry.size or (entry.content and entry.content in returning):
            continue
        if entry.size <= room and _is_text(read(entry)):
            room -= entry.size
        else:
            holders.append(path)
    return holders


def _is_text(data: bytes | None) -> bool:
    return data is not None and b"\0" not in data and "\ufffd" not in data.decode(errors="replace")
