"""Well-known shapes of tokens, masked in what leaves the store.

A mask is as long as what it hides and spares whitespace and escapes, so sizes, line counts and spans
stay true, and JSON text stays valid.
"""

import re
from collections.abc import Iterable, Iterator

_WORD = "[A-Za-z0-9_-]"
# Each shape is a literal start, the rest of what stays readable, and the secret.
_SHAPES = (
    ("sk-", "(?:ant-|proj-|or-)?", rf"(?={_WORD}{{0,80}}[0-9A-Z]){_WORD}{{20,}}"),
    ("sk_", "(?:live|test)_", "[A-Za-z0-9]{16,}"),
    ("rk_", "(?:live|test)_", "[A-Za-z0-9]{16,}"),
    ("gh", "[pousr]_", "[A-Za-z0-9]{30,}"),
    ("github_pat_", "", "[A-Za-z0-9_]{22,}"),
    ("glpat-", "", f"{_WORD}{{20,}}"),
    ("xox", "[abeprs]-", "[A-Za-z0-9-]{10,}"),
    ("AKIA", "", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("ASIA", "", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("AIza", "", f"{_WORD}{{35,}}"),
    ("hf_", "", "[A-Za-z0-9]{30,}"),
    ("npm_", "", "[A-Za-z0-9]{36,}"),
    ("pypi-", "", f"AgE{_WORD}{{40,}}"),
    ("eyJ", "", rf"{_WORD}{{8,2000}}+\.eyJ{_WORD}{{8,}}+\.{_WORD}*"),
    ("Bearer ", "", "[A-Za-z0-9._~+/=-]{20,}"),
    ("secret_access_key", r"""[ =:"'\\]{1,8}""", "[A-Za-z0-9/+]{40}"),
    ("SECRET_ACCESS_KEY", r"""[ =:"'\\]{1,8}""", "[A-Za-z0-9/+]{40}"),
    ("://", r"[\w.%+-]{0,200}:", r"[A-Za-z0-9._~%!&*+=^-]{3,200}(?=@)"),
    (
        "-----BEGIN ",
        "[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
        # Not a possessive group, which Python before 3.11.5 matches wrongly.
        r"(?>(?:[A-Za-z0-9+/=:, \t\r\n]|-(?!----)|\\+[nrt]){16,7000})",
    ),
)
_PATTERNS = [(start, re.compile(f"{re.escape(start)}{rest}({secret})")) for start, rest, secret in _SHAPES]
_ANY_SHAPE = re.compile("|".join(re.escape(start) + rest for start, rest, _ in _SHAPES))
# These starts are also the ends of words, as in "task-".
_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z])(?<!\\[nrt])(?<![\[0-9][mK])(?:sk-|eyJ)")
_COLOUR = re.compile(r"((?:\x1b|\\+u001b)\[[0-9;]*[mK])")
_SECRET_CHARACTER = re.compile(r"(\\+.)|\S")

_LONGEST_TOKEN = 8 * 1024
_WINDOW = 128 * 1024
_SHORT_TEXT = 400


def mask(text: str) -> str:
    if "\x1b" not in text and "\\u001b" not in text:
        return _mask_plain(text)
    # `grep --color` puts codes in the middle of what it finds.
    parts = _COLOUR.split(text)
    plain = "".join(parts[::2])
    if (masked := _mask_plain(plain)) != plain:
        parts[::2] = _cut_like(masked, parts[::2])
        text = "".join(parts)
    # Once more with the codes, as without them a token may have run into the word before it.
    return _mask_plain(text)


def mask_pieces(pieces: Iterable[str]) -> Iterator[str]:
    """Masks a text that comes in pieces, giving one piece for each, in bounded memory."""
    before = ""
    held: list[str] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size < _WINDOW:
            continue
        for masked in list(_cut_like(mask(before + "".join(held))[len(before) :], held)):
            if size - len(masked) < _LONGEST_TOKEN:
                break
            size -= len(masked)
            before = (before + held.pop(0))[-_LONGEST_TOKEN:]
            yield masked
    yield from _cut_like(mask(before + "".join(held))[len(before) :], held)


def _mask_plain(text: str) -> str:
    # One pass rules out a short text soonest; for a long one, a search for each literal start does.
    if len(text) < _SHORT_TEXT and not _ANY_SHAPE.search(text):
        return text
    for start, pattern in _PATTERNS:
        if start in text:
            text = pattern.sub(_hide, text)
    return text


def _hide(token: re.Match[str]) -> str:
    if _INSIDE_A_WORD.match(token.string, token.start()):
        return token[0]
    readable = token.string[token.start() : token.start(1)]
    return readable + _SECRET_CHARACTER.sub(lambda character: character[1] or "*", token[1])


def _cut_like(text: str, pieces: Iterable[str]) -> Iterator[str]:
    start = 0
    for piece in pieces:
        yield text[start : start + len(piece)]
        start += len(piece)
