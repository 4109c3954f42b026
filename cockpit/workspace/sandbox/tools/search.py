"""Looks for secrets in the folders that are shown, in a time that does not grow with them. Blocks."""

import itertools
import os
import re
from collections import deque
from contextlib import suppress

from cockpit.config.credentials import clean_text, mentions_a_credential
from cockpit.config.secrets import IN_HOME, NOT_SEARCHED, holds_secret, is_secret_path, may_be_secret
from cockpit.workspace.sandbox.tools.catalog import CONFIG_NAMES, TOOLS
from cockpit.workspace.sandbox.tools.formats import Unparsable, cleaned
from cockpit.workspace.sandbox.tools.view import FolderKind, ToolView, read_unlinked

_MOST_ENTRIES = {"installation": 1000, "cache": 50, "folder": 5000}
# These ship files named like secrets, as test data and schemas, and need them.
_LIBRARIES = re.compile(r"python\d\.\d+t?|include|man")


def hide_secrets(view: ToolView) -> None:
    known = [*view.places(" ".join(tool.credentials for tool in TOOLS.values()))]
    known += [f"{view.home}/{name}" for name in IN_HOME]
    view.hidden.update(filter(view.can_see, map(os.path.realpath, filter(os.path.exists, known))))
    for path, kind in view.shown.items():
        _search(view, path, kind)
    view.hidden -= set(map(os.path.realpath, view.files))


def _search(view: ToolView, top: str, kind: FolderKind) -> None:
    """The shallowest entries first."""
    left, queue = _MOST_ENTRIES[kind], deque([top])
    while queue and left:
        with suppress(OSError), os.scandir(queue.popleft()) as entries:
            for entry in itertools.islice(entries, left):
                left -= 1
                if entry.is_symlink() or entry.path in view.shown or entry.path == view.workspace:
                    continue
                if is_secret_path(entry.path, view.home):
                    view.hidden.add(entry.path)
                elif not entry.is_dir():
                    _check_file(view, entry.path, entry.name)
                elif entry.name == ".git":
                    _check_clone(view, f"{entry.path}/config")
                elif (
                    kind != "cache"
                    and entry.name not in NOT_SEARCHED
                    and not _LIBRARIES.fullmatch(entry.name)
                ):
                    queue.append(entry.path)
    if not left and kind == "folder":
        view.notices.append(
            f"{top} is shown to commands, and only its first {_MOST_ENTRIES[kind]:,} entries were searched "
            "for secrets."
        )


def _check_file(view: ToolView, path: str, name: str) -> None:
    if name not in CONFIG_NAMES:
        if may_be_secret(path) and holds_secret(path, lambda: read_unlinked(path), tracked=False):
            view.hidden.add(path)
    elif path not in view.files and mentions_a_credential(os.fsdecode(content := read_unlinked(path))):
        try:
            view.files[path] = cleaned(content, CONFIG_NAMES[name]).content
        except Unparsable:
            view.hidden.add(path)


def _check_clone(view: ToolView, config: str) -> None:
    """A clone remembers the login in the address that it came from."""
    text = os.fsdecode(read_unlinked(config))
    if clean_text(text) != text or "extraheader" in text.lower():
        view.hidden.add(config)
