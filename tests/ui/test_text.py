import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.ui.text import BAD, GOOD, MOST_STYLED, SPELLED_OUT, literal, one_line, output_line

PIECES = ["\x1b", "[", "]", "0;", "31m", "\x07", "\r", "\x9b", "\u202e", "\t", "\\", "^", "-", "字", "a"]
hostile = st.text() | st.lists(st.sampled_from(PIECES)).map("".join)


def styled(content):
    return [(content.plain[span.start : span.end], span.style) for span in content.spans]


@pytest.mark.parametrize(
    "text", ["[/dim] [a=1,b=2] [b unclosed", "list[int]", "[@click=app.quit]x[/]", "[$x]"]
)
def test_brackets_are_not_markup(text):
    assert (literal(text).plain, literal(text).spans) == (text, [])


@given(hostile)
def test_nothing_hidden_survives(text):
    for content in (literal(text), one_line(text, 30), output_line(text)):
        categories = {unicodedata.category(character) for character in content.plain.replace("\n", "")}
        assert not categories & {"Cc", "Cf", "Cs", "Zl", "Zp"}


def test_a_hidden_character_is_told_apart_from_its_spelling():
    content = literal("a\u202eb \\u202e")
    assert content.plain == "a\\u202eb \\u202e"
    assert content.spans == [(1, 7, SPELLED_OUT)]


def test_long_text_is_as_safe_as_short():
    assert literal("x" * MOST_STYLED + "\x1b\u200b").plain.endswith("x\\x1b\\u200b")


def test_a_command_shows_spaces_that_do_not_split_words():
    assert literal("rm a\u00a0b", exact=True).plain == "rm a\\xa0b"
    assert literal("a\u00a0b").plain == "a\u00a0b"


@given(hostile, st.integers(1, 40))
def test_one_line_fits(text, width):
    content = one_line(text, width)
    assert content.cell_length <= width and "\n" not in content.plain


def test_one_line_says_that_there_is_more():
    assert one_line("ls\nrm a", 20).plain == "ls ↵ rm a"
    assert one_line("ls" + " " * 50 + "; rm a", 10).plain == "ls       …"


def test_output_keeps_colour_and_drops_other_codes():
    content = output_line("\x1b[2J\x1b[H\x1b]0;title\x07\x1b[31mred\x1b[0m \x1b[1;38;5;46mgreen\x1b[m\r")
    assert content.plain == "red green"
    assert styled(content) == [("red", BAD), ("green", f"bold {GOOD}")]


@pytest.mark.parametrize("code", ["8", "30", "40;30", "38;2;0;0;0", "48;5;31", "38;5;232"])
def test_output_cannot_hide_itself_by_colour(code):
    content = output_line(f"\x1b[{code}msecret")
    assert (content.plain, content.spans) == ("secret", [])


def test_a_redrawn_line_shows_its_last_state():
    assert output_line("1%\r50%\r99%").plain == "99%"
