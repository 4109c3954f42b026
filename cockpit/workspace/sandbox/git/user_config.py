"""The user's git config as a sandbox gets it: file by file, with the credentials taken out. Blocks.

Included files are copied too, and not merged in, so git still decides `includeIf` for each repository.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from cockpit.config.secrets import is_secret_path
from cockpit.workspace.sandbox.base import PLUMBING, SandboxSpec
from cockpit.workspace.sandbox.git.config import INCLUDE, Setting, render, without_credentials
from cockpit.workspace.sandbox.git.host import GitError, host_git, settings_at, settings_in
from cockpit.workspace.sandbox.git_index import read_plain_file

FOLDER = f"{PLUMBING}/git"

_BROKEN = b"[This file cannot be read on the host, so git fails here as it does there\n"
_IGNORE = f"{FOLDER}/ignore"
_ATTRIBUTES = f"{FOLDER}/attributes"
# A mask is read-only, and empty or very old. Opening it to see would count as a try for the secret.
_AS_STAGED = (
    f"if test -w %f || (test -s %f && test %f -nt {FOLDER}/epoch); then cat;"
    " else git cat-file blob :0:%f 2>/dev/null"
    " || { echo %f is a hidden secret, so git cannot add it. >&2; false; }; fi"
)
_EPOCH = (1, 1)
_DEFAULTS = [
    # Git reads a mask as what it has staged already, and fails if it has nothing.
    Setting("filter.cockpit-hidden.clean", _AS_STAGED),
    Setting("filter.cockpit-hidden.smudge", "cat"),
    Setting("filter.cockpit-hidden.required", "true"),
    # No diff and no search shows its lines, of any version.
    Setting("diff.cockpit-hidden.textconv", "true"),
    Setting("diff.cockpit-hidden.binary", "true"),
    Setting("core.attributesfile", _ATTRIBUTES),
    Setting("core.excludesfile", _IGNORE),
    Setting("user.name", "Cockpit agent"),
    Setting("safe.directory", "*"),
    Setting("http.proxyauthmethod", "basic"),
]
_IDENTITY = re.compile(r"GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL|DATE)|EMAIL")
_SIGNS = re.compile(r"(commit|tag|push)\.gpgsign|tag\.forcesignannotated")
_NAMED_FILES = {
    "core.attributesfile": "attributes",
    "core.hookspath": "hook",
    "commit.template": "message|template",
    "init.templatedir": "template",
    "mailmap.file": "mailmap",
    "blame.ignorerevsfile": "revs",
    "core.excludesfile": "ignore|exclude",
}
"""A repository's own config may be a stranger's, so what it names must also look like such a file."""
_DEEPEST_INCLUDE = 10
_LARGEST_BLANK = 1024**2
_NO_GIT = "Git is not installed on this machine, so `.git/config` cannot be checked for credentials."
_UNSIGNED = "The signing key stays outside the sandbox, so commits and tags made here are not signed."


class UserGit:
    def __init__(self, spec: SandboxSpec, *, in_container: bool) -> None:
        self.folder = spec.scratch / "git"
        """What the sandbox sees at FOLDER."""
        self.notices: list[str] = []
        self.caveats: list[str] = []
        self.shared: list[Path] = []
        self.with_credentials: set[Path] = set()
        """The real config files that hold one."""
        self.variables_of_a_read: dict[str, str] = {}
        self.variables = {name: value for name, value in os.environ.items() if _IDENTITY.fullmatch(name)}
        self.variables["GIT_CONFIG_SYSTEM"] = f"{FOLDER}/system"
        # The workspace is a mount, and in a preview another file system than the rest of its repository.
        self.variables["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        self.installed = host_git(spec.workspace) is not None
        self._workspace = spec.workspace
        self._included: dict[Path, str] = {}
        self._ignored: Collection[Path] | None = None
        self._excludes_file = _default("ignore")
        self._attributes_file = _default("attributes")
        self.folder.mkdir(exist_ok=True)
        (self.folder / "epoch").touch()
        os.utime(self.folder / "epoch", _EPOCH)

        system = [
            *_DEFAULTS,
            *([] if "EMAIL" in os.environ else [Setting("user.email", "agent@cockpit.invalid")]),
        ]
        if in_container:
            system.append(Setting("include.path", "/etc/gitconfig"))
            (self.folder / "bin").mkdir(exist_ok=True)
            Path(shutil.copyfile(Path(__file__).with_name("shim.sh"), self.folder / "bin/git")).chmod(0o755)
        self.global_config = b""
        if self.installed:
            system += self._read_users_files()
        elif (spec.workspace / ".git").exists():
            self.notices.append(_NO_GIT)
        (self.folder / "system").write_bytes(render(system))

    def cleaned(
        self, settings: Iterable[Setting], folder: Path, *, own: bool, depth: int = 0
    ) -> list[Setting]:
        """`folder` holds their file. `own` is for the user's files, as against a repository's."""
        cleaned = []
        for key, value in without_credentials(settings):
            if INCLUDE.fullmatch(key):
                key = key.replace(":./", f":{folder}/")
                value = self._include(folder / os.path.expanduser(value or ""), own, depth + 1)
            elif key == "core.excludesfile":
                value = _IGNORE
            elif key == "core.attributesfile":
                value = _ATTRIBUTES
            elif own and (key == "core.fsmonitor" or _SIGNS.fullmatch(key)):
                continue
            cleaned.append(Setting(key, value))
        return cleaned

    def ignore(self, hidden: Collection[Path]) -> None:
        """Beside the user's rules, keeps git from committing a mask, which would replace the hidden file."""
        if hidden != self._ignored:
            self._ignored = hidden
            rules = list(map(_rule_for, sorted(hidden)))
            self._write("ignore", self._excludes_file, rules)
            # Ignoring does nothing for a file that is tracked, or added by force.
            self._write("attributes", self._attributes_file, map(_filter_for, rules))

    def blank_like(self, status: os.stat_result) -> Path:
        """A file of spaces to mask a tracked one with."""
        size = status.st_size if status.st_size <= _LARGEST_BLANK else 0
        mode = 0o444 | status.st_mode & 0o100
        if not (blank := self.folder.with_name(f"blank-{size}-{mode:o}")).exists():
            blank.write_bytes(b" " * size)
            blank.chmod(mode)
            # Git may note this date in the index, where it must not pass for the real file's.
            os.utime(blank, _EPOCH)
        return blank

    def _write(self, name: str, users_file: Path, rules: Iterable[bytes]) -> None:
        (self.folder / f"{name}.new").write_bytes(read_plain_file(users_file) + b"\n" + b"".join(rules))
        (self.folder / f"{name}.new").replace(self.folder / name)

    def _read_users_files(self) -> list[Setting]:
        """Returns the system's settings."""
        by_scope: dict[bool, list[Setting]] = {True: [], False: []}
        try:
            for scope, file, setting in settings_at(self._workspace, Path("/"), "--no-includes"):
                self._note(file, [setting])
                by_scope[scope == "system"] += self.cleaned([setting], file.parent, own=True)
            self.global_config = render(by_scope[False])
        except GitError as error:
            self.global_config = broken_like(error)
            self.notices.append(_broken(error))
            return []
        try:
            self._follow(settings_at(self._workspace, self._workspace, "--includes"))
        except GitError as error:
            self.notices.append(_broken(error))
        return by_scope[True]

    def _follow(self, settings: list[tuple[str, Path, Setting]]) -> None:
        """Takes up what the settings that hold in the workspace ask for."""
        latest = {key: (scope in ("local", "worktree"), value) for scope, _, (key, value) in settings}
        if any(key.startswith("filter.lfs.") for key in latest):
            # The filter stores each changed file, even for a diff.
            self.variables_of_a_read["GIT_CONFIG_PARAMETERS"] = "'lfs.storage=/tmp/.git-lfs-of-reads'"
        for key, looks_right in _NAMED_FILES.items():
            of_repository, value = latest.get(key, (False, None))
            path = Path(os.path.realpath(self._workspace / os.path.expanduser(value or "")))
            if not value or is_secret_path(str(path), str(Path.home())):
                continue
            if of_repository and not re.search(looks_right, path.name, re.IGNORECASE):
                self.notices += [] if path.is_relative_to(self._workspace) else [_left_out(key, path)]
            elif key == "core.excludesfile":
                self._excludes_file = path
            elif key == "core.attributesfile":
                self._attributes_file = path
            elif os.path.isabs(spelled := os.path.expanduser(value)) and path.exists():
                self.shared.append(Path(spelled))
        signing = (found for key, found in latest.items() if _SIGNS.fullmatch(key))
        if any(
            not local and (value or "").lower() not in ("false", "no", "off", "0") for local, value in signing
        ):
            self.caveats.append(_UNSIGNED)

    def _note(self, file: Path, settings: list[Setting]) -> None:
        if file.is_absolute() and without_credentials(settings) != settings:
            self.with_credentials.add(file.resolve())

    def _include(self, path: Path, own: bool, depth: int) -> str:
        """Where the sandbox finds its copy of that file."""
        real = Path(os.path.realpath(path))
        name = self._included.setdefault(path, f"included-{len(self._included)}")
        content = _BROKEN
        if depth <= _DEEPEST_INCLUDE:
            # The user's own config may well keep their tokens apart, in a file with a secret's name.
            readable = own or not is_secret_path(str(real), str(Path.home()))
            try:
                settings = settings_in(self._workspace, read_plain_file(real) if readable else b"")
                self._note(real, settings)
                content = render(self.cleaned(settings, path.parent, own=own, depth=depth))
            except GitError as error:
                content = broken_like(error)
        (self.folder / name).write_bytes(content)
        return f"{FOLDER}/{name}"


