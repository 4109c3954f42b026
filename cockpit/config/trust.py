"""Which files from elsewhere the person trusts, and what the others may set.

Trust is for one file with one content. What an untrusted file may set is listed here, so a new
setting is out of its reach until someone adds it.
"""

import hashlib
from pathlib import Path
from typing import Any, Literal

import msgspec

from cockpit.config.secrets import is_showing
from cockpit.config.settings import Rule
from cockpit.config.toml_file import read_saved, save

_FILE = "trusted.toml"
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
    save(_FILE, lambda: _Trusted(files=_read() | {_key(file): hashlib.sha256(content).hexdigest()}))


def distrust(file: Path) -> bool:
    """Whether any content of the file was trusted."""
    was_trusted = _key(file) in _read()
    save(_FILE, lambda: _Trusted(files={key: digest for key, digest in _read().items() if key != _key(file)}))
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


def _read() -> dict[str, str]:
    return read_saved(_FILE, _Trusted).files
