"""The Sandbox pane: what it uses against its limits, what holds them, and its background jobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from cockpit.protocol.ops import KillBackgroundJob
from cockpit.protocol.values import BackgroundJob, Sample, SandboxInfo
from cockpit.state import wording
from cockpit.ui.feed import Feed
from cockpit.ui.panes.pane import Pane
from cockpit.ui.panes.sources import NOTHING, Chain, Listing, Source, remark
from cockpit.ui.panes.viewport import Viewport
from cockpit.ui.panes.wrapping import BLANK, spread
from cockpit.ui.text import ACCENT, BAD, MUTED, WARNING, literal, one_line

if TYPE_CHECKING:
    from cockpit.engine import Session

BARS = "▁▂▃▄▅▆▇█"
READING_WIDTH = 15
ABOUT_ROWS = 4


class Gauge(NamedTuple):
    name: str
    history: Sequence[float]
    limit: float | None
    reading: str


def _gauges(samples: Sequence[Sample], info: SandboxInfo, *, ended: bool) -> list[Gauge]:
    limits = info.limits

    def gauge(name: str, history: list[float], limit: float | None, say: Callable[[float], str]) -> Gauge:
        now = "–" if ended or not history else say(history[-1]) if history[-1] else "0"
        return Gauge(name, history, limit, f"{now} of {say(limit)}" if limit else now)

    cpu = gauge("CPU", [s.cpu for s in samples], limits.cpus if limits else None, _cores)
    return [
        cpu._replace(reading=f"{cpu.reading} {'core' if cpu.limit == 1 else 'cores'}"),
        gauge("Memory", [s.memory for s in samples], limits.memory if limits else None, wording.size),
        gauge("Procs", [s.processes for s in samples], limits.processes if limits else None, "{:.0f}".format),
    ]


def _cores(amount: float) -> str:
    return f"{amount:.1f}".removesuffix(".0")


def _gauge_row(gauge: Gauge, width: int) -> list[Content]:
    length = max(width - 8 - READING_WIDTH, 0)
    history = gauge.history[-length:] if length else ()
    top = gauge.limit or max(history, default=0) or 1
    bars = "".join(BARS[min(int(value / top * len(BARS)), len(BARS) - 1)] for value in history)
    share = gauge.history[-1] / gauge.limit if gauge.limit and gauge.history else 0
    style = BAD if share >= 0.9 else WARNING if share >= 0.75 else ""
    chart = literal(gauge.name.ljust(7 + length - len(bars)), MUTED)
    reading = literal(gauge.reading, style if any(gauge.history[-1:]) else MUTED)
    return [spread(chart + literal(bars, style or ACCENT), reading, width)]


def _about(info: SandboxInfo, *, in_full: bool) -> Source:
    held = f"Limits held by {info.enforcement}." if info.enforcement else ""
    lines = [
        held if info.limits else "No limits.",
        f"Image {info.image}." if info.image else "",
        "" if info.traced else "Commands are not traced.",
        *(info.caveats if in_full else ()),
    ]
    return remark("\n".join(["", *filter(None, lines)]))


class SandboxPane(Pane, can_focus=True):
    NAME = "Sandbox"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", "Next background job", False, id="sandbox.down"),
        Binding("up,k", "move(-1)", "Previous background job", False, id="sandbox.up"),
        Binding("x", "kill", "Kill job", id="sandbox.kill", tooltip="Kill the selected background job"),
    ]
    FIRST_JOB = 3

    def __init__(self, feed: Feed, session: Session | None) -> None:
        super().__init__(feed, session)
        self._view = Viewport()
        self._pid: int | None = None
        """Chosen by the person. When that job ends no other takes its place, so `x` cannot hit one."""
        self._could_kill = False

    def compose(self) -> ComposeResult:
        yield self._view

    def attach(self, feed: Feed, session: Session | None) -> None:
        self._pid = None
        super().attach(feed, session)

    @property
    def _jobs(self) -> tuple[BackgroundJob, ...]:
        state = self.state
        return state.samples[-1].background if state.samples and not state.closed else ()

    @property
    def _chosen(self) -> int | None:
        return next((index for index, job in enumerate(self._jobs) if job.pid == self._pid), None)

    def sync(self) -> None:
        state, jobs, chosen = self.state, self._jobs, self._chosen
        if state.sandbox is None:
            starting = state.status == "starting" and not state.closed and not state.replies
            words = "Starting the sandbox…" if starting else "This session has no sandbox."
            source = remark(state.progress.get("image", words))
        else:
            gauges = Listing(_gauges(state.samples, state.sandbox, ended=state.closed), _gauge_row)
            roomy = self.size.height >= self.FIRST_JOB + len(jobs) + ABOUT_ROWS
            about = _about(state.sandbox, in_full=self.has_focus) if roomy or self.has_focus else NOTHING
            source = Chain(gauges, Listing(jobs, self._job_row), about)
        self._view.cursor = None if chosen is None else (self.FIRST_JOB + chosen, 0)
        self._view.present(source, self.state.id)
        self.label(self._note())
        if self._could_kill != (chosen is not None):
            self._could_kill = chosen is not None
            self.refresh_bindings()

    def _note(self) -> Content:
        if self._jobs:
            return literal(wording.count(len(self._jobs), "background job"), ACCENT)
        state = self.state
        idle = state.samples and not (state.running or state.closed) and not state.samples[-1].processes
        return literal("nothing running", MUTED) if idle else BLANK

    def _job_row(self, job: BackgroundJob, width: int) -> list[Content]:
        pointer = literal("▌" if job.pid == self._pid else "&", ACCENT)
        left = Content.assemble(pointer, (f" {job.pid} ", MUTED), one_line(job.command, width, exact=True))
        return [spread(left, literal(f"#{job.started_by}" if job.started_by else "", MUTED), width)]

    def on_focus(self) -> None:
        if self._jobs and self._chosen is None:
            self._choose(0)
        self.call_later(self.sync)

    def on_blur(self) -> None:
        self._pid = None
        self.call_later(self.sync)
        self._view.to_start()

    def on_viewport_picked(self, event: Viewport.Picked) -> None:
        event.stop()
        if 0 <= event.block - self.FIRST_JOB < len(self._jobs):
            self._choose(event.block - self.FIRST_JOB)

    def _choose(self, index: int) -> None:
        self._pid = self._jobs[index].pid
        self.sync()
        self._view.mark(self.FIRST_JOB + index)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "kill" or (self.session is not None and self._chosen is not None)

    def action_move(self, step: int) -> None:
        index = 0 if (chosen := self._chosen) is None else chosen + step
        if 0 <= index < len(self._jobs):
            self._choose(index)
        else:
            self._view.scroll_rows(step)

    def action_kill(self) -> None:
        if self._pid is not None:
            self.submit(KillBackgroundJob(self._pid))
