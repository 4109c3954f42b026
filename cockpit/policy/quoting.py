"""Reads one word by bash's rules of quoting: what in it is text, and what will be expanded or run."""

import re
from abc import ABC, abstractmethod
from typing import Self

from cockpit.policy.syntax import (
    Arithmetic,
    Array,
    Effort,
    Piece,
    Script,
    Snippet,
    Substitution,
    Text,
    Variable,
    Word,
    check_nesting,
)

# Groups are atomic, never possessive: Python before 3.11.5 mismatches a possessive group.
BLANKS = re.compile(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_PLAIN = re.compile(r"[^ \t\n|&;()<>\\'\"$`]+")
_ENCLOSED = re.compile(r"[^\\'\"$`(){}]+")
# Inside double quotes and heredocs, long runs of text are taken whole, escapes and all.
_LITERAL = {
    '"': (re.compile(r'(?>(?:[^\\"$`]++|\\.)+)', re.DOTALL), re.compile(r'\\([$`\\"])|\\\n')),
    "": (re.compile(r"(?>(?:[^\\$`]++|\\.)+)", re.DOTALL), re.compile(r"\\([$`\\])|\\\n")),
}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED_NAME = re.compile(r"([#!]?)([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-])")
_ARRAY_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
_BACKTICKS = re.compile(r"`((?>(?:[^`\\]++|\\.)*))`", re.DOTALL)
_ANSI_C = re.compile(r"'((?>(?:[^'\\]++|\\.)*))'", re.DOTALL)
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)", re.DOTALL)
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))


