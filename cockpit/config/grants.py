"""What the person allowed for good, by workspace. It is kept in their folder, out of the agent's reach."""

from pathlib import Path
from typing import Literal

import msgspec

from cockpit.config.toml_file import read_toml, rewriting, write_toml
from cockpit.protocol.values import Grant
from cockpit.system.paths import config_dir


class _Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    workspace: str
    kind: Literal["command", "host"]
    pattern: str


class _Grants(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1] = 1
    grants: tuple[_Entry, ...] = ()


def load_grants(workspace: str) -> tuple[Grant, ...]:
    return tuple(
        Grant(entry.kind, entry.pattern, "always") for entry in _read() if entry.workspace == workspace
    )


def save_grant(workspace: str, grant: Grant) -> None:
    _rewrite(_Entry(workspace, grant.kind, grant.pattern), keep=True)


def remove_grant(workspace: str, grant: Grant) -> None:
    _rewrite(_Entry(workspace, grant.kind, grant.pattern), keep=False)


def _path() -> Path:
    return config_dir() / "grants.toml"


def _read() -> tuple[_Entry, ...]:
    return read_toml(_path(), _Grants).grants if _path().exists() else ()


def _rewrite(changed: _Entry, *, keep: bool) -> None:
    with rewriting(_path()):
        others = tuple(entry for entry in _read() if entry != changed)
        write_toml(_path(), _Grants(grants=(*others, changed) if keep else others))
