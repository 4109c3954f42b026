"""What every sandbox offers. One sandbox lives as long as its session."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from cockpit.config.secrets import Secrets
from cockpit.policy.steering import Steering
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Level, Limits, Need, Network, Sample, SandboxInfo

if TYPE_CHECKING:
    from cockpit.workspace.sandbox.network.link import NetworkLink
    from cockpit.workspace.sandbox.proxy.server import EgressProxy

PLUMBING = "/run/cockpit"
"""All of Cockpit's own files in a confined sandbox lie here, so that a trace can leave them out."""

PRIVATE_GIT_CONFIG = ".cockpit"
"""In `local`, the folder among a repository's hooks that holds the copy of its config."""

Layout = Literal["overlay", "copy"]

Sink = Callable[[bytes], Awaitable[None]]
"""Takes the next bytes of a stream. The sandbox reads no more until it returns."""


async def discard(data: bytes) -> None:
    """The sink for a stream that nobody wants."""


class SandboxError(CockpitError):
    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause, self.fix = cause, fix


@dataclass(frozen=True)
class SandboxSpec:
    workspace: Path
    scratch: Path
    """A private, empty host folder outside the workspace, for this sandbox alone."""
    limits: Limits
    network: Network = "off"
    proxy: "EgressProxy | None" = None
    """With `network="ask"`: what carries the connections out."""
    image: str | None = None
    base_image: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    """The setting `hide`: globs in the workspace to hide or, after a `!`, to show."""
    read_only_paths: tuple[Path, ...] = ()
    trace: Literal["off", "on", "probes"] = "on"
    """`probes` also records `stat` and `access` calls."""
    home_files: Mapping[str, str] = field(default_factory=dict)
    """Files to put in the scratch home, by relative path."""
    spellings: tuple[Path, ...] = ()
    """Paths by which the user reached the workspace through a symlink."""
    allowed_hosts: tuple[str, ...] = ()
    """With `network="ask"`: a loopback name or address among these goes to the proxy, and so to the
    host's loopback. The others stay inside the sandbox."""


class SandboxListener:
    """Always called on the event loop. This one lets it all pass."""

    def noticed(self, text: str, level: Level) -> None: ...
    def progressed(self, text: str) -> None: ...
    def sampled(self, sample: Sample) -> None: ...


@dataclass(frozen=True)
class RunRequest:
    n: int
    command: str
    timeout: float
    cwd: str | None = None
    """For this command only; relative to the session's folder."""
    read_only: bool = False
    proxy_credential: str | None = None
    """`user:password` for the proxy variables. Without it the proxy refuses the command."""
    guarded: tuple[str, ...] = ()
    """Files that it sees read-only, by their paths from the workspace."""
    pristine: bool = False
    """Start in the workspace with none of the carried-over variables, and carry nothing on."""
    script: str = ""
    """Cockpit's own, to run in place of `command`, which then only says what it amounts to."""


@dataclass(frozen=True)
class Outcome:
    end: Literal["finished", "killed", "timed_out", "interrupted"]
    """`interrupted`: the sandbox died under the command."""
    exit_code: int | None
    duration: float
    traced: bool = False
    out_of_memory: bool = False
    note: str = ""
    saved: tuple[Path, ...] = ()
    """Files on the host that the sandbox wrote for the command, which no trace shows: git's config."""
    refused_config: tuple[str, ...] = ()
    """Keys of git's config that it set to a program, and that were not saved."""


class Running(Protocol):
    async def wait(self) -> Outcome:
        """Returns once the foreground has ended and both sinks have had all of its bytes."""

    def kill(self) -> None:
        """Ends the command's whole tree; `wait` then returns."""

    def extend(self, seconds: float) -> None: ...


@dataclass(frozen=True)
class PreviewRun:
    outcome: Outcome
    tree: Path
    """A host folder that holds the result until the preview's context ends."""
    layout: Layout
    """`overlay`: an upper folder, with 0:0 devices as whiteouts and `user.overlay.opaque` on replaced
    folders. `copy`: the whole workspace as the command left it, with modification times kept."""
    git_tree: Path | None = None
    """The same for git's data, if that lies outside the workspace."""


class Sandbox(Protocol):
    @property
    def info(self) -> SandboxInfo: ...

    @property
    def about_tracing(self) -> str:
        """One of the caveats, if commands are not traced, or only by strace."""

    @property
    def network(self) -> "NetworkLink": ...

    @property
    def cwd(self) -> str:
        """Where the next command starts."""

    @property
    def secrets(self) -> Secrets:
        """As of the last look. The host masks nothing, but the policy must know what a sandbox would."""

    @property
    def steering(self) -> Steering:
        """What the host will run later, as of the last look."""

    def look_around(self, *, thorough: bool) -> str:
        """Renews those two, and says why git could not be asked, if so. Blocks."""

    def leave_visible(self, is_agents_work: Callable[[str], bool]) -> None:
        """From the next thorough look on, what the agent made is not hidden from it."""

    @property
    def hidden_paths(self) -> frozenset[str]:
        """The workspace-relative paths that are masked now."""

    async def run(self, request: RunRequest, output: Sink, trace: Sink = discard) -> Running:
        """Starts a command. `output` gets its stdout and stderr merged, `trace` gets the tracer's lines.

        `trace` goes on to get those of the command's background processes, and `b""` when the last is gone.
        """

    def preview(
        self, request: RunRequest, output: Sink, trace: Sink = discard
    ) -> AbstractAsyncContextManager[PreviewRun]:
        """Runs a command on a throw-away view. Cancelling ends it and leaves nothing behind."""

    def hides(self, path: Path) -> bool:
        """Whether the host's file at this real path is masked."""

    def shows(self, path: Path) -> bool:
        """Whether commands see the host's file at this real path, and not the sandbox's own or none."""

    def can_allow(self, need: Need) -> bool:
        """For a need of a file or folder. Blocks."""

    async def allow(self, need: Need) -> None:
        """From the next command on."""

    async def kill_background(self, pid: int) -> None: ...

    async def commands_with_processes(self) -> set[int]:
        """Those that have ended, and left a process that still runs."""

    async def end_processes_of(self, commands: Collection[int]) -> None: ...

    async def close(self) -> None: ...
