"""Follows the engine's event stream and each container's stats stream, on daemon threads."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from cockpit.protocol.values import Level, Sample
from cockpit.system.tasks import within
from cockpit.workspace.sandbox.base import SandboxListener
from cockpit.workspace.sandbox.docker.container import Container
from cockpit.workspace.sandbox.docker.engine import Engine
from cockpit.workspace.sandbox.docker.leftovers import ROLE, SANDBOX

_NEWS: dict[str, tuple[str, Level]] = {
    "start": ("started", "info"),
    "die": ("died with exit code {exitCode}", "error"),
    "oom": ("ran out of memory, so a process in it was killed", "warning"),
    "pause": ("was paused", "warning"),
    "unpause": ("was unpaused", "info"),
    "kill": ("was sent signal {signal}", "warning"),
}
_SHORT_LIVED = ("preview", "network")
_LATE_EVENT_SECONDS = 1.0


class Monitor:
    def __init__(self, engine: Engine, sandbox: str, listener: SandboxListener) -> None:
        self.paused: set[str] = set()
        self._engine = engine
        self._sandbox = sandbox
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._known: dict[str, Container] = {}
        self._usage: dict[str, Sample] = {}
        self._events: Any = None
        self._closed = False
        self._last_oom = 0.0
        self._oom = asyncio.Event()

    async def start(self) -> None:
        filters = {"type": "container", "event": list(_NEWS), "label": f"{SANDBOX}={self._sandbox}"}
        self._events = await self._engine.call(
            "report events", lambda api: api.events(None, None, filters, True)
        )
        self._follow(lambda: self._events, self._on_event)

    def know(self, container: Container) -> None:
        self._known[container.id] = container

    def gauge(self, container: Container, on_sample: Callable[[Container, Sample], None]) -> None:
        def on_stats(stats: dict[str, Any]) -> None:
            self._usage[container.id] = sample = _sample(stats)
            on_sample(container, sample)

        self._follow(lambda: self._engine.api.stats(container.id, decode=True), on_stats)

    def total(self) -> Sample:
        self._usage = {key: usage for key, usage in self._usage.items() if self._known[key].alive}
        samples = self._usage.values()
        cpu = round(sum(sample.cpu for sample in samples), 2)
        return Sample(cpu, sum(s.memory for s in samples), sum(s.processes for s in samples))

    async def saw_oom(self, since: float, *, wait: bool) -> bool:
        if wait and self._last_oom < since:
            self._oom.clear()
            with suppress(TimeoutError):
                await within(_LATE_EVENT_SECONDS, self._oom.wait())
        return self._last_oom >= since

    async def close(self) -> None:
        self._closed = True
        if self._events is not None:
            with suppress(Exception):
                await asyncio.to_thread(self._events.close)

    def _follow(self, stream: Callable[[], Iterable[Any]], handle: Callable[[Any], None]) -> None:
        def deliver(item: Any) -> None:
            if not self._closed:
                handle(item)

        def follow() -> None:
            # A stream breaks only with its container or the engine, and that is noticed elsewhere.
            with suppress(Exception):
                for item in stream():
                    if self._closed:
                        return
                    self._loop.call_soon_threadsafe(deliver, item)

        threading.Thread(target=follow, daemon=True).start()

    def _on_event(self, event: dict[str, Any]) -> None:
        action, identifier, facts = event["Action"], event["Actor"]["ID"], event["Actor"]["Attributes"]
        if action == "oom":
            self._last_oom = time.time()
            self._oom.set()
        (self.paused.add if action == "pause" else self.paused.discard)(identifier)
        container = self._known.get(identifier)
        if (
            action in _NEWS
            and facts.get(ROLE) not in _SHORT_LIVED
            and not (container and container.dismissed)
        ):
            text, level = _NEWS[action]
            text = text.format(exitCode=facts.get("exitCode", "?"), signal=facts.get("signal", "?"))
            self._listener.noticed(f"The {facts.get(ROLE)} container {identifier[:12]} {text}.", level)


def _sample(stats: dict[str, Any]) -> Sample:
    now, before = stats.get("cpu_stats") or {}, stats.get("precpu_stats") or {}
    cpu = 0.0
    if (
        before.get("system_cpu_usage")
        and (passed := now.get("system_cpu_usage", 0) - before["system_cpu_usage"]) > 0
    ):
        used = now["cpu_usage"]["total_usage"] - before["cpu_usage"]["total_usage"]
        cpu = max(0, used) / passed * now.get("online_cpus", 1)
    memory = stats.get("memory_stats") or {}
    detail = memory.get("stats") or {}
    reclaimable = detail.get("total_inactive_file", detail.get("inactive_file", 0))
    processes = (stats.get("pids_stats") or {}).get("current", 0)
    return Sample(cpu, max(0, memory.get("usage", 0) - reclaimable), processes)
