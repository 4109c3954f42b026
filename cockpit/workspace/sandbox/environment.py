"""The variables, programs and small files that Cockpit gives to commands."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from cockpit.workspace.sandbox.base import PLUMBING

WORKSPACE = "/workspace"
SPARE_HOME = "/home/agent"
"""For when the private home cannot stand at the path of the user's own."""
STATE_FOLDER = f"{PLUMBING}/state"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "SYSTEMD_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PYTHONUNBUFFERED": "1",
}
CONFINED = {**UNATTENDED, "LANG": "C.UTF-8"}

GUARD_CAVEATS = (
    "Git has the person's identity and settings but no credentials. `.git/hooks` is read-only, and a change "
    "to git's config is saved only if it cannot make git run a program.",
    "Secret files such as `.env` look empty and cannot be changed; git ignores them.",
)


def passwd_with_agent(passwd: str, name: str, uid: int, gid: int, home: Path) -> str:
    """The user's entry comes first and names the scratch home, where ssh and the like look for it."""
    others = [line for line in passwd.splitlines() if line.split(":")[2:3] != [str(uid)]]
    entry = f"{name}:x:{uid}:{gid}:Cockpit agent:{home}:/bin/bash"
    return "\n".join([entry, *others, ""])


def trusted_program(name: str, workspace: Path, folders: Iterable[str]) -> str | None:
    """Never one from the workspace, whose programs the agent can replace."""
    outside = (f for f in folders if os.path.isabs(f) and not Path(f).resolve().is_relative_to(workspace))
    return shutil.which(name, path=":".join(outside))
