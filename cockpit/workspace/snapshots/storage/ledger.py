"""One session's stored state, kept in step with its journal.

All use goes through `opened`, which shuts out other threads, other processes on the same session, and
pruning. Memory changes only after the journal has, so a failed write leaves both as they were.
"""

import errno
import fcntl
import hashlib
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.entries import Entry, Tree, Updates
from cockpit.workspace.snapshots.disk import is_locked, locked
from cockpit.workspace.snapshots.history import History, HistoryRecord
from cockpit.workspace.snapshots.storage.compression import DamagedFrame
from cockpit.workspace.snapshots.storage.journal import FILE, CheckpointJournal
from cockpit.workspace.snapshots.storage.objects import ObjectStore

IN_USE = "in-use"
_PATHS_AT_ONCE = 20_000
DAMAGE = (sqlite3.Error, msgspec.DecodeError, DamagedFrame)


def sessions_dir(root: Path) -> Path:
    return root / "sessions"


def was_cut_off_on_trial(root: Path, session: str) -> bool:
    folder = sessions_dir(root) / session
    if not (folder / FILE).is_file() or is_locked(folder / IN_USE):
        return False
    with suppress(*DAMAGE), closing(CheckpointJournal(folder, only_reading=True)) as journal:
        return journal.on_trial()
    return False


class Ledger:
    def __init__(self, store: ObjectStore, session: str, workspace: Path) -> None:
        if session in ("", ".", "..") or "/" in session:
            raise CockpitError(f"{session!r} is not a session's id. See `cockpit sessions`.")
        self.store = store
        self.tree = Tree()
        self.history = History()
        self.loads = 0
        """How often the tree has been read from the journal, where another process may have moved it on."""
        self.folder = sessions_dir(store.root) / session
        self._latest = store.root / "latest" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:32]
        self._lock = threading.Lock()
        self._journal: CheckpointJournal | None = None
        self._revision: int | None = None
        self._running = -1
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)

    @property
    def journal(self) -> CheckpointJournal:
        assert self._journal is not None, "only inside `opened`"
        return self._journal

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            with self._lock, self.store.held():
                sessions_dir(self.store.root).mkdir(mode=0o700, exist_ok=True)
                self.folder.mkdir(mode=0o700, exist_ok=True)
                with locked(self.folder / "lock", fcntl.LOCK_EX):
                    self._load()
                    yield
        except (OSError, *DAMAGE) as error:
            raise _explained(error, self.folder) from error

    def close(self) -> None:
        with self._lock:
            self._resources.close()
            self._journal, self._revision, self.tree, self.history = None, None, Tree(), History()

    def commit(self, updates: Updates, *records: HistoryRecord, running: int | None = None) -> None:
        tree = self.tree.patched(updates.items(), pack=True)
        self.store.commit()
        with self.journal.transaction():
            if updates:
                self.journal.update(updates.items())
                self.journal.compact(tree)
            self.journal.set_running(running)
            for record in records:
                self.journal.append(record)
        self.tree = tree
        for record in records:
            self.history.add(record)
        # This lock ends with the process, which tells a running command from one that was cut off.
        fcntl.lockf(self._running, fcntl.LOCK_UN if running is None else fcntl.LOCK_SH)

    def append(self, record: HistoryRecord) -> None:
        with self.journal.transaction():
            self.journal.append(record)
        self.history.add(record)

    def finish_undo(self, record: HistoryRecord | None) -> None:
        with self.journal.transaction():
            self.journal.set_intent(None)
            if record:
                self.journal.append(record)
        if record:
            self.history.add(record)

    def latest_session(self) -> str:
        """The one that last started in this workspace. Raises OSError."""
        return os.fsdecode(self._latest.read_bytes())

    def runs_elsewhere(self) -> bool:
        try:
            fcntl.lockf(self._running, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
        fcntl.lockf(self._running, fcntl.LOCK_UN)
        return False

    def offer_as_latest(self) -> None:
        """Lets the next session in this workspace start from this one's tree, and not read every file."""
        with suppress(OSError):
            self._latest.parent.mkdir(mode=0o700, exist_ok=True)
            self._latest.write_bytes(os.fsencode(self.folder.name))

    def _load(self) -> None:
        if self._journal is None:
            self._resources.close()
            self._resources.callback(self.store.close)
            journal = self._resources.enter_context(closing(CheckpointJournal(self.folder)))
            if journal.version == 1 and is_locked(self.folder / IN_USE):
                raise CockpitError(
                    f"Session {self.folder.name} is open in an older Cockpit. Close it there first."
                )
            journal.upgrade()
            self._resources.enter_context(locked(self.folder / IN_USE, fcntl.LOCK_SH))
            self._running = os.open(self.folder / "running", os.O_RDWR | os.O_CREAT, 0o600)
            self._resources.callback(os.close, self._running)
            self._journal = journal
        if (revision := self.journal.revision()) == self._revision:
            return
        if not self.journal.has_tree():
            self._inherit()
        with self.store.packs.snapshot():
            self.tree = self._stored_tree()
        self.loads += 1
        self.history = History(self.journal.records())
        self._revision = revision

    def _inherit(self) -> None:
        # Only a head start: without it every file is read.
        with suppress(OSError, CockpitError, *DAMAGE):
            folder = sessions_dir(self.store.root) / self.latest_session()
            if folder != self.folder and (folder / FILE).is_file():
                with (
                    closing(CheckpointJournal(folder, only_reading=True)) as other,
                    self.journal.transaction(),
                ):
                    self.journal.update(chain.from_iterable(other.walks()))

    def _stored_tree(self) -> Tree:
        tree, walks = Tree(), chain.from_iterable(self.journal.walks())
        while batch := list(islice(walks, _PATHS_AT_ONCE)):
            tree = tree.patched(((path, self._checked(entry)) for path, entry in batch), pack=True)
        return tree

    def _checked(self, entry: Entry | None) -> Entry | None:
        """A file whose copy has gone missing is read again."""
        if entry and entry.is_file and (entry.unsaved or not self.store.has(entry.content, entry.size)):
            return replace(entry, stamp=0)
        return entry


def _explained(error: Exception, folder: Path) -> CockpitError:
    full = getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT)
    if full or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
        return CockpitError(
            "The disk is too full to keep checkpoints. Free some space, or run `cockpit prune`."
        )
    if isinstance(error, OSError | sqlite3.OperationalError):
        return CockpitError(f"Cannot keep checkpoints in {folder}: {error}. Check its disk and permissions.")
    return CockpitError(f"The checkpoints in {folder} are damaged ({error}). Move that folder away to go on.")
