"""The events format: a header, then each event on a line, with its body as text."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.encoding import dumps, event_line
from cockpit.store.formats.json_bytes import lines, utf8_of
from cockpit.store.recording import BadRecording, Recorded, line_at
from cockpit.store.rows import event_decoder
from cockpit.store.transcript import Transcript

VERSION = 1


class ExportHeader(msgspec.Struct, tag="cockpit_events"):
    version: int
    count: int
    """How many events follow, so that a file which was cut at the end of a line is noticed."""


class _Envelope(msgspec.Struct):
    type: str
    body: msgspec.Raw = msgspec.Raw(b'""')


class _Anything(msgspec.Struct, gc=False):
    pass


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def write(transcript: Transcript) -> Iterator[str]:
    yield f"{dumps(ExportHeader(VERSION, len(transcript.events)))}\n"
    chunks: dict[int, Iterator[str]] = {}
    for event in transcript.events:
        if not isinstance(event, ev.OutputReceived):
            yield event_line(event, transcript.body(event))
            continue
        command = transcript.state.command(event.n)
        if event.n not in chunks:
            chunks[event.n] = transcript.chunks(command)
        yield event_line(event, next(chunks[event.n]))
        if event.seq == command.output[-1].seq:
            del chunks[event.n]


def recognises(content: bytearray) -> bool:
    try:
        _decode_envelope(next(lines(content))[1])
    except msgspec.DecodeError:
        return False
    return True


def check_nesting(content: bytearray) -> None:
    """Raises RecursionError at the parser's full speed, and not once all that comes before is read."""
    with suppress(msgspec.DecodeError):
        msgspec.json.Decoder(_Anything).decode_lines(content)


def read(content: bytearray) -> Iterator[Recorded]:
    """The header may be absent, as in what `--json` prints."""
    check_nesting(content)
    header, count = None, 0
    for start, line in lines(content):
        try:
            envelope = _decode_envelope(line)
            if envelope.type == ExportHeader.__struct_config__.tag:
                header = _header(line, is_first=not header and not count)
                continue
            recorded = event_decoder.decode(line), utf8_of(envelope.body)
        except msgspec.DecodeError as error:
            raise BadRecording(
                f"line {line_at(content, start)} is not one of Cockpit's events: {error}"
            ) from None
        count += 1
        yield recorded
        del recorded  # It may be huge.
    if header and header.count != count:
        raise BadRecording(f"it holds {count:,} events, but its header promises {header.count:,}")


def _header(line: memoryview, *, is_first: bool) -> ExportHeader:
    if not is_first:
        raise BadRecording("it holds more than one session", "Put each in a file of its own.")
    version = msgspec.json.decode(line).get("version")
    if isinstance(version, int) and version > VERSION:
        raise BadRecording(
            f"its format is version {version}, and this Cockpit reads {VERSION}", "Upgrade Cockpit."
        )
    return msgspec.json.decode(line, type=ExportHeader)