def broken_like(error: GitError) -> bytes:
    """A config on which git stops at the same line, and which gives nothing away."""
    line = re.search(r"config line (\d+)", str(error))
    return b"\n" * (int(line[1]) - 1 if line else 0) + _BROKEN


def _default(name: str) -> Path:
    return Path(
        os.path.realpath(Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", name))
    )


def _rule_for(path: Path) -> bytes:
    """One list serves every repository, so the path is written from the top of the nearest."""
    top = next((folder for folder in path.parents if os.path.lexists(folder / ".git")), None)
    written = f"/{path.relative_to(top)}" if top else path.name
    return os.fsencode(re.sub(r"[\\*?\[ !#]", r"\\\g<0>", written).replace("\n", "?")) + b"\n"


def _filter_for(rule: bytes) -> bytes:
    pattern = re.sub(rb"\\ |[\t\r]", b"[[:space:]]", rule.removesuffix(b"\n"))
    return pattern + b" filter=cockpit-hidden diff=cockpit-hidden\n"


def _broken(error: GitError) -> str:
    return f"Git cannot read its config ({error}), so it fails in the sandbox too. Correct that, then resume."


def _left_out(key: str, path: Path) -> str:
    return (
        f"The repository's {key} is {path}, which the sandbox leaves out. If it is yours, add it to `mounts`."
    )
