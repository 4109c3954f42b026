"""Reads a session from a file. Nothing is stored until all of it has been read and checked.

The file is held once, as UTF-8, and its events pass through one at a time.
"""

import codecs
import fcntl
import hashlib
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import starmap
from pathlib import Path
from typing import BinaryIO

import msgspec
import zstandard
from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.events import Event, SessionStarted
from cockpit.state import wording
from cockpit.store import staging
from cockpit.store.database import own_connection
from cockpit.store.formats import atif_import, event_lines, json_bytes, logs
from cockpit.store.formats.logs.mini_swe_agent import BARE_LIST
from cockpit.store.recording import BadRecording, NoConversation, Recorded, line_at, vetted
from cockpit.store.rows import EventRow
from cockpit.store.store import Store, fresh_id
from cockpit.system.encodings import encoding_of
from cockpit.text import visible

LARGEST_FILE = 512 * 1024**2

_BLOCK = 1024**2
_FORMATS_READ = (
    "Cockpit imports the logs of Claude Code, Codex and mini-swe-agent, ATIF, "
    "and what `cockpit export --format events` writes."
)
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_COMPRESSED = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"BZh")


async def import_file(
    store: Store, path: Path, tell: Callable[[str], None] = lambda _: None, *, only_logs: bool = False
) -> str:
    """Stores the file's session and returns its id. `tell` hears what was left out.

    With `only_logs`, a file that is not another agent's conversation is passed over, and the id is empty.
    """
    name = os.fsencode(path.name).decode(errors="backslashreplace")
    given_up = threading.Event()

    def entry(event: Event, body: bytes) -> EventRow:
        if given_up.is_set():
            raise CockpitError("The import was stopped.")
        if isinstance(event, SessionStarted):
            event = replace(event, session=session)
        # It was decoded from JSON and vetted, so it is known to read back.
        return EventRow(event, msgspec.json.encode(event), body)

    with _explained(path):
        async with own_connection(store.path) as database:
            try:
                session, recorded, losses = await database.run(lambda _: _load(path, name, only_logs))
                entries = starmap(entry, vetted(recorded, name))
                is_new = await database.run(staging.add_session, session, entries)
            except NoConversation:
                if only_logs:
                    return ""
                raise
            finally:
                given_up.set()
    for remark in losses if is_new else ["It was imported before."]:
        tell(remark)
    return session


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        try:
            yield
        except RecursionError:
            raise BadRecording("it is nested too deeply") from None
        except MemoryError:
            raise BadRecording(
                "there is not enough memory for it", "Free some, or import a smaller file."
            ) from None
    except BadRecording as refusal:
        raise UsageError(visible(f"Cannot import {path}: {refusal}").replace("\n", " ")) from None


def _load(path: Path, name: str, only_logs: bool) -> tuple[str, Iterator[Recorded], list[str]]:
    """The session's id, its events, and what they leave out."""
    content = _read(path)
    if not json_bytes.NOT_BLANK.search(content):
        raise NoConversation("it is empty", _FORMATS_READ)
    title = re.sub(r"(\.traj(ectory)?)?\.jsonl?(\.zst)?$", "", name)
    if log := logs.read(content):
        if log.is_empty:
            raise NoConversation(
                f"it is a log of {log.agent} with no conversation",
                " ".join(log.losses()) or "Choose another.",
            )
        # The same log gets the same id, so that a folder can be imported again for what is new in it.
        return hashlib.sha256(content).hexdigest()[: len(fresh_id())], log.events(title), log.losses()
    if only_logs:
        raise NoConversation("it is not an agent's log")
    if event_lines.recognises(content):
        return fresh_id(), event_lines.read(content), []
    return fresh_id(), atif_import.read(content, title), []


def _read(path: Path) -> bytearray:
    """As UTF-8, whatever it was saved as. What its beginning rules out is refused without reading on."""
    try:
        with path.open("rb") as file:
            _check_size(os.fstat(file.fileno()).st_size)
            with suppress(OSError, AttributeError):
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _BLOCK)
            if not file.peek(len(_ZSTANDARD)).startswith(_ZSTANDARD):
                return _as_utf8(file)
            # Codex compresses its older logs.
            unpacked = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            if content := _as_utf8(unpacked):
                return content
            raise BadRecording("it is compressed, and empty or cut short")
    except zstandard.ZstdError as error:
        raise BadRecording(f"it cannot be unpacked: {error}") from None
    except OSError as error:
        raise BadRecording(str(error.strerror).lower(), "Check the path.") from None


def _as_utf8(file: BinaryIO) -> bytearray:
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
        # Cut off inside a letter. That leaves the last line unfinished, which its reader will find.
        decoder.errors = "replace"
        content += decoder.decode(b"", final=True).encode()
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
    if re.match(rb"\s*+[^{]", content) and not BARE_LIST.match(content):
        raise NoConversation("it does not begin with a JSON object", _FORMATS_READ)
    if re.match(rb'\s*\{\s*"n":\s*\d+,\s*"timestamp"', content):
        raise NoConversation("it is an audit log, which holds no conversation", _FORMATS_READ)
    event_lines.check_nesting(content)
