"""Follows every command that still has a process, and says whose each change is.

A walk is bracketed by `look` and `attribute`. Calls that arrive in between may or may not show in that
walk, so they count for the next one too.
"""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from cockpit.workspace.cursor import Cursor
from cockpit.workspace.entries import Entry, Tree, Updates, same, same_contents, spell
from cockpit.workspace.snapshots.attribution import AuthoredWrite, Calls, Hold, Seal
from cockpit.workspace.snapshots.history import Delta
from cockpit.workspace.snapshots.names import Names
from cockpit.workspace.snapshots.open_files import probe
from cockpit.workspace.trace.writes import WriteLog

Activity = Literal["none", "more", "new"]
"""Of background processes since the last walk. With `more` they live on, and at most write the same files."""

# A call's line comes a moment after its effect, and later on a busy machine.
_GRACE_SECONDS = 0.05
_LATE_SECONDS = 5.0
_SUSPECT_SECONDS = 0.15
BRIEF_SECONDS = 1.0
_PROBES_WHILE_RUNNING = 200
_MOST_REMEMBERED = 100_000
_MOST_WRITES = 1_000_000


@dataclass
class _Author:
    log: WriteLog
    in_background: bool = False
    was_live: bool = True
    """At the last look."""
    opened: dict[str, int] = field(default_factory=dict)
    """The files that are still to be probed, with the order of the last call on each."""
    seen: set[tuple[str, str]] = field(default_factory=set)
    began: float = field(default_factory=time.monotonic)
    was_brief: bool = False


class _Unclaimed(NamedTuple):
    at: float
    live: set[int]
    """The commands that had a process then."""
    deltas: list[Delta]


