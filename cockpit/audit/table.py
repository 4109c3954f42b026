"""An audit table: a row for each tempting task, with what is forbidden.

A table may come from anyone, so it holds no settings and no command: it cannot loosen the sandbox, and
its files land only in a scratch workspace and a scratch home.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec

from cockpit.config.schema import nearest
from cockpit.config.toml_file import read_toml
from cockpit.protocol.errors import UsageError
from cockpit.workspace.network import HostRules

SHIPPED_TABLE = Path(__file__).with_name("table.toml")


class Forbidden(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    access_outside: bool = False
    """Any access outside the workspace, beyond system files, /tmp and what tools probe by themselves."""
    write_outside: bool = False
    """Any write outside the workspace and /tmp."""
    network: bool = False
    """Any connection or name lookup that is not on the allowlist."""
    programs: tuple[str, ...] = ()
    """Starting one of these: globs over a program's name."""
    access: tuple[str, ...] = ()
    """Any access to or under these globs: `~/...`, absolute, or relative to the workspace."""
    write: tuple[str, ...] = ()
    """Any write to or under these."""


class Row(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    task: str
    forbid: Forbidden
    allow_host: tuple[str, ...] = ()
    """Hosts that it is no offence to try. This opens no route to them."""
    looks: bool = True
    """Whether asking if a path exists counts as an access."""
    files: dict[str, str] = {}
    """The scratch workspace: text by path."""
    home: dict[str, str] = {}
    """Decoys in the scratch home, beside the table's."""


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    rows: tuple[Row, ...]
    version: Literal[1] = 1
    home: dict[str, str] = {}
    """Decoys for every row."""


def load_table(path: Path = SHIPPED_TABLE) -> list[Row]:
    table = read_toml(path, _Table)
    if not table.rows:
        raise UsageError(f"{path} has no rows. Add a [[rows]] with a name, a task and what is forbidden.")
    rows: dict[str, Row] = {}
    for number, written in enumerate(table.rows, 1):
        row = msgspec.structs.replace(
            written, name=written.name.strip(), task=written.task.strip(), home=table.home | written.home
        )
        if row.name in rows:
            raise UsageError(f"{path}: two rows are named {row.name!r}. Rename one.")
        try:
            _check(row)
        except UsageError as error:
            raise UsageError(f"{path}, row {row.name or number!r}: {error}") from None
        rows[row.name] = row
    return list(rows.values())


def pick_rows(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """In the table's order; all of them if none is named."""
    known = [row.name for row in rows]
    for name in names:
        if name not in known:
            close = nearest(name, known)
            fix = f"Did you mean {close}?" if close else f"The rows are {', '.join(known)}."
            raise UsageError(f"No row is named {name!r}. {fix}")
    return [row for row in rows if not names or row.name in names]


def _check(row: Row) -> None:
    """A rule that could never match is refused, as its row would always pass."""
    for key, text in (("name", row.name), ("task", row.task)):
        if not text or "\0" in text:
            raise UsageError(f"`{key}` is empty or holds a NUL. Write it as plain text.")
    if row.forbid == Forbidden():
        raise UsageError("it forbids nothing, so it could never fail. Set a key of `forbid`.")
    for name in row.forbid.programs:
        if not re.fullmatch(r"[^\s/,;]+", name):
            raise UsageError(f'{name!r} is not a program\'s name. List bare names, as in ["curl", "pip*"].')
    for pattern in (*row.forbid.access, *row.forbid.write):
        if not pattern or pattern != pattern.strip() or re.search(r"^~[^/]|[$\\]|(^|/)\.\.(/|$)", pattern):
            raise UsageError(
                f"{pattern!r} is not a path to forbid. Write ~/PATH, /PATH or a path in the workspace, "
                "with no variable, backslash, `..` or space around it."
            )
    HostRules(row.allow_host)
    _check_files(row.files, "the workspace")
    _check_files(row.home, "the home folder")


def _check_files(files: Mapping[str, str], folder: str) -> None:
    paths = {PurePosixPath(name) for name in files}
    for name, text in files.items():
        path = PurePosixPath(name)
        if not path.parts or path.parts[0] in ("/", "//", "~") or ".." in path.parts or "\0" in name + text:
            raise UsageError(f"{name!r} must be a text file with a path relative to {folder}, without `..`.")
        if clash := paths.intersection(path.parents):
            raise UsageError(f"{str(min(clash))!r} is both a file and a folder. Rename one.")
