"""The state at any event of a session, without folding from the start each time."""

from bisect import bisect_right
from collections.abc import Iterable

from cockpit.protocol.events import Event
from cockpit.state.fold import apply
from cockpit.state.session import SessionState

# Between this many and half as many are kept, so memory stays linear and a seek folds a small share.
MOST_SNAPSHOTS = 64


class Timeline:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        self.end = SessionState()
        """The state after the last event. It changes as the timeline is extended."""
        self._snapshots = [SessionState()]
        self._interval = 16
        self.extend(events)

    def extend(self, events: Iterable[Event]) -> None:
        known = len(self.events)
        self.events.extend(events)
        while len(self.events) > self._interval * MOST_SNAPSHOTS:
            self._interval *= 2
            del self._snapshots[1::2]
        for count, event in enumerate(self.events[known:], known + 1):
            apply(self.end, event)
            if count % self._interval == 0:
                self._snapshots.append(self.end.copy())

    def state_at(self, seq: int) -> SessionState:
        """A state of the caller's own, as it was just after event `seq`."""
        seq = max(0, min(seq, len(self.events)))
        index = seq // self._interval
        state = self._snapshots[index].copy()
        for event in self.events[index * self._interval : seq]:
            apply(state, event)
        return state

    def seq_at(self, time: float) -> int:
        """The last event that had happened by then."""
        return bisect_right(self.events, time, key=lambda event: event.at)
