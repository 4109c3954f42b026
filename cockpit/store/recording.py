"""A session from outside, and the checks it must pass before anything folds or stores it."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import Evidence

_YEAR_9999 = 253_370_764_800
_LARGEST_NUMBER = 2**53
_MAY_BE_NEGATIVE = frozenset({"exit_code"})
_CHANGE_A_COMMANDS_STATE = ev.ApprovalRequested | ev.CommandDecided | ev.CommandStarted | ev.CommandEnded


class Recording(NamedTuple):
    events: list[ev.Event]
    bodies: dict[int, bytes]


class Refusal(Exception):
    """Why a file cannot be imported. The cause follows the file's name in a sentence."""

    def __init__(self, cause: str, mend: str = "Export it again, or mend it.") -> None:
        super().__init__(f"{cause}. {mend}")


def vetted(recording: Recording) -> Recording:
    """The recording as it is safe to fold, with times that never go back and no settings.

    Settings are dropped because they choose the sandbox, the mode and the server that is sent the key.
    """
    if not recording.events:
        raise Refusal("it holds no events")
    checker = _Checker()
    events: list[ev.Event] = []
    for seq, event in enumerate(recording.events, 1):
        body = recording.bodies.get(seq, b"")
        if event.seq != seq:
            raise Refusal(f"event {seq} is missing or out of order")
        if fault := _bad_number(event) or checker.fault(event) or _bad_body(event, body):
            raise Refusal(f"event {seq} ({ev.snake_case(type(event).__name__)}) {fault}")
        if isinstance(event, ev.SessionStarted | ev.SessionResumed):
            event = replace(event, settings={})
        elif isinstance(event, ev.OutputReceived):
            event = replace(event, size=len(body), lines=body.count(b"\n"))
        events.append(replace(event, at=events[-1].at) if events and event.at < events[-1].at else event)
    return Recording(events, recording.bodies)


class _Checker:
    def __init__(self) -> None:
        self._commands = 0
        self._ended: set[int] = set()
        self._connections: set[int] = set()

    def fault(self, event: ev.Event) -> str:
        if isinstance(event, ev.SessionStarted) != (event.seq == 1):
            return "is misplaced: a session has one session_started, and it comes first"
        if not 0 < event.at < _YEAR_9999:
            return "has no time, or one that is not in seconds since 1970"
        match event:
            case ev.CommandProposed():
                self._commands += 1
                if event.n != self._commands:
                    return f"numbers command {self._commands} as {event.n}"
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
            if event.n in self._ended:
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
    if isinstance(event, ev.PreviewFinished | ev.EffectsRecorded) and body:
        try:
            return _bad_number(msgspec.json.decode(body, type=Evidence).changes)
        except msgspec.DecodeError as error:
            return f"has a body that cannot be read: {error}"
    return ""
