"""What a search asks for, and what it finds."""

import re
import warnings
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec

from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import CommandState

Kind = Literal["message", "command", "decision", "output", "finding", "event"]
KINDS: tuple[str, ...] = get_args(Kind)
STATES: tuple[str, ...] = tuple(state for part in get_args(CommandState) for state in get_args(part))

_FILTER = re.compile(r"\s*(kind|state|has):(\S+)\s*")
# The capitals in \S and (?P<name>) are syntax, and do not ask for an exact case.
_REGEX_SYNTAX = re.compile(r"\\N\{[^}]*\}|\\[xuU][0-9A-Fa-f]+|\\.|\(\?P(?:<\w+>|=\w+)")


class Hit(msgspec.Struct, frozen=True, gc=False):
    session: str
    title: str
    seq: int
    """For output, the chunk in which the match ends: the moment at which it could be seen."""
    at: float
    kind: Kind
    n: int | None
    line: str
    """Outside text, without terminal codes, and cut down to the match's surroundings if it is long."""
    span: tuple[int, int]
    line_in_body: int
    """From 0, within that chunk of output or that event's text."""


@dataclass(frozen=True)
class Query:
    text: str
    session: str | None = None
    regex: bool = False
    kinds: frozenset[str] = frozenset()
    states: frozenset[str] = frozenset()
    has_findings: bool = False

    @classmethod
    def parse(cls, typed: str, session: str | None = None) -> "Query":
        """Reads `kind:output,command state:denied has:findings re:PATTERN`. The filters come first."""
        filters: dict[str, set[str]] = {"kind": set(), "state": set(), "has": set()}
        while found := _FILTER.match(typed):
            filters[found[1]].update(filter(None, found[2].split(",")))
            typed = typed[found.end() :]
        _check_filter("has", frozenset(filters["has"]), ("findings",))
        query = cls(
            typed.removeprefix("re:"),
            session,
            regex=typed.startswith("re:"),
            kinds=frozenset(filters["kind"]),
            states=frozenset(filters["state"]),
            has_findings=bool(filters["has"]),
        )
        query.check()
        return query

    @property
    def ignores_case(self) -> bool:
        letters = _REGEX_SYNTAX.sub("", self.text) if self.regex else self.text
        return letters == letters.lower()

    def check(self) -> None:
        _check_filter("kind", self.kinds, KINDS)
        _check_filter("state", self.states, STATES)
        if "\n" in self.text:
            raise UsageError("A search looks within one line at a time. Search for one of the lines.")
        if self.text.encode(errors="replace").decode() != self.text:
            raise UsageError("The text to search for is not valid UTF-8, as all stored text is. Retype it.")
        self.pattern()

    def pattern(self) -> re.Pattern[str]:
        try:
            # A warning about future syntax would be printed over the screen.
            with warnings.catch_warnings(action="ignore"):
                source = self.text if self.regex else re.escape(self.text)
                return re.compile(source, re.IGNORECASE if self.ignores_case else 0)
        except (re.error, OverflowError, RecursionError, ValueError) as error:
            raise UsageError(f"Bad regular expression: {error}. Fix it, or search for plain text.") from None


def resolve(ref: str, ids: list[str]) -> str:
    """The session that a person means, of these, which come the latest first."""
    if not ids:
        raise UsageError("There are no sessions yet. Start one with `cockpit` or `cockpit demo`.")
    matches = ids[:1] if ref == "last" else [id for id in ids if ref and id.startswith(ref.lower())]
    if not matches:
        raise unknown_session(ref)
    if len(matches) > 1:
        some = ", ".join(matches[:4])
        raise UsageError(f"{len(matches)} sessions begin with {ref!r}, such as {some}. Give more of the id.")
    return matches[0]


def unknown_session(ref: str) -> UsageError:
    return UsageError(f"There is no session {ref!r}. `cockpit sessions` lists them.")


def _check_filter(name: str, given: frozenset[str], known: tuple[str, ...]) -> None:
    if unknown := sorted(given.difference(known)):
        spelled = f"{name}:{unknown[0]}"
        raise UsageError(
            f"{spelled!r} is not a filter; {name} takes {', '.join(known)}. "
            "To search for that very text, put re: before it."
        )
