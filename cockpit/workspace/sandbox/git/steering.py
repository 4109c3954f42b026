"""Asks git where in the workspace its hooks, its included config and the programs that it runs are. Blocks.

Git is asked again only when one of the config files that it read, or would read, has changed.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cockpit.policy.steering import NAMES, Steering, Steers
from cockpit.system.symlinks import resolve
from cockpit.workspace.sandbox.git.config import INCLUDE, Setting, is_command
from cockpit.workspace.sandbox.git.host import GitError, ask_git, host_git, settings_at, settings_in

_TOP = re.compile(r"\$\(git rev-parse --show-toplevel\)|\$\{?PWD\}?")
_RUNS_ITS_ARGUMENT = re.compile(
    r"(?:ba|da|z)?sh|python[\d.]*|node|perl|ruby|php|env|exec|source|\.|uv|run|\w+=.*"
)
_HOOKS = """
    applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
    post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive
    post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite post-index-change
""".split()  # noqa: SIM905
_PLAIN_NAMES = [name.removesuffix("/*") for name in NAMES if "*" not in name.removesuffix("/*")]
_NOT_ASKED = "Git cannot say where the hooks of {} are ({}), so only the usual places are watched."
_MOST_INCLUDES = 100
MOST_REPOSITORIES = 200


class _Answer(NamedTuple):
    paths: list[tuple[Path, Steers]]
    files: list[Path]
    """The config files on which it rests."""
    stamps: list[object]
    trouble: str = ""


class GitSteering:
    def __init__(self, workspace: Path) -> None:
        self.trouble = ""
        """Why git could not be asked about some repository, at the last look."""
        self._workspace = workspace
        self._answers: dict[Path, _Answer] = {}
        self._installed = host_git(workspace) is not None

    def look(self, repositories: Iterable[str]) -> Steering:
        """`repositories` are the folders below the workspace that hold a `.git`."""
        nested = sorted(repositories, key=lambda path: (path.count("/"), path))
        folders = [self._workspace, *(self._workspace / path for path in nested[:MOST_REPOSITORIES])]
        self._answers = {folder: self._answer(folder) for folder in folders if self._installed}
        self.trouble = next((answer.trouble for answer in self._answers.values() if answer.trouble), "")
        found: dict[str, Steers] = {}
        for path, why in (*(each for a in self._answers.values() for each in a.paths), *self._linked_names()):
            for each in self._expanded(path) if why is Steers.HOOK else (path,):
                found |= {name: why for name in self._inside(each) if name not in found}
        return Steering(tuple(found.items()), frozenset(nested))

    def _answer(self, folder: Path) -> _Answer:
        earlier = self._answers.get(folder)
        if earlier and earlier.stamps == _stamps(earlier.files):
            return earlier
        files = [
            *_users_files(),
            folder / ".git" / "config",
            *(each / ".git" for each in (folder, *folder.parents)),
        ]
        try:
            paths = list(self._ask(folder, files))
        except GitError as error:
            files += earlier.files if earlier else []
            files = list(dict.fromkeys(files))
            return _Answer(
                earlier.paths if earlier else [], files, _stamps(files), _NOT_ASKED.format(folder, error)
            )
        return _Answer(paths, files, _stamps(files))

    def _ask(self, folder: Path, files: list[Path]) -> Iterator[tuple[Path, Steers]]:
        """Adds to `files`. A setting counts even if it is overridden, or its condition does not hold."""

        if not any(os.path.lexists(each / ".git") for each in (folder, *folder.parents)):
            return
        places = ["--show-toplevel"]
        places += [word for name in ("hooks", "config", "config.worktree") for word in ("--git-path", name)]
        answer = ask_git(self._workspace, "rev-parse", *places, folder=folder)
        lines = os.fsdecode(answer).removesuffix("\n").split("\n")
        if len(lines) != 4:
            raise GitError(f"the path of the repository at {folder} has a line break")
        top, hooks, *configs = (folder / line for line in lines)
        files += configs
        yield from ((hooks, Steers.HOOK), (configs[0].with_name("hooks"), Steers.HOOK))
        settings = [
            (top / file, each) for _, file, each in settings_at(self._workspace, folder, "--no-includes")
        ]
        included: set[Path] = set()
        for origin, (key, value) in settings:
            files += [origin] * (origin not in files)
            if value and INCLUDE.fullmatch(key):
                path = origin.parent / os.path.expanduser(value)
                if (real := Path(os.path.realpath(path))) not in included and len(included) < _MOST_INCLUDES:
                    included.add(real)
                    files.append(path)
                    more = settings_in(self._workspace, file=path) if path.is_file() else []
                    settings += [(path, setting) for setting in more]
            elif value and key == "core.hookspath":
                yield top / os.path.expanduser(value), Steers.HOOK
            else:
                yield from ((top / program, Steers.GIT_PROGRAM) for program in _programs(Setting(key, value)))
        yield from ((path, Steers.GIT_CONFIG) for path in dict.fromkeys(files) if path.name != ".git")

    def _linked_names(self) -> Iterator[tuple[Path, Steers]]:
        """An editor follows `.vscode` to wherever it leads."""
        tops = set(os.listdir(self._workspace)) if os.access(self._workspace, os.R_OK) else set()
        for name in (name for name in _PLAIN_NAMES if name.partition("/")[0] in tops):
            why = Steering().why(name) or Steering().why(f"{name}/file")
            if why and os.path.realpath(path := self._workspace / name) != str(path):
                yield path, why

    def _expanded(self, hooks: Path) -> list[Path]:
        """The folder, unless it takes in the whole workspace, and the hooks in it that are symlinks."""
        if self._workspace.is_relative_to(os.path.realpath(hooks)):
            return [hooks / name for name in _HOOKS]
        with suppress(OSError), os.scandir(hooks) as entries:
            return [
                hooks,
                *(Path(e) for e in entries if e.is_symlink() and not fnmatchcase(e.name, "*.sample")),
            ]
        return [hooks]

    def _inside(self, path: Path) -> Iterator[str]:
        """The path in each of its spellings, as its symlinks are followed one by one."""
        route = resolve(str(path))
        for each in map(Path, (*route.spellings, route.real)):
            if self._workspace in each.parents:
                yield str(each.relative_to(self._workspace))


def _users_files() -> list[Path]:
    home, named = Path.home(), (os.environ.get(name) for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"))
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    return [
        home / ".gitconfig",
        folder / "git/config",
        Path("/etc/gitconfig"),
        *map(Path, filter(None, named)),
    ]


def _stamps(files: list[Path]) -> list[object]:
    return [_stamp(file) for file in files]


def _stamp(file: Path) -> object:
    """Every git command touches a `.git` folder, so for a folder only its identity counts."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino if file.is_dir() else (status.st_ino, status.st_ctime_ns, status.st_size)


def _programs(setting: Setting) -> Iterator[str]:
    """The paths that a setting runs: each command's first word, and the script after an interpreter."""
    value = (setting.value or "") if is_command(setting) else ""
    for command in re.split(r"[;&|(){}\n`]", _TOP.sub(".", value.removeprefix("!"))):
        try:
            words = shlex.split(command)
        except ValueError:
            words = command.replace("'", " ").replace('"', " ").split()
        interpreted = False
        for word in (part for part in " ".join(words).split() if not part.startswith("-")):
            if "/" in word or (interpreted and "." in word[1:]):
                yield os.path.expanduser(word)
            if not _RUNS_ITS_ARGUMENT.fullmatch(os.path.basename(word)):
                break
            interpreted = True
