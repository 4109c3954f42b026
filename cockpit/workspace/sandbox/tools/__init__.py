"""The user's own tools and package caches, as a sandbox may see them. Blocks."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cockpit.workspace.sandbox.environment import SYSTEM_PATH
from cockpit.workspace.sandbox.tools.packages import Packages
from cockpit.workspace.sandbox.tools.programs import Programs
from cockpit.workspace.sandbox.tools.search import hide_secrets
from cockpit.workspace.sandbox.tools.view import ToolView


@dataclass(frozen=True)
class UserTools:
    """Every path is absolute, and the same in the sandbox as on this machine."""

    shared: tuple[Path, ...] = ()
    """Files and folders to show read-only. The symlinks on the way to one are needed too."""
    caches: tuple[Path, ...] = ()
    """Folders to show with a private layer over them, which takes all writes."""
    hidden: tuple[Path, ...] = ()
    """Paths within those that must look empty."""
    files: Mapping[Path, bytes] = field(default_factory=dict)
    """Config files with their credentials taken out, to show in place of the user's."""
    variables: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    """What was left out and why, a sentence each."""


def find_tools(workspace: Path, *, programs: bool) -> UserTools:
    """Without `programs`, only caches and config: a container has its image's programs."""
    view = ToolView(workspace)
    installed, packages = Programs(view), Packages(view, programs=programs)
    if programs:
        installed.show()
    packages.show(sorted(installed.prefixes))
    hide_secrets(view)
    return UserTools(
        shared=view.paths(caches=False),
        caches=view.paths(caches=True),
        hidden=tuple(map(Path, sorted(view.hidden))),
        files={Path(path): content for path, content in view.files.items()},
        variables=packages.variables | ({"PATH": _search_path()} if programs else {}),
        notices=tuple(dict.fromkeys(view.notices)),
    )


def find_installations(workspace: Path, programs: Iterable[str]) -> UserTools:
    """All that these need to run, and no other tool, cache or config."""
    view = ToolView(workspace)
    Programs(view).show_only(programs)
    view.shown = {path: kind for path, kind in view.shown.items() if not workspace.is_relative_to(path)}
    hide_secrets(view)
    return UserTools(
        shared=tuple(
            path for path in view.paths(caches=False) if not workspace.is_relative_to(path.resolve())
        ),
        hidden=tuple(map(Path, sorted({*view.hidden, *view.files}))),
        variables={"PATH": _search_path()},
    )


def _search_path() -> str:
    """The user's own, and then any of the system's folders that it lacks."""
    entries = os.get_exec_path()
    return ":".join([*entries, *(entry for entry in SYSTEM_PATH.split(":") if entry not in entries)])
