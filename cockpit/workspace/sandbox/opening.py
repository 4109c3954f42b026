"""Chooses a sandbox and starts it. Nothing here ever falls back to the host."""

import asyncio
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cockpit.config.scratch import remove_tree
from cockpit.config.secrets import Secrets
from cockpit.config.settings import Settings
from cockpit.policy import Place
from cockpit.protocol.values import Limits, SandboxKind
from cockpit.system.paths import data_dir
from cockpit.workspace.sandbox.base import Sandbox, SandboxError, SandboxListener, SandboxSpec
from cockpit.workspace.sandbox.environment import WORKSPACE
from cockpit.workspace.sandbox.repository import repository_of

if TYPE_CHECKING:
    from cockpit.workspace.sandbox.session import SessionSandbox

Choice = Literal["auto", "local-first", "docker", "local", "host"]


@dataclass(frozen=True)
class SandboxCheck:
    ok: bool
    detail: str
    fix: str = ""
    """What to do about a failure, or about a sandbox that works but does not trace."""
    traced: bool = False


async def open_sandbox(kind: Choice, spec: SandboxSpec, listener: SandboxListener) -> Sandbox:
    """Returns a sandbox in which a command has already run, or raises SandboxError with the fix."""
    if not spec.workspace.is_dir():
        raise SandboxError(f"The workspace {spec.workspace} is not a folder; name one that is.")
    if spec.network == "ask" and spec.proxy is None:
        raise SandboxError("--network ask needs a running proxy.")
    spec = replace(spec, workspace=spec.workspace.resolve(), scratch=spec.scratch.resolve())
    if kind not in ("auto", "local-first"):
        return await _open(kind, spec, listener)
    order: list[SandboxKind] = ["docker", "local"] if kind == "auto" or spec.image else ["local", "docker"]
    failures: dict[SandboxKind, SandboxError] = {}
    for candidate in order:
        try:
            sandbox = await _open(candidate, spec, listener)
        except SandboxError as error:
            if spec.image:
                raise
            failures[candidate] = error
            # The next needs it empty.
            await asyncio.to_thread(remove_tree, spec.scratch)
            spec.scratch.mkdir(mode=0o700)
            continue
        if no_docker := failures.get("docker"):
            listener.noticed(f"Using the local sandbox. {no_docker.cause}", "info")
        elif no_local := failures.get("local"):
            listener.noticed(
                f"Using the Docker sandbox, which has only its image's tools. {no_local}", "warning"
            )
        elif kind == "auto":
            listener.noticed("Using the Docker sandbox, since an engine answers.", "info")
        return sandbox
    no_local, no_docker = failures["local"], failures["docker"]
    raise SandboxError(f"No sandbox can start. {no_local} {no_docker.cause}", no_docker.fix)


async def _open(kind: SandboxKind, spec: SandboxSpec, listener: SandboxListener) -> Sandbox:
    try:
        sandbox = await asyncio.to_thread(_assemble, kind, spec, listener)
        try:
            await sandbox.start()
        except BaseException:
            await sandbox.close()
            raise
    except OSError as error:
        raise SandboxError(f"The {kind} sandbox cannot start: {error}.") from error
    return sandbox


def _assemble(kind: SandboxKind, spec: SandboxSpec, listener: SandboxListener) -> "SessionSandbox":
    """Imports late, so that neither the first frame nor the event loop pays for it."""
    from cockpit.workspace.sandbox.host import HostBackend
    from cockpit.workspace.sandbox.local import LocalBackend
    from cockpit.workspace.sandbox.session import SessionSandbox
    from cockpit.workspace.sandbox.views import Viewer

    if kind == "host":
        return SessionSandbox(HostBackend(spec, listener), spec, listener, None)
    viewer = Viewer(spec, in_container=kind == "docker")
    if kind == "docker":
        from cockpit.workspace.sandbox.docker.backend import DockerBackend

        return SessionSandbox(DockerBackend(spec, listener, viewer.filesystem), spec, listener, viewer)
    return SessionSandbox(LocalBackend(spec, listener, viewer.filesystem), spec, listener, viewer)


async def check_sandbox(
    kind: Choice, *, image: str | None = None, base_image: str | None = None
) -> SandboxCheck:
    """Starts that sandbox on an empty workspace, and runs a command in it."""
    with tempfile.TemporaryDirectory(prefix="cockpit-check-") as folder:
        workspace, scratch = Path(folder, "workspace"), Path(folder, "scratch")
        workspace.mkdir()
        scratch.mkdir()
        limits = Limits(cpus=1, memory=512 * 1024**2, processes=256, tmp=64 * 1024**2)
        spec = SandboxSpec(workspace, scratch, limits, image=image, base_image=base_image)
        try:
            sandbox = await open_sandbox(kind, spec, SandboxListener())
        except SandboxError as error:
            return SandboxCheck(False, error.cause, error.fix)
        await sandbox.close()
    info = sandbox.info
    facts = ["runs commands", info.image and f"image {info.image}"]
    facts.append(f"limits held by {info.enforcement}" if info.enforcement else "unconfined")
    detail = ", ".join(filter(None, facts))
    return SandboxCheck(True, detail, sandbox.about_tracing, info.traced)


async def look_at_docker(*, image: str | None, base_image: str | None) -> SandboxCheck:
    """Without pulling, building or starting anything."""

    def describe() -> str:
        from cockpit.workspace.sandbox.docker.image import describe_engine

        return describe_engine(image, base_image)

    try:
        return SandboxCheck(True, await asyncio.to_thread(describe))
    except SandboxError as error:
        return SandboxCheck(False, error.cause, error.fix)


def foresee_place(settings: Settings, typed_workspace: str) -> tuple[Place, str]:
    """As a new session would find it, and why git could not be asked, if so. Blocks, and writes nothing."""
    from cockpit.workspace.sandbox.filesystem import home_beside
    from cockpit.workspace.sandbox.git.steering import GitSteering
    from cockpit.workspace.sandbox.guards import Surveyor

    workspace, home, confined = Path(settings.workspace), Path.home().resolve(), settings.sandbox != "host"
    names = tuple(dict.fromkeys((settings.workspace, typed_workspace, WORKSPACE)))
    its_home = str(home_beside(workspace) if confined else home)
    place = Place(names, settings.workspace, its_home, confined, Secrets(settings.hide))
    # No session would start in the home folder or above it, and a search of those takes long.
    if not workspace.is_dir() or (home.is_relative_to(workspace) and not settings.allow_broad_workspace):
        return place, ""
    spec = SandboxSpec(workspace, data_dir(), Limits(0, 0, 0, 0), hidden=settings.hide)
    surveyor, git = Surveyor(spec), GitSteering(workspace)
    if (repository := repository_of(workspace)) and repository.top != workspace:
        surveyor.beside(replace(spec, workspace=repository.top)).look()
    return replace(place, secrets=surveyor.look(), steering=git.look(surveyor.repositories)), git.trouble
