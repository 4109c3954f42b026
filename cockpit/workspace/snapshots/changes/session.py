"""A session's net changes for review: file by file, or as a patch. Methods block, and walk nothing."""

import hashlib
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec.structs import replace

from cockpit.protocol.values import Change, ChangedFile, PatchPiece
from cockpit.workspace.entries import Entry, same_contents, spell, top_down
from cockpit.workspace.places import is_git_internal
from cockpit.workspace.snapshots.changes.describe import Context, describe, groups_of, secret_paths
from cockpit.workspace.snapshots.changes.merge import Versions
from cockpit.workspace.snapshots.changes.net import NetChange, net_changes, version_of
from cockpit.workspace.snapshots.changes.patch import git_mode, patch_of
from cockpit.workspace.snapshots.history import Delta
from cockpit.workspace.snapshots.storage.ledger import Ledger

_PIECE = 1 << 20
_SECRET = "it may hold secrets"


class SessionChanges:
    def __init__(
        self,
        ledger: Ledger,
        opened: Callable[[], AbstractContextManager[None]],
        context: Callable[[], Context],
    ) -> None:
        self._ledger, self._opened, self._context = ledger, opened, context
        self._versions = Versions(ledger.store)
        self._net: dict[str, NetChange] = {}
        """By the path as it is spelled."""
        self._secrets: set[str] = set()
        self._as_of: object = None

    def described(self) -> tuple[Change, ...]:
        with self._opened():
            self._catch_up(None)
            return self._describe([each.delta for each in self._net.values()])

    def files(self, last: int | None) -> list[ChangedFile]:
        """Of the commands up to `last`, without their diffs."""
        with self._opened():
            self._catch_up(last)
            seen = self._seen()
            changes = self._describe([each.delta for each in self._net.values()])
            return [self._file(replace(change, diff=""), seen) for change in changes]

    def file(self, path: str, last: int | None) -> ChangedFile | None:
        with self._opened():
            self._catch_up(last)
            return self._with_diff(path)

    def mark_seen(self, path: str, version: str) -> None:
        with self._opened():
            self._catch_up(None)
            if (file := self._with_diff(path)) and file.version == version and file.is_new:
                with self._seen_file.open("a") as marks:
                    marks.writelines(f"{mark}\n" for mark in (version, *_hunk_marks(file.change)))

    def patch(self, *, with_build: bool, is_secret: Callable[[bytes], bool]) -> Iterator[PatchPiece]:
        """Holds no lock between two pieces, so a slow reader stops no command."""
        with self._opened():
            self._catch_up(None)
            versions, secrets = self._versions, self._secrets
            deltas = sorted((each.delta for each in self._net.values()), key=lambda d: top_down(d.path))
            groups = groups_of(deltas, self._ledger.history, self._read, self._context().workspace)
        deltas = [delta for delta in deltas if not is_git_internal(delta.path)]
        if not with_build:
            if roots := sorted({root for group, root in groups.values() if group == "build"}):
                yield PatchPiece(build=tuple(map(spell, roots)))
            deltas = [delta for delta in deltas if delta.path not in groups]
        waiting = deltas[::-1]
        while waiting:
            data, missing, remarks = bytearray(), {}, {}
            with self._opened():
                while waiting and len(data) < _PIECE:
                    delta = waiting.pop()
                    text, why = (b"", _SECRET) if delta.path in secrets else _patch(delta, versions)
                    if why or is_secret(text):
                        missing[spell(delta.path)] = why or _SECRET
                        continue
                    data += text
                    if remark := _remark(delta):
                        remarks[spell(delta.path)] = remark
            yield PatchPiece(missing=missing, remarks=remarks)
            yield from (PatchPiece(bytes(data[at : at + _PIECE])) for at in range(0, len(data), _PIECE))

    def _catch_up(self, last: int | None) -> None:
        history, secrets = self._ledger.history, self._context().secrets
        if (as_of := (len(history.records), last, secrets)) != self._as_of:
            self._versions = Versions(self._ledger.store)
            records = (each for each in history.standing() if last is None or each.n <= last)
            net = net_changes(records, self._versions)
            self._secrets = secret_paths([each.delta for each in net.values()], secrets)
            self._net, self._as_of = {spell(path): each for path, each in net.items()}, as_of

    def _read(self, _: str, entry: Entry) -> bytes | None:
        return self._versions.read(entry)

    def _describe(self, deltas: list[Delta]) -> tuple[Change, ...]:
        changes = describe(deltas, self._ledger.history, self._read, self._read, self._context())
        return tuple(replace(change, doubt=self._net[change.path].delta.doubt) for change in changes)

    def _with_diff(self, path: str) -> ChangedFile | None:
        if path not in self._net:
            return None
        # A secret that was renamed is known by the change to its old name.
        deltas = {name: self._net[name].delta for name in (path, *map(spell, self._secrets))}
        (change,) = (each for each in self._describe(list(deltas.values())) if each.path == path)
        return self._file(change, self._seen())

    def _file(self, change: Change, seen: set[str]) -> ChangedFile:
        delta, commands = self._net[change.path]
        version = version_of(delta)
        new_hunks = tuple(at for at, mark in enumerate(_hunk_marks(change), 1) if mark not in seen)
        return ChangedFile(change, commands, version, version not in seen, new_hunks)

    @property
    def _seen_file(self) -> Path:
        return self._ledger.folder / "seen"

    def _seen(self) -> set[str]:
        with suppress(FileNotFoundError):
            return set(self._seen_file.read_text(errors="replace").split())
        return set()


def _hunk_marks(change: Change) -> Iterator[str]:
    """They leave out line numbers and context, which move when something else changes."""
    for hunk in change.diff.split("\n@@ ")[1:]:
        changed = (line for line in hunk.split("\n")[1:] if line.startswith(("+", "-")))
        yield hashlib.sha256("\n".join((change.path, *changed)).encode()).hexdigest()[:16]


def _patch(delta: Delta, versions: Versions) -> tuple[bytes, str]:
    """Or why there is none."""
    old, new = delta.before, delta.after
    needs_contents = not (old and new and same_contents(old, new))
    if unsaved := next(
        (entry.unsaved for entry in (old, new) if entry and needs_contents and entry.unsaved), ""
    ):
        return b"", f"it has no saved copy: {unsaved}"
    try:
        return patch_of(delta.path, old, new, versions.chunks), ""
    except OSError:
        return b"", "its saved copy is missing or damaged"


def _remark(delta: Delta) -> str:
    old, new = delta.before, delta.after
    if delta.doubt in ("shared", "unwatched"):
        return "some of its changes may be someone else's"
    if any(entry and entry.kind == "other" for entry in (old, new)):
        return "a patch cannot hold a special file"
    if old and new and old.kind == new.kind and old.mode != new.mode and git_mode(old) == git_mode(new):
        return f"a patch cannot say that mode {stat.S_IMODE(old.mode):o} became {stat.S_IMODE(new.mode):o}"
    return ""
