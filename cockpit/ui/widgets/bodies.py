"""Events' bodies for a widget that cannot wait: a miss starts a load and says so. Memory is bounded."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar, cast

import msgspec
from textual.widget import Widget

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change, Evidence
from cockpit.ui.feeds.feed import Feed

MOST_BYTES = 1024**2
MOST_BODIES = 4_096
FEWEST_BODIES = 6
"""Kept whatever their size, so that the bodies of one frame never push each other out."""

T = TypeVar("T")


class BodyCache:
    def __init__(self, feed: Feed, owner: Widget, loaded: Callable[[], None]) -> None:
        self.feed = feed
        self._owner, self._loaded = owner, loaded
        self._kept: OrderedDict[int, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._wanted: dict[int, Callable[[bytes], Any]] = {}

    @property
    def loading(self) -> bool:
        return bool(self._wanted)

    def lines(self, seq: int) -> list[str] | None:
        return self._get(seq, _lines)

    def evidence(self, seq: int) -> Evidence | None:
        return self._get(seq, decode_evidence)

    def _get(self, seq: int, decode: Callable[[bytes], T]) -> T | None:
        if seq in self._kept:
            self._kept.move_to_end(seq)
            return cast(T, self._kept[seq][0])
        if not self._wanted:
            load: Callable[[], Any] = self._load
            self._owner.run_worker(load, group="bodies")
        self._wanted[seq] = decode
        return None

    async def _load(self) -> None:
        while self._wanted:
            seq, decode = next(iter(self._wanted.items()))
            try:
                body = await self.feed.body(seq)
            except CockpitError as error:
                body = f"Cannot read this from the store: {error}\n".encode()
            self._keep(seq, decode(body), len(body))
            del self._wanted[seq]
        self._loaded()

    def _keep(self, seq: int, value: object, size: int) -> None:
        self._kept[seq] = (value, size)
        self._bytes += size
        while len(self._kept) > (FEWEST_BODIES if self._bytes > MOST_BYTES else MOST_BODIES):
            self._bytes -= self._kept.popitem(last=False)[1][1]


def _lines(body: bytes) -> list[str]:
    return body.decode(errors="replace").split("\n")


def decode_evidence(body: bytes) -> Evidence:
    try:
        return msgspec.json.decode(body, type=Evidence) if body else Evidence()
    except msgspec.DecodeError:
        return Evidence((Change("?", "modified", diff="The stored record of these changes cannot be read."),))
