"""Choices made on the screen. They have a file of their own, so that Cockpit never rewrites `config.toml`."""

from pathlib import Path
from typing import Literal

import msgspec

from cockpit.config.toml_file import read_toml, rewriting, write_toml
from cockpit.protocol.errors import UsageError
from cockpit.system.paths import config_dir


class _Preferences(msgspec.Struct):
    theme: str
    version: Literal[1] = 1


def remembered_theme() -> str | None:
    """None too if the file is damaged: the next choice replaces it."""
    try:
        return read_toml(_path(), _Preferences).theme
    except UsageError:
        return None


def remember_theme(name: str) -> None:
    with rewriting(_path()):
        write_toml(_path(), _Preferences(name))


def _path() -> Path:
    return config_dir() / "preferences.toml"
