"""What a confined sandbox's file system holds for as long as it lives. Blocks.

Everything stands at the path that it has on this machine, because tools write their paths into what they
make. The home folder is there too, but starts empty: it gets only what is listed here.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cockpit.system.symlinks import resolve
from cockpit.workspace.sandbox.base import PLUMBING, SandboxError, SandboxSpec
from cockpit.workspace.sandbox.environment import SPARE_HOME, WORKSPACE
from cockpit.workspace.sandbox.guards import private_folders
from cockpit.workspace.sandbox.tools import UserTools

_TMP = Path("/tmp")
_PROGRAMS = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")))
_PACKAGE_STORES = (
    *map(Path, ("/nix/store", "/gnu/store", "/var/cache/fontconfig", "/var/lib/apt/lists")),
    *(Path("/var/lib", name) for name in ("dpkg", "rpm", "pacman", "alternatives", "gems", "ghc", "texmf")),
)
_SYSTEM_DATA = (Path("/etc"), Path("/usr/share"), Path("/usr/local/share"))
"""A container can be shown what the user's config names in these, such as a CA bundle."""
_CLOSED = tuple(map(Path, (WORKSPACE, PLUMBING, "/proc")))
"""Nothing else can stand in these."""
_NEEDED = (*_CLOSED, *map(Path, ("/tmp", "/var/tmp", "/dev", "/etc")))
_NEEDED_BY_PROGRAMS = (*_PROGRAMS, *map(Path, ("/usr/bin", "/usr/lib", "/usr/local/bin", "/sys", "/dev/shm")))


@dataclass(frozen=True)
class Filesystem:
    workspace: Path
    """Where commands see the workspace: at its own path, if that is free."""
    spellings: tuple[str, ...]
    """Every path that leads to it, `workspace` first."""
    home: Path
    shared: Mapping[Path, Path]
    """The host's file or folder to show read-only at each path."""
    caches: tuple[Path, ...]
    cache_spellings: tuple[str, ...]
    """Every path that leads to one of them."""
    hidden: tuple[Path, ...]
    """Paths within those that must look empty."""
    cleaned: Mapping[Path, Path]
    """The copy without credentials of each of the user's config files."""
    in_skeleton: frozenset[Path]
    """Those of them that are plain files of the sandbox's own, which commands may change."""
    skeleton: Path
    """A host folder with the files, folders and symlinks that the sandbox's root starts with."""
    variables: Mapping[str, str]
    caveats: tuple[str, ...]

    def is_free(self, path: Path) -> bool:
        """Whether the host's folder can stand at its own path, and cover nothing of the sandbox's."""
        return is_free(path) and not self.home.is_relative_to(path)

    def needs_a_frame(self, folder: Path) -> bool:
        """Whether commands could write in this folder of the sandbox's own, and no program needs to."""
        if self.home in folder.parents:
            return not folder.relative_to(self.home).parts[0].startswith(".")
        return folder != self.home and any(top in folder.parents for top in (_TMP, Path("/var/tmp")))


def is_free(path: Path) -> bool:
    return not _inside(path, _CLOSED) and not any(own.is_relative_to(path) for own in _NEEDED)


def can_hold_a_project(path: Path) -> bool:
    return is_free(path) and not any(own.is_relative_to(path) for own in _NEEDED_BY_PROGRAMS)


def private_home(spec: SandboxSpec) -> Path:
    """A made-up home, as a task or the audit gives one, is not mixed with the user's tools."""
    return Path(SPARE_HOME) if spec.home_files else home_beside(spec.workspace)


def home_beside(workspace: Path) -> Path:
    """The user's own path, if the sandbox's home can stand there."""
    home = Path.home().resolve()
    taken = home.is_relative_to(workspace) or _inside(home, (*_PROGRAMS, Path("/dev"), Path("/etc")))
    return home if can_hold_a_project(home) and not taken else Path(SPARE_HOME)


def outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not _inside(path, kept):
            kept.append(path)
    return kept


