"""A rule's pattern: a program and its first arguments, each a glob. A final `$` allows no more.

An allow rule matches strictly, from the start. Ask and deny rules match loosely, so that moving a flag
or adding one does not get round them.
"""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from cockpit.policy.values import Part, is_known

_TAKE_PATHS = frozenset({"rm", "rmdir", "mv", "cp", "ln", "touch", "mkdir", "chmod", "sed", "tee", "find"})
"""Their first argument can look like a subcommand."""


class Pattern:
    def __init__(self, text: str) -> None:
        """Raises ValueError."""
        self.text = text
        self.words = shlex.split(text)
        self.exact = text.rstrip().endswith(" $")
        self.words = self.words[:-1] if self.exact else self.words
        if not self.words or not self.words[0]:
            raise ValueError("it names no program")
        if {"|", "||", "&&", ";", "&"} & set(text.split()):
            raise ValueError("a rule covers one simple command, so write a rule for each")
        self.words[0] = re.sub(r"^(/usr(/local)?)?/s?bin/(?=[^/]+$)", "", self.words[0])

    def covers(self, part: Part) -> bool:
        if part.secret and part.secret not in self.words:
            return False
        if self.exact and part.displaced:
            return False
        if part.turned_by and not self.exact and part.turned_by not in {*self.words, *_flags(self.words)}:
            return False
        return any(self._starts(words) for words in part.spellings) or any(
            len(self.words) > own and self._starts(words) for words, own in part.wrappers
        )

    def catches(self, part: Part) -> bool:
        if part.unread:
            wanted = [word for word in self.words if re.match(r"[\w*]", word)]
            return all(fnmatch.filter(part.unread, posixpath.basename(word)) for word in wanted)
        return any(
            self._starts(words) or (not self.exact and self._resembles(words, part.subcommand))
            for words in part.spellings
        )

    def _resembles(self, written: Sequence[str], subcommand: str) -> bool:
        program, *wanted = self.words
        if not any(fnmatchcase(name, program) for name in (written[0], posixpath.basename(written[0]))):
            return False
        operands = [word for word in wanted if not word.startswith("-")]
        if subcommand and operands and not fnmatchcase(subcommand, operands[0]):
            return False
        given, rest = _flags(written[1:]), iter(written[1:])
        return all(any(fnmatchcase(flag, want) for flag in given) for want in _flags(wanted)) and all(
            any(fnmatchcase(word, want) or posixpath.normpath(word) == want for word in rest)
            for want in operands
        )

    def _starts(self, words: Sequence[str]) -> bool:
        if len(words) < len(self.words) or (self.exact and len(words) > len(self.words)):
            return False
        return all(
            word == glob
            or glob == "*"
            or (is_known(word) and ".." not in word.split("/") and fnmatchcase(word, glob))
            for word, glob in zip(words, self.words, strict=False)
        )


def _flags(words: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for word in words:
        if re.fullmatch(r"-[A-Za-z0-9]+", word):
            found |= {f"-{letter}" for letter in word[1:]}
        elif word.startswith("-"):
            found |= {word, word.partition("=")[0]}
    return found


def pattern_for(part: Part) -> str:
    """The narrowest pattern that covers a part, or nothing if its words do not say all that it does."""
    words = part.spellings[0] if part.spellings and not part.fed else ()
    text = " ".join(shlex.quote(re.sub(r"([*?\[])", r"[\1]", word)) for word in words)
    return f"{text} $" if words and is_known(text) and text.isprintable() and len(text) <= 200 else ""


def wide_pattern_for(part: Part) -> str:
    """The program and what looks like its subcommand, with any arguments. A redirect stays as it is."""
    words = part.spellings[0] if part.spellings else ()
    if not (words and re.fullmatch(r"[\w./+-]+", words[0])):
        return pattern_for(part)
    most = 1 if words[0] in _TAKE_PATHS else 3 if [*words[1:2]] in (["run"], ["exec"], ["-m"]) else 2
    named = takewhile(re.compile(r"-m|[a-z][\w:-]*").fullmatch, words[1:most])
    return " ".join((words[0], *named))
