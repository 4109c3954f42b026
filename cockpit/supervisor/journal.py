"""The one door for a session's events: what is stored, shown and told to the agent cannot differ."""

import asyncio
from collections.abc import Callable, Iterable

from cockpit.protocol import events as ev
from cockpit.protocol.values import Level, Source
from cockpit.state import SessionState, apply, fold
from cockpit.store import Store
from cockpit.store.writer import SessionWriter
from cockpit.supervisor.scrubbing import Scrubber

Listener = Callable[[ev.Event], None]


class Journal:
    def __init__(self, writer: SessionWriter, keys: Iterable[str]) -> None:
        """`keys` are scrubbed from every event."""
        self.writer = writer
        self.state = SessionState()
        self.scrubber = Scrubber(keys)
        self.readers: list[Callable[[ev.Event, bytes], None]] = []
        """They hear each event with its body, before any listener."""
        self._listeners: list[Listener] = []

    @classmethod
    async def reopen(cls, store: Store, session: str, keys: Iterable[str]) -> "Journal":
        """Claims a stored session and folds its state."""
        journal = cls(await store.claim(session), keys)
        try:
            journal.state = await asyncio.to_thread(fold, await store.events(session))
        except BaseException:
            await journal.writer.close()
            raise
        return journal

    def emit(self, event: ev.Event, body: bytes = b"") -> None:
        body = self.scrubber.data(body)
        event = self.writer.append(self.scrubber.record(event), body)
        apply(self.state, event)
        for reader in self.readers:
            reader(event, body)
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
