"""Takes back one command, one path or one hunk, and keeps all else.

The files get a three-way merge. So do the versions in the records that follow, which then read as if the part
had never been: a later undo neither trips over it nor brings it back.
"""

from collections.abc import Iterator
from dataclasses import replace as with_fields

from msgspec.structs import replace

from cockpit.config.secrets import is_within
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import Part
from cockpit.state.describe import describe_part
from cockpit.workspace.entries import ROOT, Entry, ancestors, is_folder, same, spell
from cockpit.workspace.places import git_root, is_cache, is_git_internal
from cockpit.workspace.snapshots.changes.diffs import without_hunk
from cockpit.workspace.snapshots.changes.merge import Versions
from cockpit.workspace.snapshots.changes.net import net_delta, stretches, version_of
from cockpit.workspace.snapshots.history import Delta, Revision, StandingChanges
from cockpit.workspace.snapshots.storage.quota import StoreFull
from cockpit.workspace.snapshots.undo.chains import DeltaChain, chains_of
from cockpit.workspace.snapshots.undo.plan import Planner, PreparedUndo


class PartPlanner:
    def __init__(self, planner: Planner, part: Part) -> None:
        self._planner, self._part = planner, part
        self._versions = Versions(planner.store)
        self._standing = planner.history.standing()
        self._merged: set[str] = set()
        self._is_one_hunk = False

    def plan(self) -> PreparedUndo:
        chosen = [each for each in self._choose() if each.deltas]
        self._planner.merge = self._way_back
        first = min((each.n for each in chosen), default=1)
        undo = self._planner.reversal(chosen, first, tuple({each.n for each in chosen if not each.leftover}))
        if not undo.record:
            return undo
        stays = self._planner.left
        chains = {path: chain for path, chain in chains_of(chosen).items() if path not in stays}
        revisions = tuple(self._revisions(chosen, chains))
        commands = undo.shown.commands if self._part.command else self._emptied(revisions)
        words = describe_part(self._part)
        steps = tuple(replace(step, merges=step.path in self._merged) for step in undo.shown.steps)
        return with_fields(
            undo,
            shown=replace(undo.shown, commands=commands, steps=steps, part=words),
            record=replace(undo.record, commands=commands, part=words, revisions=revisions),
        )

    def _choose(self) -> list[StandingChanges]:
        if self._part.command:
            return [each for each in self._standing if each.n == self._part.command]
        paths = self._paths()
        chosen = [
            each._replace(deltas=tuple(d for d in each.deltas if d.path in paths and not d.by_others))
            for each in self._standing
        ]
        chosen = [each for each in chosen if each.deltas]
        return self._hunk_of(chosen) if self._part.hunk else chosen

    def _paths(self) -> set[str]:
        wanted, history = self._part.path, self._planner.history
        if is_git_internal(wanted) and f"{wanted}/" != git_root(wanted):
            raise UsageError(f"{wanted} is part of git's data, which only goes back as a whole.")

        def is_wanted(path: str) -> bool:
            return wanted == ROOT or is_within(spell(path), wanted)

        if not any(is_wanted(d.path) and not d.by_others for ran in history.commands for d in ran.deltas):
            raise CockpitError(f"Nothing was undone: the session has not changed {wanted}.")
        chains = chains_of(self._standing)
        paths = set(filter(is_wanted, chains))
        # What comes back needs the folders that went with it.
        above = {folder for path in paths if chains[path].before for folder in ancestors(path)}
        return paths | {
            f for f in above & chains.keys() if is_folder(chains[f].before) and not chains[f].after
        }

    def _hunk_of(self, chosen: list[StandingChanges]) -> list[StandingChanges]:
        """As if a last command had made just that change."""
        part, versions = self._part, self._versions
        deltas = [delta for each in chosen for delta in each.deltas if spell(delta.path) == part.path]
        net = net_delta(deltas, versions) if deltas else None
        if part.version and (net is None or version_of(net) != part.version):
            raise CockpitError(f"Nothing was undone: the diff of {part.path} has changed since. Look again.")
        old, new = (versions.text(net.before), versions.text(net.after)) if net else (None, None)
        if net and part.hunk == 1 and (old or new) and not (net.before and net.after):
            return chosen
        rest = None if old is None or new is None else without_hunk(old, new, part.hunk)
        if rest is None or not (net and net.after):
            raise UsageError(f"The session's diff of {part.path} has no hunk {part.hunk}.")
        self._is_one_hunk = True
        doubt = next((delta.doubt for delta in deltas if delta.doubt == "shared"), net.doubt)
        hunk = Delta(net.path, versions.make(net.after, rest), net.after, doubt=doubt)
        return [chosen[-1]._replace(deltas=(hunk,))]

    def _way_back(self, chain: DeltaChain, present: Entry | None) -> tuple[Entry | None, str]:
        """What the path becomes, and why that takes force, if it does."""
        if same(present, chain.before):
            return present, ""
        goal, clean = self._without(chain, present)
        if goal and present and (self._is_one_hunk or not same(goal, chain.before)):
            self._merged.add(spell(chain.deltas[0].path))
        if clean:
            return goal, ""
        if present is None:
            return goal, "it has been deleted since"
        is_text = all(
            self._versions.text(entry) is not None for entry in (present, chain.before, chain.after)
        )
        return (
            goal,
            "the same or neighbouring lines have changed since" if is_text else "it has changed since",
        )

    def _without(self, chain: DeltaChain, version: Entry | None) -> tuple[Entry | None, bool]:
        clean = True
        for before, after in reversed(stretches(chain.deltas)):
            version, merges = self._versions.merge(after, version, before)
            clean &= merges
        try:
            self._versions.save(version)
        except StoreFull:
            raise CockpitError(
                "Nothing was undone, as there is no room for a merged file. "
                "Run `cockpit prune`, or raise undo_storage."
            ) from None
        return version, clean

    def _revisions(self, chosen: list[StandingChanges], chains: dict[str, DeltaChain]) -> Iterator[Revision]:
        taken = set() if self._is_one_hunk else {(r.position, d.path) for r in chosen for d in r.deltas}
        passed: dict[str, DeltaChain] = {}
        """By path, what has been taken out of its history so far."""
        for record in self._standing:
            for delta in record.deltas:
                path = delta.path
                if path not in chains or delta.by_others:
                    continue
                if (record.position, path) in taken:
                    passed.setdefault(path, DeltaChain()).deltas.append(delta)
                    yield Revision(record.position, path, None, None)
                elif self._is_one_hunk:
                    before = self._revised(passed.get(path), delta.before)
                    passed[path] = chains[path]
                    yield Revision(record.position, path, before, self._revised(passed[path], delta.after))
                elif path in passed and not (is_cache(path) or is_git_internal(path)):
                    ends = (self._revised(passed[path], end) for end in (delta.before, delta.after))
                    yield Revision(record.position, path, *ends)

    def _revised(self, taken: DeltaChain | None, version: Entry | None) -> Entry | None:
        if taken is None:
            return version
        revised, clean = self._without(taken, version)
        # A file that was away for a time, as in a stash, stays so.
        return revised if clean or version else None

    def _emptied(self, revisions: tuple[Revision, ...]) -> tuple[int, ...]:
        """The commands that lose the last of their changes."""
        gone = {(each.position, each.path) for each in revisions if same(each.before, each.after)}
        stay, lose = set[int](), set[int]()
        for record in self._standing:
            for delta in record.deltas:
                if not delta.by_others:
                    (lose if (record.position, delta.path) in gone else stay).add(record.n)
        return tuple(sorted(lose - stay))
