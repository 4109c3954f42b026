"""Reduces a script to an outline that tree-sitter-bash reads without fault.

The grammar is sound on lists, pipelines, loops and branches, but it misreads words: heredocs, backticks,
`${x#...}`, escapes and some line ends can hide a command from it without an error. So words are read by
`quoting`, and the grammar gets the keywords and operators with one letter for each simple command.
"""

import re
from typing import Literal

from cockpit.policy.quoting import BLANKS, WordReader
from cockpit.policy.syntax import Effort, Redirect, Script, Simple, Snippet, Text, Word, check_nesting

_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|[;&|()\n]")
_REDIRECT = re.compile(r"&>>?|(?:[0-9]*+|\{\w+\})(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())")
_EMPTY_BRACKETS = re.compile(r"\([ \t]*\)")
_TEST_OPERATOR = re.compile(r"[&|()<>\n]")
_TIME_FLAGS = re.compile(r"([ \t]+(-p|--)(?=\s))*")
_LINE = re.compile(r"(?=.)([^\n]*)\n?", re.DOTALL)
_CONTINUED_LINE = re.compile(r"(?=.)((?>(?:[^\\\n]++|\\.?)*))\n?", re.DOTALL)
_OPENERS = {"if", "while", "until", "{", "!"}
_DIVIDERS = {"then", "else", "elif", "do"}
_CLOSERS = {"fi", "done", "esac", "}"}

Position = Literal[
    "start", "simple", "after", "loop_name", "loop_in", "subject", "case_in", "pattern", "name"
]


def read_script(text: str, budget: Effort, depth: int = 0, within: Snippet | None = None) -> Script:
    return _ScriptReader(text, depth, within, budget).script()


class _ScriptReader(WordReader):
    def script(self, *, closed: bool = False) -> Script:
        self.depth += 1
        check_nesting(self.depth)
        script = _Outliner(self, closed).read()
        self.depth -= 1
        return script


