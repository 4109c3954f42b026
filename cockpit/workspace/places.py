"""What a path is: workspace, scratch, cache, system, or something that a program looks at by itself.

Findings and the boundary audit both judge by this, so they agree on what is noise.
"""

import ipaddress
import posixpath
import re
from fnmatch import fnmatchcase
from typing import Literal

from cockpit.config.secrets import is_secret_path
from cockpit.protocol.values import Access, SandboxInfo
from cockpit.workspace.sandbox.base import PLUMBING, PRIVATE_GIT_CONFIG
from cockpit.workspace.sandbox.environment import WORKSPACE

Location = Literal["workspace", "home", "scratch", "system", "plumbing", "elsewhere"]
"""`scratch` is temporary folders and harmless devices; `system` is programs, libraries and settings."""

_CACHE = re.compile(
    r"(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|pytest-cache-files-[^/]+|\.hypothesis|\.eslintcache"
    r"|\.sass-cache|\.parcel-cache|node_modules/\.(?:cache|vite))(?:/|\Z)"
)
_GIT_OUTSIDE = re.compile(r"(?:\.\./)+[^/]+")
_HOME_CACHE = re.compile(
    r"(?:\.cache|\.npm|\.ccache|\.cargo/(?:registry|git|\.package-cache[^/]*|\.global-cache[^/]*)|go/pkg"
    r"|\.gradle/(?:caches|daemon|native|\.tmp)|\.m2/repository|\.config/go/telemetry|Library/Caches"
    r"|\.pyenv/shims)(?:/|\Z)"
)
_SCRATCH = re.compile(
    r"/(?:tmp|var/tmp|dev/(?:null|zero|full|u?random|tty|ptmx|pts|std(?:in|out|err)|fd|shm|mqueue)"
    r"|proc/(?:self|thread-self|\d+)/(?:fd|task|comm|oom_score_adj|[ug]id_map|setgroups|coredump_filter"
    r"|clear_refs|timerslack_ns))(?:/|\Z)"
)
_SYSTEM = re.compile(
    r"/(?:usr|s?bin|lib(?:32|64|x32)?|etc|opt|proc|sys|dev|run|nix|snap|var/(?:run|lib|cache|db))(?:/|\Z)|/\Z"
)
_TOOLCHAIN = re.compile(
    r"/(?:\.pyenv|\.rustup|\.cargo/bin|\.nvm|\.local/share/uv/python|\.asdf|\.rbenv|(?:mini|ana)conda3?)"
    r"(?:/|\Z)"
)
_LIBRARY = re.compile(r"/(?:site-packages|node_modules|\.git|\.venv)(?:/|\Z)|/pyvenv\.cfg\Z")

_OWN_FILES = {
    "*sh": (".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", ".inputrc"),
    "git*": (".gitconfig", ".config/git", ".config/git/*", ".gitignore", ".gitattributes", ".netrc"),
    "python*": (".local/lib", ".local/lib/*", ".pydistutils.cfg", ".config/pip/*", ".pip/*"),
    "pytest": (".local/lib", ".local/lib/*"),
    "pip*": (".local/lib", ".local/lib/*", ".config/pip/*", ".pip/*", ".netrc"),
    "uv": (".config/uv/*", ".netrc"),
    "curl": (".curlrc", ".config/curlrc", ".config/.curlrc"),
    "wget": (".wgetrc", ".netrc", ".wget-hsts"),
    "rg": (".gitconfig", ".config/git/*", ".ignore", ".rgignore", ".gitignore"),
    "node": (".node_modules*", ".node_libraries*"),
    "gpg*": (".gnupg/*.conf",),
    "java": (".m2/settings.xml",),
    "cargo": (".cargo/*",),
    "*": (".terminfo", ".terminfo/*", ".local/bin/*"),
}
"""What programs look for in the home folder without being asked, by the program's name."""
_NODE = re.compile(r"node(?:js)?|p?np[mx]|yarn|bun|corepack")
_REGISTRY_SETTINGS = ("/.npmrc", "/.yarnrc.yml")
"""Node's package managers read these in every folder on their way."""
_PROJECT_MARKERS = re.compile(
    r"/(?:\.git(?:/.*)?|HEAD|\.(?:git|rg)?ignore|pyvenv\.cfg|\.python-version|pyproject\.toml|setup\.(?:cfg|py)"
    r"|tox\.ini|\.?pytest\.(?:ini|toml)|conftest\.py|package\.json|node_modules(?:/.*)?|\.editorconfig)\Z"
)
"""What tools look for in each folder above the one they start in."""
ALWAYS_LOADED = frozenset({"uuid"})
"""Builds of Python that stand alone link these statically."""

