"""Outside text made safe to print: nothing in it can steer a terminal or hide from the reader."""

import re
import unicodedata

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
)
_BEYOND_ASCII = re.compile(r"[^\n -~]")
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Letters and marks by category, yet drawn as nothing.
_BLANKS = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")


def visible(text: str, *, exact: bool = False) -> str:
    """Spells out hidden characters as escapes. Newlines and tabs stay.

    With `exact`, for a command or a path, so do spaces that a shell would not split on, and variation
    selectors.
    """

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        code, category = ord(character), unicodedata.category(character)
        hidden = character != "\t" and (category in _HIDDEN_CATEGORIES or character in _BLANKS)
        deceptive = category == "Zs" or 0xFE00 <= code <= 0xFE0F or 0xE0100 <= code <= 0xE01EF
        return character.encode("unicode_escape").decode() if hidden or (exact and deceptive) else character

    return _BEYOND_ASCII.sub(spell, text)


def without_terminal_codes(output: str) -> str:
    """Output as a terminal would leave it: no escape sequences, and the last state of a redrawn line."""
    text = _ESCAPE_SEQUENCE.sub("", output)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
