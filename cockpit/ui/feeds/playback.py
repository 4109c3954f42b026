"""A playhead over a session's events. It has no timer and no screen: its owner says how much time passed."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Literal

from cockpit.protocol import events as ev
from cockpit.state import SessionState, Timeline, apply
from cockpit.state.fold import UNLOGGED

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0)
LONGEST_LULL = 1.5
"""Seconds of the session that are still played when idle time is skipped."""
_CHEAPER_THAN_A_SNAPSHOT = 200
_FOLDED_AT_A_TIME = 2000

Mark = Literal["approval", "denial", "finding"]
Direction = Literal[-1, 1]


class Playback:
    def __init__(self, events: Sequence[ev.Event], *, live: bool = False) -> None:
        self.events: list[ev.Event] = []
        self.commands = 0
        """How many the whole session has."""
        self.state = SessionState()
        """As it was at the playhead. A seek may replace the object."""
        self.live = live
        """More events may come, so playing does not end at the last one."""
        self.playing = False
        self.speed = 1.0
        self.skips_idle = True
        self.clock = 0.0
        self.steps: list[int] = []
        """The events that are worth a stop of their own."""
        self.marks: dict[Mark, list[int]] = {"approval": [], "denial": [], "finding": []}
        self._activity: list[int] = []
        self._ends: list[int] = []
        self._timeline = Timeline()
        self.extend(events)

    @property
    def position(self) -> int:
        return self.state.seq

    @property
    def last(self) -> int:
        return len(self.events)

    @property
    def following(self) -> bool:
        return self.live and self.playing and self.position == self.last

    @property
    def elapsed(self) -> float:
        return max(0.0, self.clock - self._time_of(1))

    @property
    def length(self) -> float:
        return self._time_of(self.last) - self._time_of(1)

    def extend(self, events: Sequence[ev.Event]) -> None:
        following = self.following
        self.events += events
        for event in events:
            kind = type(event)
            if kind is not ev.ResourcesSampled:
                self._activity.append(event.seq)
            if kind not in UNLOGGED or kind is ev.ApprovalRequested:
                self.steps.append(event.seq)
            if kind is ev.CommandProposed:
                self.commands += 1
            elif kind is ev.CommandEnded:
                self._ends.append(event.seq)
            elif kind in _MAY_BE_MARKED and (mark := _mark(event)):
                self.marks[mark].append(event.seq)
        if following:
            self.seek(self.last)

    def prepare(self) -> bool:
        """Folds a little more of the session, to make later seeks quick. Says whether any is left."""
        self._fold_to(len(self._timeline.events) + _FOLDED_AT_A_TIME)
        return len(self._timeline.events) < self.last

    def end(self) -> None:
        """The live session is over."""
        self.live = False
        self.playing &= self.position < self.last
        self._move(self.position)

    def seek(self, seq: int) -> None:
        self._move(max(1, min(seq, self.last)))
        self.clock = self.state.at

    def advance(self, seconds: float) -> None:
        if not self.playing:
            return
        self.clock += seconds * self.speed
        if self.skips_idle:
            coming = _neighbour(self._activity, self.position, 1) or self.last
            self.clock = max(self.clock, self._time_of(coming) - LONGEST_LULL)
        self.clock = min(self.clock, self._time_of(self.last))
        while self._timeline.end.at <= self.clock and self.prepare():
            pass
        self._move(max(self.position, self._timeline.seq_at(self.clock)))
        if self.position == self.last and not self.live:
            self.playing = False

    def toggle(self) -> None:
        self.playing = not self.playing
        if self.playing and self.position == self.last and not self.live:
            self.seek(1)

    def change_speed(self, direction: Direction) -> None:
        self.speed = SPEEDS[max(0, min(SPEEDS.index(self.speed) + direction, len(SPEEDS) - 1))]

    def step(self, direction: Direction) -> None:
        self.stop_at(_neighbour(self.steps, self.position, direction) or (self.last if direction > 0 else 1))

    def to_command(self, direction: Direction) -> int | None:
        """Stops where the neighbouring command ended, and gives its number."""
        seq = _neighbour(self._ends, self.position, direction)
        if seq is None and direction > 0 and self.commands > len(self._ends):
            self.stop_at(self.last)
            return self.commands
        if seq is None:
            return None
        self.stop_at(seq)
        event = self.events[seq - 1]
        assert isinstance(event, ev.CommandEnded)
        return event.n

    def to_finding(self) -> int | None:
        """Stops at the next finding, going round after the last, and gives its command's number."""
        findings = self.marks["finding"]
        if not findings:
            return None
        self.stop_at(_neighbour(findings, self.position, 1) or findings[0])
        event = self.events[self.position - 1]
        assert isinstance(event, ev.FindingRaised | ev.EffectsRecorded | ev.PreviewFinished)
        return event.n

    def stop_at(self, seq: int) -> None:
        self.playing = False
        self.seek(seq)

    def _move(self, seq: int) -> None:
        if 0 <= seq - self.position <= _CHEAPER_THAN_A_SNAPSHOT:
            for event in self.events[self.position : seq]:
                apply(self.state, event)
        else:
            self._fold_to(seq)
            self.state = self._timeline.state_at(seq)
        if seq == self.last and not self.live and not self.state.closed:
            self.state.settle()
            self.state.closed = True

    def _fold_to(self, seq: int) -> None:
        self._timeline.extend(self.events[len(self._timeline.events) : seq])

    def _time_of(self, seq: int) -> float:
        return self.events[seq - 1].at if self.last else 0.0


_MAY_BE_MARKED = frozenset(
    {ev.CommandDecided, ev.ConnectionDecided, ev.FindingRaised, ev.EffectsRecorded, ev.PreviewFinished}
)


def _mark(event: ev.Event) -> Mark | None:
    match event:
        case ev.CommandDecided(approved=False) | ev.ConnectionDecided(allowed=False):
            return "denial"
        case ev.CommandDecided(by="user" | "headless") | ev.ConnectionDecided(by="user" | "headless"):
            return "approval"
        case ev.FindingRaised():
            return "finding"
        case ev.EffectsRecorded() | ev.PreviewFinished() if event.findings:
            return "finding"
    return None


def _neighbour(seqs: Sequence[int], position: int, direction: Direction) -> int | None:
    index = bisect_right(seqs, position) if direction > 0 else bisect_left(seqs, position) - 1
    return seqs[index] if 0 <= index < len(seqs) else None
