"""JSON-RPC messages, one to a line, from a peer that may send anything."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec

LARGEST_MESSAGE = 8 * 1024**2
NOT_JSON, INVALID_REQUEST, NO_SUCH_METHOD, INVALID_PARAMS, FAULT = -32700, -32600, -32601, -32602, -32603

Id = int | str

_EDGE = 256
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[^"\\]*")\s*'
_PLAIN_FIELD = rb'\s*"\w+"\s*:\s*"[^"\\]*"\s*'
_ID_FIRST = re.compile(rb"\s*\{(?:%s,)*\s*%s," % (_PLAIN_FIELD, _ID))
_ID_LAST = re.compile(rb",\s*%s(?:,%s)*\}\s*$" % (_ID, _PLAIN_FIELD))


class ProtocolError(Exception):
    def __init__(self, code: int, text: str, id: Id | None = None) -> None:
        super().__init__(text)
        self.code, self.id = code, id


class Message(msgspec.Struct):
    id: Id | None = None
    """None in a notification."""
    method: str = ""
    params: msgspec.Raw = msgspec.Raw(b"null")
    result: msgspec.Raw = msgspec.Raw()
    error: msgspec.Raw = msgspec.Raw()


async def read_messages(reader: asyncio.StreamReader) -> AsyncIterator[Message | ProtocolError]:
    """Until the input ends. Of a line that is too long, only the two ends are kept."""
    line, is_too_long = bytearray(), False
    while piece := await reader.read(1 << 16):
        *ends, rest = piece.split(b"\n")
        for end in ends:
            line += end
            if is_too_long or len(line) > LARGEST_MESSAGE:
                text = f"A message may have at most {LARGEST_MESSAGE >> 20} MB."
                yield ProtocolError(INVALID_REQUEST, text, _id_in(line))
            elif line.strip():
                yield _decoded(bytes(line))
            line, is_too_long = bytearray(), False
            # What is buffered is read without waiting, so a flood would keep the loop to itself.
            await asyncio.sleep(0)
        line += rest
        if len(line) > LARGEST_MESSAGE:
            line[_EDGE:-_EDGE], is_too_long = b"\0", True


def _decoded(line: bytes) -> Message | ProtocolError:
    try:
        line.decode()
        message = msgspec.json.decode(line, type=Message)
    except msgspec.ValidationError as error:
        return ProtocolError(INVALID_REQUEST, f"That is not a request: {error}.", _id_in(line))
    except (ValueError, RecursionError) as error:
        return ProtocolError(NOT_JSON, f"That is not JSON: {error}.", _id_in(line))
    if message.method or message.result or message.error:
        return message
    return ProtocolError(INVALID_REQUEST, "That is not a request: it names no method.", message.id)


def _id_in(line: bytes | bytearray) -> Id | None:
    """A client waits for an answer with its id, which the SDKs write first or last."""
    if found := _ID_FIRST.match(line[:_EDGE]) or _ID_LAST.search(line[-_EDGE:]):
        with suppress(ValueError):
            id: Id = msgspec.json.decode(found[1])
            return id
    return None
