"""The events format: a header, then each event on a line, with its body as text."""

from collections.abc import Iterator

import msgspec

from cockpit.protocol import events as ev
from cockpit.store.formats.json_text import dumps
from cockpit.store.recording import Recording, Refusal
from cockpit.store.rows import event_decoder
from cockpit.store.transcript import Transcript

VERSION = 1


class Header(msgspec.Struct, tag="cockpit_events"):
    version: int
    count: int
    """How many events follow, so that a file which was cut at the end of a line is noticed."""


class _Envelope(msgspec.Struct):
    type: str
    body: str = ""


def event_line(event: ev.Event, body: bytes = b"") -> bytes:
    """One line of the format, newline included. It masks nothing."""
    return _line(event, body.decode(errors="replace")).encode()


def _line(event: ev.Event, body: str) -> str:
    return f'{dumps(event)[:-1]},"body":{dumps(body)}}}\n' if body else f"{dumps(event)}\n"


def write(transcript: Transcript) -> Iterator[str]:
    yield f"{dumps(Header(VERSION, len(transcript.events)))}\n"
    chunks: dict[int, Iterator[str]] = {}
    for event in transcript.events:
        if not isinstance(event, ev.OutputReceived):
            yield _line(event, transcript.body(event))
            continue
        command = transcript.state.command(event.n)
        if event.n not in chunks:
            chunks[event.n] = transcript.chunks(command)
        yield _line(event, next(chunks[event.n]))
        if event.seq == command.output[-1].seq:
            del chunks[event.n]


def recognises(first_line: str) -> bool:
    try:
        return bool(msgspec.json.decode(first_line, type=_Envelope))
    except msgspec.DecodeError:
        return False


def read(text: str) -> Recording:
    """The header may be absent, as in what `--json` prints."""
    recording = Recording([], {})
    header = None
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            envelope = msgspec.json.decode(line, type=_Envelope)
            if envelope.type == Header.__struct_config__.tag:
                header = _header(line, is_first=not header and not recording.events)
                continue
            event = event_decoder.decode(line)
        except msgspec.DecodeError as error:
            raise Refusal(f"line {number} is not one of Cockpit's events: {error}") from None
        recording.events.append(event)
        if envelope.body:
            recording.bodies[event.seq] = envelope.body.encode()
    if header and header.count != len(recording.events):
        raise Refusal(f"it holds {len(recording.events):,} events, but its header promises {header.count:,}")
    return recording


def _header(line: str, *, is_first: bool) -> Header:
    if not is_first:
        raise Refusal("it holds more than one session", "Put each in a file of its own.")
    version = msgspec.json.decode(line).get("version")
    if isinstance(version, int) and version > VERSION:
        raise Refusal(
            f"its format is version {version}, and this Cockpit reads {VERSION}", "Upgrade Cockpit."
        )
    return msgspec.json.decode(line, type=Header)
