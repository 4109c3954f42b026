"""What a program or a library does by itself, whatever it was asked.

The sign of it is that the command did not name the path, and that the path is named after the program or
after a library that it has loaded: `/var/cache/fontconfig`, `/var/lib/libuuid`, `~/.sqlite_history`.
"""

import re

from cockpit.protocol.values import Access, SandboxInfo
from cockpit.workspace.places import below

ALWAYS_LOADED = frozenset({"uuid"})
"""Builds of Python that stand alone link these statically."""

_LIBRARY = re.compile(r"/lib([a-z][\w-]*?)(?:-[\d.]+)?\.so[.\d]*\Z")
_STATE = re.compile(r"/(?:var/(lib|cache|lock|run)|run)(?:/(?:lib)?([^/]+)(?:/.*)?)?\Z")
_HISTORY = re.compile(r"\.([a-z]+)(?:_repl)?_history[^/]*")


def library_of(path: str) -> str:
    """ "uuid" for `/usr/lib/libuuid.so.1`; nothing for a path that is no shared library."""
    return found[1] if ".so" in path and (found := _LIBRARY.search(path)) else ""


def is_own_state(access: Access, libraries: frozenset[str], info: SandboxInfo) -> bool:
    """For a path that the command did not name."""
    if access.program.endswith("sh"):
        return False
    if state := _STATE.match(access.target):
        if not state[2]:
            return access.call.startswith("mkdir") or access.call.endswith(("chmod", "chmodat"))
        # A program's own /var/lib holds what it was asked to change, as a package manager's does.
        return state[2] in libraries or (state[1] == "cache" and access.program.startswith(state[2]))
    # On the host the history is the person's real one.
    history = info.kind != "host" and _HISTORY.fullmatch(below(access.target, info.home) or "")
    return bool(history and access.program.startswith(history[1]))
