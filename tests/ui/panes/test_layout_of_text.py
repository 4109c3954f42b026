"""Wrapping, excerpts, Markdown and paged output, without a screen."""

import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.protocol.values import Change, Judgement
from cockpit.state import Command
from cockpit.ui.widgets.diff import Diff
from cockpit.ui.widgets.excerpt import excerpt
from cockpit.ui.widgets.markdown import piece_rows, pieces
from cockpit.ui.widgets.output import Output
from cockpit.ui.widgets.sources import RowPosition, rows_before, rows_from
from cockpit.ui.widgets.wrapping import LONG_LINE, Wrapped


def command(text="true", risky=None, **fields):
    span = (text.rindex(risky), text.rindex(risky) + len(risky)) if risky else (0, 0)
    proposal = ev.CommandProposed(1, "call", text)
    return Command(proposal, text, judgement=Judgement("ask", "why", risky or "", span), **fields)


def plain(rows):
    return [row.plain for row in rows]


@given(st.text("ab 字é😀", max_size=120), st.sampled_from([1, LONG_LINE // 50]), st.integers(4, 30))
@settings(max_examples=40)
def test_wrapping_loses_nothing_and_fits(text, repeats, width):
    rows = Wrapped(Content(text * repeats), width)
    assert "".join(plain(rows)) == text * repeats
    assert all(row.cell_length <= width for row in rows)


@given(st.integers(0, 80), st.integers(0, 80), st.integers(3, 12))
def test_an_excerpt_shows_the_risky_line_and_counts_the_rest(before, after, most):
    lines = [*(f"echo {i}" for i in range(before)), "rm notes.txt", *(f"echo {i}" for i in range(after))]
    rows = plain(excerpt(command("\n".join(lines), "rm notes.txt"), 40, most))
    hidden = [int(match[1]) for row in rows if (match := re.search(r"⋯ (\d+) lines? not shown", row))]
    assert len(rows) <= most
    assert any(row.endswith("rm notes.txt") for row in rows)
    assert len(rows) - len(hidden) + sum(hidden) == len(lines)


@pytest.mark.parametrize("filler", ["x", " ", "字", "\u200b"])
def test_an_excerpt_finds_the_risky_part_in_one_huge_line(filler):
    text = f"echo {filler * 100_000}; rm notes.txt; echo {filler * 100_000}"
    rows = plain(excerpt(command(text, "rm notes.txt"), 40, 8))
    assert "rm notes.txt" in "".join(row[2:] for row in rows)
    assert any("characters not shown" in row for row in rows)


def test_a_wrapped_line_does_not_pass_for_two():
    rows = plain(excerpt(command("ls # a long remark rm a\nrm b"), 22, 5))
    assert rows == ["$ ls # a long remark ", "↪ rm a", "  rm b"]


def markdown(text, width=60):
    return [row.plain.rstrip() for piece in pieces(text) for row in piece_rows(piece, width)]


def test_markdown_is_laid_out():
    text = "# Plan\n\n1. **Fix** `add`\n   - then test\n2. Tidy\n\n```py\nx = 1\n\ny = 2\n```\n\n> so"
    assert markdown(text) == [
        *("Plan", "", "1. Fix add", "   • then test", "2. Tidy", ""),
        *("│ x = 1", "│", "│ y = 2", "", "│ so"),
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see __init__.py and <path>", "see __init__.py and <path>"),
        ("<!-- hidden -->", "<!-- hidden -->"),
        ("[docs](http://elsewhere.test)", "docs (http://elsewhere.test)"),
        ("[a]: http://elsewhere.test", "[a]: http://elsewhere.test"),
        ("&#x202e;x", "\\u202ex"),
    ],
)
def test_markdown_hides_nothing(text, shown):
    assert markdown(text) == [shown]


def test_streaming_leaves_settled_pieces_alone():
    text = "First paragraph.\n\n```sh\none\ntwo\nthree\n```\n\nLast words"
    for shorter, longer in pairwise(text[:end] for end in range(1, len(text) + 1)):
        settled = [piece for piece in pieces(shorter) if piece.text][:-1]
        assert [piece for piece in pieces(longer) if piece.text][: len(settled)] == settled


@given(st.lists(st.sampled_from(["- ", "> ", "1. ", "#", "```", "|", "-", "\n", "*", "[", "字", "a ", "\t"])))
def test_any_markdown_draws(parts):
    assert all("\n" not in row for row in markdown("".join(parts), 24))


class Stored:
    """Bodies that are all at hand, with a note of which were read."""

    def __init__(self, texts):
        self.texts, self.read = texts, set()

    def lines(self, seq):
        self.read.add(seq)
        return self.texts[seq].split("\n")


def output_of(texts, gaps=None):
    received = tuple(
        ev.OutputReceived(1, len(text), text.count("\n"), (gaps or {}).get(seq, 0), seq=seq)
        for seq, text in enumerate(texts)
    )
    stored = Stored(texts)
    return Output(command(output=received), stored), stored


@given(st.lists(st.text("ab\n", min_size=1, max_size=6), min_size=1, max_size=20))
def test_output_reads_the_same_however_it_was_cut(texts):
    output, _ = output_of(texts)
    forwards = plain(row for _, row in rows_from(output, RowPosition(), 200))
    backwards = plain(row for _, row in rows_before(output, RowPosition(len(texts)), 200))
    assert forwards == backwards[::-1] == "".join(texts).splitlines()


def test_output_says_where_a_part_was_left_out():
    output, _ = output_of(["head\nhal", "f\ntail\n"], {1: 3 * 1024**2})
    rows = plain(row for _, row in rows_from(output, RowPosition(), 40))
    assert rows == ["head", "hal", "⋯ 3 MB left out", "f", "tail"]


@pytest.mark.parametrize(("piece", "most"), [("line\n" * 5_000, 2), ("x" * 60_000, 2), ("\r50%", 128)])
def test_the_end_of_a_flood_reads_only_its_last_pieces(piece, most):
    output, stored = output_of([piece] * 2_000)
    next(rows_before(output, RowPosition(2_000), 80))
    assert len(stored.read) <= most


def test_a_diff_without_context_keeps_every_change_and_marks_the_gaps():
    hunks = "--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n same\n-a\n+b\n same\n-c\n@@ -9 +9 @@\n+d\n"
    diff = Diff([Change("f", "modified", diff=hunks)], context=False)
    rows = [row.plain.strip() for _, row in rows_from(diff, RowPosition(), 40)]
    assert rows[1:] == ["- a", "+ b", "⋯", "- c", "⋯", "+ d"]
