"""Changed files, as a list and as a highlighted diff."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise

from textual.content import Content

from cockpit.protocol.values import Change, ChangeSummary, FoldedChanges
from cockpit.state import describe_folded, fold_changes, wording
from cockpit.ui.text import BAD, FAINT, GOOD, MUTED, WARNING, literal
from cockpit.ui.widgets.highlight import LONGEST_CODE_LINE, code, language_of
from cockpit.ui.widgets.wrapping import BLANK, Wrapped, dotted

SIGNS = {"created": ("+ ", GOOD), "modified": ("~ ", WARNING), "deleted": ("− ", BAD)}
_SIDES = {"+": (GOOD, "$success"), "-": (BAD, "$error")}
_WORD = re.compile(r"\w+|\s+|.")
_ALIKE = 0.5


def line_counts(change: Change | ChangeSummary) -> Content:
    added = literal(f"+{change.added:,}", GOOD) if change.added else BLANK
    removed = literal(f"−{change.removed:,}", BAD) if change.removed else BLANK
    return Content(" ").join(part for part in (added, removed) if part)


def path_text(path: str, style: str = "") -> Content:
    return literal(path.replace("\n", "\\n"), style, exact=True)


def change_rows(change: Change, width: int, path_style: str = "") -> Sequence[Content]:
    was_here = change.preexisting and change.change == "deleted"
    sized = change.change == "deleted" or not (change.added or change.removed)
    notes = dotted(
        literal("changed meanwhile", WARNING) if change.meanwhile else BLANK,
        literal("in the background", MUTED) if change.background else BLANK,
        literal("someone else wrote it too", WARNING) if change.doubt == "shared" else BLANK,
        literal("was here before", WARNING) if was_here else BLANK,
        literal(f"not undoable: {change.unsaved}", BAD) if change.unsaved else BLANK,
        literal("symlink", MUTED) if change.kind == "symlink" else BLANK,
        literal(wording.size(change.size) if change.size else "", MUTED) if sized else line_counts(change),
    )
    name = path_text(change.path + "/" * (change.kind == "folder"), path_style)
    line = Content.assemble(name, "  " if notes else "", notes)
    return Wrapped(line, width, literal(*SIGNS[change.change]))


def folded_rows(folded: FoldedChanges, width: int) -> Sequence[Content]:
    return Wrapped(path_text(describe_folded(folded), MUTED), width, literal("· ", MUTED))


@lru_cache(32)
def _changed_lines(diff: str) -> list[str]:
    """Without the unchanged lines around them, but with a mark wherever some lie between."""
    lines = _hunks(diff)
    first = next((index for index, line in enumerate(lines) if line.startswith("@@")), len(lines))
    kept = lines[:first]
    for before, line in pairwise(lines[first:]):
        if line[:1] in ("+", "-") and before[:1] in (" ", "@") and len(kept) > first:
            kept.append("⋯")
        if line[:1] not in (" ", "@"):
            kept.append(line)
    return kept


@lru_cache(32)
def _hunks(diff: str) -> list[str]:
    lines = diff.removesuffix("\n").split("\n") if diff else []
    # The two lines that name the file come first, or after a remark on its mode.
    for at in (0, 1):
        if [line[:4] for line in lines[at : at + 2]] == ["--- ", "+++ "]:
            return lines[:at] + lines[at + 2 :]
    return lines


@lru_cache(32)
def _partners(diff: str, context: bool) -> dict[int, int]:
    """By its index, the line that a changed line replaces or is replaced by."""
    lines = _hunks(diff) if context else _changed_lines(diff)
    runs = [(sign, [*run]) for sign, run in groupby(range(len(lines)), lambda at: lines[at][:1])]
    pairs = (zip(old, new, strict=False) for (a, old), (b, new) in pairwise(runs) if a + b == "-+")
    return {one: other for each in pairs for pair in each for one, other in (pair, pair[::-1])}


@lru_cache(256)
def changed_words(old: str, new: str) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """Where each of two lines differs from the other. Nowhere, if they have little in common."""
    from difflib import SequenceMatcher

    sides = _WORD.findall(old), _WORD.findall(new)
    spans: tuple[list[tuple[int, int]], list[tuple[int, int]]] = [], []
    for kind, *ends in SequenceMatcher(None, *sides, autojunk=False).get_opcodes():
        for words, (start, stop), found in zip(sides, (ends[:2], ends[2:]), spans, strict=True):
            if kind != "equal" and stop > start:
                found.append((len("".join(words[:start])), len("".join(words[:stop]))))
    kept = len(old.strip()) - sum(stop - start for start, stop in spans[0])
    return spans if kept >= _ALIKE * min(len(old.strip()), len(new.strip())) else ([], [])


def as_patch(changes: Sequence[Change]) -> str:
    content, folded = fold_changes(changes)
    return "".join(
        change.diff.removesuffix("\n") + "\n"
        if change.diff.startswith("--- ")
        else f"{change.change} {change.path}\n{change.diff}".removesuffix("\n") + "\n"
        for change in content
    ) + "".join(f"{describe_folded(group)}\n" for group in folded)


class Diff:
    """A block for each file: its name, its hunks, and a blank line after hunks."""

    def __init__(self, changes: Sequence[Change], *, context: bool = True) -> None:
        self._changes, self._context = changes, context
        self._hunks = _hunks if context else _changed_lines

    def blocks(self) -> int:
        return len(self._changes)

    def texts(self, block: int) -> list[str]:
        """Of the lines below the file's name."""
        return self._hunks(self._changes[block].diff)

    def lines(self, block: int) -> int:
        hunks = self._hunks(self._changes[block].diff)
        return 1 + len(hunks) + (bool(hunks) and block + 1 < len(self._changes))

    def rows(self, block: int, line: int, width: int) -> Sequence[Content]:
        change = self._changes[block]
        if line == 0:
            return change_rows(change, width, "bold" if change.diff else "")
        hunks = self._hunks(change.diff)
        if line > len(hunks):
            return (BLANK,)
        text = hunks[line - 1]
        if text[:1] not in ("+", "-", " "):
            return Wrapped(literal(text, FAINT if text.startswith("@@") else MUTED), width, Content("  "))
        content = code(text[1:], language_of(change.path))
        if text[0] == " ":
            return Wrapped(content, width, Content("  "))
        colour, tint = _SIDES[text[0]]
        partner = _partners(change.diff, self._context).get(line - 1)
        if partner is not None and max(len(text), len(hunks[partner])) <= LONGEST_CODE_LINE:
            is_new, other = text[0] == "+", literal(hunks[partner][1:]).plain
            old, new = (other, content.plain) if is_new else (content.plain, other)
            for start, stop in changed_words(old, new)[is_new]:
                content = content.stylize(f"bold on {tint} 30%", start, stop)
        rows = Wrapped(content, width, Content.styled(f"{text[0]} ", f"bold {colour}"))
        if len(rows) > 50:
            return rows
        return [row.truncate(width, pad=True).stylize_before(f"on {tint} 12%") for row in rows]
