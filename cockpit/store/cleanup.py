"""All that `cockpit prune` removes: sessions, their checkpoints and their scratch copies.

Only proof deletes. A session is gone if the store's ledger says that it was pruned; one that the store has
never heard of may be in a store that was moved aside. Everything is checked before anything is removed.
"""

import asyncio
from collections.abc import Collection
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

from cockpit.config import scratch
from cockpit.protocol import events as ev
from cockpit.protocol.requests import Prune, Pruned
from cockpit.state import wording
from cockpit.store import pruning
from cockpit.store.errors import StoreError, explained
from cockpit.store.rows import Head
from cockpit.store.store import Store
from cockpit.system import paths
from cockpit.workspace.effects import Pruner, Sweep, copies_dir

_PUT_IT_BACK = "Put the right store back, or give --force to remove them for good."


class Unproven(StoreError):
    def __init__(self, why: str, way_on: str) -> None:
        super().__init__(f"Nothing was pruned: {why}. {way_on}")


async def clean_up(request: Prune) -> Pruned:
    pruner = Pruner(paths.checkpoints_dir(), dry_run=request.dry_run)
    path = paths.store_path().resolve()
    with ExitStack() as held:
        await asyncio.to_thread(held.enter_context, pruner.held())
        before = await asyncio.to_thread(_usage, path, pruner.root)
        async with AsyncExitStack() as opened:
            # Opening a store that is not there would make one, and so hide that it is missing.
            exists = _store_usage(path) > 0
            store = await opened.enter_async_context(await Store.open(path)) if exists else None
            cleanup = await _Cleaner(request, pruner, store).run()
        if not request.dry_run:
            pruner.close()
            cleanup.size += max(0, before - await asyncio.to_thread(_usage, path, pruner.root))
    if (copies := copies_dir(paths.checkpoints_dir())).is_dir():
        cleanup.undo_copies = str(copies), await asyncio.to_thread(scratch.disk_usage, copies)
    return cleanup


def _usage(store: Path, checkpoints: Path) -> int:
    return _store_usage(store) + scratch.disk_usage(checkpoints)


def _store_usage(path: Path) -> int:
    with explained(path):
        return sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if file.exists())


