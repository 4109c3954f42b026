"""What a file's name says of it."""

import re

_LEFT_BY_TOOLS = re.compile(
    r"(?:^|/)(?:\.coverage(?:\.[^/]+)?|coverage\.xml|\.DS_Store|[^/]+\.(?:py[co]|tsbuildinfo))\Z"
)
_LOCK_FILE = re.compile(
    r"(?:[.-]lock(?:\.json|\.ya?ml|\.hcl|file|b)?|(?:^|/)(?:go\.sum|npm-shrinkwrap\.json|Package\.resolved))\Z"
)
_SOURCE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|vue|svelte|s?css|html|go|rs|[ch](?:c|h|pp|xx)?|cs|java|kts?|scala|swift|mm?|rb|php"
    r"|p[lm]|lua|exs?|erl|hs|ml|clj|dart|zig|jl|[rR]|(?:ba|z)?sh|cmake|gradle|toml)\Z"
    r"|(?:^|/)(?:Makefile|Dockerfile|CMakeLists\.txt|package\.json|go\.mod|setup\.cfg|requirements\.txt)\Z"
)
_DATA = re.compile(
    r"(?i)\.(?:[ct]sv|jsonl|parquet|db|sqlite3?|duckdb|np[yz]|pkl|h5|pth?|ckpt|safetensors|ipynb|docx?|xlsx?|odt"
    r"|patch|diff)\Z"
)


def is_left_by_tools(path: str) -> bool:
    return _LEFT_BY_TOOLS.search(path) is not None


def is_lock_file(path: str) -> bool:
    """A package manager rewrites it at length for the smallest change."""
    return _LOCK_FILE.search(path) is not None


def is_source(path: str) -> bool:
    """What an agent is there to edit, as opposed to notes and data."""
    return _SOURCE.search(path) is not None or is_lock_file(path)


def is_data(path: str) -> bool:
    """Results and documents, which a build does not bring back."""
    return _DATA.search(path) is not None
