"""An edit changes the bytes of its match and no others, however the file was saved."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.protocol.errors import CockpitError
from cockpit.supervisor.files.text import TextFile

FORMS = [("", "utf-8"), ("", "latin-1"), ("", "utf-16-le")] + [
    ("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
]


def edited(data, old, new, every=False):
    return TextFile.of(data).edited(old, new, every=every, scrub=str)[0].encoded()


def viewed(data, start=1, end=None):
    return TextFile.of(data).view(start, end, str)


@given(st.binary(max_size=40) | st.text(max_size=20).map(lambda text: text.encode("utf-16")))
def test_whatever_passes_for_text_is_saved_as_it_was(data):
    if file := TextFile.of(data):
        assert file.encoded() == data
        file.view(1, None, str).encode()


@given(
    st.lists(st.sampled_from(["\n", "\r\n"]), min_size=2, max_size=6),
    st.sampled_from(FORMS),
    st.booleans(),
    st.data(),
)
def test_an_edit_over_several_lines_keeps_the_form_of_each(endings, form, has_final_newline, data):
    def saved(lines):
        text = "".join(line + ending for line, ending in zip(lines, endings, strict=True))
        return (form[0] + (text if has_final_newline else text.rstrip())).encode(form[1])

    lines = [f"<{index} café>" for index in range(len(endings))]
    first, changed, last = sorted(data.draw(st.integers(0, len(lines) - 1)) for _ in range(3))
    after = [*lines[:changed], "naïve", *lines[changed + 1 :]]
    old, new = ("".join(f"{line}\n" for line in each[first : last + 1]) for each in (lines, after))
    assert edited(saved(lines), old, new) == saved(after)


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\n", "b", "b\nb2", b"a\nb\r\nb2\r\nc\n"),
        (b"a\nb\r\nc\n", "a\nb\nc\n", "b\nc\n", b"b\r\nc\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\rb\r", "a\nb", "x\ny\nz", b"x\ry\rz\r"),
        (b"\x93caf\xe9\x94 \x81", "“café”", "€", b"\x80 \x81"),
        ("é è ".encode() + b"\xff", "è", "€", "é € ".encode() + b"\xff"),
    ],
)
def test_edits(data, old, new, expected):
    assert edited(data, old, new) == expected


def test_all_replaces_each_match_in_the_form_of_its_own_line():
    assert edited(b"x\nx\r\nx", "x", "x\ny", every=True) == b"x\ny\nx\r\ny\r\nx\r\ny"


def test_a_file_that_is_written_anew_keeps_its_form():
    file = TextFile.of("\ufeffa\r\nb\r\n".encode("utf-16-be"))
    assert file.rewritten("x\ny\n").encoded() == "\ufeffx\r\ny\r\n".encode("utf-16-be")
    assert TextFile.of(b"a\n").rewritten("x\r\n").encoded() == b"x\r\n"


CODE = b"def add(a, b):\n\treturn a - b\n\ndef sub(a, b):\n\treturn a - b\n"


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (CODE, "return a - b", "x", "matches 2 times, at lines 2, 5"),
        (b"aaa", "aa", "b", "matches 2 times"),
        (
            CODE,
            "def sub(a, b):\n    return a - b",
            "x",
            "only in white space. The nearest match, at line 4:\n4\tdef",
        ),
        (CODE, "4\tdef sub(a, b):", "x", "Leave out the line numbers"),
        (CODE, "def subtract(a, b):", "def sub(a, b):", "`new` is there already"),
        (b"x = 1\n" * 5000 + b"total = price * tax\n", "total = prize * tax", "x", "5001\ttotal = price"),
        (CODE, "", "x", "`old` is empty"),
        (CODE, "add", "add", "are the same"),
        (b"", "a", "b", "the file is empty"),
        (b"caf\xe9", "caf", "→", "Latin-1 .* has no '→'"),
    ],
    ids=range(10),
)
def test_a_failed_edit_says_why(data, old, new, expected):
    with pytest.raises(CockpitError, match=expected):
        edited(data, old, new)


def test_a_view_is_bounded_and_says_how_to_go_on():
    assert viewed(b"x\n" * 2500).endswith("2000\tx\n[Lines 1-2000 of 2500. View on with start=2001.]")
    assert viewed(b"x\n" * 2500, 2500, 9999) == "2500\tx\n[Lines 2500-2500 of 2500.]"
    assert len(wide := viewed((b"x" * 9000 + b"\n") * 100)) < 51_000 and "the line goes on" in wide
    assert viewed(b"\x1b[1m\x0c\r\r\n") == "1\t\\x1b[1m\\x0c\\x0d\n[Edits keep its form: CRLF line endings.]"
    assert viewed(b"") == "[The file is empty.]"
    for start, end in ((-1, None), (2, 1)):
        with pytest.raises(CockpitError, match="Lines count from 1"):
            viewed(CODE, start, end)
