"""Works out an undo without touching the workspace.

A path is put back only if the commands alone account for how it got from there to here, and only if both
what is there now and what comes back are saved, or it takes no more than a rename.
"""

import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cockpit.effects.entries import (
    Entry,
    Tree,
    ancestors,
    is_folder,
    join,
    renames,
    same,
    same_contents,
    spell,
    split,
    top_down,
)
from cockpit.effects.gitindex import is_git_index, stage_the_same
from cockpit.effects.history import Delta, History, Restored
from cockpit.effects.journal import Intent, Move
from cockpit.effects.objects import ObjectStore
from cockpit.effects.places import below, is_cache
from cockpit.effects.repositories import used_since
from cockpit.protocol.values import UndoObstacle, UndoPlan, UndoStep

TEMPORARY = ".cockpit-undo-3f9c1e"
"""The name under which a file is written before it is renamed into place."""
_PLAIN_FOLDER = Entry(stat.S_IFDIR | 0o755)


@dataclass(frozen=True)
class Undo:
    shown: UndoPlan
    intent: Intent
    record: Restored | None
    """What history says once it is done."""


@dataclass
class Planner:
    now: Tree
    store: ObjectStore
    unfinished: Intent | None
    _goals: dict[str, Entry | None] = field(default_factory=dict)
    _origins: dict[str, Entry | None] = field(default_factory=dict)
    _conflicts: dict[str, str] = field(default_factory=dict)
    _lost: dict[str, str] = field(default_factory=dict)

    def plan(self, history: History, to: int | None) -> Undo:
        self._set_aside_unfinished()
        commands: tuple[int, ...] = ()
        takes_back = False
        if to is not None:
            chosen = [ran for ran in history.standing() if ran.n >= to]
            commands = tuple(sorted({ran.n for ran in chosen}))
            self._reverse((delta, ran.recovered) for ran in chosen for delta in ran.deltas)
        elif history.undos and not (self.unfinished and self.unfinished.to is not None):
            commands, takes_back = history.undos[-1].commands, True
            self._reverse((delta, False) for delta in history.undos[-1].deltas)
        self._spare_repositories(history)
        self._leave_what_is_unsaved()
        self._provide_folders()
        self._spare_full_folders()
        return self._result(to, commands, takes_back)

    def _set_aside_unfinished(self) -> None:
        """Plans as if an undo that was cut off had never begun; what it did is kept or taken back."""
        for move in self.unfinished.moves if self.unfinished else ():
            if _on_the_way(move, self.now.get(move.path)):
                self._origins[move.path] = self._goals[move.path] = move.origin
            if self.now.get(leftover := join(split(move.path)[0], TEMPORARY)):
                self._origins[leftover] = self._goals[leftover] = None

    def _origin(self, path: str) -> Entry | None:
        return self._origins.get(path, self.now.get(path))

    def _reverse(self, deltas: Iterable[tuple[Delta, bool]]) -> None:
        chains: dict[str, list[tuple[Delta, bool]]] = {}
        for delta, recovered in deltas:
            chains.setdefault(delta.path, []).append((delta, recovered))
        for path, chain in chains.items():
            goal = chain[0][0].before
            why = "" if same(self._origin(path), goal) else self._objection(path, chain)
            if why and is_cache(path):
                continue
            self._goals[path] = goal
            if why:
                self._conflicts[path] = why

    def _objection(self, path: str, chain: list[tuple[Delta, bool]]) -> str:
        present = self._origin(path)
        if not self._alike(path, chain[-1][0].after, present):
            return "it has changed since" if present else "it has been deleted since"
        previous = chain[0][0].before
        for delta, recovered in chain:
            if not self._alike(path, previous, delta.before):
                return "someone else changed it between two commands"
            if recovered and delta.after:
                return "it changed around the time Cockpit stopped, perhaps not by the command"
            if delta.meanwhile and not recovered and not self._alike(path, delta.before, delta.after):
                return "something else changed it while the command ran"
            previous = delta.after
        return ""

    def _alike(self, path: str, a: Entry | None, b: Entry | None) -> bool:
        if same(a, b):
            return True
        return is_git_index(path) and stage_the_same(self.store.contents(a), self.store.contents(b))

    def _spare_repositories(self, history: History) -> None:
        for folder in list(used_since(self._goals, self.now, history)):
            objects = f"{folder}/objects"
            for path, goal in list(self._goals.items()):
                if goal is None and below(path, objects) and split(path)[1] != TEMPORARY:
                    del self._goals[path]
            self._lost[objects] = "commits or branches made since may need these objects"
            for path in (f"{folder}/HEAD", f"{folder}/index"):
                if path in self._goals:
                    self._conflicts.setdefault(path, "the repository has been used since")

    def _leave_what_is_unsaved(self) -> None:
        renamed = self._renamed()
        for path, goal in list(self._goals.items()):
            present = self.now.get(path)
            if (present and goal and same_contents(present, goal)) or present is goal or path in renamed:
                continue
            if why := self._why_unsaved(goal):
                self._leave(path, f"it cannot be put back: {why}")
            elif split(path)[1] != TEMPORARY and (why := self._why_unsaved(present)):
                self._leave(path, f"what is there now has no saved copy: {why}")

    def _renamed(self) -> set[str]:
        """Both names of each file that needs no copy, since it can be moved back before all else."""
        renamed = renames((path, self.now.get(path), goal) for path, goal in self._goals.items())
        return {name for new, old in renamed.items() if self._way_is_clear(new) for name in (new, old)}

    def _way_is_clear(self, path: str) -> bool:
        above = ((self.now.get(folder), self._goals.get(folder)) for folder in ancestors(path))
        return all(is_folder(present or goal) and is_folder(goal or present) for present, goal in above)

    def _why_unsaved(self, entry: Entry | None) -> str:
        if entry and entry.is_file and not entry.unsaved and not self.store.intact(entry.content):
            return "its saved copy is missing or damaged"
        return entry.unsaved if entry else ""

    def _leave(self, path: str, why: str) -> None:
        self._goals.pop(path, None)
        if not is_cache(path):
            self._lost[path] = why

    def _provide_folders(self) -> None:
        """Whatever comes back needs real folders above it."""
        sound: set[str] = set()
        for path in sorted((path for path, goal in self._goals.items() if goal), key=top_down):
            if split(path)[0] in sound:
                continue
            for folder in reversed(list(ancestors(path))):
                if folder not in sound and not self._provide_folder(folder, for_cache=is_cache(path)):
                    self._leave(path, f"{spell(folder)} is not a folder")
                    break
                sound.add(folder)

    def _provide_folder(self, folder: str, *, for_cache: bool) -> bool:
        present = self.now.get(folder)
        if is_folder(outcome := self._goals.get(folder, present)):
            return True
        if folder in self._goals:
            if outcome is None:
                self._goals[folder] = present if is_folder(present) else _PLAIN_FOLDER
            return outcome is None
        if for_cache or self._why_unsaved(present):
            return False
        self._goals[folder] = _PLAIN_FOLDER
        self._conflicts[folder] = "it is no longer a folder" if present else "it has been deleted since"
        return True

    def _spare_full_folders(self) -> None:
        """A folder goes only with all that is in it."""
        for path in sorted(self._goals, key=top_down, reverse=True):
            if not is_folder(self.now.get(path)) or is_folder(self._goals[path]):
                continue
            inside = [join(path, name) for name in self.now.children(path)]
            if not any(self._goals.get(inner, True) for inner in inside):
                continue
            if self._goals[path] is None:
                self._leave(path, "it holds files that are not the commands' to remove")
            elif any(self._why_unsaved(entry) for _, entry in self.now.below(path)):
                self._leave(path, "it is now a folder with files that have no saved copy")
            else:
                for inner, _ in self.now.below(path):
                    if self._goals.get(inner, True):
                        self._lost.pop(inner, None)
                        self._goals[inner] = None
                        self._conflicts[inner] = f"it is in the way of putting back {spell(path)}"

    def _result(self, to: int | None, commands: tuple[int, ...], takes_back: bool) -> Undo:
        moves = [Move(p, self._origin(p), self.now.get(p), goal) for p, goal in self._goals.items()]
        moves.sort(key=lambda move: top_down(move.path))
        steps = [m for m in moves if not same(m.start, m.goal) and split(m.path)[1] != TEMPORARY]
        deltas = tuple(Delta(m.path, m.origin, m.goal) for m in moves if not same(m.origin, m.goal))
        forced = tuple(delta.path for delta in deltas if delta.path in self._conflicts)
        # What was forced before the cut need not be forced again.
        agreed = self._origins.keys() & self.unfinished.forced if self.unfinished else set()
        shown = UndoPlan(
            commands,
            tuple(UndoStep(spell(move.path), "restore" if move.goal else "remove") for move in steps),
            _obstacles((path for path in forced if path not in agreed), self._conflicts.__getitem__),
            _obstacles(self._lost, self._lost.__getitem__),
        )
        if to is not None and self._lost and not deltas:
            shown, commands = UndoPlan((), shown.steps, lost=shown.lost), ()
        record = Restored(commands, deltas, takes_back, forced) if commands or takes_back else None
        return Undo(shown, Intent(to, (*moves, *self._folders_to_open(moves)), forced), record)

    def _folders_to_open(self, moves: list[Move]) -> list[Move]:
        """Folders that must be made writable for a moment, listed so that a kill cannot leave them so."""
        seen = {move.path for move in moves}
        opened = []
        for move in moves:
            folder = move.path
            while (folder := split(folder)[0]) not in seen:
                seen.add(folder)
                entry = self.now.get(folder)
                if entry and entry.is_folder and entry.mode & stat.S_IRWXU != stat.S_IRWXU:
                    opened.append(Move(folder, entry, entry, entry))
        return opened


def _on_the_way(move: Move, present: Entry | None) -> bool:
    """Whether an undo that was cut off could have left the path like this."""
    ends = (move.start, move.goal)
    if any(same(present, end) for end in ends):
        return True
    if present is None:
        return is_folder(move.start) != is_folder(move.goal)
    folders = [end for end in ends if end and end.is_folder]
    opened = [folder.mode | stat.S_IRWXU for folder in folders]
    return bool(folders) and (present.mode in opened or present.mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700)


def _obstacles(paths: Iterable[str], why: Callable[[str], str]) -> tuple[UndoObstacle, ...]:
    return tuple(UndoObstacle(spell(path), why(path)) for path in sorted(paths, key=top_down))
