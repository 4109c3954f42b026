"""Frees the space of sessions that are gone, beside sessions that are running.

Which sessions are gone is for the caller to prove. This works out what the others need, and keeps that.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cockpit.config.scratch import disk_usage, remove_tree
from cockpit.protocol.errors import CockpitError
from cockpit.workspace.snapshots.disk import is_locked
from cockpit.workspace.snapshots.history import Ran
from cockpit.workspace.snapshots.storage.journal import FILE, CheckpointJournal
from cockpit.workspace.snapshots.storage.ledger import DAMAGE, IN_USE, sessions_dir
from cockpit.workspace.snapshots.storage.objects import Damaged, ObjectStore
from cockpit.workspace.snapshots.storage.packs import ROW_SIZE


@dataclass
class Sweep:
    """What removing some sessions' checkpoints comes to."""

    folders: list[Path] = field(default_factory=list)
    wanted: set[bytes] = field(default_factory=set)
    """The objects that the other sessions need, and their pieces."""
    loose: list[Path] = field(default_factory=list)
    contents_size: int = 0
    """Of the saved contents that go."""
    last_command: dict[str, int] = field(default_factory=dict)
    """For each session whose journal could be read; 0 if it records none."""
    damaged: dict[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.contents_size + sum(map(disk_usage, self.folders))


class Pruner:
    def __init__(self, root: Path, *, dry_run: bool = False) -> None:
        self.root = root
        self._store = ObjectStore(root, only_reading=dry_run)
        self._exists = root.is_dir()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Running sessions wait for their next checkpoint meanwhile."""
        if not self._exists:
            yield
            return
        try:
            with closing(self), self._store.held(alone=True):
                yield
        except OSError as error:
            raise CockpitError(
                f"Cannot prune the checkpoints in {self.root}: {error}. Check its disk and permissions, "
                "and run it again to finish."
            ) from error

    def close(self) -> None:
        self._store.close()

    def folders(self) -> dict[str, Path]:
        parent = sessions_dir(self.root)
        found = sorted(parent.iterdir()) if self._exists and parent.exists() else []
        return {folder.name: folder for folder in found if folder.is_dir()}

    def in_use(self) -> set[str]:
        return {session for session, folder in self.folders().items() if is_locked(folder / IN_USE)}

    def sizes(self) -> dict[str, int]:
        """Bytes by session. Shared contents count for the newest, as pruning the others keeps them."""
        sizes: dict[str, int] = {}
        stored, counted = self._stored_sizes(), set[bytes]()
        for folder in sorted(self.folders().values(), key=_last_written, reverse=True):
            sizes[folder.name] = disk_usage(folder)
            with suppress(CockpitError, *DAMAGE), _journal_in(folder) as journal:
                needs = self._with_pieces(journal.saved_files().keys() - counted) if journal else set()
                sizes[folder.name] += sum(stored.get(digest, 0) for digest in needs - counted)
                counted |= needs
        return sizes

    def plan(self, gone: Collection[str]) -> Sweep:
        sweep, in_use, needed = Sweep(), self.in_use(), set[bytes]()
        for session, folder in self.folders().items():
            if goes := session in gone and session not in in_use:
                sweep.folders.append(folder)
            try:
                with _journal_in(folder) as journal:
                    if journal:
                        needed.update(() if goes else journal.saved_files())
                        numbers = (record.n for record in journal.records() if isinstance(record, Ran))
                        sweep.last_command[session] = max(numbers, default=0)
            except DAMAGE as error:
                if not goes:
                    sweep.damaged[session] = str(error)
        sweep.wanted = self._with_pieces(needed)
        sweep.loose = [path for digest, path in self._loose() if digest not in sweep.wanted]
        staying = {path.parent for digest, path in self._loose() if digest in sweep.wanted}
        emptied = {path.parent for path in sweep.loose} - staying - {self._store.loose}
        alone = (path for path in sweep.loose if path.parent not in emptied)
        sweep.contents_size = sum(map(disk_usage, (*emptied, *alone)))
        if self._has_packs():
            kept = (
                at.length + ROW_SIZE for name, at in self._store.packs.locations() if name in sweep.wanted
            )
            sweep.contents_size += max(0, self._store.packs.size() - sum(kept))
        return sweep

    def apply(self, sweep: Sweep) -> None:
        """Journals go first, so that a kill leaves none that names what is gone."""
        if not self._exists:
            return
        for folder in sweep.folders:
            (folder / FILE).unlink(missing_ok=True)
            remove_tree(folder)
        for path in sweep.loose:
            path.unlink()
        for folder in (*{path.parent for path in sweep.loose}, self._store.loose):
            with suppress(OSError):
                folder.rmdir()
        usage = sum(path.lstat().st_size for _, path in self._loose())
        if self._has_packs():
            self._store.packs.keep_only(sweep.wanted)
            usage += self._store.packs.size()
        self._store.quota.reset(usage)

    def _has_packs(self) -> bool:
        return self._exists and self._store.packs.has_index()

    def _with_pieces(self, objects: Iterable[bytes]) -> set[bytes]:
        blobs = set(objects)
        for digest in list(blobs) if self._has_packs() else ():
            with suppress(Damaged):
                blobs |= self._store.pieces_of(digest)
        return blobs

    def _loose(self) -> Iterator[tuple[bytes, Path]]:
        """With no digest for one that was never finished."""
        yield from ((b"", path) for path in self._store.loose.glob("new-*"))
        for path in self._store.loose.glob("??/*"):
            with suppress(ValueError):
                yield bytes.fromhex(path.parent.name + path.name), path

    def _stored_sizes(self) -> dict[bytes, int]:
        sizes = {digest: disk_usage(path) for digest, path in self._loose()}
        for digest, location in self._store.packs.locations() if self._has_packs() else ():
            sizes[digest] = sizes.get(digest, 0) + location.length + ROW_SIZE
        return sizes


@contextmanager
def _journal_in(folder: Path) -> Iterator[CheckpointJournal | None]:
    """None if there is none, or none was ever written."""
    if not (folder / FILE).exists() or not (folder / FILE).stat().st_size:
        yield None
        return
    with closing(CheckpointJournal(folder, only_reading=True)) as journal:
        yield journal if journal.version else None


def _last_written(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return (folder / FILE).stat().st_mtime
    return 0
