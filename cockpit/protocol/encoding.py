"""Records as JSON: as they are stored and sent, and as they are printed."""

import json
import re
from datetime import UTC, datetime

import msgspec

from cockpit.protocol.events import Event

# JSON allows these raw, but terminals obey the first range and line readers split at the rest.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # Half of a surrogate pair, as a model's JSON or a file name can yield.
        spelled = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return spelled.encode(errors="replace")


def dumps(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE.sub(lambda character: f"\\u{ord(character[0]):04x}", text)


def event_line(event: Event, body: str = "") -> str:
    """One line of the events format, newline included. It masks nothing."""
    return f'{dumps(event)[:-1]},"body":{dumps(body)}}}\n' if body else f"{dumps(event)}\n"


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
