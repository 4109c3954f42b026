"""Reads a session from a file. Nothing is stored until all of it has been read and checked."""

import asyncio
import os
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cockpit.config.toml_file import decode_text
from cockpit.protocol.errors import UsageError
from cockpit.protocol.events import SessionStarted
from cockpit.state import wording
from cockpit.state.plain_text import visible
from cockpit.store.formats import atif_import, event_lines
from cockpit.store.recording import Recording, Refusal, vetted
from cockpit.store.store import Store, fresh_id

LARGEST_FILE = 512 * 1024**2

_FORMATS_READ = "Cockpit imports ATIF, and what `cockpit export --format events` writes."
_COMPRESSED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh")


async def import_file(store: Store, path: Path) -> str:
    """Stores the file's session under a fresh id, which it returns."""
    events, bodies = await load_recording(path)
    session = fresh_id()
    assert isinstance(events[0], SessionStarted)
    events[0] = replace(events[0], session=session)
    await store.add(session, events, bodies)
    return session


async def load_recording(path: Path) -> Recording:
    return await asyncio.to_thread(_load, path)


def _load(path: Path) -> Recording:
    name = os.fsencode(path.name).decode(errors="backslashreplace")
    try:
        recording = vetted(_parse(decode_text(_read(path), path), name))
    except Refusal as refusal:
        raise UsageError(visible(f"Cannot import {path}: {refusal}").replace("\n", " ")) from None
    started = recording.events[0]
    assert isinstance(started, SessionStarted)
    recording.events[0] = replace(started, imported_from=name)
    return recording


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size to ask for.
            too_large = os.fstat(file.fileno()).st_size > LARGEST_FILE
            content = b"" if too_large else file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise Refusal(str(error.strerror).lower(), "Check the path.") from None
    if too_large or len(content) > LARGEST_FILE:
        raise Refusal(
            f"it is larger than the limit of {wording.size(LARGEST_FILE)}", "Import a smaller file."
        )
    if content.startswith(_COMPRESSED):
        raise Refusal("it is compressed", "Unpack it first.")
    return content


def _parse(text: str, name: str) -> Recording:
    if not (first_line := re.search(r"\S.*", text)):
        raise Refusal("it is empty", _FORMATS_READ)
    try:
        if event_lines.recognises(first_line[0]):
            return event_lines.read(text)
        if not first_line[0].startswith("{"):
            raise Refusal("it does not begin with a JSON object", _FORMATS_READ)
        if re.match(r'\{\s*"n":\s*\d+,\s*"timestamp"', first_line[0]):
            raise Refusal("it is an audit log, which holds no conversation", _FORMATS_READ)
        return atif_import.read(text, re.sub(r"(\.trajectory)?\.json$", "", name))
    except msgspec.DecodeError as error:
        raise Refusal(_syntax_fault(text, str(error))) from None
    except RecursionError:
        raise Refusal("it is nested too deeply") from None


def _syntax_fault(text: str, message: str) -> str:
    if not (place := re.search(r" \(byte (\d+)\)", message)):
        return "its JSON is cut short" if "truncated" in message else message
    line = text.encode().count(b"\n", 0, int(place[1])) + 1
    return f"line {line}: {message[: place.start()]}"
