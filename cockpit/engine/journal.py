"""The one door for a session's events: what is stored, shown and told to the model cannot differ."""

import asyncio
from collections.abc import Callable

from cockpit.engine.history import History
from cockpit.engine.scrubbing import Scrubber
from cockpit.models import api_keys
from cockpit.protocol import events as ev
from cockpit.protocol.values import Level, Source
from cockpit.state import SessionState, apply
from cockpit.store import SessionWriter, Store

Listener = Callable[[ev.Event], None]


class Journal:
    def __init__(self, writer: SessionWriter) -> None:
        self.writer = writer
        self.state = SessionState()
        self.history = History()
        self.scrubber = Scrubber(api_keys())
        self._listeners: list[Listener] = []

    @classmethod
    async def reopen(cls, store: Store, session: str) -> "Journal":
        """Claims a stored session and folds what it holds."""
        journal = cls(await store.claim(session))
        try:
            events = await store.events(session)
            bodies = await store.bodies(session, History.bodies_needed(events))
            await asyncio.to_thread(journal._catch_up, events, bodies)
        except BaseException:
            await journal.writer.close()
            raise
        return journal

    def emit(self, event: ev.Event, body: bytes = b"") -> None:
        body = self.scrubber.data(body)
        event = self.writer.append(self.scrubber.record(event), body)
        self._fold(event, body)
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

    def _catch_up(self, events: list[ev.Event], bodies: dict[int, bytes]) -> None:
        for event in events:
            self._fold(event, bodies.get(event.seq, b""))

    def _fold(self, event: ev.Event, body: bytes) -> None:
        apply(self.state, event)
        self.history.apply(event, body)
