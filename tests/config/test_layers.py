import re
from pathlib import Path

import msgspec
import pytest

from cockpit.config import Settings, load_settings
from cockpit.config.trust import trust
from cockpit.protocol.errors import UsageError


def rule(verdict, command):
    return f'[[rules]]\nverdict = "{verdict}"\ncommand = "{command}"\n'


def rules_of(settings):
    return [(rule.verdict, rule.command) for rule in settings.rules]


def test_options_beat_the_named_file_then_the_workspace_then_the_user(workspace, user_file, tmp_path):
    user_file.write_text("max_turns = 9\ntimeout = 9\ncpus = 9\nprocesses = 9")
    (own := workspace / "cockpit.toml").write_text("max_turns = 10\ntimeout = 10\ncpus = 10")
    trust(own, own.read_bytes())
    (named := tmp_path / "named.toml").write_text("max_turns = 11\ntimeout = 11")

    settings, origins, notices = load_settings({"max_turns": 12, "mode": None}, config_file=named)

    keys = ("max_turns", "timeout", "cpus", "processes", "mode")
    assert [getattr(settings, key) for key in keys] == [12, 11, 10, 9, "guarded"]
    assert [origins[key] for key in keys] == ["options", str(named), str(own), str(user_file), "default"]
    assert notices == ()


def test_rules_and_lists_add_up(workspace, user_file):
    user_file.write_text('hide = ["a", "b"]\n' + rule("allow", "make"))
    (workspace / "cockpit.toml").write_text('hide = ["b", "c"]\n' + rule("deny", "git push"))
    settings, origins, _ = load_settings({})
    assert settings.hide == ("a", "b", "c")
    assert rules_of(settings) == [("allow", "make"), ("deny", "git push")]
    assert origins["rules"] == f"{user_file}, {workspace / 'cockpit.toml'}"


def test_a_stronger_layer_replaces_a_tool_of_the_same_name(user_file, tmp_path):
    tool = '[[tools]]\nname = "ship"\n[[tools.steps]]\nname = "go"\ncommand = "{}"\n'
    user_file.write_text(tool.format("make old"))
    (named := tmp_path / "named.toml").write_text(tool.format("make new"))
    (only,) = load_settings({}, config_file=named).settings.tools
    assert only.steps[0].command == "make new"


def test_a_path_in_a_file_is_relative_to_that_file(workspace, tmp_path):
    (named := tmp_path / "named.toml").write_text(
        'workspace = "project"\nlog = "a.log"\nmounts = ["~/tools"]\nmodel = "script:s.toml"'
    )
    settings = load_settings({}, config_file=named).settings
    assert (settings.workspace, settings.log) == (str(workspace), str(tmp_path / "a.log"))
    assert settings.mounts == (str(Path.home() / "tools"),)
    assert settings.model == f"script:{tmp_path / 's.toml'}"
    assert load_settings({"log": "b.log"}).settings.log == str(workspace / "b.log")


@pytest.mark.parametrize(("network", "expected"), [(None, "ask"), ("off", "off"), ("on", "on")])
def test_an_allowed_host_implies_asking(workspace, network, expected):
    assert load_settings({"allow_host": ["example.org"], "network": network}).settings.network == expected


def test_a_workspace_must_be_a_folder(workspace):
    (workspace / "file").touch()
    with pytest.raises(UsageError, match="does not exist"):
        load_settings({"workspace": "gone"})
    with pytest.raises(UsageError, match="is not a folder"):
        load_settings({"workspace": "file"})


@pytest.mark.parametrize("path", ["/", "~", "~/..", "link"])
def test_a_workspace_that_holds_the_home_folder_needs_a_flag(workspace, tmp_path, monkeypatch, path):
    (home := tmp_path / "users" / "me").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    (workspace / "link").symlink_to(home)
    with pytest.raises(UsageError, match="--allow-broad-workspace"):
        load_settings({"workspace": path})
    allowed = load_settings({"workspace": path, "allow_broad_workspace": True})
    assert home.is_relative_to(allowed.settings.workspace)


def test_a_resume_keeps_its_settings_under_the_options(workspace, user_file, monkeypatch, tmp_path):
    stored = load_settings({"mode": "manual", "max_turns": 5}).settings
    user_file.write_text('mode = "auto"\nsandbox = "host"\ntheme = "light"')
    monkeypatch.chdir(tmp_path)
    settings, origins, _ = load_settings({"max_turns": 50}, base=stored)
    assert settings == msgspec.structs.replace(stored, max_turns=50, theme="light")
    assert origins["mode"] == "the session"


def test_a_resume_does_not_escape_todays_deny_and_ask_rules(workspace, user_file):
    user_file.write_text(rule("deny", "curl"))
    stored = load_settings({}).settings
    user_file.write_text(rule("deny", "curl") + rule("ask", "cat") + rule("allow", "rm"))
    (workspace / "cockpit.toml").write_text('hide = ["keys"]\n' + rule("deny", "git push"))
    settings = load_settings({}, base=stored).settings
    assert rules_of(settings) == [("deny", "curl"), ("ask", "cat"), ("deny", "git push")]
    assert settings.hide == ("keys",)


def test_an_address_does_not_follow_a_change_of_provider(workspace, user_file):
    local = "http://127.0.0.1:9/v1"
    stored = load_settings({"model": "chat:a", "base_url": local}).settings
    assert load_settings({"model": "chat:b"}, base=stored).settings.base_url == local

    changed = load_settings({"model": "anthropic:b"}, base=stored)
    assert changed.settings.base_url is None
    assert "another provider" in changed.notices[0]

    user_file.write_text(f'model = "chat:a"\nbase_url = "{local}"')
    assert load_settings({"model": "openai:b"}).settings.base_url is None
    assert load_settings({"model": "openai:b", "base_url": local}).settings.base_url == local


def test_a_key_does_not_follow_a_change_of_address(workspace, user_file):
    user_file.write_text('model = "chat:a"\nbase_url = "http://127.0.0.1:9"\napi_key_env = "ITS_KEY"')
    assert load_settings({"model": "chat:b"}).settings.api_key_env == "ITS_KEY"
    for options in ({"base_url": "http://127.0.0.1:10"}, {"model": "openai:b"}):
        assert load_settings(options).settings.api_key_env is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('api_key_env = "sk-the-key-itself"', "not the key itself"),
        ('servers.mine = { base_url = "http://a", api_key_env = "$KEY" }', "without a \\$"),
        ('servers.mine.base_url = "localhost:11434"', "servers.mine.base_url` must be an address"),
        ('servers.OpenAI.base_url = "http://a"', "cannot be a server's name"),
    ],
)
def test_a_mistaken_server_is_named_and_no_key_is_quoted(workspace, user_file, text, words):
    user_file.write_text(text)
    with pytest.raises(UsageError, match=words) as refusal:
        load_settings({})
    assert "sk-" not in str(refusal.value)


def test_a_resume_does_not_pick_up_an_address_that_it_never_had(user_file):
    stored = load_settings({"model": "openai:a"}).settings
    user_file.write_text('base_url = "http://127.0.0.1:9/v1"')
    assert load_settings({}, base=stored).settings.base_url is None


def test_the_manual_names_every_setting():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert set(Settings.__struct_fields__) <= set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))
