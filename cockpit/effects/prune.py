"""Frees the space of sessions that are gone, beside sessions that are running."""

import fcntl
import shutil
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from cockpit.effects.journal import FILE, Journal
from cockpit.effects.ledger import DAMAGE, IN_USE, sessions_dir
from cockpit.effects.objects import ObjectStore, locked
from cockpit.protocol.errors import CockpitError


def prune_checkpoints(root: Path, keep: Collection[str]) -> int:
    """Deletes the checkpoints of all sessions but those kept or open. Returns the bytes freed."""
    if not root.is_dir():
        return 0
    store = ObjectStore(root)
    try:
        with store.held(alone=True):
            folders = _session_folders(root)
            doomed = {folder for folder in folders if folder.name not in keep and not _in_use(folder)}
            wanted = {digest for folder in folders if folder not in doomed for digest in _needs(folder)}
            freed = sum(map(_own_size, doomed))
            for folder in doomed:
                shutil.rmtree(folder)
            return freed + store.sweep(wanted)
    except OSError as error:
        raise CockpitError(
            f"Cannot prune the checkpoints in {root}: {error}. Check its permissions."
        ) from error


def checkpoint_sizes(root: Path) -> dict[str, int]:
    """Bytes by session. Shared contents count for the newest, as pruning the others keeps them."""
    if not root.is_dir():
        return {}
    sizes: dict[str, int] = {}
    counted: set[bytes] = set()
    with ObjectStore(root).held():
        for folder in sorted(_session_folders(root), key=_last_written, reverse=True):
            sizes[folder.name] = _own_size(folder)
            with suppress(CockpitError):
                needs = _needs(folder)
                sizes[folder.name] += sum(needs[digest] for digest in needs.keys() - counted)
                counted.update(needs)
    return sizes


def _session_folders(root: Path) -> list[Path]:
    return [folder for folder in sessions_dir(root).glob("*") if folder.is_dir()]


def _in_use(folder: Path) -> bool:
    try:
        with locked(folder / IN_USE, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


def _needs(folder: Path) -> dict[bytes, int]:
    if not (folder / FILE).exists():
        return {}
    try:
        with closing(Journal(folder)) as journal:
            return journal.saved_files()
    except DAMAGE as error:
        raise CockpitError(
            f"Nothing was pruned, as the checkpoints in {folder} are damaged ({error}). Move it away."
        ) from error


def _own_size(folder: Path) -> int:
    size = 0
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size


def _last_written(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return (folder / FILE).stat().st_mtime
    return 0
