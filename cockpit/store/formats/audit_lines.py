"""The audit format: each command's record on a line."""

from collections.abc import Iterator

from cockpit.store.audit import record_of
from cockpit.store.formats.json_text import LongText, stream
from cockpit.store.transcript import Transcript


def write(transcript: Transcript) -> Iterator[str]:
    for command in transcript.state.commands:
        record = record_of(command, transcript.evidence(command.effects), transcript.evidence(command.held))
        yield from stream(record | {"output": LongText(transcript.output(command))})
        yield "\n"
