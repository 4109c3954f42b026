"""The connection to a Docker engine. Every SDK call runs on a thread, and fails as a SandboxError."""

import asyncio
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

import docker
from docker.errors import APIError, DockerException, NotFound

from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.channel import CHUNK

T = TypeVar("T")

_GREETING_SECONDS = 5
_CALL_SECONDS = 60
_latest = threading.local()
"""Each thread's last `response`. The SDK hands out a stream without it, and only it can close that."""


class Engine:
    def __init__(self, api: docker.APIClient, facts: dict[str, Any]) -> None:
        self.api = api
        self.facts = facts
        api.hooks["response"].append(lambda response, **_: setattr(_latest, "response", response))

    @classmethod
    def connect(cls) -> "Engine":
        """To the engine that DOCKER_HOST names, or else the current Docker context. Blocks."""
        try:
            api = docker.from_env(timeout=_GREETING_SECONDS).api
            api.timeout = _CALL_SECONDS
            # No proxy applies to a socket, and looking for one reads every variable at each call.
            api.trust_env = api.base_url != "http+docker://localhost"
            return cls(api, api.info())
        except (DockerException, OSError, ValueError, ImportError) as error:
            if "Permission denied" in str(error):
                raise SandboxError(
                    "The Docker engine's socket refuses this user.",
                    "Join the docker group, or use --sandbox local.",
                ) from error
            runtime = os.environ.get("XDG_RUNTIME_DIR", "")
            own = (f"{runtime}/{name}" for name in ("docker.sock", "podman/podman.sock") if runtime)
            fix = next(
                (f"To use yours, set DOCKER_HOST=unix://{path}." for path in own if os.path.exists(path)),
                "Start one, correct DOCKER_HOST or the context, or use --sandbox local.",
            )
            raise SandboxError("No Docker engine answers.", fix) from error

    @property
    def is_rootless(self) -> bool:
        return bool(self.facts.get("Rootless")) or self._has_security("rootless")

    @property
    def is_podman(self) -> bool:
        return "BuildahVersion" in self.facts

    @property
    def remaps_users(self) -> bool:
        return self._has_security("userns") and not self.is_rootless

    def can_limit(self, fact: str) -> bool:
        """Rootless Podman claims limits that it can set only with version 2 of cgroups."""
        has_cgroups = not self.is_rootless or self.facts.get("CgroupDriver") == "systemd"
        return has_cgroups and bool(self.facts.get(fact))

    def _has_security(self, name: str) -> bool:
        return f"name={name}" in (self.facts.get("SecurityOptions") or ())

    async def call(self, doing: str, work: Callable[[docker.APIClient], T]) -> T:
        """`doing` completes "Docker cannot ..."."""
        try:
            return await asyncio.to_thread(work, self.api)
        except (DockerException, OSError) as error:
            raise SandboxError(f"Docker cannot {doing}: {explanation(error)}") from error

    async def remove(self, container: str) -> None:
        with suppress(SandboxError):
            await self.call("remove a container", lambda api: remove_container(api, container))


def remove_container(api: docker.APIClient, container: str) -> None:
    """Returns once it is gone, also if the engine had begun to remove it by itself."""
    with suppress(NotFound):
        try:
            api.remove_container(container, force=True, v=True)
        except NotFound:
            raise
        except APIError:
            api.wait(container, timeout=10, condition="removed")


def explanation(error: BaseException) -> str:
    text = error.explanation if isinstance(error, APIError) and error.explanation else error
    return " ".join(str(text).split())


def take_socket(hijacked: Any) -> socket.socket:
    """A plain socket, which the event loop can own, for the stream that this thread has just hijacked."""
    if isinstance(hijacked, socket.SocketIO):
        with _latest.response:
            return socket.socket(fileno=os.dup(hijacked.fileno()))
    near, far = socket.socketpair()
    threading.Thread(target=_bridge, args=(hijacked, _latest.response, far), daemon=True).start()
    return near


def _bridge(secured: Any, response: Any, plain: socket.socket) -> None:
    """For TLS and ssh. One thread does both directions, as a TLS session cannot be shared by two."""
    with closing(secured), response, plain, suppress(OSError):
        while True:
            ready = select.select([secured, plain], [], [])[0]
            source, target = (plain, secured) if plain in ready else (secured, plain)
            if not (data := source.recv(CHUNK)):
                break
            target.sendall(data)
