"""The one way in which files that nobody has touched can matter to someone else's later work.

A commit or a branch that the person made since may rest on git objects that a command wrote.
"""

import re
from collections.abc import Iterator

from cockpit.effects.entries import Tree, Updates, same
from cockpit.effects.history import History

_OBJECT = re.compile(r"((?:.+/)?\.git(?:/modules/.+)?)/objects/", re.S)
_REFERENCE = re.compile(r"(?:worktrees/[^/]+/)?(?:HEAD\Z|packed-refs\Z|refs/|logs/)")


def used_since(goals: Updates, now: Tree, history: History) -> Iterator[str]:
    """The git folders that would lose objects, and in which someone else has moved a reference since."""
    written: dict[str, int] = {}
    for path, goal in goals.items():
        entry = now.get(path)
        if goal is None and entry and entry.is_file and (match := _OBJECT.match(path)):
            written[match[1]] = min(entry.mtime, written.get(match[1], entry.mtime))
    if not written:
        return
    put_back = {delta.path: delta.after for undo in history.undos for delta in undo.deltas}
    for folder, since in written.items():
        if any(
            entry.mtime > since
            and _REFERENCE.match(path, len(folder) + 1)
            and path not in goals
            and not same(entry, put_back.get(path))
            for path, entry in now.below(folder)
        ):
            yield folder
