"""Carries out an undo.

Every step is one atomic call, and leaves a state that the planner recognises if the next never comes.
A file is replaced by rename and never written in place, so nothing reaches another hard link to it.
What comes back is put in place before anything is removed.
"""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.entries import (
    Entry,
    ancestors,
    is_folder,
    renames,
    same,
    same_contents,
    spell,
    split,
    top_down,
)
from cockpit.workspace.snapshots.scan import Scanner
from cockpit.workspace.snapshots.storage.journal import Move
from cockpit.workspace.snapshots.storage.objects import ObjectStore
from cockpit.workspace.snapshots.undo.plan import TEMPORARY
from cockpit.workspace.snapshots.undo.repositories import is_object


@dataclass
class Restorer:
    scanner: Scanner
    store: ObjectStore

    def apply(self, moves: Sequence[Move]) -> None:
        moves = sorted(moves, key=lambda move: top_down(move.path))
        pending = [move for move in moves if not same(move.start, move.goal)]
        for move in moves:
            if move.start and move.start.is_folder:
                # Someone else's folder cannot be opened up, but may be writable all the same.
                with suppress(OSError):
                    self._set_folder_mode(move.path, move.start.mode | stat.S_IRWXU)
        done = self._move_back(pending)
        pending = [move for move in pending if move.path not in done]
        changing = {m.path for m in pending if m.start and m.goal and is_folder(m.start) != is_folder(m.goal)}
        changing |= {m.path for m in pending if split(m.path)[1] == TEMPORARY}
        in_the_way = [m for m in pending if not changing.isdisjoint((m.path, *ancestors(m.path)))]
        self._remove_all(in_the_way)
        # Whenever it is cut off, no reference of git's names an object that is not there.
        for move in sorted(pending, key=lambda move: not (is_folder(move.goal) or is_object(move.path))):
            if move.goal and not (is_folder(move.start) and move.goal.is_folder):
                with _explained(move.path):
                    present = None if is_folder(move.start) or move.goal.is_folder else move.start
                    self._put(move.path, present, move.goal)
        removed = {move.path for move in in_the_way}
        self._remove_all([move for move in pending if not move.goal and move.path not in removed])
        for move in reversed(moves):
            if move.goal and move.goal.is_folder:
                with _explained(move.path):
                    self._set_folder_mode(move.path, move.goal.mode)

    def _remove_all(self, moves: Sequence[Move]) -> None:
        for move in sorted(moves, key=_removal_order, reverse=True):
            if move.start:
                with _explained(move.path):
                    self._remove(move.path, move.start)

    def _move_back(self, pending: Sequence[Move]) -> set[str]:
        """Renames the files that have no saved copy, and returns the paths that this has settled."""
        moves = {move.path: move for move in pending}
        done: set[str] = set()
        for new, old in renames((move.path, move.start, move.goal) for move in pending).items():
            with _explained(new):
                for path in reversed(list(ancestors(new))):
                    if path not in done and (move := moves.get(path)) and move.goal and not move.start:
                        self._put(path, None, move.goal)
                        done.add(path)
                self._expect(old, moves[old].start)
                self._expect(new, None)
                self.scanner.cursor.rename(old, new)
            done |= {new, old}
        return done

    def _set_folder_mode(self, path: str, mode: int) -> None:
        status = self.scanner.cursor.lstat(path)
        if status and stat.S_ISDIR(status.st_mode) and status.st_mode != mode:
            self.scanner.cursor.chmod(path, mode)

    def _expect(self, path: str, entry: Entry | None) -> None:
        """The last look before something is replaced: the person may have saved it a moment ago."""
        if not same(self.scanner.read(path, entry), entry):
            raise CockpitError(
                f"{spell(path)} changed while undo was at work, so undo stopped there. Run it again."
            )

    def _remove(self, path: str, entry: Entry) -> None:
        if not entry.is_folder and split(path)[1] != TEMPORARY:
            if entry.unsaved:
                raise CockpitError(f"Undo stopped at {spell(path)}, which has no saved copy. Move it away.")
            self._expect(path, entry)
        folder, name = self.scanner.cursor.locate(path)
        (os.rmdir if entry.is_folder else os.unlink)(name, dir_fd=folder)

    def _put(self, path: str, present: Entry | None, goal: Entry) -> None:
        cursor = self.scanner.cursor
        folder, name = cursor.locate(path)
        if goal.is_folder:
            os.mkdir(name, 0o700, dir_fd=folder)
            _give_back(folder, name, goal)
        elif present and same_contents(present, goal) and not goal.is_symlink and cursor.is_alone(path):
            cursor.chmod(path, goal.mode)
        else:
            try:
                self._write_temporary(folder, goal, keep_date=present is None)
                if not goal.is_symlink:
                    cursor.chmod(path.removesuffix(name) + TEMPORARY, goal.mode)
                self._expect(path, present)
                os.rename(TEMPORARY, name, src_dir_fd=folder, dst_dir_fd=folder)
            except (OSError, CockpitError):
                with suppress(OSError):
                    os.unlink(TEMPORARY, dir_fd=folder)
                raise

    def _write_temporary(self, folder: int, goal: Entry, *, keep_date: bool) -> None:
        with suppress(FileNotFoundError):
            os.unlink(TEMPORARY, dir_fd=folder)
        if goal.is_symlink:
            os.symlink(goal.content, TEMPORARY, dir_fd=folder)
        elif goal.is_file:
            descriptor = os.open(TEMPORARY, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(descriptor, "wb") as file:
                self.store.write_to(file, goal.content)
        else:
            os.mknod(TEMPORARY, goal.mode, dir_fd=folder)
        _give_back(folder, TEMPORARY, goal)
        # A file that replaces another must look newer, or `make` would keep what it built from that.
        if keep_date:
            os.utime(TEMPORARY, ns=(time.time_ns(), goal.mtime), dir_fd=folder, follow_symlinks=False)


def _removal_order(move: Move) -> tuple[bool, bool, str]:
    """The greatest goes first: what names git's objects, then the objects, then folders from the bottom."""
    return not is_folder(move.start), not is_object(move.path), top_down(move.path)


def _give_back(folder: int, name: str, entry: Entry) -> None:
    with suppress(OSError):
        os.chown(name, entry.uid, entry.gid, dir_fd=folder, follow_symlinks=False)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CockpitError(
            f"Undo stopped at {spell(path)}: {error.strerror}. Fix that and run it again to finish."
        ) from error