class _Cleaner:
    def __init__(self, request: Prune, pruner: Pruner, store: Store | None) -> None:
        self._request = request
        self._pruner = pruner
        self._store = store
        self._heads: dict[str, Head] = {}
        self._pruned: set[str] = set()
        self._live: set[str] = set()
        self._unknown: set[str] = set()
        self._copies: list[Path] = []

    async def run(self) -> Pruned:
        await self._take_stock()
        if not self._request.force:
            self._check_store()
        shares = await self._choose()
        going = [self._heads[id] for id in shares]
        cleanup, sweep = await self._plan(going)
        if self._store and not self._request.dry_run:
            # Once a session is removed, nothing else would say which copy was its own.
            for copy in map(Path, cleanup.copies):
                scratch.note_owners(copy, _owners(copy, going))
            removed = await pruning.remove(self._store, going)
            if len(removed) < len(going):
                cleanup, sweep = await self._plan([self._heads[id] for id in removed])
        copies = list(map(Path, cleanup.copies))
        cleanup.size = await asyncio.to_thread(lambda: sum(map(scratch.disk_usage, copies)))
        if self._request.dry_run:
            cleanup.size += await asyncio.to_thread(lambda: sweep.size) + sum(shares.values())
        else:
            await asyncio.to_thread(self._pruner.apply, sweep)
            await asyncio.to_thread(scratch.remove_copies, copies)
        return cleanup

    async def _take_stock(self) -> None:
        # Listed before the store is read, or what a new session makes meanwhile would seem unknown.
        self._copies, folders = scratch.copies(), self._pruner.folders()
        self._live = self._pruner.in_use()
        if self._store:
            self._live |= self._store.claims.taken()
            self._heads = {head.id: head for head in await self._store.heads()}
            self._pruned = await pruning.pruned_sessions(self._store) - self._heads.keys()
        self._unknown = folders.keys() - self._heads.keys() - self._pruned - self._live

    def _check_store(self) -> None:
        is_new = not (self._heads or self._pruned or self._live)
        if self._unknown:
            saved = f"the checkpoints of {_some(self._unknown)}"
        elif is_new and self._copies:
            saved = f"the scratch copies in {paths.scratch_dir()}"
        elif is_new and self._pruner.plan(()).contents_size:
            saved = f"the saved files in {self._pruner.root}"
        else:
            return
        if self._store is None:
            state = "is empty" if paths.store_path().exists() else "is missing"
        else:
            state = "is new" if is_new else "may be another one, or an older copy"
        raise Unproven(
            f"the session store {paths.store_path()} {state}, and does not account for {saved}", _PUT_IT_BACK
        )

    async def _choose(self) -> dict[str, int]:
        """The sessions that go, and what each takes in the store."""
        if self._store is None:
            return {}
        older_than, max_size = self._request.older_than, self._request.max_size
        outside = {} if max_size is None else await asyncio.to_thread(self._sizes_outside)
        return await pruning.choose(
            self._store, list(self._heads.values()), older_than, max_size, extra_sizes=outside
        )

    def _sizes_outside(self) -> dict[str, int]:
        """A copy that forks share counts for the newest of them, as it goes only with that one."""
        checkpoints = self._pruner.sizes()
        copies = {str(copy): scratch.disk_usage(copy) for copy in self._copies}
        return {
            id: checkpoints.get(id, 0) + copies.pop(head.tally.workspace, 0)
            for id, head in self._heads.items()
        }

    async def _plan(self, going: list[Head]) -> tuple[Pruned, Sweep]:
        titles = {head.id: head.tally.title for head in going}
        kept = [head for head in self._heads.values() if head.id not in titles]
        gone = {*titles, *self._pruned}
        sweep = await asyncio.to_thread(self._pruner.plan, gone | self._unknown)
        leftovers = [folder.name for folder in sweep.folders if folder.name not in titles]
        cleanup = Pruned(titles, len(kept), leftovers, contents_size=sweep.contents_size)
        if not self._request.force:
            await self._check_journals(sweep, kept, going)
        for copy in self._copies:
            if _owners(copy, kept):
                continue
            owners = _owners(copy, going) | scratch.noted_owners(copy)
            if (owners and owners <= gone) or (self._request.force and not scratch.may_be_starting(copy)):
                cleanup.copies.append(str(copy))
            else:
                cleanup.unclaimed_copies.append(str(copy))
        return cleanup, sweep

    async def _check_journals(self, sweep: Sweep, kept: list[Head], going: list[Head]) -> None:
        folders = self._pruner.folders()
        for head in (*kept, *going):
            if head.id not in self._live and sweep.last_command.get(head.id, 0) > head.tally.commands:
                raise Unproven(
                    f"the session store {paths.store_path()} is an older copy, as the checkpoints of session "
                    f"{head.id} hold commands that it lacks",
                    "Put the right store back, or give --force to go by this one.",
                )
        way_on = "Put it back from a backup, or give --force to prune without it."
        for session, why in sweep.damaged.items():
            raise Unproven(f"the journal in {folders[session]} is damaged ({why})", way_on)
        for head in kept:
            # With its whole folder gone, there is only harm to be done if some saved contents would go.
            at_stake = head.id in folders or sweep.contents_size
            if at_stake and await self._lacks_journal(head, sweep.last_command.get(head.id)):
                raise Unproven(
                    f"the journal of session {head.id} is missing from {self._pruner.root}, "
                    "so there is no telling which saved files it needs",
                    way_on,
                )

    async def _lacks_journal(self, head: Head, last_command: int | None) -> bool:
        """Also if a new one has taken its place, and holds none of the changes that the log tells of."""
        if last_command or head.tally.imported or not head.tally.commands or self._store is None:
            return False
        start, *effects = await self._store.events_of(head.id, ev.SessionStarted, ev.EffectsRecorded)
        if last_command == 0 and isinstance(start, ev.SessionStarted) and start.forked_from:
            return False  # A fork takes over the events of commands, but not always their records.
        changes = (event.changes for event in effects if isinstance(event, ev.EffectsRecorded))
        return any(each.created or each.modified or each.deleted for each in changes)


def _owners(copy: Path, heads: Collection[Head]) -> set[str]:
    """An imported session only names a folder on the machine that it came from."""
    own = (head for head in heads if not head.tally.imported)
    return {head.id for head in own if Path(head.tally.workspace).is_relative_to(copy)}


def _some(sessions: Collection[str]) -> str:
    names = ", ".join(sorted(sessions)[:3]) + (", …" if len(sessions) > 3 else "")
    return f"{wording.count(len(sessions), 'session')} ({names})"