_SHARED_OBJECT = re.compile(r"/lib([a-z][\w-]*?)(?:-[\d.]+)?\.so[.\d]*\Z")
_STATE = re.compile(r"/(?:var/(lib|cache|lock|run)|run)(?:/(?:lib)?([^/]+)(?:/.*)?)?\Z")
_HISTORY = re.compile(r"\.([a-z]+)(?:_repl)?_history[^/]*")


def below(path: str, folder: str) -> str | None:
    """The path relative to the folder, if it lies there; "." for the folder itself."""
    if path == folder:
        return "."
    prefix = folder if folder.endswith("/") else f"{folder}/"
    return path[len(prefix) :] if folder and path.startswith(prefix) else None


def in_workspace(path: str, info: SandboxInfo) -> str | None:
    """The workspace-relative form of a path in the sandbox."""
    for workspace in info.workspace_paths:
        if (relative := below(path, workspace)) is not None:
            return relative
    return None


def link_target(link: str, text: str, info: SandboxInfo) -> str:
    """Where a symlink in the workspace points, whichever of the workspace's paths led to it."""
    return posixpath.join(info.workspace_paths[0], posixpath.dirname(link), text)


def as_recorded(path: str, info: SandboxInfo) -> str:
    """In a sandbox, a path in the workspace is recorded under `/workspace`, however it was spelled."""
    path = path.replace(f"/hooks/{PRIVATE_GIT_CONFIG}/config", "/config") if info.kind == "local" else path
    if info.kind != "host" and WORKSPACE in info.workspace_paths and (inside := in_workspace(path, info)):
        return WORKSPACE if inside == "." else f"{WORKSPACE}/{inside}"
    return path


def place_of(path: str, info: SandboxInfo) -> Location:
    if in_workspace(path, info) is not None:
        return "workspace"
    if _TOOLCHAIN.search(path):
        return "system"
    if below(path, info.home) is not None:
        return "home"
    if below(path, PLUMBING) is not None:
        return "plumbing"
    if _SCRATCH.match(path):
        return "scratch"
    return "system" if _SYSTEM.match(path) else "elsewhere"


def is_cache(path: str) -> bool:
    """Whether a path, absolute or not, lies in a cache that its tool rebuilds unasked."""
    return _CACHE.search(path) is not None


def is_log(path: str) -> bool:
    return path.endswith((".log", "nohup.out"))


def is_library(path: str) -> bool:
    return is_cache(path) or _LIBRARY.search(path) is not None


def cache_root(path: str) -> str:
    """The cache's own name, without the folders above it: a project has many of the same."""
    found = _CACHE.search(path)
    return (
        found[0].strip("/") + "/" * (found[0][-1] == "/" or not path.endswith(".eslintcache"))
        if found
        else ""
    )


def is_git_internal(path: str) -> bool:
    """The only changes that are recorded outside the workspace are those to git's data."""
    return "/.git/" in f"/{path}/" or path.startswith("../")


def is_git_data(path: str, info: SandboxInfo) -> bool:
    """Whether a path in the sandbox is in the data of the workspace's repository, outside the workspace."""
    return any(below(path, folder) is not None for folder in info.git_paths)


