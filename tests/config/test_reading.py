import codecs
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.config import Settings, load_settings
from cockpit.config.schema import convert
from cockpit.protocol.errors import UsageError

TEXT = '# café\nmode = "manual"\n\n[[rules]]\nverdict = "deny"\ncommand = "git push"\nreason = """a\nb"""\n'


@pytest.fixture
def load(workspace, tmp_path):
    def load(content):
        path = tmp_path / "my.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings({}, config_file=path).settings

    return load


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-32"),
        TEXT.replace('"manual"', '"Manual"').replace('"deny"', '" DENY "').encode(),
    ],
    ids=["bom", "crlf", "cr", "utf16", "utf16be", "utf16-bare", "utf32", "letter-case"],
)
def test_a_file_reads_the_same_however_it_was_saved(load, content):
    settings = load(content)
    assert settings.mode == "manual"
    assert [(rule.verdict, rule.command, rule.reason) for rule in settings.rules] == [
        ("deny", "git push", "a\nb")
    ]


@pytest.mark.parametrize(
    "size", ['"512m"', '"512MB"', '"0.5g"', '"512 MiB"', '".5G"', '"524288k"', "536870912"]
)
def test_sizes_take_units(load, size):
    assert load(f"memory = {size}").memory == 512 * 1024**2


@pytest.mark.parametrize("time", ["90", "90.0", '"90"', '"90s"', '"1.5m"', '"1.5 minutes"'])
def test_times_take_units(load, time):
    assert load(f"timeout = {time}").timeout == 90


def test_one_item_may_stand_for_a_list(load):
    assert load('hide = "secrets/*"').hide == ("secrets/*",)


def test_an_action_id_needs_no_quotes(load):
    keys = load('[keys]\ncommand.approve = "f5"\n"command.deny" = "f6"').keys
    assert keys == {"command.approve": "f5", "command.deny": "f6"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("max_turn = 3", "`max_turn` is not a known key. Did you mean `max_turns`?"),
        ("max-turns = 3", "Did you mean `max_turns`?"),
        ('MODE = "auto"', "Did you mean `mode`?"),
        ('mode = "gaurded"', "not 'gaurded'. Did you mean guarded?"),
        ("network = false", "`network` must be one of ask, off, on, not false"),
        ('max_turns = "ten"', "`max_turns` must be a whole number, not 'ten'"),
        ('max_turns = "10"', "Leave out the quotes"),
        ("max_turns = 2.5", "must be a whole number"),
        ("max_turns = true", "must be a whole number"),
        ("max_turns = 0", "`max_turns` must be more than 0"),
        ("max_cost = -1", "`max_cost` must be more than 0"),
        ("max_cost = nan", "`max_cost` must be a number, not nan"),
        ("timeout = inf", "`timeout` must be a time"),
        ("cpus = 0", "`cpus` must be at least 0.01"),
        ("memory = 512", "at least 16 MB, not 512. Give a unit"),
        ('memory = "1,5g"', "must be a size such as 512m"),
        ('trace = "no"', "must be true or false"),
        ("model = 4", "must be text in quotes"),
        ('model = " "', "`model` is empty"),
        ('base_url = "localhost:8080"', "must be an address such as http://"),
        ('allow_host = ["https://example.org/simple"]', "must be HOST, HOST:PORT or *.DOMAIN"),
        ('pass_env = ["A=1"]', "without a value"),
        ('hide = ["../x"]', "a glob inside the workspace"),
        ('log = "a\\u0000"', "no NUL"),
        ('[[rules]]\nverdict = "deny"', "`rules[0].command` is missing"),
        ('[[rules]]\nverdict = "deny"\ncomand = "x"', "`rules[0].comand` is not a known key. Did you mean"),
        ('[[rules]]\nverdict = "deny"\ncommand = "x"\nmode = "auto"', "goes above the first [table]"),
        ("[prices.m]\ninput = -1\noutput = 1", "`prices.m.input` must be at least 0"),
        ("\nmode = auto", "line 2: not valid TOML"),
        ("mode = “auto”", "Use straight quotes"),
        ('mode =\xa0"auto"', "no-break spaces"),
        ('[[rules]]\nverdict = "deny"\ncommand = "git\xa0push"', "has an unusual space"),
        ("mode: auto", "Write key = value"),
        ('mode = "auto"\nmode = "manual"\n', "line 2"),
        ('hide = ["a",\n', "line 1"),
        (b'\n# caf\xe9\nmode = "auto"', "line 2: not valid UTF-8"),
        pytest.param("hide = " + "[" * 5000, "too deeply nested", id="nested"),
        pytest.param("cpus = " + "9" * 5000, "too long", id="digits"),
    ],
)
def test_a_fault_is_one_line_that_names_the_file_and_the_place(load, content, words):
    with pytest.raises(UsageError) as caught:
        load(content)
    message = str(caught.value)
    assert "my.toml" in message and words in message and "\n" not in message


def test_a_missing_config_file_is_an_error(workspace):
    with pytest.raises(UsageError, match=r"Cannot read .*nowhere\.toml: No such file"):
        load_settings({}, config_file=workspace / "nowhere.toml")


def test_options_are_checked_as_files_are_and_named_as_typed(workspace):
    assert load_settings({"max_turns": "7", "cpus": "1.5"}).settings.max_turns == 7
    with pytest.raises(UsageError, match=r"^--max-cost must be a number, not 'nan'"):
        load_settings({"max_cost": "nan"})


values = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=6) | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(Settings.__struct_fields__), values)
def test_any_value_is_taken_or_refused_in_words(key, value):
    with contextlib.suppress(UsageError):
        assert isinstance(convert({key: value}, Settings, "my.toml"), Settings)
