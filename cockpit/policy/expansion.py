"""Expands words as bash would, as far as can be told without running anything."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from cockpit.config.secrets import is_secret_variable
from cockpit.policy.paths import Paths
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
)
from cockpit.policy.values import ANYTHING, ITEM, NUMBER, Argument, Part, ShellState, is_known
from cockpit.policy.variables import steers_programs

MAX_ALTERNATIVES = 256
MAX_VALUE = 65_536
_GLOB = re.compile(r"[*?]|\[.[^\[\]]*\]")
_BLANKS = re.compile(f"[ \t\n{ITEM}]+")
_NAME = re.compile(r"(?<![\w#])[A-Za-z_]\w*")
_CHANGED_NAME = re.compile(r"\b([A-Za-z_]\w*+)\s*+(?:[-+*/%&|^<>]{0,2}=(?!=)|\+\+|--)|(?:\+\+|--)\s*+(\w+)")
_NUMERIC = re.compile(rf"\s*-?[0-9{NUMBER}]*\s*")
_RANGE = re.compile(r"-?\d+\.\.-?\d+(\.\.-?\d+)?|([A-Za-z])\.\.([A-Za-z])(\.\.-?\d+)?")
_COUNTERS = {"?", "$", "#", "!", "RANDOM", "SECONDS", "LINENO", "UID", "EUID", "PPID", "PIPESTATUS"}


class Interpreter(Protocol):
    paths: Paths
    budget: Effort

    def note(self, part: Part) -> None: ...

    def run_script(self, script: Script, shell: ShellState, stdin: str = ANYTHING) -> str:
        """Notes every part of a script that runs in a subshell, and gives what it prints."""

    def run_text(self, text: str, shell: ShellState, source: Snippet, stdin: str) -> str: ...


@dataclass(slots=True)
class Expander:
    """Expands the words of one command. Arithmetic can assign, so `shell` may change."""

    interpreter: Interpreter
    shell: ShellState
    source: Snippet

    def arguments(self, word: Word) -> list[Argument]:
        if len(word) == 1 and isinstance(only := word[0], Text) and only.quoted:
            return [Argument(only.text)]
        if not any(isinstance(piece, Text) and not piece.quoted and "{" in piece.text for piece in word):
            return self._fields(word)
        self.interpreter.budget.spend(sum(len(p.text) for p in word if isinstance(p, Text) and not p.quoted))
        atoms = _atoms(word)
        few = len(atoms) <= MAX_ALTERNATIVES
        words = list(islice(_alternatives(atoms), MAX_ALTERNATIVES + 1)) if few else [word]
        if not few or len(words) > MAX_ALTERNATIVES:
            self.doubt("its braces expand to too many words to check")
        return [value for each in words for value in self._fields(each)]

    def text(self, word: Word) -> Argument:
        """The word as one value, as in an assignment or a heredoc."""
        values = [self._piece(piece) for piece in self._tilde(word)]
        text = "".join(value.text for value in values)
        text = text if word and isinstance(word[-1], Array) else text.replace(ITEM, " ")
        return Argument(text, any(value.glob for value in values))

    def doubt(self, concern: str, *, evaluates: bool = False) -> None:
        self.interpreter.note(Part(self.source, concern=concern, evaluates=evaluates))

    def calculate(self, expression: str) -> None:
        """Bash evaluates a variable in arithmetic as more arithmetic, and runs `$(...)` in a subscript."""
        self.interpreter.budget.spend(len(expression) // 4)
        values = [self.shell.get(name) for name in set(_NAME.findall(expression))]
        if (
            not is_known(expression.replace(NUMBER, ""))
            or re.search(r"[$`]", expression)
            or any(value and not _NUMERIC.fullmatch(value.text) for value in values)
        ):
            self.doubt("arithmetic on text that may not be a number can run commands", evaluates=True)
        for name in {before or after for before, after in _CHANGED_NAME.findall(expression)}:
            if steers_programs(name, NUMBER):
                self.doubt(f"{name} changes what programs run")
            self.shell = self.shell.set(name, Argument(NUMBER))

    def _fields(self, word: Word) -> list[Argument]:
        fields: list[Argument] = []
        texts: list[str] = []
        bare: list[str] = []
        inherited = splits_unseen = False

        def close() -> None:
            if texts:
                fields.append(Argument("".join(texts), inherited or bool(_GLOB.search("".join(bare)))))
            texts.clear()
            bare.clear()

        for piece in self._tilde(word):
            value = self._piece(piece)
            inherited |= value.glob
            quoted = isinstance(piece, Arithmetic | Array) or piece.quoted
            splits_unseen |= ANYTHING in value.text and (not quoted or _is_list(piece))
            chunks = value.text.split(ITEM) if quoted else _BLANKS.split(value.text)
            self.interpreter.budget.spend(len(chunks))
            for index, chunk in enumerate(chunks):
                if index:
                    close()
                if chunk or quoted:
                    texts.append(chunk)
                    bare.append("x" if quoted else chunk)
        close()
        return [*fields, Argument(ANYTHING)] if splits_unseen else fields

    def _tilde(self, word: Word) -> Word:
        first = word[0] if word else None
        if not isinstance(first, Text) or first.quoted or "~" not in first.text:
            return word
        if not (found := re.match(r"(\w+=)?~([\w.+-]*)(?=/|$)", first.text)):
            return word
        homes = {"": self._lookup("HOME").text, "+": self.shell.cwd, "-": ANYTHING, "root": "/root"}
        home = (found[1] or "") + homes.get(found[2], f"/home/{found[2]}")
        return (Text(home, True), Text(first.text[found.end() :], False), *word[1:])

    def _piece(self, piece: Piece) -> Argument:
        self.interpreter.budget.spend(2)
        match piece:
            case Text():
                return Argument(piece.text)
            case Variable():
                return self._variable(piece)
            case Substitution():
                printed = self.interpreter.run_script(piece.script, self.shell)
                return Argument("/dev/fd/63" if piece.as_file else printed.rstrip("\n"))
            case Arithmetic():
                self.calculate(self.text(piece.expression).text)
                return Argument(NUMBER)
            case Array():
                items = [value for item in piece.items for value in self.arguments(item)]
                if any(value.text.startswith("[") for value in items):
                    self.doubt("an array's subscript can run commands", evaluates=True)
                return array_of(items)

    def _lookup(self, name: str) -> Argument:
        if value := self.shell.get(name):
            return value if len(value.text) <= MAX_VALUE else Argument(ANYTHING)
        if is_secret_variable(name):
            self.interpreter.note(Part(self.source, secret=f"${name}"))
        known = {"HOME": self.interpreter.paths.place.home, "PWD": self.shell.cwd, "IFS": " "}
        return Argument(known.get(name, NUMBER if name in _COUNTERS else ANYTHING))

    def _variable(self, variable: Variable) -> Argument:
        value = self._lookup(variable.name)
        modifier = self.text(variable.modifier).text
        if variable.sigil == "!" or re.match(r"(\[.*\])?(@|:?=)", modifier):
            self.doubt("it has an expansion that can assign or run commands", evaluates=True)
        elif re.match(r"\[|:(?![-+?])", modifier):
            self.calculate(modifier)
        if variable.sigil == "#":
            return Argument(NUMBER)
        if value.text.startswith(ITEM):
            return _items(value, modifier)
        keeps_value = re.match(r":?[-?]", modifier) or (modifier == "%/" and value.text != "/")
        return value if not modifier or (keeps_value and value.text) else Argument(ANYTHING)


def _is_list(piece: Piece) -> bool:
    """`"$@"` and `"${a[@]}"` are several words, though quoted."""
    if not isinstance(piece, Variable):
        return False
    return piece.name == "@" or any(isinstance(p, Text) and p.text.startswith("[@]") for p in piece.modifier)


def array_of(items: list[Argument]) -> Argument:
    return Argument(ITEM + "".join(item.text + ITEM for item in items), any(item.glob for item in items))


def _items(array: Argument, subscript: str) -> Argument:
    items = array.text.split(ITEM)[1:-1]
    if items and subscript == "[@]":
        return Argument(ITEM.join(items), array.glob)
    # A listing may be empty, which would make the next item the first.
    first_is_sure = len(items) == 1 or (items and is_known(items[0]))
    return (
        Argument(items[0], array.glob) if first_is_sure and subscript in ("", "[0]") else Argument(ANYTHING)
    )


_OPEN, _COMMA, _CLOSE = Text("{", False), Text(",", False), Text("}", False)


def _atoms(word: Word) -> Word:
    atoms: list[Piece] = []
    for piece in word:
        if isinstance(piece, Text) and not piece.quoted:
            atoms += [Text(text, False) for text in re.split(r"([{,}])", piece.text) if text]
        else:
            atoms.append(piece)
    return tuple(atoms)


def _alternatives(atoms: Word) -> Iterator[Word]:
    """Brace expansion, innermost first."""
    cuts: list[list[int]] = []
    for index, atom in enumerate(atoms):
        if atom == _OPEN:
            cuts.append([index])
        elif atom == _COMMA and cuts:
            cuts[-1].append(index)
        elif atom == _CLOSE and cuts:
            starts = cuts.pop()
            choices = [atoms[a + 1 : b] for a, b in zip(starts, [*starts[1:], index], strict=True)]
            if len(choices) > 1 or (choices := _sequence(choices[0])):
                for choice in choices:
                    yield from _alternatives((*atoms[: starts[0]], *choice, *atoms[index + 1 :]))
                return
    yield atoms


def _sequence(inside: Word) -> list[Word]:
    only = inside[0] if len(inside) == 1 else None
    if not isinstance(only, Text) or only.quoted or not (found := _RANGE.fullmatch(only.text)):
        return []
    if not found[2]:
        return [(Text(NUMBER, True),)] * 2
    first, last = sorted((ord(found[2]), ord(found[3])))
    return [(Text(chr(code), True),) for code in range(first, last + 1)]
