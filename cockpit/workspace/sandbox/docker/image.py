"""Gets the image ready: builds the default one on first use, or pulls the one that was asked for."""

import asyncio
import hashlib
import io
import os
import tarfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound

from cockpit.workspace.sandbox.base import PLUMBING, SandboxError, SandboxListener, SandboxSpec
from cockpit.workspace.sandbox.docker.engine import Engine, explanation, remove_container
from cockpit.workspace.sandbox.environment import WORKSPACE

DEFAULT_BASE = "python:3.12-slim-bookworm"
_LOG_IN = "Log in again with the credential helper that your Docker config names."
_DOCKERFILE = Path(__file__).with_name("Dockerfile").read_bytes()


async def ensure_image(engine: Engine, spec: SandboxSpec, listener: SandboxListener) -> str:
    if image := spec.image:
        if not await engine.call(f"look for the image {image}", lambda api: _identity(api, image)):
            pull = partial(engine.api.pull, image, stream=True, decode=True)
            if failure := await _follow(f"Pulling {image}", pull, listener):
                fix = _LOG_IN if _is_about_a_login(failure) else "Correct --image."
                raise SandboxError(f"The image {image} cannot be pulled ({failure}).", fix)
        return image
    base, tag = _own_image(spec.base_image)
    if not await engine.call("look for the image", lambda api: _identity(api, tag)):
        file, arguments = io.BytesIO(_DOCKERFILE), {"BASE": base}
        build = partial(
            engine.api.build, fileobj=file, tag=tag, buildargs=arguments, forcerm=True, decode=True
        )
        if failure := await _follow("Building the sandbox's image", build, listener):
            raise SandboxError(
                f"The sandbox's image cannot be built on {base} ({failure}).",
                _LOG_IN
                if _is_about_a_login(failure)
                else "Check the network, or set base_image or --image to an image that the engine has.",
            )
    return tag


def describe_engine(image: str | None, base_image: str | None) -> str:
    """Blocks, and changes nothing."""
    engine = Engine.connect()
    base, own = _own_image(base_image)
    with engine.api:
        try:
            is_there = _identity(engine.api, image or own)
        except (DockerException, OSError) as error:
            raise SandboxError(f"Docker cannot look for the image: {explanation(error)}") from error
    name = f"{'rootless ' * engine.is_rootless}{'Podman' if engine.is_podman else 'Docker'}"
    missing = f"{image} will be pulled" if image else f"the image will be built on {base}"
    state = f"has the image {image or own}" if is_there else f"{missing} at the first use"
    return f"{name} {engine.facts.get('ServerVersion', '')} answers, and {state}; no container was started"


def _own_image(base_image: str | None) -> tuple[str, str]:
    base = base_image or os.environ.get("COCKPIT_BASE_IMAGE") or DEFAULT_BASE
    return base, f"agent-cockpit-sandbox:{hashlib.sha256(base.encode() + _DOCKERFILE).hexdigest()[:12]}"


def with_workspace_link(api: docker.APIClient, image: str) -> str:
    """The image with one more layer, in which /workspace is a symlink. Docker cannot mount one. Blocks."""
    repository, tag = "agent-cockpit-linked", (_identity(api, image) or "").rpartition(":")[2][:12]
    if not _identity(api, f"{repository}:{tag}"):
        link = tarfile.TarInfo(WORKSPACE.lstrip("/"))
        link.type, link.linkname = tarfile.SYMTYPE, f"{PLUMBING}/workspace"
        container = api.create_container(image, entrypoint=["true"], working_dir="/")["Id"]
        try:
            api.put_archive(container, "/", link.tobuf() + bytes(2 * tarfile.BLOCKSIZE))
            api.commit(container, repository, tag)
        finally:
            remove_container(api, container)
    return f"{repository}:{tag}"


def _is_about_a_login(failure: str) -> bool:
    return "credential" in failure.lower()


def _identity(api: docker.APIClient, image: str) -> str | None:
    try:
        return str(api.inspect_image(image)["Id"])  # type: ignore[no-untyped-call]
    except ImageNotFound:
        return None


async def _follow(title: str, work: Callable[[], Iterator[dict[str, Any]]], listener: SandboxListener) -> str:
    """Reports each step, and returns the failure, if any. On a daemon thread, so quitting need not wait."""
    loop = asyncio.get_running_loop()
    news: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
    unwanted = threading.Event()

    def steps() -> Iterator[dict[str, Any] | None]:
        try:
            yield from work()
        except Exception as error:
            yield {"error": explanation(error)}
        yield None

    def relay() -> None:
        for step in steps():
            if unwanted.is_set():
                return
            loop.call_soon_threadsafe(news.put_nowait, step)

    listener.progressed(title)
    threading.Thread(target=relay, daemon=True).start()
    try:
        while (step := await news.get()) is not None:
            if "error" in step:
                return " ".join(str(step["error"]).split())[-200:]
            if text := " ".join(str(step.get("stream") or step.get("status") or "").split()):
                listener.progressed(f"{title}: {text[:80]}{_percentage(step)}")
        return ""
    finally:
        unwanted.set()
        listener.progressed("")


def _percentage(step: dict[str, Any]) -> str:
    detail = step.get("progressDetail") or {}
    return f" {detail.get('current', 0) / detail['total']:.0%}" if detail.get("total") else ""
