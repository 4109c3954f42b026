from concurrent.futures import ThreadPoolExecutor

import pytest

from cockpit.config.grants import load_grants, remove_grant, save_grant
from cockpit.config.preferences import remember_theme, remembered_theme
from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import Grant
from cockpit.system.paths import config_dir

MAKE = Grant("command", 'make "a b"', "always")


def test_a_grant_holds_for_its_workspace_until_it_is_removed():
    save_grant("/a", MAKE)
    save_grant("/a", MAKE)
    assert (load_grants("/a"), load_grants("/b")) == ((MAKE,), ())
    assert (config_dir() / "grants.toml").stat().st_mode & 0o077 == 0
    remove_grant("/a", MAKE)
    assert load_grants("/a") == ()


def test_grants_that_are_saved_at_once_are_all_kept():
    grants = [Grant("host", f"{n}.example.org", "always") for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda grant: save_grant("/a", grant), grants))
    assert set(load_grants("/a")) == set(grants)


@pytest.mark.parametrize(("content", "words"), [("[[grants", "line 1"), ("version = 2", "Upgrade")])
def test_a_grants_file_that_cannot_be_read_is_not_overwritten(content, words):
    (path := config_dir() / "grants.toml").write_text(content)
    with pytest.raises(UsageError, match=words):
        save_grant("/a", MAKE)
    assert path.read_text() == content


def test_the_theme_is_remembered():
    assert remembered_theme() is None
    remember_theme("light")
    assert remembered_theme() == "light"