class FilesystemBuilder:
    def __init__(self, spec: SandboxSpec, *, in_container: bool) -> None:
        self._spec = spec
        self._in_container = in_container
        self._home = private_home(spec)
        self._private = private_folders(spec)
        self._links: dict[Path, str] = {}
        self._skeleton = spec.scratch / "skeleton"

    def build(self, tools: UserTools) -> Filesystem:
        spec, home = self._spec, self._home
        at_own_path = can_hold_a_project(spec.workspace) and not home.is_relative_to(spec.workspace)
        workspace = spec.workspace if at_own_path else Path(WORKSPACE)
        spellings = [path for path in spec.spellings if at_own_path and path.resolve() == workspace]
        for path in spellings:
            self._reach(path)
        spelled_home = Path.home() if self._reach(Path.home()) == home else home

        caches = outermost(self._admitted(tools.caches))
        system = [] if self._in_container else [*_PROGRAMS, *_PACKAGE_STORES]
        wanted = [*map(self._reach, filter(os.path.exists, system)), *self._admitted(tools.shared)]
        shared = {path: path for path in outermost([*wanted, *self._configured()]) if os.path.exists(path)}
        shared = {path: path for path in shared if not _inside(path, caches)}
        for path in spec.read_only_paths:
            if not self._leads_there(path) and not self._in_workspace(path):
                shared[path] = path.resolve()

        for path in tools.files:
            if not self._in_workspace(path.parent):
                self._reach(path.parent)

        shown = [*shared, *caches]
        for path in shown:
            self._make_room(path.parent)
        self._make_room(workspace.parent.parent)
        for link, target in self._links.items():
            if self._can_link(link) and not _inside(link, [*shown, workspace]):
                self._bone(link).symlink_to(target)
        self._bone(home).mkdir(exist_ok=True)
        for name, text in spec.home_files.items():
            self._bone(home / _checked(name, text)).write_bytes(os.fsencode(text))
        cleaned, in_skeleton = self._place_files(tools.files, shown)

        spellings = [path for path in spellings if self._leads_there(path)]
        variables = {
            **tools.variables,
            "HOME": str(spelled_home if self._leads_there(spelled_home) else home),
        }
        return Filesystem(
            workspace=workspace,
            spellings=tuple(dict.fromkeys([*map(str, (workspace, *spellings)), WORKSPACE])),
            home=home,
            shared=shared,
            caches=tuple(caches),
            cache_spellings=tuple(str(path) for path in tools.caches if _inside(path.resolve(), caches)),
            hidden=tuple(self._hidden(tools.hidden, {**shared, **{path: path for path in caches}})),
            cleaned=cleaned,
            in_skeleton=frozenset(in_skeleton),
            skeleton=self._skeleton,
            variables=variables,
            caveats=() if workspace == spec.workspace else (_displaced(spec.workspace),),
        )

    def _reach(self, path: Path) -> Path:
        """The real path. The symlinks on the way are made in the sandbox too."""
        self._links.update(_links_on_the_way(path))
        return Path(os.path.realpath(path))

    def _can_link(self, link: Path) -> bool:
        if self._in_container:
            return is_free(link) and _inside(link, (self._home, _TMP)) and link != self._home
        return is_free(link) and not _inside(link, [Path("/etc"), Path("/dev")]) and link != self._home

    def _leads_there(self, path: Path) -> bool:
        return all(map(self._can_link, _links_on_the_way(path)))

    def _in_workspace(self, path: Path) -> bool:
        """Also if a symlink there leads out again, since commands can change that."""
        return any(
            _inside(step, [self._spec.workspace]) for step in (*_links_on_the_way(path), path.resolve())
        )

    def _admitted(self, paths: Iterable[Path]) -> list[Path]:
        admitted = []
        for path in paths:
            real = Path(os.path.realpath(path))
            if not is_free(real) or self._home.is_relative_to(real) or Path.home().resolve() == real:
                continue
            if self._in_workspace(path) or _inside(real, self._private):
                continue
            self._reach(path)
            is_lacking = self._in_container and any(folder in real.parents for folder in _SYSTEM_DATA)
            if is_lacking or not _inside(real, (*_PROGRAMS, Path("/etc"), Path("/dev"), Path("/sys"))):
                admitted.append(real)
        return admitted

    def _configured(self) -> list[Path]:
        """Those of `mounts` that lie outside the workspace. The others are guards."""
        outside = []
        for path in self._spec.read_only_paths:
            if not path.exists():
                raise SandboxError(f"The read-only path {path} does not exist; correct `mounts`.")
            if not is_free(path) or not is_free(path.resolve()):
                raise SandboxError(f"{path} would cover the sandbox's own folders; mount a narrower path.")
            if _inside(path.resolve(), self._private):
                raise SandboxError(
                    f"{path} is Cockpit's own data, which commands may not see; correct `mounts`."
                )
            if not self._in_workspace(path):
                outside.append(self._reach(path))
            elif not path.resolve().is_relative_to(self._spec.workspace):
                raise SandboxError(
                    f"{path} is a symlink that commands could change; mount its target instead."
                )
        return outside

    def _hidden(self, secrets: Iterable[Path], shown: Mapping[Path, Path]) -> list[Path]:
        unseen = [
            path.resolve() for path in (*secrets, *self._private, self._spec.workspace) if path.exists()
        ]
        return outermost(
            target / path.relative_to(source)
            for path in unseen
            for target, source in shown.items()
            if source in path.parents
        )

    def _place_files(
        self, files: Mapping[Path, bytes], shown: list[Path]
    ) -> tuple[dict[Path, Path], list[Path]]:
        cleaned, in_skeleton = {}, []
        (folder := self._spec.scratch / "cleaned").mkdir(exist_ok=True)
        for number, (path, content) in enumerate(files.items()):
            target = Path(os.path.realpath(path.parent), path.name)
            if _inside(target, [*shown, self._spec.workspace, Path("/etc")]):
                target = target.resolve()
            elif not is_free(target):
                continue
            elif target.is_relative_to(self._home) or not self._in_container:
                in_skeleton.append(target)
                if not os.path.lexists(self._bone(target)):
                    self._bone(target).write_bytes(content)
            cleaned[target] = folder / str(number)
            cleaned[target].write_bytes(content)
            cleaned[target].chmod(0o644)
        return cleaned, in_skeleton

    def _make_room(self, folder: Path) -> None:
        """Docker would make these folders for root, and programs could then keep nothing beside a cache."""
        if self._home in folder.parents:
            self._bone(folder).mkdir(exist_ok=True)

    def _bone(self, path: Path) -> Path:
        """The path's place in the skeleton."""
        place = self._skeleton / path.relative_to("/")
        if os.path.realpath(place.parent) != str(place.parent):
            raise SandboxError(f"{path} lies behind a symlink, so it cannot be made in the sandbox.")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place


def _inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _links_on_the_way(path: Path) -> dict[Path, str]:
    return {Path(link): text for link, text in resolve(str(path)).links.items()}


def _checked(name: str, text: str) -> str:
    if name.startswith("/") or ".." in PurePosixPath(name).parts or "\0" in name + text:
        raise SandboxError(f"The home file {name!r} must be text, at a relative path inside the home.")
    return name


def _displaced(workspace: Path) -> str:
    return (
        f"The workspace is at {WORKSPACE}, because its own path {workspace} collides with a folder that the "
        "sandbox needs. What records its own path, such as a virtualenv, will not work outside the sandbox."
    )
