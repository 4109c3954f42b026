"""The one door for a session's events: what is stored, shown and told to the model cannot differ."""

import asyncio
from collections.abc import Callable

from cockpit.agents.builtin.history import History
from cockpit.agents.builtin.models import api_keys
from cockpit.protocol import events as ev
from cockpit.protocol.values import Level, Source
from cockpit.state import SessionState, apply, fold
from cockpit.store import SessionWriter, Store
from cockpit.supervisor.scrubbing import Scrubber

Listener = Callable[[ev.Event], None]


class Journal:
    def __init__(self, writer: SessionWriter) -> None:
        self.writer = writer
        self.state = SessionState()
        self.history = History()
        self.scrubber = Scrubber(api_keys())
        self._listeners: list[Listener] = []
        self._unrecalled: list[ev.Event] = []
        self._since_reopening: list[tuple[ev.Event, bytes]] = []

    @classmethod
    async def reopen(cls, store: Store, session: str) -> "Journal":
        """Claims a stored session and folds its state. `history` stays empty until `recall`."""
        journal = cls(await store.claim(session))
        try:
            journal._unrecalled = await store.events(session)
            journal.state = await asyncio.to_thread(fold, journal._unrecalled)
        except BaseException:
            await journal.writer.close()
            raise
        return journal

    async def recall(self, store: Store) -> None:
        """Rebuilds the model's history: half the cost of a resume, and the screen does not need it."""
        if events := self._unrecalled:
            bodies = await store.bodies(self.writer.id, History.bodies_needed(events))
            history = await asyncio.to_thread(History.of, events, bodies)
            for event, body in self._since_reopening:
                history.apply(event, body)
            self.history, self._unrecalled, self._since_reopening = history, [], []

    def emit(self, event: ev.Event, body: bytes = b"") -> None:
        body = self.scrubber.data(body)
        event = self.writer.append(self.scrubber.record(event), body)
        apply(self.state, event)
        if self._unrecalled:
            self._since_reopening.append((event, body))
        else:
            self.history.apply(event, body)
        for listener in self._listeners.copy():
            listener(event)

    def notice(self, text: str, level: Level = "warning", source: Source = "cockpit") -> None:
        self.emit(ev.NoticeRaised(source, text, level))

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        self._listeners.append(listener)

        def unsubscribe() -> None:
            if listener in self._listeners:
                self._listeners.remove(listener)

        return unsubscribe

    async def until(self, condition: Callable[[], object]) -> None:
        changed = asyncio.Event()
        unsubscribe = self.subscribe(lambda _: changed.set())
        try:
            while not condition():
                changed.clear()
                await changed.wait()
        finally:
            unsubscribe()