class WordReader(ABC):
    """A cursor over shell text. It never fails on bad syntax: it notes the problem and reads on."""

    def __init__(self, text: str, depth: int, within: Snippet | None, budget: Effort) -> None:
        self.text = text
        self.budget = budget
        self.at = 0
        self.depth = depth
        self.within = within
        self.problem = ""

    @abstractmethod
    def script(self, *, closed: bool = False) -> Script:
        """Reads commands to the end, or past the `)` that closes them."""

    def source(self, start: int, end: int | None = None) -> Snippet:
        end = self.at if end is None else end
        text = self.text[start:end]
        return self.within._replace(text=text) if self.within else Snippet(text, start, end)

    def doubt(self, problem: str) -> None:
        self.problem = self.problem or problem

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self.budget.spend(1)
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def skip(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        self.at += len(literal) * found
        return found

    def reader_of(self, text: str, start: int) -> Self:
        return type(self)(text, self.depth + 1, self.source(start), self.budget)

    def word(self) -> Word:
        """The word at the cursor; empty if an operator or the end stands there."""
        pieces: list[Piece] = []
        start = self.at
        while self.at < len(self.text):
            if plain := self.take(_PLAIN):
                pieces.append(Text(plain[0], False))
            elif self.text[self.at] in "\\'\"$`":
                pieces += self._special()
            elif self.skip("<(") or self.skip(">("):
                pieces.append(Substitution(self.script(closed=True), True, as_file=True))
            elif _ARRAY_NAME.fullmatch(self.text, start, self.at) and self.skip("("):
                pieces.append(self._array())
            else:
                break
        return _joined(pieces)

    def enclosed(self, closer: str, *, quoted: bool = True) -> Word:
        """Reads past a closing `"`, `}` or `)`. With no closer, reads the rest as a heredoc's body."""
        self.depth += 1
        check_nesting(self.depth)
        pieces: list[Piece] = [Text("", quoted)]
        brackets = 0
        literal, escape = _LITERAL.get(closer, (_ENCLOSED, None))
        while self.at < len(self.text):
            char = self.text[self.at]
            if char == closer and not brackets:
                self.at += 1
                break
            if run := self.take(literal):
                pieces.append(Text("".join(filter(None, escape.split(run[0]))) if escape else run[0], quoted))
            elif char in "$`\\" or (char in "'\"" and not quoted):
                pieces += self._special(quoted, closer)
            elif char == '"' and closer:
                pieces += self._special()
            else:
                if char == "'" and closer in ("}", ")"):
                    self.doubt("a quote inside an expansion can be read in two ways")
                if closer == ")":
                    brackets += (char == "(") - (char == ")")
                pieces.append(Text(char, quoted))
                self.at += 1
        else:
            if closer:
                self.doubt(f"a closing {closer} is missing")
        self.depth -= 1
        return _joined(pieces)

    def arithmetic(self) -> Arithmetic | None:
        """Reads past `))`, if that is how the brackets just opened are closed."""
        start, problem = self.at, self.problem
        depth = 0
        for bracket in re.compile(r"[()]").finditer(self.text, start):
            self.budget.spend(1)
            depth += 1 if bracket[0] == "(" else -1
            check_nesting(depth)
            if depth < 0:
                if not self.text.startswith("))", bracket.start()):
                    return None
                break
        expression = self.enclosed(")")
        if not self.skip(")"):
            self.problem = problem or "its brackets can be read in two ways"
        return Arithmetic(expression)

    def _special(self, quoted: bool = False, closer: str = "") -> Word:
        if self.skip("\\"):
            char = self.text[self.at : self.at + 1]
            self.at += len(char)
            if char == "\n":
                return ()
            escapes = char and (not quoted or char in "$`\\" or (closer and char in (closer, '"')))
            return (Text(char if escapes else "\\" + char, True),)
        if self.skip("'"):
            end = self.text.find("'", self.at)
            if end < 0:
                self.doubt("a closing ' is missing")
                end = len(self.text)
            text, self.at = self.text[self.at : end], min(end + 1, len(self.text))
            return (Text(text, True),)
        if self.skip('"'):
            return self.enclosed('"')
        if self.skip("$"):
            return self._dollar(quoted)
        return self._backticks(quoted, closer)

    def _dollar(self, quoted: bool) -> Word:
        if self.skip("(("):
            if arithmetic := self.arithmetic():
                return (arithmetic,)
            self.at -= 2
        if self.skip("("):
            return (Substitution(self.script(closed=True), quoted),)
        if self.skip("{"):
            name = self.take(_BRACED_NAME)
            modifier = self.enclosed("}", quoted=quoted)
            if name:
                return (Variable(name[2], quoted, name[1], modifier),)
            return (Variable("", quoted, "!", modifier),)
        if not quoted and (ansi := self.take(_ANSI_C)):
            return (Text(_ANSI_ESCAPE.sub(self._unescape, ansi[1]), True),)
        if not quoted and self.skip('"'):
            return self.enclosed('"')
        name = self.take(_NAME)
        if self.text.startswith("\\\n", self.at) or (not name and self.text.startswith("[", self.at)):
            self.doubt("a $ can be read in two ways")
        return (Variable(name[0], quoted) if name else Text("$", quoted),)

    def _unescape(self, escape: re.Match[str]) -> str:
        code = escape[1]
        if code in _ANSI_LETTERS:
            return _ANSI_LETTERS[code]
        number = int(code, 8) if code[0] in "01234567" else int(code[1:] or "0", 16)
        if 0 < number < (0xD800 if code[0] == "u" else 0x100):
            return chr(number)
        self.doubt("it has an escape that is not understood")
        return escape[0]

    def _backticks(self, quoted: bool, closer: str) -> Word:
        start = self.at
        if not (found := self.take(_BACKTICKS)):
            self.doubt("a closing ` is missing")
            self.at = len(self.text)
            return ()
        _, escape = _LITERAL.get(closer, _LITERAL[""])
        return (Substitution(self.reader_of(escape.sub(r"\1", found[1]), start).script(), quoted),)

    def _array(self) -> Array:
        self.depth += 1
        check_nesting(self.depth)
        items = []
        while self.take(BLANKS) and not self.skip(")"):
            if item := self.word():
                items.append(item)
            elif not self.skip("\n"):
                self.doubt("a closing ) is missing")
                break
        self.depth -= 1
        return Array(tuple(items))


def _joined(pieces: list[Piece]) -> Word:
    """Joins neighbouring text that is quoted alike, so that a split name is a name again."""
    if len(pieces) < 2:
        return tuple(pieces)
    joined: list[Piece] = []
    run: list[Text] = []
    for piece in [*pieces, None]:
        if run and not (isinstance(piece, Text) and piece.quoted == run[0].quoted):
            joined.append(Text("".join(text.text for text in run), run[0].quoted))
            run = []
        if isinstance(piece, Text):
            run.append(piece)
        elif piece is not None:
            joined.append(piece)
    return tuple(joined)
