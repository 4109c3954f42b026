"""JSON read without ever holding a long text as `str`, which takes four bytes a letter if one is an emoji."""

import re
from collections.abc import Iterator

import msgspec

from cockpit.store.recording import line_at

NOT_BLANK = re.compile(rb"\S")

_SLICE = 1 << 20
_LONGEST_ESCAPE = len(r"\ud83d\ude00")
_decode_text = msgspec.json.Decoder(str).decode
_UP_TO_A_LONE_SURROGATE = re.compile(
    rb"(?:[^\\]++|\\[^u]|\\u(?!d[89a-f])|\\ud[89ab]..\\ud[c-f])*+(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_UP_TO_A_NON_NUMBER = re.compile(rb'(?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"|-(?!I))*+(NaN|-?Infinity)')


def lines(content: bytearray) -> Iterator[tuple[int, memoryview]]:
    """Those that are not blank, with where each starts."""
    ending, end = b"\n" if content.find(b"\n", 0, -1) >= 0 else b"\r", 0
    while found := NOT_BLANK.search(content, end):
        start = found.start()
        if (end := content.find(ending, start)) < 0:
            end = len(content)
        yield start, memoryview(content)[start:end]


def syntax_fault(content: bytearray, error: msgspec.DecodeError) -> str:
    if not (place := re.search(r" \(byte (\d+)\)", message := str(error))):
        return "its JSON is cut short" if "truncated" in message else message
    return f"line {line_at(content, int(place[1]))}: {message[: place.start()]}"


def is_text(value: msgspec.Raw) -> bool:
    return bytes(memoryview(value)[:1]) == b'"'


def utf8_of(text: msgspec.Raw) -> bytes:
    """Of a JSON string, which is decoded a slice at a time."""
    view = memoryview(text)
    if len(view) <= _SLICE or not is_text(text):
        return _decode_text(view).encode()
    view, start, parts = view[1:-1], 0, []
    while start < len(view):
        # A cut inside a letter or an escape does not decode, and one a little earlier will.
        for end in range(start + _SLICE, start + _SLICE - _LONGEST_ESCAPE - 1, -1):
            try:
                parts.append(_decode_text(b'"%b"' % bytes(view[start:end])).encode())
                break
            except (msgspec.DecodeError, UnicodeError):
                continue
        else:
            raise msgspec.DecodeError("JSON is malformed: a long text has an invalid escape")
        start = end
    return b"".join(parts)


def replace_lone_surrogates(document: bytearray) -> None:
    """Agents written in Python emit halves of surrogate pairs, which JSON forbids. Each becomes "?"."""
    position = 0 if re.search(rb"\\u[dD]", document) else len(document)
    while found := _UP_TO_A_LONE_SURROGATE.match(document, position):
        document[found.start(1) : (position := found.end())] = rb"\u003f"


def replace_non_numbers(document: bytearray) -> bool:
    """They emit NaN and Infinity too. Each becomes null. Returns whether there was any."""
    strict, position = bytearray(), 0
    while found := _UP_TO_A_NON_NUMBER.match(document, position):
        strict += memoryview(document)[position : found.start(1)]
        strict += b"null"
        position = found.end()
    if position:
        document[:position] = strict
    return bool(position)
