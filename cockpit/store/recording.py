"""A session from outside, and the checks it must pass before anything folds or stores it."""

from collections.abc import Iterable, Iterator
from itertools import starmap

import msgspec
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import Evidence

_YEAR_9999 = 253_370_764_800
_LARGEST_NUMBER = 2**53
_MAY_BE_NEGATIVE = frozenset({"exit_code"})
_CHANGE_A_COMMANDS_STATE = ev.ApprovalRequested | ev.CommandDecided | ev.CommandStarted | ev.CommandEnded


Recorded = tuple[ev.Event, bytes]
"""An event with its body."""


class BadRecording(Exception):
    """Why a file cannot be imported. The cause follows the file's name in a sentence."""

    def __init__(self, cause: str, fix: str = "Export it again, or fix it.") -> None:
        super().__init__(f"{cause}. {fix}")


class NoConversation(BadRecording):
    """Among the files of a folder, this is no fault."""


def line_at(content: bytearray, position: int) -> int:
    return (content.count(b"\n", 0, position) or content.count(b"\r", 0, position)) + 1


def vetted(recorded: Iterable[Recorded], source: str) -> Iterator[Recorded]:
    """The events as they are safe to fold, with times that never go back and no settings.

    Settings are dropped because they choose the sandbox, the mode and the server that is sent the key.
    """
    checker = _RecordingChecker(source)
    # Unlike a loop's variables, this keeps no event alive while the next is read, and one can be huge.
    yield from starmap(checker.vet, recorded)
    if not checker.count:
        raise BadRecording("it holds no events")


class _RecordingChecker:
    def __init__(self, source: str) -> None:
        self.count = 0
        self._source = source
        self._latest = 0.0
        self._commands = 0
        self._held: set[int] = set()
        self._ended: set[int] = set()
        self._connections: set[int] = set()

    def vet(self, event: ev.Event, body: bytes) -> Recorded:
        self.count += 1
        if event.seq != self.count:
            raise BadRecording(f"event {self.count} is missing or out of order")
        if fault := _bad_number(event) or self._fault(event) or _bad_body(event, body):
            raise BadRecording(f"event {self.count} ({ev.snake_case(type(event).__name__)}) {fault}")
        if isinstance(event, ev.SessionStarted):
            event = replace(event, settings={}, imported_from=self._source)
        elif isinstance(event, ev.SessionResumed):
            event = replace(event, settings={})
        elif isinstance(event, ev.OutputReceived):
            event = replace(event, size=len(body), lines=body.count(b"\n"))
        self._latest = max(self._latest, event.at)
        return replace(event, at=self._latest), body

    def _fault(self, event: ev.Event) -> str:
        if isinstance(event, ev.SessionStarted) != (event.seq == 1):
            return "is misplaced: a session has one session_started, and it comes first"
        if not 0 < event.at < _YEAR_9999:
            return "has no time, or one that is not in seconds since 1970"
        match event:
            case ev.CommandProposed():
                self._commands += 1
                if event.n != self._commands:
                    return f"numbers command {self._commands} as {event.n}"
            case ev.ChangesHeld():
                self._held.add(event.n)
            case ev.HoldEnded():
                self._held.discard(event.n)
            case ev.ConnectionRequested():
                self._connections.add(event.id)
            case ev.ConnectionDecided() | ev.ConnectionClosed() if event.id not in self._connections:
                return f"is about connection {event.id}, which was never requested"
            case ev.SandboxStarted() if event.info.limits and 0 in msgspec.structs.astuple(event.info.limits):
                return "has a limit of zero"
        for n in _commands_named(event):
            if not 1 <= n <= self._commands:
                return f"is about command {n}, which was never proposed"
        if isinstance(event, _CHANGE_A_COMMANDS_STATE):
            answers_hold = event.n in self._held and isinstance(
                event, ev.ApprovalRequested | ev.CommandDecided
            )
            if event.n in self._ended and not answers_hold:
                return f"comes after command {event.n} has ended"
            if isinstance(event, ev.CommandEnded):
                self._ended.add(event.n)
        return ""


def _commands_named(event: ev.Event) -> tuple[int, ...]:
    if isinstance(event, ev.UndoApplied):
        return event.commands
    n = event.undo_to if isinstance(event, ev.SessionPaused) else getattr(event, "n", None)
    return () if n is None else (n,)


def _bad_number(value: object, name: str = "") -> str:
    if isinstance(value, int | float):
        lowest = -_LARGEST_NUMBER if name in _MAY_BE_NEGATIVE else 0
        return "" if lowest <= value <= _LARGEST_NUMBER else f"has an impossible value for {name}"
    if isinstance(value, msgspec.Struct):
        parts = [(getattr(value, field), field) for field in value.__struct_fields__]
    elif isinstance(value, tuple):
        parts = [(item, name) for item in value]
    else:
        return ""
    return next(filter(None, (_bad_number(*part) for part in parts if not isinstance(part[0], str))), "")


def _bad_body(event: ev.Event, body: bytes) -> str:
    if isinstance(event, ev.OutputReceived) and event.size and not body:
        return "lacks the output that belongs in its body"
    if isinstance(event, ev.PreviewFinished | ev.EffectsRecorded | ev.ChangesHeld) and body:
        try:
            return _bad_number(msgspec.json.decode(body, type=Evidence).changes)
        except msgspec.DecodeError as error:
            return f"has a body that cannot be read: {error}"
    return ""
