"""A stored session as the exports see it: masked throughout, with its output read a chunk at a time."""

from collections.abc import Iterator
from functools import cached_property

import msgspec
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import Evidence
from cockpit.state import Command, SessionState, fold
from cockpit.state.records import settled
from cockpit.store.audit import BodyReader, output_of
from cockpit.store.masking import mask, mask_pieces
from cockpit.store.rows import Head, event_decoder
from cockpit.store.store import decode_evidence
from cockpit.text import visible, without_terminal_codes

_LONGEST_LINE_HELD = 256 * 1024


class Transcript:
    def __init__(self, head: Head, live: bool, events: list[ev.Event], body: BodyReader) -> None:
        self.summary = head.tally.summary(head.id, live)
        """For its figures and outcome. Its texts are not masked: take those from `state`."""
        self.events = _masked(events)
        self._body = body

    @cached_property
    def state(self) -> SessionState:
        state = fold(self.events)
        if not self.summary.live:
            state.commands = list(map(settled, state.commands))
        return state

    def body(self, event: ev.Event) -> str:
        """Of any event but output."""
        text = self._body(event.seq).decode(errors="replace")
        # In that much base64, something is bound to look like a token.
        return text if isinstance(event, ev.ImageViewed) else mask(text)

    def evidence(self, event: ev.EffectsRecorded | ev.PreviewFinished | ev.ChangesHeld | None) -> Evidence:
        return decode_evidence(self.summary.id, self.body(event).encode()) if event else Evidence()

    def chunks(self, command: Command) -> Iterator[str]:
        """One for each of the command's output events."""
        return mask_pieces(self._body(event.seq).decode(errors="replace") for event in command.output)

    def output(self, command: Command) -> Iterator[str]:
        return output_of(command, self._body)

    def readable_output(self, command: Command) -> Iterator[str]:
        """As a terminal would have left it, with hidden characters spelled out."""
        held = ""
        for piece in self.output(command):
            held += piece
            end = len(held) if len(held) > _LONGEST_LINE_HELD else held.rfind("\n") + 1
            if end:
                yield _readable(held[:end])
                held = held[end:]
        if held:
            yield _readable(held)


def _readable(output: str) -> str:
    return visible(without_terminal_codes(output))


def _masked(events: list[ev.Event]) -> list[ev.Event]:
    masked: list[ev.Event] = []
    streams: dict[tuple[int, bool], list[int]] = {}
    attempt = 0
    for event in events:
        if isinstance(event, ev.TextStreamed):
            streams.setdefault((attempt, event.reasoning), []).append(len(masked))
            masked.append(event)
            continue
        attempt += isinstance(event, ev.TurnStarted | ev.RetryScheduled)
        data = msgspec.json.encode(event).decode()
        masked.append(event if (hidden := mask(data)) == data else event_decoder.decode(hidden))
    # A token in a streamed reply arrives a few characters at a time.
    for indexes in streams.values():
        deltas = [delta for index in indexes if isinstance(delta := events[index], ev.TextStreamed)]
        for index, delta, text in zip(indexes, deltas, mask_pieces(d.text for d in deltas), strict=True):
            if text != delta.text:
                masked[index] = replace(delta, text=text)
    return masked
