"""Reads a session from a file. Nothing is stored until all of it has been read and checked.

The file is held once, as UTF-8, and its events pass through one at a time.
"""

import codecs
import fcntl
import os
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from itertools import starmap
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.events import Event, SessionStarted
from cockpit.state import wording
from cockpit.store import staging
from cockpit.store.database import own_connection
from cockpit.store.formats import atif_import, event_lines
from cockpit.store.recording import BadRecording, Recorded, line_at, vetted
from cockpit.store.rows import EventRow
from cockpit.store.store import Store, fresh_id
from cockpit.system.encodings import encoding_of
from cockpit.text import visible

LARGEST_FILE = 512 * 1024**2

_BLOCK = 1024**2
_FORMATS_READ = "Cockpit imports ATIF, and what `cockpit export --format events` writes."
_COMPRESSED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh")


async def import_file(store: Store, path: Path) -> str:
    """Stores the file's session under a fresh id, which it returns."""
    session, given_up = fresh_id(), threading.Event()

    def entry(event: Event, body: bytes) -> EventRow:
        if given_up.is_set():
            raise CockpitError("The import was stopped.")
        if isinstance(event, SessionStarted):
            event = replace(event, session=session)
        # It was decoded from JSON and vetted, so it is known to read back.
        return EventRow(event, msgspec.json.encode(event), body)

    async with own_connection(store.path) as database:
        try:
            await database.run(staging.add_session, session, starmap(entry, _load(path)))
        finally:
            given_up.set()
    return session


def _load(path: Path) -> Iterator[Recorded]:
    name = os.fsencode(path.name).decode(errors="backslashreplace")
    try:
        try:
            yield from vetted(_parse(_read(path), name), name)
        except RecursionError:
            raise BadRecording("it is nested too deeply") from None
        except MemoryError:
            raise BadRecording(
                "there is not enough memory for it", "Free some, or import a smaller file."
            ) from None
    except BadRecording as refusal:
        raise UsageError(visible(f"Cannot import {path}: {refusal}").replace("\n", " ")) from None


def _read(path: Path) -> bytearray:
    """As UTF-8, whatever it was saved as. What its beginning rules out is refused without reading on."""
    try:
        with path.open("rb") as file:
            _check_size(os.fstat(file.fileno()).st_size)
            with suppress(OSError, AttributeError):
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _BLOCK)
            return _as_utf8(file)
    except OSError as error:
        raise BadRecording(str(error.strerror).lower(), "Check the path.") from None


def _as_utf8(file: BufferedReader) -> bytearray:
    if (block := file.read(_BLOCK)).startswith(_COMPRESSED):
        raise BadRecording("it is compressed", "Unpack it first.")
    encoding = encoding_of(block)
    decoder = codecs.getincrementaldecoder(encoding)()
    content, size = bytearray(), len(block)
    try:
        content += decoder.decode(block).lstrip("\ufeff").encode()
        _check_beginning(content)
        # A pipe has no size to ask for, so it is read to its end before time is spent on its text.
        rest: deque[bytes] = deque()
        while block := file.read(_BLOCK):
            _check_size(size := size + len(block))
            rest.append(block)
        while rest:
            content += decoder.decode(rest.popleft()).encode()
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        content += error.object[: error.start].decode(error.encoding, "ignore").encode()
        line = line_at(content, len(content))
        raise BadRecording(f"line {line} is not valid {encoding.upper()}", "Save it as UTF-8.") from None
    return content


def _check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise BadRecording(
            f"it is larger than the limit of {wording.size(LARGEST_FILE)}", "Import a smaller file."
        )


def _check_beginning(content: bytearray) -> None:
    if re.match(rb"\s*+[^{]", content):
        raise BadRecording("it does not begin with a JSON object", _FORMATS_READ)
    if re.match(rb'\s*\{\s*"n":\s*\d+,\s*"timestamp"', content):
        raise BadRecording("it is an audit log, which holds no conversation", _FORMATS_READ)
    event_lines.check_nesting(content)


def _parse(content: bytearray, name: str) -> Iterator[Recorded]:
    if not re.search(rb"\S", content):
        raise BadRecording("it is empty", _FORMATS_READ)
    if event_lines.recognises(content):
        return event_lines.read(content)
    return atif_import.read(content, re.sub(r"(\.trajectory)?\.json$", "", name))
