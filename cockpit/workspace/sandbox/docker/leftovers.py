"""Labels what Cockpit makes with the process that owns it, and removes what has outlived its owner.

An owner that cannot be looked up from here, such as a cockpit on another machine, counts as living.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import APIError

from cockpit.workspace.sandbox.docker.engine import remove_container

OWNER = "agent-cockpit.owner"
SANDBOX = "agent-cockpit.sandbox"
ROLE = "agent-cockpit.role"


def owner_label(pid: int) -> str:
    return f"{_process_space()} {pid} {_start_time(pid)}"


def sweep(api: docker.APIClient) -> int:
    """Blocks. Returns how many containers it removed."""
    containers = api.containers(all=True, filters={"label": OWNER})
    orphans = [container["Id"] for container in containers if _is_dead(container["Labels"][OWNER])]
    for orphan in orphans:
        with suppress(OSError):
            remove_container(api, orphan)
    for volume in api.volumes(filters={"label": OWNER})["Volumes"] or ():
        if _is_dead(volume["Labels"][OWNER]):
            with suppress(APIError):
                api.remove_volume(volume["Name"])
    return len(orphans)


def _is_dead(label: str) -> bool:
    space, pid, started = [*label.split(" "), "", ""][:3]
    if space != _process_space() or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except (ProcessLookupError, OverflowError):
        return True
    except PermissionError:
        return False
    return _start_time(int(pid)) != started


def _process_space() -> str:
    try:
        return f"{socket.gethostname()}/{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return socket.gethostname()


def _start_time(pid: int) -> str:
    """Tells a process from a later one with the same pid."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:
        return "unknown"
    return "over" if fields[0] == b"Z" else fields[19].decode()
