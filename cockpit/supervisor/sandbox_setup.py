"""Opens a session's sandbox from its settings, and turns what the sandbox reports into events."""

import os
from pathlib import Path

from msgspec.structs import replace

from cockpit.config.launch import Launch
from cockpit.protocol import events as ev
from cockpit.protocol.values import Level, Limits, Sample
from cockpit.supervisor.journal import Journal
from cockpit.workspace.sandbox import SandboxSpec
from cockpit.workspace.sandbox.proxy import EgressProxy

# This many equal samples draw a flat line; more would only fill the log and wake the screen.
_ENOUGH_OF_THE_SAME = 8
_MEMORY_STEP = 1024**2


def sandbox_spec(
    launch: Launch, scratch: Path, proxy: EgressProxy | None, hosts: tuple[str, ...]
) -> SandboxSpec:
    settings = launch.settings
    return SandboxSpec(
        workspace=Path(settings.workspace),
        scratch=scratch,
        limits=Limits(settings.cpus, settings.memory, settings.processes, settings.tmp_size),
        network=settings.network,
        proxy=proxy,
        image=settings.image,
        base_image=settings.base_image,
        env={name: os.environ[name] for name in settings.pass_env if name in os.environ},
        hidden=settings.hide,
        read_only_paths=tuple(map(Path, settings.mounts)),
        trace="probes" if launch.trace_probes else "on" if settings.trace else "off",
        home_files=launch.home_files,
        spellings=(launch.typed_workspace,) if launch.typed_workspace else (),
        allowed_hosts=hosts,
    )


class SandboxReports:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def noticed(self, text: str, level: Level) -> None:
        if not self._journal.state.closed:
            self._journal.notice(text, level, "sandbox")

    def progressed(self, text: str) -> None:
        if not self._journal.state.closed:
            self._journal.emit(ev.ProgressReported("image", text))

    def sampled(self, sample: Sample) -> None:
        sample = replace(
            sample, cpu=round(sample.cpu, 2), memory=round(sample.memory / _MEMORY_STEP) * _MEMORY_STEP
        )
        state = self._journal.state
        if not state.closed and state.samples[-_ENOUGH_OF_THE_SAME:].count(sample) < _ENOUGH_OF_THE_SAME:
            self._journal.emit(ev.ResourcesSampled(sample))
