"""Two agents never share a workspace, or a part of one, in this process or any other."""

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from cockpit.config.copies import copies_folder, note_original
from cockpit.config.scratch import remove_tree
from cockpit.protocol.errors import CockpitError, UsageError, WorkspaceBusy
from cockpit.system import paths


def lock(workspace: str, held: AsyncExitStack) -> None:
    """Holds its folder alone and shares the folders above it, so nested workspaces collide too.

    The locks last as long as `held`. The kernel drops them when the process dies.
    """
    folder, locks = Path(os.path.realpath(workspace)), paths.data_dir() / "workspace-locks"
    if not folder.is_dir():
        raise UsageError(f"The workspace {workspace} is not a folder. Name another with --workspace.")
    try:
        locks.mkdir(mode=0o700, parents=True, exist_ok=True)
        for each in (folder, *folder.parents):
            file = os.open(locks / hashlib.sha256(os.fsencode(each)).hexdigest()[:32], os.O_CREAT, 0o600)
            held.callback(os.close, file)
            fcntl.flock(file, (fcntl.LOCK_EX if each == folder else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        raise WorkspaceBusy(
            f"Another agent is working in {workspace}, or in a folder in or above it. "
            "Close that session, or give this one a copy of the workspace."
        ) from None
    except OSError as error:
        raise CockpitError(f"Cannot write in {paths.data_dir()}: {error.strerror}. Fix that first.") from None


def copy_workspace(workspace: str) -> str:
    """Blocks. The copy will hold real work, so nothing in Cockpit ever removes it."""
    source, copies = Path(workspace), copies_folder()
    if (source / ".git").is_file():
        raise CockpitError(
            f"{workspace} is a linked git worktree, and a copy would share its index. "
            "Make another with `git worktree add`, and use that."
        )
    if copies.is_relative_to(source):
        raise CockpitError(
            f"{workspace} holds Cockpit's own data, so it cannot be copied. Use a folder in it."
        )
    target = None
    try:
        copies.mkdir(mode=0o700, parents=True, exist_ok=True)
        target = Path(tempfile.mkdtemp(prefix=f"{source.name}-", dir=copies))
        # Several times as fast as Python, and it shares the blocks where the file system can.
        sharing = "-c" if sys.platform == "darwin" else "--reflink=auto"
        subprocess.run(["cp", "-a", sharing, f"{source}/.", target], capture_output=True, check=True)
        note_original(target, workspace)
    except (OSError, subprocess.CalledProcessError) as error:
        if target:
            remove_tree(target)
        why = error.strerror if isinstance(error, OSError) else os.fsdecode(error.stderr).partition("\n")[0]
        raise CockpitError(f"Cannot copy {workspace}: {why}. Fix that, or use another folder.") from None
    return str(target)
