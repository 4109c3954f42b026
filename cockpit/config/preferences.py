"""Choices made on the screen. They have a file of their own, so that Cockpit never rewrites `config.toml`."""

from typing import Literal

import msgspec

from cockpit.config.toml_file import read_saved, save
from cockpit.protocol.errors import UsageError

_FILE = "preferences.toml"


class _Preferences(msgspec.Struct):
    theme: str | None = None
    version: Literal[1] = 1


def remembered_theme() -> str | None:
    """None too if the file is damaged: the next choice replaces it."""
    try:
        return read_saved(_FILE, _Preferences).theme
    except UsageError:
        return None


def remember_theme(name: str) -> None:
    save(_FILE, lambda: _Preferences(name))
