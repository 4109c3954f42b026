"""Which of the host's folders a confined sandbox shows, beside the workspace. Blocks."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from cockpit.sandbox.base import PLUMBING, SandboxError, SandboxSpec
from cockpit.sandbox.environment import HOME, SYSTEM_PATH, WORKSPACE
from cockpit.sandbox.guards import private_folders

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store")
_SANDBOXES_OWN = tuple(map(Path, (WORKSPACE, HOME, PLUMBING, "/tmp", "/proc", "/dev", "/etc", "/var/tmp")))
# Only programs: ~/.cargo, ~/.m2 and their like also hold credentials.
_TOOLCHAINS_IN_HOME = """
    .pyenv .rbenv .nodenv .goenv .rustup .cargo/bin .nvm/versions .volta/bin .volta/tools .asdf .bun/bin
    .deno/bin .ghcup .sdkman/candidates go/bin .local/bin .local/share/uv/python .local/share/uv/tools
    .local/share/pipx/venvs .local/pipx/venvs .local/share/mise .local/share/fnm
"""
_TOOLCHAIN_VARIABLES = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "ASDF_DATA_DIR": ".asdf",
}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def configured_mounts(spec: SandboxSpec) -> list[Path]:
    """Those outside the workspace. The others are guards."""
    for path in spec.read_only_paths:
        if not path.exists():
            raise SandboxError(f"The read-only path {path} does not exist; correct `mounts`.")
        if not is_free(path) or not is_free(path.resolve()):
            raise SandboxError(f"{path} would cover the sandbox's own folders; mount a narrower path.")
        if any(path.resolve().is_relative_to(folder) for folder in private_folders(spec)):
            raise SandboxError(f"{path} is Cockpit's own data, which commands may not see; correct `mounts`.")
        if _passes_through(path, spec.workspace) and not path.resolve().is_relative_to(spec.workspace):
            raise SandboxError(f"{path} is a symlink that commands could change; mount its target instead.")
    return [path for path in spec.read_only_paths if not _passes_through(path, spec.workspace)]


def _passes_through(path: Path, workspace: Path) -> bool:
    return any(step.resolve().is_relative_to(workspace) for step in (path, *path.parents))


def is_free(path: Path) -> bool:
    """Whether something can stand at this path in the sandbox."""
    taken = any(path.is_relative_to(own) for own in (WORKSPACE, PLUMBING, "/proc"))
    return not taken and not any(own.is_relative_to(path) for own in _SANDBOXES_OWN)


def outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not any(path.is_relative_to(outer) for outer in kept):
            kept.append(path)
    return kept


def local_mounts(spec: SandboxSpec) -> list[Path]:
    """The system's programs, known toolchains and configured paths. A symlink comes with its target."""
    toolchains = [
        path
        for path in _toolchains()
        if os.path.isdir(path)
        and is_free(path.resolve())
        and not Path.home().resolve().is_relative_to(path.resolve())
        and not _passes_through(path, spec.workspace)
    ]
    wanted = [
        *(Path(path) for path in _SYSTEM if os.path.exists(path)),
        *toolchains,
        *configured_mounts(spec),
    ]
    return outermost([*wanted, *(path.resolve() for path in wanted)])


def _toolchains() -> Iterator[Path]:
    """Nothing in the workspace has a say in these, since the agent can write there."""
    yield from (Path.home() / name for name in _TOOLCHAINS_IN_HOME.split())
    yield from (Path(os.environ[name]) for name in _TOOLCHAIN_VARIABLES if os.path.isabs(os.getenv(name, "")))
    yield Path("/home/linuxbrew/.linuxbrew")
    if Path(sys.base_prefix) != Path.home() / ".local":
        yield Path(sys.base_prefix)
    for entry in _path_entries():
        if entry.is_relative_to("/opt"):
            yield Path(*entry.parts[:3])
        elif any(os.path.exists(entry.parent / mark) for mark in _ENVIRONMENT_MARKS):
            yield entry.parent


def local_variables(spec: SandboxSpec, mounts: list[Path]) -> dict[str, str]:
    """The PATH entries that still lead somewhere, and what version managers need without the real home."""

    def visible(path: Path) -> bool:
        return os.path.isdir(path) and any(path.is_relative_to(top) for top in (*mounts, spec.workspace))

    entries = [*(str(entry) for entry in _path_entries() if visible(entry)), *SYSTEM_PATH.split(":")]
    variables = {"PATH": ":".join(dict.fromkeys(entries))}
    defaults = {name: str(Path.home() / folder) for name, folder in _TOOLCHAIN_VARIABLES.items()}
    for name in (*defaults, "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT"):
        if (value := os.environ.get(name) or defaults.get(name)) and visible(Path(value)):
            variables[name] = value
    return variables


def _path_entries() -> list[Path]:
    return [Path(os.path.normpath(entry)) for entry in os.get_exec_path() if os.path.isabs(entry)]