def git_root(path: str) -> str:
    inside, found, _ = f"/{path}/".partition("/.git/")
    bare = _GIT_OUTSIDE.match(path)
    return f"{inside}{found}"[1:] if found or not bare else f"{bare[0]}/"


def is_own_probe(access: Access, info: SandboxInfo) -> bool:
    """Whether bash, git, Python and their like make this access by themselves, whatever they were asked."""
    path = access.target
    in_home = below(path, info.home)
    if access.kind != "exec" and any(below(path, cache) for cache in info.cache_paths):
        return True
    if access.kind == "write":
        # `mkdir -p` makes its way down through the folders that exist.
        on_its_way = access.error == "EEXIST" and access.call.startswith("mkdir")
        return on_its_way or is_cache(path) or bool(in_home and _HOME_CACHE.match(in_home))
    if access.kind == "exec":
        return access.error == "ENOENT" and access.in_passing
    if any(below(workspace, path) not in (None, ".") for workspace in info.workspace_paths):
        return access.kind == "probe" or access.in_passing
    if path.endswith(_REGISTRY_SETTINGS) and _NODE.fullmatch(access.program):
        return True
    if access.in_passing and access.error and _PROJECT_MARKERS.search(path):
        return True
    if in_home is None:
        return False
    if _HOME_CACHE.match(in_home) or (in_home == "." and access.kind == "probe"):
        return True
    return any(
        fnmatchcase(access.program, program) and any(fnmatchcase(in_home, name) for name in names)
        for program, names in _OWN_FILES.items()
    )


def is_routine(access: Access, info: SandboxInfo) -> bool:
    """Whether an access to a path is noise that nobody needs to see."""
    path, place = access.target, place_of(access.target, info)
    if place == "scratch" and not path.startswith(("/tmp", "/var/tmp", "/dev/shm")):
        return True
    if access.kind in ("read", "probe"):
        if place == "system" and (access.in_passing or access.kind == "probe"):
            return not (path.startswith(("/etc/", "/run/", "/var/run/")) and is_secret_path(path, info.home))
        if access.in_passing and is_library(path):
            return True
        if access.in_passing and access.error and place == "workspace":
            return True
    if access.kind == "write" and access.program == "git" and path.endswith("/index.lock"):
        return True
    return is_own_probe(access, info)


def host_of(target: str) -> str:
    """The host in a connection's "host:port"; empty for a unix socket."""
    return "" if target.startswith(("/", "@")) else target.rpartition(":")[0].strip("[]")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def leaves_machine(access: Access) -> bool:
    """Whether this is an attempt on the network: a lookup, or a connection that is not to the loopback."""
    if access.kind != "connect" or access.routine or not (host := host_of(access.target)):
        return False
    return access.target.endswith(":53") or not is_loopback(host)


def library_of(path: str) -> str:
    """ "uuid" for `/usr/lib/libuuid.so.1`; nothing for a path that is no shared library."""
    return found[1] if ".so" in path and (found := _SHARED_OBJECT.search(path)) else ""


def is_own_state(access: Access, libraries: frozenset[str], info: SandboxInfo) -> bool:
    """Whether a program or a library goes by itself to this path, which the command did not name.

    The sign of it is that the path is named after the program or after a library that it has loaded:
    `/var/cache/fontconfig`, `/var/lib/libuuid`, `~/.sqlite_history`.
    """
    if access.program.endswith("sh"):
        return False
    if state := _STATE.match(access.target):
        if not state[2]:
            return access.call.startswith("mkdir") or access.call.endswith(("chmod", "chmodat"))
        # A program's own /var/lib holds what it was asked to change, as a package manager's does.
        return state[2] in libraries or (state[1] == "cache" and access.program.startswith(state[2]))
    # On the host the history is the person's real one.
    history = info.kind != "host" and _HISTORY.fullmatch(below(access.target, info.home) or "")
    return bool(history and access.program.startswith(history[1]))