class _Outliner:
    def __init__(self, reader: WordReader, closed: bool) -> None:
        self.reader = reader
        self.closed = closed
        self.tokens: list[str] = []
        self.length = 0
        self.simples: dict[int, Simple] = {}
        self.position: Position = "start"
        self.current: Simple | None = None
        self.current_start = self.current_end = 0
        self.brackets = 0
        self.heredocs: list[Redirect] = []

    def read(self) -> Script:
        reader, start = self.reader, self.reader.at
        while reader.take(BLANKS) and reader.at < len(reader.text):
            at = reader.at
            if redirect := reader.take(_REDIRECT):
                self._redirect(redirect[1] or redirect[0], at)
            elif word := reader.word():
                self._word(word, at)
            elif not self._brackets(at) and (operator := reader.take(_OPERATOR)):
                if operator[0] == ")" and self.closed and not self.brackets and self.position != "pattern":
                    break
                self._operator(operator[0])
        else:
            if self.closed:
                reader.doubt("a closing ) is missing")
        if self.heredocs:
            reader.doubt("a heredoc has no body")
        self._finish()
        return Script(reader.source(start), " ".join(self.tokens), self.simples, reader.problem)

    def _emit(self, token: str, position: Position) -> None:
        self.tokens.append(token)
        self.length += len(token) + 1
        self.position = position

    def _simple(self, at: int, position: Position = "simple") -> Simple:
        """The simple command being read, which now reaches to the cursor."""
        if self.current is None:
            self.current = self.simples[self.length] = Simple(self.reader.source(at))
            self.current.is_head = position not in ("simple", "after")
            self.current_start = at
            self._emit("w", position)
        self.current_end = self.reader.at
        return self.current

    def _finish(self) -> None:
        if self.current:
            self.current.source = self.reader.source(self.current_start, self.current_end)
        self.current = None

    def _operator(self, operator: str) -> None:
        if self.position == "pattern":
            if operator == ")":
                self._finish()
                self._emit(")", "start")
            elif operator not in "(|\n":
                self._emit(operator, "pattern")
        elif operator == "(" and self.position == "simple":
            # An extended glob, or code in another language: what is inside is not a command.
            self.reader.doubt("bash would not accept its syntax")
            word = self.reader.enclosed(")", quoted=False)
            self._simple(self.reader.at).words.append(word)
        elif operator == "\n":
            if self.position in ("simple", "after"):
                self._operator(";")
        else:
            self._finish()
            self.brackets += (operator == "(") - (operator == ")")
            check_nesting(self.brackets)
            ends_case = operator in (";;", ";&", ";;&")
            if ends_case and operator != ";;":
                self.reader.doubt("a case falls through")
            self._emit(operator, "pattern" if ends_case else "after" if operator == ")" else "start")
        if operator == "\n":
            self._heredoc_bodies()

    def _brackets(self, at: int) -> bool:
        """Reads the `()` of a function, or a whole `((...))`."""
        if self.position != "pattern" and self.reader.take(_EMPTY_BRACKETS):
            self._finish()
            self._emit("()", "start")
            return True
        if self.position not in ("start", "loop_name") or not self.reader.skip("(("):
            return False
        if not (arithmetic := self.reader.arithmetic()):
            self.reader.at = at
            return False
        if self.position == "loop_name":
            self.tokens[-1] = "while"
            self.length += len("while") - len("for")
        self._simple(at, "after").words += [(Text("((", True),), (arithmetic,)]
        return True

    def _word(self, word: Word, at: int) -> None:
        first = word[0]
        bare = first.text if len(word) == 1 and isinstance(first, Text) and not first.quoted else ""
        match self.position:
            case "start" | "after" if self._keyword(bare, at):
                pass
            case "loop_name" | "subject" | "name":
                following: dict[str, Position] = {"loop_name": "loop_in", "subject": "case_in"}
                position = following.get(self.position, "start")
                self._simple(at, position).words.append(word)
                if position != "loop_in":
                    self._finish()
            case "loop_in" if bare == "in":
                self._simple(at).words.append(word)
                self.position = "simple"
            case "loop_in" if bare == "do":
                self._operator(";")
                self._emit("do", "start")
            case "case_in" if bare == "in":
                self._emit("in", "pattern")
            case "pattern" if bare == "esac" and self.current is None:
                self._emit("esac", "after")
            case "pattern":
                self._simple(at, "pattern").words.append(word)
            case "start" | "simple":
                self._simple(at).words.append(word)
            case _:
                self.reader.doubt("bash would not accept its syntax")

    def _keyword(self, word: str, at: int) -> bool:
        if word in _DIVIDERS or word in _CLOSERS:
            if self.position == "after":
                self._operator(";")
            self._emit(word, "after" if word in _CLOSERS else "start")
        elif self.position == "after":
            return False
        elif word in _OPENERS:
            self._emit(word, "start")
        elif word in ("for", "select"):
            self._emit("for", "loop_name")
        elif word in ("case", "function"):
            self._emit(word, "subject" if word == "case" else "name")
        elif word == "time" and self.tokens[-1:] not in (["|"], ["|&"]):
            self.reader.take(_TIME_FLAGS)
        elif word == "[[":
            self._test(at)
        else:
            return False
        return True

    def _test(self, at: int) -> None:
        reader = self.reader
        words: list[Word] = [(Text("[[", True),)]
        while reader.take(BLANKS) and (word := reader.word()) != (Text("]]", False),):
            if word:
                words.append(word)
            elif not (operator := reader.take(_TEST_OPERATOR)) or (operator[0] == "\n" and self.heredocs):
                reader.doubt("a closing ]] is missing")
                break
        self._simple(at, "after").words += words

    def _redirect(self, operator: str, at: int) -> None:
        self.reader.take(BLANKS)
        target = self.reader.word()
        if not target or self.position not in ("start", "simple", "after"):
            self.reader.doubt("bash would not accept its syntax")
        if self.reader.text[at] == "{":
            self.reader.doubt("a redirect sets a variable")
        redirect = Redirect(operator, target, self.reader.source(at))
        if self.position == "after" and self.current is None:
            self._emit(">", "after")
        self._simple(at, "after" if self.position == "after" else "simple").redirects.append(redirect)
        if operator in ("<<", "<<-"):
            self.heredocs.append(redirect)

    def _heredoc_bodies(self) -> None:
        reader = self.reader
        for heredoc in self.heredocs:
            texts = [piece for piece in heredoc.target if isinstance(piece, Text)]
            if len(texts) < len(heredoc.target):
                reader.doubt("a heredoc's delimiter is not plain text")
            expands = not any(text.quoted for text in texts)
            start = reader.at
            body = self._lines_until("".join(text.text for text in texts), heredoc.operator, expands)
            heredoc.target = (Text(body, True),)
            if expands:
                inner = reader.reader_of(body, start)
                heredoc.target = inner.enclosed("")
                reader.doubt(inner.problem)
        self.heredocs = []

    def _lines_until(self, delimiter: str, operator: str, expands: bool) -> str:
        reader = self.reader
        lines = []
        for found in (_CONTINUED_LINE if expands else _LINE).finditer(reader.text, reader.at):
            reader.at = found.end()
            line = found[1].replace("\\\n", "")
            line = line.lstrip("\t") if operator == "<<-" else line
            if line == delimiter:
                break
            if self.closed and line.startswith(delimiter) and ")" in line:
                reader.doubt("a heredoc's end can be read in two ways")
            lines.append(line + "\n")
        else:
            reader.doubt("a heredoc is not closed")
        return "".join(lines)
