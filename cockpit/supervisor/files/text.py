"""A text file as it was saved: shown with numbered lines, and edited so that no other byte changes. Pure.

A `CockpitError` from here is the answer for the model.
"""

import heapq
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from cockpit.protocol.errors import CockpitError
from cockpit.state import wording
from cockpit.system.encodings import encoding_of

LARGEST_FILE = 16 * 1024**2
MOST_LINES = 2_000
MOST_CHARACTERS = 48_000
LONGEST_LINE = 2_000
_MOST_NEAR_LINES = 40
_MOST_COMPARED = 100
_BOM = "\ufeff"
# It has every printable character of Latin-1 in the same place.
_WESTERN = "cp1252"
_NOT_TEXT = re.compile(r"[\x01-\x06\x0e-\x19\x1c-\x1f]")
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\udc80-\udcff]")
_STRAY_BYTE = re.compile(r"[\udc80-\udcff]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f\udc80-\udcff]")

Scrub = Callable[[str], str]
"""Takes out what must not be shown. It comes before a line is cut, which could split that in two."""


@dataclass(frozen=True)
class TextFile:
    text: str
    """Without the byte order mark, and with its own line endings."""
    encoding: str = "utf-8"
    mark: str = ""

    @classmethod
    def of(cls, data: bytes) -> "TextFile | None":
        """None if it is not text. Otherwise `encoded` gives these very bytes back."""
        encoding = encoding_of(data)
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if data.startswith(b"\xff") else "-be"
        try:
            text = data.decode(encoding, _errors(encoding))
        except UnicodeDecodeError:
            return None
        if "\0" in text or len(_NOT_TEXT.findall(sample := text[:8192])) > max(2, len(sample) // 20):
            return None
        # With more stray bytes than characters, those are the accident and not the other way round.
        strays = 0 if text.startswith(_BOM) else _STRAY_BYTE.subn("", text)[1]
        if strays and strays > _BEYOND_ASCII.subn("", text)[1]:
            return cls(data.decode(_WESTERN, "surrogateescape"), _WESTERN)
        return cls(text.removeprefix(_BOM), encoding, _BOM * text.startswith(_BOM))

    def encoded(self) -> bytes:
        try:
            return (self.mark + self.text).encode(self.encoding, _errors(self.encoding))
        except UnicodeEncodeError as error:
            raise CockpitError(
                f"The file's encoding, {self._encoding_name}, has no {error.object[error.start]!r}. "
                "Write it another way, or convert the file with a command."
            ) from None

    def view(self, start: int, end: int | None, scrub: Scrub) -> str:
        lines = self._lines()
        if start < 1 or (end is not None and end < start):
            raise CockpitError(
                f"Lines count from 1, and end cannot lie before start. It has {_count(lines)}."
            )
        if start > max(len(lines), 1):
            raise CockpitError(f"There is no line {start}: the file has {_count(lines)}.")
        wanted = lines[start - 1 : end]
        shown, room = [], MOST_CHARACTERS
        for number, line in enumerate(wanted[:MOST_LINES], start):
            shown.append(_numbered(number, line, scrub))
            if (room := room - len(shown[-1])) < 0:
                break
        last, remarks = start + len(shown) - 1, self._remarks()
        if len(shown) < len(lines):
            more = f" View on with start={last + 1}." * (len(shown) < len(wanted))
            remarks.insert(0, f"Lines {start}-{last} of {len(lines)}.{more}")
        return "\n".join([*shown, *([f"[{' '.join(remarks)}]"] if remarks else [])])

    def rewritten(self, content: str) -> "TextFile":
        """Content that spells out its line endings keeps them."""
        text = content.removeprefix(_BOM)
        if "\r\n" not in text and self.text:
            text = _with_endings(text, self.text, self._ending_near(0))
        return replace(self, text=text, mark=self.mark or _BOM * content.startswith(_BOM))

    def edited(self, old: str, new: str, *, every: bool, scrub: Scrub) -> tuple["TextFile", list[int]]:
        """And the line of each match. Any line ending in `old` matches any in the file."""
        plain = self._plain()
        old, new = (text.removeprefix(self.mark).replace("\r\n", "\n") for text in (old, new))
        if not old:
            raise CockpitError("`old` is empty. Quote the text to replace, or write it all with create_file.")
        if old == new:
            raise CockpitError("`old` and `new` are the same, and an edit keeps the file's line endings.")
        if old not in plain and old.endswith("\n") and old.strip() and plain.endswith(old[:-1]):
            # A view does not tell the last line from one that has its newline.
            old, new, starts = old[:-1], new.removesuffix("\n"), [len(plain) - len(old) + 1]
        else:
            starts = _starts(plain, old, step=len(old) if every else 1, most=None if every else 1000)
        if not starts:
            raise CockpitError(_not_found(self._lines(), old, new, scrub))
        lines = [1 + at for at in accumulate(plain.count("\n", a, b) for a, b in pairwise([0, *starts]))]
        if len(starts) > 1 and not every:
            times = "1,000 or more" if len(starts) == 1000 else len(starts)
            raise CockpitError(
                f"`old` matches {times} times, at {name_lines(lines)}. "
                "Quote more of the text around it, or set `all` to replace every match."
            )
        if len(plain) + len(starts) * (len(new) - len(old)) > LARGEST_FILE:
            raise CockpitError(f"The file would grow past {wording.size(LARGEST_FILE)}.")
        return replace(self, text=self._replaced(starts, len(old), new)), lines

    def _replaced(self, starts: Sequence[int], length: int, new: str) -> str:
        pairs = [found.start() - index for index, found in enumerate(re.finditer("\r\n", self.text))]
        pieces, done = [], 0
        for start in starts:
            first, last = (at + bisect_left(pairs, at) for at in (start, start + length))
            ended = _with_endings(new, self.text[first:last], self._ending_near(last)) if "\n" in new else new
            pieces += [self.text[done:first], ended]
            done = last
        return "".join([*pieces, self.text[done:]])

    def _plain(self) -> str:
        return self.text.replace("\r\n" if "\n" in self.text else "\r", "\n")

    def _lines(self) -> list[str]:
        return self._plain().removesuffix("\n").split("\n") if self.text else []

    def _ending_near(self, at: int) -> str:
        found = self.text.find("\n", at)
        if found < 0 and (found := self.text.rfind("\n")) < 0:
            return "\r" if "\r" in self.text else "\n"
        return "\r\n" if self.text[found - 1 : found] == "\r" else "\n"

    @property
    def _encoding_name(self) -> str:
        return "Latin-1 (Windows-1252)" if self.encoding == _WESTERN else self.encoding.upper()

    def _remarks(self) -> list[str]:
        if not self.text:
            return ["The file is empty."]
        pairs = self.text.count("\r\n")
        kept = [self._encoding_name] * (self.encoding != "utf-8")
        kept += [f"{'CRLF' if pairs == self.text.count(chr(10)) else 'mixed'} line endings"] * bool(pairs)
        kept += ["no final newline"] * (self.text[-1] not in "\r\n")
        return [f"Edits keep its form: {', '.join(kept)}."] * bool(kept)


def name_lines(numbers: Sequence[int]) -> str:
    distinct = list(dict.fromkeys(numbers))
    return (
        f"line{'s' * (len(distinct) > 1)} {', '.join(map(str, distinct[:10]))}{', …' * (len(distinct) > 10)}"
    )


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding in ("utf-8", _WESTERN) else "strict"


def _count(lines: Sequence[str]) -> str:
    return wording.count(len(lines), "line")


def _numbered(number: int, line: str, scrub: Scrub) -> str:
    line = scrub(_UNSEEN.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", line[: 2 * LONGEST_LINE + 1]))
    return f"{number}\t{line[:LONGEST_LINE]}{'[… the line goes on]' * (len(line) > LONGEST_LINE)}"


def _starts(text: str, wanted: str, *, step: int, most: int | None) -> list[int]:
    starts: list[int] = []
    at = text.find(wanted)
    while at >= 0 and len(starts) != most:
        starts.append(at)
        at = text.find(wanted, at + step)
    return starts


def _with_endings(new: str, old: str, nearby: str) -> str:
    """A line that stays keeps its ending, and any other gets that of the line in whose place it stands."""
    old_lines = re.findall(r"([^\n]*?)(\r?\n)", old[: old.rfind("\n") + 1])
    endings = [ending for _, ending in old_lines] or [nearby]
    if len(set(endings)) == 1:
        return new.replace("\n", endings[0])
    places: dict[str, deque[int]] = defaultdict(deque)
    for index, (line, _) in enumerate(old_lines):
        places[line].append(index)
    *lines, rest = new.split("\n")
    ended, place = [], -1
    for line in lines:
        place = places[line].popleft() if places[line] else min(place + 1, len(endings) - 1)
        ended.append(line + endings[place])
    return "".join(ended) + rest


def _not_found(lines: Sequence[str], old: str, new: str, scrub: Scrub) -> str:
    if not lines:
        return "`old` was not found: the file is empty."
    wanted = old.strip("\n").split("\n")
    start = _nearest(lines, wanted)
    near = lines[start : start + len(wanted)]
    hint = ""
    if all(re.match(r"\s*\d+\t", line) for line in wanted):
        hint = " Leave out the line numbers."
    elif "".join(old.split()) in "".join("".join(near).split()):
        hint = " It differs only in white space."
    elif new.strip() and new.strip("\n") in "\n".join(near):
        hint = " `new` is there already."
    shown = (_numbered(number, line, scrub) for number, line in enumerate(near[:_MOST_NEAR_LINES], start + 1))
    return "\n".join([f"`old` was not found.{hint} The nearest match, at line {start + 1}:", *shown])


def _nearest(lines: Sequence[str], wanted: Sequence[str]) -> int:
    """Where the most alike run of as many lines starts. Shared words pick the few that are compared."""
    words, size = set(re.findall(r"\w+", " ".join(wanted))), min(len(wanted), len(lines))
    shared = (sum(map(len, words.intersection(re.findall(r"\w+", line[:LONGEST_LINE])))) for line in lines)
    sums = list(accumulate(shared, initial=0))
    likely = heapq.nlargest(
        _MOST_COMPARED, range(len(lines) - size + 1), lambda at: sums[at + size] - sums[at]
    )

    def gist(run: Sequence[str]) -> str:
        return "\n".join(line.strip()[:400] for line in run[:20])[:400]

    matcher = SequenceMatcher(None, "", gist(wanted), autojunk=False)

    def likeness(at: int) -> float:
        matcher.set_seq1(gist(lines[at : at + size]))
        return matcher.ratio()

    return max(likely, key=likeness)
