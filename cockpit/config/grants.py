"""What the person allowed for good, by workspace. It is kept in their folder, out of the agent's reach."""

from typing import Literal

import msgspec

from cockpit.config.toml_file import read_saved, save
from cockpit.protocol.values import Grant, RuleKind

_FILE = "grants.toml"


class _Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    workspace: str
    kind: RuleKind | Literal["host"]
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


def _read() -> tuple[_Entry, ...]:
    return read_saved(_FILE, _Grants).grants


def _rewrite(entry: _Entry, *, keep: bool) -> None:
    save(_FILE, lambda: _Grants(grants=tuple(other for other in _read() if other != entry) + (entry,) * keep))
