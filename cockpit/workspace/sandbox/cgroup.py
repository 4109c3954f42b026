"""A cgroup for the local sandbox, where the user has been delegated one, as on a systemd desktop.

It stops a burst at once. The watchdog and the rlimits stay, for the controllers that are not delegated.
"""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from cockpit.protocol.values import Limits
from cockpit.system.mounts import mount_points

_PERIOD = 100_000
_OWN_TASKS = 16
"""The sandbox's first process, and the shells that wait with their tracers."""
_NAME = re.compile(r"cockpit-(\d+)-[0-9a-f]+")


class Cgroup:
    def __init__(self, folder: Path, controllers: list[str]) -> None:
        self.controllers = controllers
        self._folder = folder
        self._kills = 0

    @classmethod
    def around(cls, pid: int, limits: Limits) -> "Cgroup | None":
        """Moves that process into a new one."""
        if not (parent := delegated_place()):
            return None
        _sweep(parent)
        folder = parent / f"cockpit-{os.getpid()}-{secrets.token_hex(4)}"
        values = {
            "memory": str(limits.memory),
            "pids": str(limits.processes + _OWN_TASKS),
            "cpu": f"{int(limits.cpus * _PERIOD)} {_PERIOD}",
        }
        try:
            folder.mkdir()
            held = [name for name in values if (folder / f"{name}.max").exists()]
            for name in held:
                (folder / f"{name}.max").write_text(values[name])
            with suppress(OSError):
                (folder / "memory.swap.max").write_text("0")
            if held:
                (folder / "cgroup.procs").write_text(str(pid))
                return cls(folder, held)
        except OSError:
            pass  # The session says what holds its limits.
        cls(folder, []).remove()
        return None

    def has_killed_again(self) -> bool:
        """For memory, since this was last asked."""
        with suppress(OSError):
            if found := re.search(r"(?m)^oom_kill (\d+)", (self._folder / "memory.events").read_text()):
                earlier, self._kills = self._kills, int(found[1])
                return self._kills > earlier
        return False

    def remove(self) -> None:
        with suppress(OSError):
            self._folder.rmdir()


def delegated_place() -> Path | None:
    """Beside Cockpit's own cgroup, since one that has processes cannot pass controllers on."""
    with suppress(OSError, StopIteration):
        top = next(point for point in mount_points() if point.kind == "cgroup2" and point.root == "/")
        own = next(line for line in Path("/proc/self/cgroup").read_text().splitlines() if line[:3] == "0::")
        parent = Path(top.target, own[4:]).parent
        # Root could write anywhere, but that does not make it root's to arrange.
        is_ours = parent.stat().st_uid == os.geteuid() != 0
        return parent if is_ours and parent.is_relative_to(top.target) else None
    return None


def _sweep(parent: Path) -> None:
    """Those of a Cockpit that was killed."""
    for folder in parent.glob("cockpit-*"):
        if (name := _NAME.fullmatch(folder.name)) and not Path("/proc", name[1]).exists():
            Cgroup(folder, []).remove()
