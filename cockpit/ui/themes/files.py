"""Themes are TOML files that give a colour to each meaning. A broken one is reported and skipped.

A theme is named after its file, and one in the user's folder takes the place of a shipped one.
"""

import os
import re
from typing import Literal

import msgspec
from textual.theme import Theme

from cockpit.config.toml_file import read_toml
from cockpit.protocol.errors import UsageError
from cockpit.system import paths

DEFAULT = "dark"


class Colors(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    background: str
    surface: str
    """Behind dialogs."""
    selection: str
    """Behind the selected row."""
    border: str
    text: str
    muted: str
    primary: str
    """The focus, and keys."""
    accent: str
    success: str
    warning: str
    """What waits for the person."""
    error: str

    def __post_init__(self) -> None:
        for role, colour in msgspec.structs.asdict(self).items():
            if not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", colour):
                raise ValueError(f'{role} is {colour!r}, which is not a colour such as "#7fb0f5"')


class ThemeFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    dark: bool
    colors: Colors
    description: str = ""

    def as_theme(self, name: str) -> Theme:
        colors = self.colors
        meanings = {
            role: getattr(colors, role) for role in ("primary", "accent", "success", "warning", "error")
        }
        return Theme(
            name,
            **meanings,
            secondary=colors.accent,
            foreground=colors.text,
            background=colors.background,
            surface=colors.surface,
            panel=colors.selection,
            dark=self.dark,
            variables={
                **{f"text-{role}": colour for role, colour in meanings.items()},
                "text": colors.text,
                "text-muted": colors.muted,
                "text-disabled": colors.muted,
                "foreground-muted": colors.muted,
                "border": colors.primary,
                "border-blurred": colors.border,
                "block-cursor-foreground": colors.text,
                "block-cursor-background": colors.selection,
                "block-cursor-text-style": "none",
                "block-cursor-blurred-background": colors.selection,
                "scrollbar": colors.border,
                "scrollbar-hover": colors.muted,
                "scrollbar-background": "transparent",
                "scrollbar-background-hover": "transparent",
                "scrollbar-background-active": "transparent",
                "scrollbar-corner-color": "transparent",
            },
        )


NO_COLOUR = Theme(
    "no-colour",
    "ansi_default",
    foreground="ansi_default",
    background="ansi_default",
    ansi=True,
    variables={
        "ansi-background": "ansi_default",
        "ansi-foreground": "ansi_default",
        "block-cursor-text-style": "reverse",
        "block-cursor-blurred-text-style": "reverse",
    },
)


class Themes(msgspec.Struct):
    files: dict[str, ThemeFile] = {}
    problems: dict[str, str] = {}
    """By the theme's name."""


def load_themes() -> Themes:
    themes = Themes()
    for folder in (paths.shipped("themes"), paths.config_dir() / "themes"):
        for path in sorted(folder.glob("*.toml")):
            try:
                if not re.fullmatch(r"[\w-]+", path.stem, re.ASCII):
                    raise UsageError(f"{path}: name a theme with letters, digits, - and _ only.")
                themes.files[path.stem.lower()] = read_toml(path, ThemeFile)
            except UsageError as error:
                themes.problems[path.stem.lower()] = str(error)
    return themes


def colour_is_unwanted() -> bool:
    return bool(os.environ.get("NO_COLOR"))
