"""What a search reads of each event, and what is stored to speed it up.

Streamed text and the model's copy of a result are left out: they repeat what is found elsewhere.
"""

from cockpit.protocol import events as ev
from cockpit.protocol.actions import asked_for
from cockpit.protocol.search import Kind
from cockpit.state import describe

EDGE = 24
_SLICE = 1 << 20

# Letters beyond ASCII that a match which ignores case takes for an i, a k or an s.
_LOOKALIKES = [letter.encode() for letter in "İı\u212aſ"]
_KINDS: dict[type, Kind] = {
    ev.CommandJudged: "decision",
    ev.CommandDecided: "decision",
    ev.HoldEnded: "decision",
    ev.ConnectionDecided: "decision",
    ev.GrantAdded: "decision",
    ev.GrantRevoked: "decision",
    ev.FindingRaised: "finding",
}


def passage(event: ev.Event) -> tuple[Kind, str] | None:
    """The event's kind and text. The text has the lines of the event's entry in the log, then any more."""
    match event:
        case ev.OutputReceived():
            return None
        case ev.MessageQueued():
            return "message", event.text
        case ev.ModelReplied():
            return "message", _lines(event.text, event.reasoning)
        case ev.HistorySummarised():
            return "message", event.summary
        case ev.CommandProposed():
            return "command", _lines(event.command, event.purpose, *asked_for(event.file))
        case ev.CommandEdited():
            return "command", event.command
    if (line := describe(event)) is None:
        return None
    if isinstance(event, ev.EffectsRecorded | ev.PreviewFinished | ev.ChangesHeld):
        unnamed = [change.path for change in event.changes.notable if change.path not in line.text]
        return "finding" if event.findings else "event", _lines(line.text, *unnamed)
    return _KINDS.get(type(event), "event"), line.text


def has_lookalike(output: bytes) -> bool:
    return not output.isascii() and any(letter in output for letter in _LOOKALIKES)


def edges(chunk: bytes) -> tuple[bytes, bytes] | tuple[None, None]:
    """A chunk's first and last bytes, or None where SQL's LIKE could overlook a match in it."""
    if b"\x1b" in chunk or b"\0" in chunk or has_lookalike(chunk):
        return None, None
    return chunk[:EDGE], chunk[-EDGE:]


def folded(text: str) -> str:
    """Equal for any two spellings that a search takes to differ only in case."""
    return text.casefold().replace("i\u0307", "i").replace("ı", "i")


def folded_utf8(text: str) -> bytearray:
    """A slice at a time, as folding takes up to twelve bytes a letter."""
    result, start = bytearray(), 0
    while start < len(text):
        end = start + _SLICE
        end += text.startswith("\u0307", end)
        result += folded(text[start:end]).encode()
        start = end
    return result


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
