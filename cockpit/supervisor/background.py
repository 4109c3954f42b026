"""Follows the processes that commands leave running, and records and judges what they do.

Each piece of news is another `EffectsRecorded` for the command that started the process. It holds all that
the command has done so far, so whatever shows a command's effects shows these too.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change, Evidence, Finding
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.network.access import NetworkAccess
from cockpit.supervisor.tasks import Tasks
from cockpit.supervisor.workspace import TraceReader, Workspace
from cockpit.system.tasks import to_the_end
from cockpit.workspace import effects

LOOK_SECONDS = 0.2
# While nothing new happens, walks come ever more rarely. They record a log that keeps growing.
_LONGEST_PAUSE_SECONDS = 30.0
# The shares of a core that walks may take, after something new and otherwise.
_BUSY_LOAD, _IDLE_LOAD = 0.2, 0.01
_RUNNING_LOAD = 0.03
_LAST_LINES_SECONDS = 2.0
_MOST_FINDINGS_OF_A_KIND = 3
_PAUSING = {
    "effects": ("background_harm", "steers_host", "not_undoable", "secret"),
    "review": ("secret",),
    "auto": (),
}


@dataclass
class _Followed:
    trace: TraceReader
    writes: effects.WriteLog
    traced: bool
    changes: tuple[Change, ...] = ()
    told: set[tuple[str, str]] = field(default_factory=set)
    accesses: int = 0
    """How many have been judged."""
    has_news: bool = False
    has_untold: bool = False
    """Changes that were not worth an event of their own."""


class BackgroundWatch:
    def __init__(self, journal: Journal, workspace: Workspace, network: NetworkAccess, tasks: Tasks) -> None:
        self._network = network
        self._journal = journal
        self._workspace = workspace
        self._checkpoints = workspace.checkpoints
        self._tasks = tasks
        self._followed: dict[int, _Followed] = {}
        self._task: asyncio.Task[None] | None = None
        self._reporting = asyncio.Lock()
        self._links_due = self._others_due = 0.0
        self._pause: ev.SessionPaused | None = None
        self.on_report: Callable[[], None] = lambda: None

    def follow(self, n: int, trace: TraceReader, *, read_only: bool) -> None:
        """Just before the command starts."""
        info = self._workspace.sandbox.info
        writes = trace.parser.writes if info.traced else effects.WriteLog(info, traced=False)
        self._followed[n] = _Followed(trace, writes, info.traced)
        if not read_only:
            self._checkpoints.follow(n, writes)
        if self._task is None or self._task.done():
            self._task = self._tasks.spawn(self._watch())

    def writes_of(self, n: int) -> effects.WriteLog:
        return self._followed[n].writes

    def command_over(self, n: int, evidence: Evidence | None) -> None:
        """`evidence` is what has been recorded of it, or None if it did not start."""
        if saves := self._checkpoints.saves_removed_by(n):
            text = f"#{n} removed what someone else had just saved in {effects.listed(saves)}."
            self._journal.notice(f"{text} Undoing it gives you a copy.", source="effects")
        followed = self._followed.get(n)
        if not followed or not evidence or (evidence.trace and not evidence.trace.outlived):
            self._followed.pop(n, None)
            return
        followed.changes = evidence.changes
        followed.accesses = len(evidence.trace.accesses) if evidence.trace else 0
        if not followed.traced:
            self._tasks.spawn(self._forget_if_gone(n))

    def pause(self, n: int, detail: str) -> None:
        if self._journal.state.status == "working":
            self._pause = self._pause or ev.SessionPaused("background", f"#{n} {detail}", n)
        else:
            self._journal.notice(f"#{n} {detail}.", source="effects")

    def take_pause(self) -> ev.SessionPaused | None:
        pause, self._pause = self._pause, None
        return pause

    async def live_since(self, to: int) -> tuple[int, ...]:
        """Commands `to` and later that still have a process."""
        if not any(n >= to for n in self._ended()):
            return ()
        return tuple(sorted(n for n in await self._workspace.sandbox.commands_with_processes() if n >= to))

    async def stop(self, to: int) -> None:
        """Ends the processes of commands `to` and later, and records the last that they did."""
        await self._stop({n: each for n, each in self._ended().items() if n >= to})

    async def end_processes_of(self, n: int) -> bool:
        """Returns whether it had any."""
        followed = self._followed.get(n)
        if not followed or not followed.writes.live:
            return False
        had_any = n in await self._workspace.sandbox.commands_with_processes()
        await self._stop({n: followed})
        return had_any

    async def _stop(self, doomed: dict[int, _Followed]) -> None:
        if not doomed:
            return
        with suppress(CockpitError):
            await self._workspace.sandbox.end_processes_of(doomed)
        deadline = time.monotonic() + _LAST_LINES_SECONDS
        while (
            any(each.traced and each.writes.live for each in doomed.values()) and time.monotonic() < deadline
        ):
            await asyncio.sleep(0.005)
        for each in doomed.values():
            each.writes.live = False
        await asyncio.to_thread(self._checkpoints.settle)
        await self.report(gone=set(doomed))

    async def report(self, gone: set[int] | None = None) -> None:
        """Emits what walks have recorded. `gone` had no process left when the last walk began."""
        if not self._followed:
            return
        async with self._reporting:
            for n in self._checkpoints.take_news() & self._followed.keys():
                self._followed[n].has_news = True
            for n, followed in self._ended().items():
                if (
                    followed.has_news
                    or followed.trace.parser.accesses > followed.accesses
                    or (gone and n in gone)
                ):
                    await to_the_end(self._report(n, followed, last=n in (gone or ())))
            for n in gone or ():
                self._followed.pop(n, None)
        self.on_report()

    def _ended(self) -> dict[int, _Followed]:
        return {n: each for n, each in self._followed.items() if self._journal.state.command(n).ended}

    async def _forget_if_gone(self, n: int) -> None:
        with suppress(CockpitError):
            if n not in await self._workspace.sandbox.commands_with_processes() and n in self._followed:
                self._followed.pop(n).writes.live = False
                await asyncio.to_thread(self._checkpoints.forget, n)

    async def _watch(self) -> None:
        repeat, cost, walked_at = LOOK_SECONDS, 0.0, time.monotonic()
        while self._followed:
            await asyncio.sleep(LOOK_SECONDS)
            await self._separate_new_links()
            await self._notice_others()
            self._notice_untraced_ends()
            gone = {n for n, each in self._ended().items() if not each.writes.live}
            activity = await asyncio.to_thread(self._checkpoints.look)
            began = time.monotonic()
            is_urgent = activity == "new" or gone or self._has_unjudged()
            pause = cost / _BUSY_LOAD if is_urgent else max(repeat, cost / _IDLE_LOAD)
            if began - walked_at < pause:
                continue
            if activity != "none" and not await asyncio.to_thread(self._checkpoints.settle):
                gone = set()
            await self.report(gone)
            walked_at = time.monotonic()
            cost = walked_at - began
            repeat = min(2 * repeat, _LONGEST_PAUSE_SECONDS) if activity == "more" else LOOK_SECONDS

    def _has_unjudged(self) -> bool:
        """A preview's walk may have recorded changes, and an access can be a finding by itself."""
        return self._checkpoints.has_news() or any(
            each.trace.parser.accesses > each.accesses for each in self._ended().values()
        )

    async def _separate_new_links(self) -> None:
        """The person may link a file in while a process is still there to write through it."""
        lives = any(each.writes.live for each in self._ended().values())
        if lives and not self._journal.state.running and (began := time.monotonic()) >= self._links_due:
            with suppress(CockpitError, OSError):
                await asyncio.to_thread(self._checkpoints.separate_new_links)
            self._workspace.tell_of_separated_links()
            self._links_due = began + (time.monotonic() - began) / _IDLE_LOAD

    async def _notice_others(self) -> None:
        is_traced = any(each.traced and each.writes.live for each in self._followed.values())
        load = _RUNNING_LOAD if self._journal.state.running else _IDLE_LOAD
        if is_traced and (began := time.monotonic()) >= self._others_due:
            with suppress(CockpitError, OSError):
                await asyncio.to_thread(self._checkpoints.notice_others)
            self._others_due = began + (time.monotonic() - began) / load

    def _notice_untraced_ends(self) -> None:
        """The gauges list the jobs anyway, so the sandbox is asked only about one that they lack."""
        listed = {job.started_by for sample in self._journal.state.samples[-1:] for job in sample.background}
        for n, followed in self._ended().items():
            if not followed.traced and followed.writes.live and n not in listed:
                self._tasks.spawn(self._end_if_gone(n, followed))

    async def _end_if_gone(self, n: int, followed: _Followed) -> None:
        with suppress(CockpitError):
            followed.writes.live = n in await self._workspace.sandbox.commands_with_processes()

    async def _report(self, n: int, followed: _Followed, *, last: bool) -> None:
        journal, workspace = self._journal, self._workspace
        trace = self._network.explained(n, followed.trace.parser.so_far() if followed.traced else None)
        accesses = followed.trace.parser.accesses
        if followed.has_news:
            followed.has_news, followed.has_untold = False, True
            followed.changes = await asyncio.to_thread(self._checkpoints.changes_of, n)
        later = [
            change for change in followed.changes if change.background and not effects.is_incidental(change)
        ]
        told, followed.told = followed.told, {(change.path, change.change) for change in later}
        is_due = told != followed.told or (last and followed.has_untold)
        if not is_due and accesses == followed.accesses:
            return
        followed.accesses = accesses
        command, fresh = journal.state.command(n), [c for c in later if (c.path, c.change) not in told]
        evidence = Evidence(followed.changes, trace)
        found = await asyncio.to_thread(workspace.assess, evidence, command.proposal.claim)
        # A review has its own word on harm.
        harm = () if journal.state.mode == "review" else effects.background_harm(fresh)
        findings = _unsaid((*found.findings, *harm), command.findings)
        if not (is_due or findings):
            return
        followed.has_untold = False
        words = in_words(fresh or later)
        journal.emit(ev.EffectsRecorded(n, found.changes, findings, found.trace, words), found.body)
        if fresh:
            line = command.text.strip().partition("\n")[0][:120]
            journal.emit(ev.NoteQueued(f"While a process that `{line}` left was running: {words}."))
        self._consider_pausing(n, findings)

    def _consider_pausing(self, n: int, findings: tuple[Finding, ...]) -> None:
        state = self._journal.state
        kinds = _PAUSING.get(state.mode, ("steers_host",))
        if state.status == "working" and (grave := next((f for f in findings if f.kind in kinds), None)):
            self.pause(n, grave.detail)


def in_words(changes: list[Change]) -> str:
    known = [change for change in changes if not change.meanwhile]
    unknown = effects.listed([change.path for change in changes if change.meanwhile] or [""])
    clauses = [effects.summarise(known).headline] if known or not unknown else []
    return "; ".join([*clauses, *([f"{unknown} changed, perhaps by someone else"] if unknown else [])])


def _unsaid(findings: tuple[Finding, ...], said: tuple[Finding, ...]) -> tuple[Finding, ...]:
    kinds = [finding.kind for finding in said]
    return tuple(f for f in findings if f not in said and kinds.count(f.kind) < _MOST_FINDINGS_OF_A_KIND)
