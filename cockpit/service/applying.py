"""`cockpit apply`. Each merge is a small session of its own in the original folder, so undo works on it.

It takes no lock on that folder. An agent that works there sees the merge as it sees the person's edits.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import msgspec

from cockpit import __version__
from cockpit.agents.choice import keys_to_scrub
from cockpit.config.secrets import Secrets
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import AppliedWork, Change, Evidence
from cockpit.service.hub import Hub
from cockpit.service.stored import settings_of
from cockpit.state import SessionState, fold, wording
from cockpit.supervisor import results
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.undo import missing_checkpoints
from cockpit.supervisor.workspace import open_checkpoints
from cockpit.system.tasks import to_the_end
from cockpit.workspace.effects import Checkpoints, UndoConflict, Work, listed, summarise


async def apply(hub: Hub, id: str) -> AppliedWork:
    async with hub.checkpoints(id) as (state, copy):
        _check(state)
        if why := missing_checkpoints(state.commands, await asyncio.to_thread(copy.recorded)):
            raise CockpitError(f"Nothing was applied: {why}")
        _, since = await _latest_standing(hub, copy)
        work = await asyncio.to_thread(copy.merges.work_since, since)
        done = await to_the_end(_merge(hub, state, copy, work)) if work.deltas else None
    return AppliedWork(state.copy_of, *(done or ("", ())), work.left_out)


async def revert(hub: Hub, id: str) -> AppliedWork:
    async with hub.checkpoints(id) as (state, copy):
        _check(state)
        merge, _ = await _latest_standing(hub, copy)
    if not merge:
        raise CockpitError(f"No work of session {id} is applied, so there is nothing to take back.")
    try:
        plan = await hub.undo(merge, 1)
    except UndoConflict as error:
        names = listed([conflict.path for conflict in error.plan.conflicts], 5)
        raise CockpitError(
            f"Nothing was taken back, as {names} changed since. To save that and overwrite it: "
            f"cockpit undo {merge} --to 1 --force"
        ) from None
    if left := [each.path for each in (*plan.lost, *plan.unsure)]:
        raise CockpitError(f"The rest was taken back, but not {listed(left)}.")
    return AppliedWork(state.copy_of, merge)


def _check(state: SessionState) -> None:
    if not state.copy_of:
        raise UsageError(f"Session {state.id} did not run on a copy, so its work is in {state.workspace}.")
    for folder in (state.workspace, state.copy_of):
        if not Path(folder).is_dir():
            raise CockpitError(f"Nothing was changed: {folder} is no longer there.")


async def _latest_standing(hub: Hub, copy: Checkpoints) -> tuple[str, int]:
    """One that has been pruned can no longer be undone, so it stands."""
    for merge, until in copy.merges.earlier():
        with suppress(CockpitError):
            if any(command.undone for command in fold(await hub.store.events(merge)).commands):
                continue
        return merge, until
    return "", 0


async def _merge(
    hub: Hub, source: SessionState, copy: Checkpoints, work: Work
) -> tuple[str, tuple[Change, ...]] | None:
    settings = msgspec.structs.replace(settings_of(source), workspace=source.copy_of)
    async with AsyncExitStack() as held:
        # It is stored with its first event, so a merge that is refused leaves no session.
        journal = Journal(await hub.store.create(), keys_to_scrub(settings))
        held.push_async_callback(journal.writer.close)
        original, merge = open_checkpoints(id := journal.writer.id, settings), None
        held.push_async_callback(asyncio.to_thread, original.close)
        original.secrets = Secrets(settings.hide)
        try:
            merge = await asyncio.to_thread(original.merges.plan, work)
        finally:
            if merge is None:
                await asyncio.to_thread(original.discard)
        if merge is None:
            return None
        held.callback(journal.emit, ev.SessionClosed())
        await _begin(journal, source, settings)
        try:
            await asyncio.to_thread(original.merges.carry_out, merge)
        except CockpitError as error:
            results.end(journal, 1, "not_run", str(error))
            journal.emit(ev.StatusChanged("failed", str(error)))
            raise CockpitError(f"Nothing was applied. {error}") from None
        copy.merges.remember(id, work.until)
        changes = await asyncio.to_thread(original.changes_of, 1)
        summary = summarise(changes)
        journal.emit(ev.EffectsRecorded(1, summary, trace="complete"), msgspec.json.encode(Evidence(changes)))
        results.end(journal, 1, "finished", "", exit_code=0)
        journal.emit(ev.StatusChanged("idle"))
    return id, tuple(msgspec.structs.replace(change, diff="") for change in changes)


async def _begin(journal: Journal, source: SessionState, settings: Settings) -> None:
    title, stored = wording.title(f"Applied: {source.title or source.id}"), msgspec.to_builtins(settings)
    journal.emit(
        ev.SessionStarted(
            journal.writer.id,
            title,
            settings.workspace,
            "",
            settings.mode,
            settings=stored,
            version=__version__,
            applied_from=source.id,
        )
    )
    journal.emit(ev.CommandProposed(1, "", f"cockpit apply {source.id}", "apply", "Merge the work of a copy"))
    journal.emit(ev.CommandDecided(1, True, "user"))
    journal.emit(ev.CommandStarted(1, settings.timeout))
    await journal.writer.flush(durable=True)
