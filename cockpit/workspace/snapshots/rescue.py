"""Outlives a Cockpit that is killed, to take back the harm that it had no time to review.

It waits as a shell on a pipe, which costs next to nothing. Run as a module, it does the rescue.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from cockpit.workspace.snapshots.checkpoints import Checkpoints

_SANDBOX_DIES_IN_SECONDS = 0.2
_WAIT_THEN_RESCUE = 'read -r _ || exec "$@"'


class Rescuer:
    def __init__(
        self, root: Path, session: str, workspace: Path, max_file_size: int, max_storage: int
    ) -> None:
        arguments = map(str, (root, session, workspace, max_file_size, max_storage))
        self._process = subprocess.Popen(
            [
                "/bin/sh",
                "-c",
                _WAIT_THEN_RESCUE,
                "cockpit-rescue",
                sys.executable,
                "-P",
                "-m",
                __name__,
                *arguments,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def dismiss(self) -> None:
        with suppress(OSError):
            self._process.communicate(b"\n")


if __name__ == "__main__":
    root, session, workspace, max_file_size, max_storage = sys.argv[1:]
    checkpoints = Checkpoints(
        Path(root), session, Path(workspace), max_file_size=int(max_file_size), max_storage=int(max_storage)
    )
    time.sleep(_SANDBOX_DIES_IN_SECONDS)
    checkpoints.rescue()
    checkpoints.close()
