"""Works out an undo without touching the workspace.

A path is put back only if the commands alone account for how it got from there to here, and only if both
what is there now and what comes back are saved, or it takes no more than a rename.
"""

import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as with_fields
from pathlib import Path

from msgspec.structs import replace

from cockpit.protocol.values import UndoObstacle, UndoPlan, UndoStep
from cockpit.workspace.cursor import Cursor, GitData, is_outside
from cockpit.workspace.entries import (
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
from cockpit.workspace.places import is_cache, is_library
from cockpit.workspace.snapshots.changes.build_output import BuildOutput
from cockpit.workspace.snapshots.history import Delta, History, Restored, StandingChanges
from cockpit.workspace.snapshots.storage.journal import Intent, Move
from cockpit.workspace.snapshots.storage.objects import ObjectStore
from cockpit.workspace.snapshots.undo.chains import DeltaChain, chains_of
from cockpit.workspace.snapshots.undo.losses import may_hold
from cockpit.workspace.snapshots.undo.repositories import Repositories, is_refresh, may_be_git_data

TEMPORARY = ".cockpit-undo-3f9c1e"
"""The name under which a file is written before it is renamed into place."""
_PLAIN_FOLDER = Entry(stat.S_IFDIR | 0o755)
_LARGEST_PRECAUTION = 1 << 20


@dataclass(frozen=True)
class PreparedUndo:
    shown: UndoPlan
    intent: Intent
    record: Restored | None
    """What history says once it is done."""
    copies: Sequence[tuple[str, Entry]]
    copies_folder: Path
    """They must be there before anything is replaced."""


@dataclass
class Planner:
    now: Tree
    history: History
    store: ObjectStore
    cursor: Cursor
    git_data: GitData | None
    unfinished: Intent | None
    copies: Path
    workspace: Path
    force: bool = False
    spares_conflicts: bool = False
    """A path that someone else has changed is left, and does not stop the rest."""
    merge: Callable[[DeltaChain, Entry | None], tuple[Entry | None, str]] | None = None
    """Where later commands stay: what a path becomes from its present state, and any conflict in that."""
    left: set[str] = field(default_factory=set)
    """The paths that it does not put back."""
    _chains: dict[str, DeltaChain] = field(default_factory=dict)
    _goals: dict[str, Entry | None] = field(default_factory=dict)
    _origins: dict[str, Entry | None] = field(default_factory=dict)
    _conflicts: dict[str, str] = field(default_factory=dict)
    _unsure: dict[str, str] = field(default_factory=dict)
    _lost: dict[str, str] = field(default_factory=dict)
    _kept: dict[str, str] = field(default_factory=dict)
    _missing: dict[str, Entry] = field(default_factory=dict)
    """The files whose old contents are nowhere in the store."""
    _intact: dict[bytes, bool] = field(default_factory=dict)

    def plan(self, to: int | None) -> PreparedUndo:
        chosen: list[StandingChanges] = []
        commands: tuple[int, ...] = ()
        if to is not None:
            chosen = self.history.standing(to)
            commands = tuple(sorted({each.n for each in chosen if not each.leftover}))
        elif self.history.undos and not (self.unfinished and self.unfinished.to is not None):
            chosen, latest = [self.history.latest_undo()], self.history.undos[-1]
            undo = self.reversal(chosen, None, latest.commands, takes_back=True)
            return with_fields(undo, shown=replace(undo.shown, part=latest.part))
        return self.reversal(chosen, to, commands)

    def reversal(
        self,
        chosen: list[StandingChanges],
        to: int | None = None,
        commands: tuple[int, ...] = (),
        *,
        takes_back: bool = False,
    ) -> PreparedUndo:
        """Of exactly these changes."""
        self._set_aside_unfinished()
        self._reverse(chosen)
        # Each path that is left can take away what another needs.
        left = -1
        while left != len(self.left):
            left = len(self.left)
            self._leave_what_is_unsaved()
            self._leave_what_may_hold_losses()
            self._spare_repositories(chosen)
        self._provide_folders()
        self._spare_full_folders()
        return self._result(to, commands, takes_back)

    def _set_aside_unfinished(self) -> None:
        """Plans as if an undo that was cut off had never begun; what it did is kept or taken back."""
        for move in self.unfinished.moves if self.unfinished else ():
            if on_the_way(move, self.now.get(move.path)):
                self._origins[move.path] = self._goals[move.path] = move.origin
            if self.now.get(leftover := join(split(move.path)[0], TEMPORARY)):
                self._origins[leftover] = self._goals[leftover] = None

    @property
    def _others(self) -> str:
        return "another command or someone else" if self.merge else "someone else"

    def _origin(self, path: str) -> Entry | None:
        return self._origins.get(path, self.now.get(path))

    def _reverse(self, chosen: list[StandingChanges]) -> None:
        self._chains = chains_of(chosen)
        for path, chain in self._chains.items():
            present = self._origin(path)
            goal = chain.before
            if self.merge and not (is_cache(path) or may_be_git_data(path)):
                goal, why = self.merge(chain, present)
            elif same(goal, chain.after) and not same(present, goal):
                continue  # The commands left it as they found it.
            else:
                why = "" if same(present, goal) else chain.objection(present, self.store.contents)
            doubt = "" if same(present, goal) else chain.doubt(self.store.contents, objected_to=bool(why))
            is_trifle = is_cache(path) or (chain.leftover and not may_be_git_data(path))
            if (why and is_trifle) or (doubt and is_cache(path)) or self._is_stale_refresh(path, chain):
                continue
            self._goals[path] = goal
            if (doubt and not self.force) or (why and self.spares_conflicts):
                self._leave(path, doubt or why, self._unsure)
            elif doubt or why:
                self._conflicts[path] = doubt or why
        if not self.force:
            self._spare_rebuilt_output()
        for each in chosen:
            for delta in () if each.leftover else each.deltas:
                path = delta.path
                if delta.between and not delta.doubt and not self._why_unsaved(delta.between):
                    self._kept[path] = f"as a copy: the version that someone else saved while #{each.n} ran"
                if delta.by_others and not (path in self._chains or is_cache(path) or may_be_git_data(path)):
                    self._kept[path] = f"someone else changed it while #{each.n} ran"

    def _spare_rebuilt_output(self) -> None:
        """Half an install works for nobody, and someone else's build is no reason to undo nothing."""
        changed = [
            path
            for path, chain in self._chains.items()
            if not (is_cache(path) or may_be_git_data(path))
            if not any(same(self._origin(path), end) for end in (chain.before, chain.after))
        ]
        deltas = {path: Delta(path, chain.before, chain.after) for path, chain in self._chains.items()}
        output = BuildOutput(self.workspace, list(deltas.values()), self.history)

        def root_of(delta: Delta) -> str:
            theirs = self.history.is_theirs(delta.path, delta.before)
            return output.root(delta, preexisting=theirs) if delta.before or delta.after else ""

        rebuilt = {root for path in changed if (root := root_of(deltas[path])).endswith("/")}
        for path, delta in deltas.items() if rebuilt else ():
            root = root_of(delta)
            if root in rebuilt and path in self._goals and not same(self._origin(path), delta.before):
                self._leave(path)
                self._unsure[root] = f"{self._others} has changed this build output since, so all of it stays"

    def _is_stale_refresh(self, path: str, chain: DeltaChain) -> bool:
        is_stale = not same(self._origin(path), chain.after)
        return is_stale and is_refresh(path, chain.before, chain.after, self.store.contents)

    def _spare_repositories(self, chosen: list[StandingChanges]) -> None:
        wanted = {
            path: chain.before
            for path, chain in self._chains.items()
            if path in self._goals or path in self.left
        }
        repositories = Repositories(self.now, wanted, self.git_data, self.store.contents, self._others)
        troubles = self._conflicts | self._unsure | self._lost
        for folder in sorted(set(filter(None, map(repositories.folder_of, wanted)))):
            inside = f"{folder}/"
            own = [
                each
                for each in chosen
                if any(d.path.startswith(inside) and not d.by_others for d in each.deltas)
            ]
            others = list(self.history.others_since(own[0].position, {each.position for each in chosen}))
            if not all(each.watched for each in own):
                put_back = {d.path: d.after for undo in self.history.undos for d in undo.deltas}
                others.append(repositories.by_dates(folder, put_back))
            if folder in self._lost or not (spared := repositories.spare(folder, others, troubles)):
                continue
            for path in spared.paths:
                self._leave(path)
                for reasons in (self._unsure, self._lost, self._missing):
                    reasons.pop(path, None)
            if spared.shown_as:
                (self._lost if spared.matters else self._kept)[spared.shown_as] = spared.why
            # A worktree or a submodule that stays in the repository needs the file that leads there.
            for path in list(self._goals) if spared.matters else ():
                if split(path)[1] == ".git" and not self._goals[path] and not is_folder(self.now.get(path)):
                    self._leave(path)

    def _leave_what_is_unsaved(self) -> None:
        renamed = self._renamed()
        for path, goal in list(self._goals.items()):
            present = self.now.get(path)
            if is_outside(path) and not self.cursor.git_data:
                self._leave(path)
                where = self.git_data.path if self.git_data else path
                self._lost[where] = "the folder that held it is gone, or has become a symlink"
            elif present and goal and same_contents(present, goal):
                needs_copy = present.mode != goal.mode and goal.is_file and not self.cursor.is_alone(path)
                if needs_copy and self._why_unsaved(goal):
                    self._leave(path, "its mode is shared with another hard link", self._lost)
            elif present is goal or path in renamed:
                continue
            elif goal and (why := self._why_unsaved(goal)):
                self._leave(path, f"it cannot be put back: {why}", self._lost)
                if not is_cache(path):
                    self._missing[path] = goal
            elif split(path)[1] != TEMPORARY and (why := self._why_unsaved(present)):
                self._leave(path, f"what is there now has no saved copy: {why}", self._lost)

    def _leave_what_may_hold_losses(self) -> None:
        if not self._missing:
            return
        renamed = self._renamed()
        leaving = {
            path: entry for path, entry in self._replaced().items() if entry.is_file and path not in renamed
        }
        returning = {goal.content for goal in self._goals.values() if goal and goal.is_file}
        first, *others = sorted(self._missing)
        why = f"it may hold the contents of {spell(first)}{' or another such file' * bool(others)}"
        for path in may_hold(self._missing.values(), leaving, returning, self.store.contents):
            self._leave(path, why, self._lost)

    def _replaced(self) -> dict[str, Entry]:
        """The files and symlinks whose contents would leave the workspace, but for caches."""
        return {
            path: present
            for path, goal in self._goals.items()
            if (present := self.now.get(path)) and (present.is_file or present.is_symlink)
            if not (goal and same_contents(present, goal))
            and not is_cache(path)
            and split(path)[1] != TEMPORARY
        }

    def _renamed(self) -> set[str]:
        """Both names of each file that needs no copy, since it can be moved back before all else."""
        renamed = renames((path, self.now.get(path), goal) for path, goal in self._goals.items())
        return {name for new, old in renamed.items() if self._way_is_clear(new) for name in (new, old)}

    def _way_is_clear(self, path: str) -> bool:
        above = ((self.now.get(folder), self._goals.get(folder)) for folder in self._folders_above(path))
        return all(is_folder(present or goal) and is_folder(goal or present) for present, goal in above)

    def _why_unsaved(self, entry: Entry | None) -> str:
        if entry and entry.is_file and not entry.unsaved:
            if entry.content not in self._intact:
                self._intact[entry.content] = self.store.intact(entry.content)
            return "" if self._intact[entry.content] else "its saved copy is missing or damaged"
        return entry.unsaved if entry else ""

    def _leave(self, path: str, why: str = "", reasons: dict[str, str] | None = None) -> None:
        self._goals.pop(path, None)
        if not is_cache(path):
            self.left.add(path)
            if reasons is not None:
                reasons[path] = why

    def _provide_folders(self) -> None:
        """Whatever comes back needs real folders above it."""
        sound: set[str] = set()
        for path in sorted((path for path, goal in self._goals.items() if goal), key=top_down):
            if split(path)[0] in sound:
                continue
            for folder in self._folders_above(path):
                if folder not in sound and not self._provide_folder(folder, for_cache=is_cache(path)):
                    self._leave(path, f"{spell(folder)} is not a folder", self._lost)
                    break
                sound.add(folder)

    def _folders_above(self, path: str) -> list[str]:
        """From the top, which for git's data outside the workspace is its own folder."""
        above = reversed(list(ancestors(path)))
        return [f for f in above if not is_outside(f) or (self.git_data and self.git_data.holds(f))]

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
        # Git removes its own empty folders.
        if present or not may_be_git_data(folder):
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
                is_said = may_be_git_data(f"{path}/") or any(inner in self.left for inner in inside)
                why = "it holds other files" if self.merge else "it holds someone else's files"
                self._leave(path, why, None if is_said else self._kept)
            elif any(p in self.left or may_be_git_data(p) for p, _ in self.now.below(path)):
                self._leave(path, "it is now a folder with files that must stay", self._lost)
            elif any(self._why_unsaved(entry) for _, entry in self.now.below(path)):
                self._leave(path, "it is now a folder with files that have no saved copy", self._lost)
            else:
                for inner, _ in self.now.below(path):
                    if self._goals.get(inner, True):
                        for reasons in (self._lost, self._unsure, self._kept):
                            reasons.pop(inner, None)
                        self._goals[inner] = None
                        self._conflicts[inner] = f"it is in the way of putting back {spell(path)}"

    def _result(self, to: int | None, commands: tuple[int, ...], takes_back: bool) -> PreparedUndo:
        moves = [Move(p, self._origin(p), self.now.get(p), goal) for p, goal in self._goals.items()]
        moves.sort(key=lambda move: top_down(move.path))
        steps = [m for m in moves if not same(m.start, m.goal) and split(m.path)[1] != TEMPORARY]
        deltas = tuple(
            Delta(m.path, m.origin, m.goal, brief=True) for m in moves if not same(m.origin, m.goal)
        )
        forced = tuple(delta.path for delta in deltas if delta.path in self._conflicts)
        # What was forced before the cut need not be forced again.
        agreed = self._origins.keys() & self.unfinished.forced if self.unfinished else set()
        if to is not None and (self._lost or self._unsure) and not deltas:
            commands = ()
        replaced = self._replaced()
        copies = [*self._worth_copying(replaced), *self._interim_versions()]
        shown = UndoPlan(
            commands,
            tuple(UndoStep(spell(move.path), "restore" if move.goal else "remove") for move in steps),
            _obstacles(set(forced) - agreed, self._conflicts.__getitem__),
            _obstacles(self._lost, self._lost.__getitem__),
            _obstacles(self._unsure, self._unsure.__getitem__),
            _obstacles(self._kept, self._kept.__getitem__),
            spell(str(self.copies)) if copies or self.copies.exists() else "",
            any(path in self._chains and self._chains[path].untraced for path in replaced),
        )
        record = Restored(commands, deltas, takes_back, forced, to, tuple(sorted(self.left)))
        intent = Intent(to, (*moves, *self._folders_to_open(moves)), forced)
        is_news = commands or deltas or takes_back
        return PreparedUndo(shown, intent, record if is_news else None, copies, self.copies)

    def _worth_copying(self, replaced: dict[str, Entry]) -> Iterator[tuple[str, Entry]]:
        # What an earlier command destroyed beyond recall may have come back into a file, by way of /tmp.
        earlier = (delta.before for each in self.history.standing() for delta in each.deltas)
        has_losses = bool(self._missing) or any(entry and entry.unsaved for entry in earlier)
        for path, entry in replaced.items():
            chain = self._chains.get(path)
            in_doubt = path in self._conflicts or (chain and chain.untraced)
            # No trace shows that someone else saved a file while a command was writing to it.
            is_exposed = chain and not chain.brief and _is_cheap_to_copy(path, entry)
            if not entry.unsaved and (has_losses or in_doubt or is_exposed):
                yield path, entry

    def _interim_versions(self) -> Iterator[tuple[str, Entry]]:
        for path, chain in self._chains.items():
            for entry, is_likely in () if is_cache(path) or may_be_git_data(path) else chain.interim():
                is_wanted = entry.is_file and (is_likely or _is_cheap_to_copy(path, entry))
                if is_wanted and not self._why_unsaved(entry):
                    yield path, entry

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


def _is_cheap_to_copy(path: str, entry: Entry) -> bool:
    return entry.size <= _LARGEST_PRECAUTION and not (is_library(path) or may_be_git_data(path))


def on_the_way(move: Move, present: Entry | None) -> bool:
    """Whether an undo that was cut off could have left the path like this."""
    ends = (move.start, move.goal)
    if any(same(present, end) for end in ends):
        return True
    if present is None:
        return is_folder(move.start) != is_folder(move.goal)
    folders = [end for end in ends if end and end.is_folder]
    opened = [folder.mode | stat.S_IRWXU for folder in folders]
    return bool(folders) and (present.mode in opened or present.mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700)


def _obstacles(paths: Collection[str], why: Callable[[str], str]) -> tuple[UndoObstacle, ...]:
    return tuple(UndoObstacle(spell(path), why(path)) for path in sorted(paths, key=top_down))
