"""Which file a path leads to, so that the rules judge the file and not one of its names."""

import os
import posixpath
import re
from pathlib import Path

from cockpit.config.secrets import is_within
from cockpit.policy import FileTarget, Place
from cockpit.system.symlinks import link_on_disk, resolve


def locate(path: str, place: Place, workspace: Path) -> FileTarget:
    """Outside the workspace, a sandbox's symlinks cannot be seen from here. The script stops at those."""
    top = place.workspace_paths[0]

    def on_host(seen_at: str) -> str | None:
        if not is_within(seen_at, top):
            return None if place.confined else seen_at
        name = posixpath.relpath(seen_at, top)
        return None if place.confined and place.secrets.masks(name) else str(workspace / name)

    def link_at(seen_at: str) -> str | None:
        if seen_at in place.workspace_paths:
            return None if seen_at == top else top
        return link_on_disk(real) if (real := on_host(seen_at)) else None

    route = resolve(posixpath.join(place.cwd, re.sub(r"^~(?=/|$)", lambda _: place.home, path)), link_at)
    inner_links = [link for link in route.links if is_within(link, top)]
    leads_out = inner_links[0] if inner_links and not is_within(route.real, top) else ""
    folder = on_host(posixpath.dirname(route.real))
    lacks_folder = folder is not None and not os.path.lexists(folder)
    return FileTarget(route.real, tuple(route.spellings), leads_out, lacks_folder)
