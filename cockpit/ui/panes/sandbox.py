"""The Sandbox pane: what it uses against its limits, what holds them, its background jobs and its ports."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from cockpit.protocol.ops import KillBackgroundJob, PublishPort, WithdrawPort
from cockpit.protocol.values import BackgroundJob, Sample, SandboxInfo
from cockpit.state import wording
from cockpit.state.live import LiveSession
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.keys.actions import bind
from cockpit.ui.panes.pane import Pane
from cockpit.ui.panes.ports import Port, in_words, ports_of, summary
from cockpit.ui.text import ACCENT, BAD, MUTED, WARNING, literal, one_line
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowSource, remark
from cockpit.ui.widgets.viewport import Viewport
from cockpit.ui.widgets.wrapping import BLANK, dotted, spread

BARS = "▁▂▃▄▅▆▇█"
READING_WIDTH = 15
ABOUT_ROWS = 4
STRAINED = 0.75
GIST_BARS = 8


class Gauge(NamedTuple):
    name: str
    history: Sequence[float]
    limit: float | None
    reading: str

    @property
    def share(self) -> float:
        return self.history[-1] / self.limit if self.limit and self.history else 0

    @property
    def style(self) -> str:
        return BAD if self.share >= 0.9 else WARNING if self.share >= STRAINED else ""

    def bars(self, length: int) -> Content:
        history = self.history[-length:] if length else ()
        top = self.limit or max(history, default=0) or 1
        bars = "".join(BARS[min(int(value / top * len(BARS)), len(BARS) - 1)] for value in history)
        return literal(bars.rjust(length), self.style or ACCENT)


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
    chart = literal(gauge.name.ljust(7), MUTED) + gauge.bars(max(width - 8 - READING_WIDTH, 0))
    return [spread(chart, _reading(gauge), width)]


def _reading(gauge: Gauge) -> Content:
    return literal(gauge.reading, gauge.style if any(gauge.history[-1:]) else MUTED)


def _about(info: SandboxInfo, *, in_full: bool) -> RowSource:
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
        Binding("down,j", "move(1)", "Next background job or port", False, id="sandbox.down"),
        Binding("up,k", "move(-1)", "Previous background job or port", False, id="sandbox.up"),
        Binding("x", "kill", "Kill job", id="sandbox.kill", tooltip="Kill the selected background job"),
        bind(
            "p",
            "publish",
            "sandbox.publish",
            "Publish or withdraw",
            "Publish the selected port on this machine, or withdraw it",
        ),
    ]
    FIRST_ITEM = 3

    def __init__(self, feed: Feed, session: LiveSession | None) -> None:
        super().__init__(feed, session)
        self._view = Viewport()
        self._choice: Hashable = None
        """Made by the person. When that job or port ends no other takes its place, so no key can hit one."""
        self._aim: Hashable = None

    def compose(self) -> ComposeResult:
        self._view.begin_with(literal(self.NAME, MUTED))
        yield self._view

    def attach(self, feed: Feed, session: LiveSession | None) -> None:
        self._choice = None
        super().attach(feed, session)

    def aimed_at(self) -> Hashable:
        job = self._job
        return job and job.pid, self._port

    @property
    def _jobs(self) -> tuple[BackgroundJob, ...]:
        state = self.state
        return state.samples[-1].background if state.samples and not state.closed else ()

    @property
    def _items(self) -> list[BackgroundJob | Port]:
        return [*self._jobs, *ports_of(self.state)]

    @property
    def _chosen(self) -> int | None:
        return next((at for at, item in enumerate(self._items) if _identity(item) == self._choice), None)

    @property
    def _job(self) -> BackgroundJob | None:
        return next((job for job in self._jobs if _identity(job) == self._choice), None)

    @property
    def _port(self) -> Port | None:
        """The one that the key acts on. An only port need not be chosen."""
        ports = ports_of(self.state)
        if len(ports) > 1:
            ports = [port for port in ports if _identity(port) == self._choice]
        return ports[0] if ports and (ports[0].host_ports or not ports[0].shared) else None

    @property
    def has_news(self) -> bool:
        """Memory or processes are running out. A busy CPU is no news."""
        state = self.state
        gauges = _gauges(state.samples[-1:], state.sandbox, ended=False)[1:] if state.sandbox else []
        return not state.closed and any(gauge.share >= STRAINED for gauge in gauges)

    def sync(self) -> None:
        state, items, chosen = self.state, self._items, self._chosen
        if state.sandbox is None:
            starting = state.status == "starting" and not state.closed and not state.replies
            words = "Starting the sandbox…" if starting else "This session has no sandbox."
            words = state.progress.get("image", words)
            source = self.gist(one_line(words, 200, MUTED)) if self.folded else remark(words)
        elif self.folded:
            source = self.gist(self._in_one_line(_gauges(state.samples, state.sandbox, ended=state.closed)))
        else:
            gauges = Listing(_gauges(state.samples, state.sandbox, ended=state.closed), _gauge_row)
            roomy = self.size.height >= self.FIRST_ITEM + len(items) + ABOUT_ROWS
            about = _about(state.sandbox, in_full=self.has_focus) if roomy or self.has_focus else NOTHING
            source = Chain(gauges, Listing(items, self._row), about)
        self._view.present(source, (state.id, self.folded))
        if self._view.cursor != (cursor := None if chosen is None else (self.FIRST_ITEM + chosen, 0)):
            self._view.cursor = cursor
            self._view.redraw()
        self.label(self._note(), self._hints())
        if self._aim != (aim := self.aimed_at()):
            self._aim = aim
            self.refresh_bindings()

    def _in_one_line(self, gauges: list[Gauge]) -> Content:
        cpu, memory, processes = (Content.assemble((f"{g.name} ", MUTED), _reading(g)) for g in gauges)
        ports = ports_of(self.state)
        note = in_words(ports[0]) if len(ports) == 1 else self._note()
        if self.size.width < 70:
            return note or memory
        busy = Content.assemble(("CPU ", MUTED), gauges[0].bars(GIST_BARS), " ", _reading(gauges[0]))
        if self.size.width < 110:
            return dotted(note, cpu if self._items else busy, memory)
        return dotted(busy, memory, processes, note)

    def _note(self) -> Content:
        ports = summary(ports_of(self.state))
        jobs = wording.count(len(self._jobs), "job" if ports else "background job") if self._jobs else ""
        if note := dotted(literal(ports, ACCENT), literal(jobs, ACCENT)):
            return note
        state = self.state
        idle = state.samples and not (state.running or state.closed) and not state.samples[-1].processes
        return literal("nothing running", MUTED) if idle else BLANK

    def _hints(self) -> Content:
        if not (self.has_focus and self.session and (port := self._port)):
            return BLANK
        verb = "withdraw" if port.host_ports else "publish"
        return self.key_hints({"sandbox.publish": f"{verb} :{port.number}"})

    def _row(self, item: BackgroundJob | Port, width: int) -> list[Content]:
        mark = "▌" if _identity(item) == self._choice else " " if isinstance(item, Port) else "&"
        if isinstance(item, Port):
            return [(literal(f"{mark} ", ACCENT) + in_words(item)).truncate(width, ellipsis=True)]
        command = one_line(item.command, width, exact=True)
        left = Content.assemble(literal(mark, ACCENT), (f" {item.pid} ", MUTED), command)
        return [spread(left, literal(f"#{item.started_by}" if item.started_by else "", MUTED), width)]

    def on_focus(self) -> None:
        if self._items and self._chosen is None:
            self._choose(0)
        self.call_later(self.sync)

    def on_blur(self) -> None:
        self._choice = None
        self.call_later(self.sync)
        self._view.to_start()

    def on_viewport_picked(self, event: Viewport.Picked) -> None:
        if 0 <= event.block - self.FIRST_ITEM < len(self._items):
            self._choose(event.block - self.FIRST_ITEM)

    def _choose(self, index: int) -> None:
        self._choice = _identity(self._items[index])
        self.sync()
        self._view.mark(self.FIRST_ITEM + index)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        subjects = {"kill": self._job, "publish": self._port}
        return action not in subjects or (self.session is not None and subjects[action] is not None)

    def action_move(self, step: int) -> None:
        index = 0 if (chosen := self._chosen) is None else chosen + step
        if 0 <= index < len(self._items):
            self._choose(index)
        else:
            self._view.scroll_rows(step)

    def action_kill(self) -> None:
        if job := self._job:
            self.submit(KillBackgroundJob(job.pid))

    def action_publish(self) -> None:
        if port := self._port:
            self.submit(WithdrawPort(port.number) if port.host_ports else PublishPort(port.number))


def _identity(item: BackgroundJob | Port) -> Hashable:
    return ("port", item.number) if isinstance(item, Port) else ("job", item.pid)