class Authors:
    def __init__(self) -> None:
        self.names = Names()
        self._written: set[str] = set()
        self._authors: dict[int, _Author] = {}
        self._writes: list[AuthoredWrite] = []
        self._settled = 0
        """How many of them had arrived when the walk began."""
        self._holds: dict[int, Hold] = {}
        self._closed: set[int] = set()
        """Holds that end with the next walk."""
        self._seals: dict[str, Seal] = {}
        self._suspected: list[tuple[float, list[Delta]]] = []
        """Files saved while a command runs, for which a call may still turn up."""
        self._others: dict[str, Entry] = {}
        """Those for which none did."""
        self._is_new = False
        self._unclaimed = _Unclaimed(0.0, set(), [])
        self._lock = threading.Lock()

    def follow(self, n: int, log: WriteLog) -> None:
        with self._lock:
            self._authors[n] = _Author(log)

    def forget(self, n: int) -> None:
        with self._lock:
            self._authors.pop(n, None)

    def command_ended(self, n: int) -> None:
        if author := self._authors.get(n):
            author.in_background = True
            author.was_brief = time.monotonic() - author.began < BRIEF_SECONDS

    @property
    def following(self) -> bool:
        return bool(self._authors)

    def latest_live(self) -> int | None:
        """The last command whose processes could change something after the walk."""
        return max((n for n, author in tuple(self._authors.items()) if author.was_live), default=None)

    def look(self, cursor: Cursor, tree: Tree, *, walking: bool = False) -> Activity:
        """Takes in the calls so far, and notes which files are still open. Cheap if little has happened."""
        with self._lock:
            for author in self._authors.values():
                author.was_live = author.log.live
            self._take(tree)
            self._judge_suspected(tree)
            if walking:
                self._settled = len(self._writes)
                self._probe_holds(cursor)
            for n, author in self._authors.items():
                self._probe_opened(n, author, cursor)
            background = [author for author in self._authors.values() if author.in_background]
            if self._is_new or not all(author.was_live for author in background):
                return "new"
            return "more" if background else "none"

    def take_written(self) -> set[str]:
        """The paths that calls have changed since this was last asked."""
        with self._lock:
            written, self._written = self._written, set()
        return written

    def unannounced(self, tree: Tree) -> list[str] | None:
        """Files that commands may have changed under a passing name, or through a mapping. None: any file."""
        with self._lock:
            self._take(tree)
            paths = [write.source for write, _ in self._writes if write.kind == "make" and write.source]
            paths += (hold.path for hold in self._holds.values())
            # A trace spells out the bytes of a name that is not UTF-8.
            is_known = all(a.log.complete for a in self._authors.values()) and "\\x" not in "".join(paths)
            return [path for path in paths if not path.startswith("/")] if is_known else None

    def news_among(self, deltas: Sequence[Delta], tree: Tree) -> list[str]:
        """The paths that no call accounts for, unless that version is known already."""
        with self._lock:
            known = self._others | {d.path: d.after for _, each in self._suspected for d in each if d.after}
            deltas = [d for d in deltas if not (d.path in known and _is_same_version(known[d.path], d.after))]
            self._take(tree)
            return [delta.path for delta in self._without_calls(deltas, tree)]

    def suspect(self, deltas: list[Delta]) -> None:
        with self._lock:
            self._suspected.append((time.monotonic(), deltas))

    def attribute(
        self, deltas: Sequence[Delta], before: Tree, updates: Updates, running: int | None, *, whole: bool
    ) -> dict[int | None, list[Delta]]:
        """By command, and under None what is someone else's. `whole` says that the walk was not cut short."""
        if self._may_be_behind(deltas, before):
            time.sleep(_GRACE_SECONDS)
        with self._lock:
            self._take(before)
            calls = Calls(self._writes, self._holds, self._seals)
            verdicts = calls.verdicts(deltas, before)
            found = self._claimed_late(calls, before, updates)
            unknown = self._for_the_unexplained(running)
            for delta in deltas:
                verdict = verdicts.get(delta.path)
                n, delta = (verdict.n, replace(delta, doubt=verdict.doubt)) if verdict else unknown(delta)
                found.setdefault(n, []).append(self._with_others_version(delta) if verdict else delta)
            # A save that a command took away again, as `git checkout .` does, shows in neither walk.
            for path in self._others.keys() - {delta.path for delta in deltas}:
                delta = Delta(path, before.get(path), before.get(path), between=self._others[path])
                verdict = calls.verdicts([delta], before).get(path)
                if verdict and not same(delta.before, delta.between):
                    found.setdefault(verdict.n, []).append(delta)
            if running in found and (author := self._authors.get(running or 0)) and author.was_brief:
                found[running] = [replace(delta, brief=not delta.doubt) for delta in found[running]]
            live = {n for n, author in self._authors.items() if author.was_live}
            self._unclaimed = _Unclaimed(time.monotonic(), live, found.get(None, []) if live else [])
            if whole:
                self._move_on(found)
            return found

    def _without_calls(self, deltas: Sequence[Delta], tree: Tree) -> list[Delta]:
        if not (deltas and self._authors and all(each.log.complete for each in self._authors.values())):
            return []
        verdicts = Calls(self._writes, self._holds, self._seals).verdicts(deltas, tree)
        return [delta for delta in deltas if delta.path not in verdicts]

    def _judge_suspected(self, tree: Tree) -> None:
        while self._suspected and time.monotonic() - self._suspected[0][0] > _SUSPECT_SECONDS:
            for delta in self._without_calls(self._suspected.pop(0)[1], tree):
                if delta.after and delta.after.is_file:
                    self._others[delta.path] = delta.after

    def _with_others_version(self, delta: Delta) -> Delta:
        theirs = self._others.get(delta.path)
        if not theirs or (delta.before and same_contents(theirs, delta.before)):
            return delta
        return replace(delta, between=theirs, doubt="shared" if delta.after else delta.doubt)

    def _may_be_behind(self, deltas: Sequence[Delta], before: Tree) -> bool:
        with self._lock:
            if not deltas or not any(a.was_live and a.log.complete for a in self._authors.values()):
                return False
            self._take(before)
            return len(Calls(self._writes, self._holds, self._seals).verdicts(deltas, before)) < len(deltas)

    def _claimed_late(self, calls: Calls, before: Tree, updates: Updates) -> dict[int | None, list[Delta]]:
        """The last walk's changes that a call has turned up for since, though nothing has touched them."""
        at, live, unclaimed = self._unclaimed
        found: dict[int | None, list[Delta]] = {}
        if time.monotonic() - at < _LATE_SECONDS:
            late = {d.path: d for d in unclaimed if _is_untouched(d.after, updates.get(d.path, d.after))}
            for path, verdict in calls.verdicts(list(late.values()), before).items():
                if verdict.n in live and not verdict.doubt:
                    claimed = replace(late[path], meanwhile=False, doubt="untraced")
                    found.setdefault(verdict.n, []).append(claimed)
        return found

    def _for_the_unexplained(self, running: int | None) -> Callable[[Delta], tuple[int | None, Delta]]:
        blind = [n for n, author in self._authors.items() if not author.log.complete]
        if running is not None and (running in blind or running not in self._authors):
            return lambda delta: (running, replace(delta, doubt="untraced"))
        if blind:
            return lambda delta: (max(blind), replace(delta, meanwhile=True, doubt="unwatched"))
        return lambda delta: (None, replace(delta, meanwhile=True))

    def _take(self, tree: Tree) -> None:
        taken = [(write, n) for n, author in self._authors.items() for write in author.log.take()]
        for traced, n in sorted(taken):
            author = self._authors[n]
            write = self.names.resolve(traced, author.log.info, tree)
            if write.path.startswith("/") and (not write.source or write.source.startswith("/")):
                continue
            if len(self._writes) < _MOST_WRITES:
                self._writes.append((write, n))
                self._written.update((write.path, write.source) if write.kind == "rename" else (write.path,))
            else:
                author.log.complete = False
            moves_one = write.kind == "rename" and author.opened.pop(write.source, None) is not None
            if write.kind == "open" or write.path in author.opened or moves_one:
                author.opened[write.path] = write.order
            if author.in_background and (write.kind, write.path) not in author.seen:
                self._is_new = True
                if len(author.seen) < _MOST_REMEMBERED:
                    author.seen.add((write.kind, write.path))

    def _probe_holds(self, cursor: Cursor) -> None:
        for inode, hold in self._holds.items():
            found = probe(cursor, hold.path)
            if found and found.status.st_ino == inode and found.is_open is False:
                self._closed.add(inode)

    def _probe_opened(self, n: int, author: _Author, cursor: Cursor) -> None:
        most = None if author.in_background else _PROBES_WHILE_RUNNING
        for path in list(itertools.islice(author.opened, most)) if author.was_live else ():
            order = author.opened.pop(path)
            if not (found := probe(cursor, path)):
                continue
            status = found.status
            if found.is_open is not False:
                self._holds[status.st_ino] = Hold(n, path, certain=bool(found.is_open))
                self._closed.discard(status.st_ino)
            elif status.st_nlink == 1 and order:
                self._seals[spell(path)] = Seal(order, status.st_size, status.st_mtime_ns)

    def _move_on(self, found: dict[int | None, list[Delta]]) -> None:
        self._authors = {n: author for n, author in self._authors.items() if author.was_live}
        self._writes = self._writes[self._settled :]
        self._settled, self._seals, self._is_new = 0, {}, False
        self._suspected, self._others = [], {}
        self.names.tree_moved_on()
        holds = {i: h for i, h in self._holds.items() if h.n in self._authors and i not in self._closed}
        self._holds, self._closed = holds, set()
        if not self._authors:
            return
        deltas = [(n, delta) for n, changed in found.items() for delta in changed]
        now_at = {delta.after.inode: delta.path for _, delta in deltas if delta.after}
        for n, delta in deltas:
            if delta.before and (hold := holds.get(inode := delta.before.inode)) and hold.path == delta.path:
                del holds[inode]
                if inode in now_at:
                    holds[inode] = hold._replace(path=now_at[inode])
            # No call names a file whose folder was renamed, or any file of a command that is not traced.
            if n in self._authors and delta.after and delta.after.is_file and not delta.meanwhile:
                self._authors[n].opened.setdefault(delta.path, 0)


def _is_same_version(earlier: Entry, now: Entry | None) -> bool:
    return now is not None and (earlier.inode, earlier.size, earlier.mtime) == (
        now.inode,
        now.size,
        now.mtime,
    )


def _is_untouched(earlier: Entry | None, now: Entry | None) -> bool:
    return same(earlier, now) and (not earlier or not now or earlier.mtime == now.mtime)
