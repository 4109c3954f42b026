"""The logs that other agents keep of their sessions, told apart by their content."""

from contextlib import suppress
from itertools import islice

from cockpit.store.formats import json_bytes
from cockpit.store.formats.logs import claude_code, codex, mini_swe_agent
from cockpit.store.formats.logs.conversation import UNREADABLE, Conversation
from cockpit.store.formats.logs.fields import Fields

# A log may open with records that are damaged, or of a kind not yet known.
_LINES_TO_RECOGNISE = 50


def read(content: bytearray) -> Conversation | None:
    """None if it is no such log. `content` may be changed."""
    if reader := _reader_of_lines(content):
        json_bytes.replace_lone_surrogates(content)
        reader.log.read_lines(content, reader.read)
        return reader.log
    return mini_swe_agent.read(content)


def _reader_of_lines(content: bytearray) -> claude_code.Reader | codex.Reader | None:
    for _, line in islice(json_bytes.lines(content), _LINES_TO_RECOGNISE):
        with suppress(*UNREADABLE):
            record = Fields(line)
            if reader := claude_code.reader_for(record) or codex.reader_for(record):
                return reader
    return None
