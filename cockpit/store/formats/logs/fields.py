"""A JSON object of which only the fields that are asked for are decoded.

These logs have no published schema and change with each release, so a field that is absent or null is
empty. One of the wrong type raises `msgspec.DecodeError`. Long texts stay UTF-8, to save memory.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from cockpit.store.formats import json_bytes

Json = bytes | bytearray | memoryview | msgspec.Raw

_NULL = msgspec.Raw(b"null")
_YEAR_3000 = 32_503_680_000
_object = msgspec.json.Decoder(dict[str, msgspec.Raw] | None).decode
_list = msgspec.json.Decoder(list[msgspec.Raw] | None).decode
_word = msgspec.json.Decoder(str | None).decode
_number = msgspec.json.Decoder(float | None).decode
_amount = msgspec.json.Decoder(Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None, strict=False).decode
_code = msgspec.json.Decoder(Annotated[int, msgspec.Meta(ge=-(2**32), le=2**32)] | None, strict=False).decode


class Fields:
    def __init__(self, json: Json = _NULL) -> None:
        self.raw: dict[str, msgspec.Raw] = _object(json) or {}

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __contains__(self, name: str) -> bool:
        return self._first_byte(name) != b"n"

    def __getitem__(self, name: str) -> "Fields":
        """Empty unless it is an object, as several such fields are sometimes a text."""
        return Fields(self.raw[name]) if self._first_byte(name) == b"{" else Fields()

    def is_list(self, name: str) -> bool:
        return self._first_byte(name) == b"["

    def is_true(self, name: str) -> bool:
        return self._first_byte(name) == b"t"

    def word(self, name: str) -> str:
        return _word(self.raw.get(name, _NULL)) or ""

    def text(self, name: str) -> bytes:
        return json_bytes.utf8_of(self.raw[name]) if name in self else b""

    def amount(self, name: str) -> float | None:
        amount: float | None = _amount(self.raw.get(name, _NULL))
        return amount

    def count(self, name: str) -> int:
        return int(self.amount(name) or 0)

    def exit_code(self, name: str) -> int | None:
        code: int | None = _code(self.raw.get(name, _NULL))
        return code

    def items(self, name: str) -> list[msgspec.Raw]:
        return _list(self.raw.get(name, _NULL)) or []

    def each(self, name: str) -> Iterator["Fields"]:
        return map(Fields, self.items(name))

    def time(self, name: str) -> float | None:
        """From ISO 8601, or from seconds or milliseconds since 1970. None for anything else."""
        try:
            if self._first_byte(name) == b'"':
                moment = datetime.fromisoformat(self.word(name).strip())
                at = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            else:
                at = _number(self.raw.get(name, _NULL)) or 0
                at = at if at < _YEAR_3000 else at / 1000
        except (ValueError, msgspec.DecodeError):
            return None
        return at if 0 < at < _YEAR_3000 else None

    def parts(self, name: str) -> list[bytes]:
        """Of a message's content, which is a text or a list of blocks."""
        return [block.as_text() for block in self.each(name)] if self.is_list(name) else [self.text(name)]

    def content(self, name: str) -> bytes:
        return b"\n".join(filter(None, self.parts(name)))

    def as_text(self) -> bytes:
        """Of a block. One that is not text, such as an image, is named in brackets."""
        if "text" in self:
            return self.text("text")
        return self.text("refusal") or b"[%b]" % self.text("type").removeprefix(b"input_")

    def _first_byte(self, name: str) -> bytes:
        return bytes(memoryview(self.raw.get(name, _NULL))[:1])
