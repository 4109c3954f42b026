"""Which files from elsewhere the person trusts, and what the others may set.

Trust is for one file with one content. What an untrusted file may set is listed here, so a new
setting is out of its reach until someone adds it.
"""

import hashlib
from pathlib import Path
from typing import Any, Literal

import msgspec

from cockpit.config.rules import Rule
from cockpit.config.secrets import is_showing
from cockpit.config.toml_file import read_toml, rewriting, write_toml
from cockpit.system.paths import config_dir

MAY_LOWER = frozenset(
    {"max_turns", "max_tokens", "max_cost", "max_time", "timeout", "memory", "cpus", "processes", "tmp_size"}
)


class _Trusted(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1] = 1
    files: dict[str, str] = {}
    """The SHA-256 of each file's content, by its path."""


def is_trusted(file: Path, content: bytes) -> bool:
    return _read().get(_key(file)) == hashlib.sha256(content).hexdigest()


def trust(file: Path, content: bytes) -> None:
    with rewriting(_path()):
        write_toml(_path(), _Trusted(files=_read() | {_key(file): hashlib.sha256(content).hexdigest()}))


def distrust(file: Path) -> bool:
    """Whether any content of the file was trusted."""
    with rewriting(_path()):
        files = _read()
        was_trusted = files.pop(_key(file), None) is not None
        write_toml(_path(), _Trusted(files=files))
    return was_trusted


def tightening(
    values: dict[str, Any], below: dict[str, Any], *, strict: bool
) -> tuple[dict[str, Any], list[str]]:
    """The part of an untrusted file that tightens the settings `below` it, and the names of the rest.

    Under a `strict` allowlist an ask rule would open up what is refused, so only deny rules tighten.
    """
    kept: dict[str, Any] = {}
    ignored: list[str] = []
    for key, value in values.items():
        if key == "rules":
            rules: tuple[Rule, ...] = value
            loose = {"allow", "ask"} if strict else {"allow"}
            kept[key] = tuple(rule for rule in rules if rule.verdict not in loose)
            ignored += sorted({f"{rule.verdict} rules" for rule in rules if rule.verdict in loose})
        elif key == "hide":
            kept[key] = tuple(glob for glob in value if not is_showing(glob))
            ignored += ["hide globs that start with !"] if kept[key] != value else []
        elif _tightens(key, value, below[key]):
            kept[key] = value
        else:
            ignored.append(key)
    return kept, ignored


def _tightens(key: str, value: Any, below: Any) -> bool:
    if key in MAY_LOWER:
        return bool(below is None or value <= below)
    return (key, value) == ("default", "deny")


def _key(file: Path) -> str:
    return str(file.parent.resolve() / file.name).encode(errors="backslashreplace").decode()


def _path() -> Path:
    return config_dir() / "trusted.toml"


def _read() -> dict[str, str]:
    return read_toml(_path(), _Trusted).files if _path().exists() else {}
