"""Asks this machine's git about config and paths. Blocks.

Only for plumbing that runs nothing which a repository names, such as `config` and `rev-parse`. Anything
that reads the index or the working tree can start a filter or a file monitor.
"""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.sandbox.environment import trusted_program
from cockpit.workspace.sandbox.git.config import Setting, parse_listing

# An included config file can be a FIFO.
_SECONDS = 5
_AIMS_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_CONFIG")


class GitError(CockpitError):
    pass


def host_git(workspace: Path) -> str | None:
    return trusted_program("git", workspace, os.get_exec_path())


def ask_git(
    workspace: Path,
    *arguments: str,
    folder: Path | None = None,
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
    seconds: int = _SECONDS,
) -> bytes:
    """Runs in `folder`, or else in the workspace. A key that is not set gives nothing and is no error."""
    git = host_git(workspace)
    if git is None:
        raise GitError("git is not installed on this machine")
    inherited = {name: value for name, value in os.environ.items() if name not in _AIMS_ELSEWHERE}
    try:
        result = subprocess.run(
            [git, *arguments],
            cwd=folder or workspace,
            env={**inherited, **(variables or {}), "LC_ALL": "C"},
            input=stdin,
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not answer within {seconds} seconds") from None
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from None
    if result.returncode and result.stderr:
        said = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise GitError(said.removeprefix("fatal: ").removeprefix("error: "))
    return result.stdout


def settings_in(workspace: Path, content: bytes = b"", file: Path | str = "-") -> list[Setting]:
    """Of a config's text, or else of a file, as git reads them. No include is followed."""
    options = ("config", "--file", str(file), "--list", "--null", "--no-includes")
    return parse_listing(ask_git(workspace, *options, folder=Path("/"), stdin=content))


def settings_at(workspace: Path, folder: Path, includes: str) -> list[tuple[str, Path, Setting]]:
    """All that hold in a folder, each with its scope and its file."""
    options = ("config", "--list", "--null", "--show-scope", "--show-origin", includes)
    fields = ask_git(workspace, *options, folder=folder).split(b"\0")[:-1]
    return [
        (scope.decode(), Path(os.fsdecode(origin.partition(b":")[2])), parse_listing(record + b"\0")[0])
        for scope, origin, record in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    ]
