"""Undo as the session sees it: the files go back, the log says so, and the model is told."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import ChangeSummary, UndoPlan
from cockpit.state import Command, SessionState, wording
from cockpit.state.describe import describe_copies
from cockpit.supervisor.background import BackgroundWatch
from cockpit.supervisor.journal import Journal
from cockpit.system.tasks import to_the_end
from cockpit.workspace.effects import Checkpoints, UndoConflict, listed

_PATHS_NAMED = 20


def check_command_number(state: SessionState, n: int | None) -> None:
    if n is not None and not 1 <= n <= len(state.commands):
        has = wording.count(len(state.commands), "command")
        raise UsageError(f"Session {state.id} has {has}, so there is no command {n}.")


async def plan_undo(
    state: SessionState,
    checkpoints: Checkpoints,
    to: int | None,
    *,
    force: bool = False,
    watch: BackgroundWatch | None = None,
) -> UndoPlan:
    check_command_number(state, to)
    if to is not None:
        _check_recorded(state, to, await asyncio.to_thread(checkpoints.recorded))
    plan = await asyncio.to_thread(checkpoints.plan_undo, to, force=force)
    return replace(plan, stops=await watch.live_since(to)) if watch and to is not None else plan


async def undo(
    journal: Journal,
    checkpoints: Checkpoints,
    to: int | None,
    *,
    force: bool,
    shown: UndoPlan | None = None,
    watch: BackgroundWatch | None = None,
) -> UndoPlan:
    """A plan that lists `unsure` paths also stands for the forced undo that takes them back."""
    as_shown = force and not (shown and shown.unsure)
    plan = await plan_undo(journal.state, checkpoints, to, force=as_shown, watch=watch)
    if shown and _essence(shown) != _essence(plan):
        raise CockpitError(
            "Nothing was undone: the workspace has changed since that plan was shown. Look again."
        )
    if plan.conflicts and not force:
        raise UndoConflict(plan)
    return await to_the_end(_apply(journal, checkpoints, to, force, plan.stops, watch))


def _essence(plan: UndoPlan) -> object:
    """Until its processes are stopped, a command can add to what there is to take back."""
    if not plan.stops:
        return plan
    return {*plan.commands, *plan.stops}, plan.conflicts, plan.unsure


def _check_recorded(state: SessionState, to: int, recorded: set[int]) -> None:
    def changed_files(command: Command) -> bool:
        changes = command.effects.changes if command.effects else ChangeSummary()
        return not command.undone and bool(changes.created or changes.modified or changes.deleted)

    if missing := tuple(c.n for c in state.commands[to - 1 :] if c.n not in recorded and changed_files(c)):
        raise CockpitError(
            f"Nothing was undone: the checkpoints of {wording.command_numbers(missing)} are missing. "
            "They were removed from Cockpit's data folder, or made in another workspace."
        )


async def _apply(
    journal: Journal,
    checkpoints: Checkpoints,
    to: int | None,
    force: bool,
    stops: tuple[int, ...],
    watch: BackgroundWatch | None,
) -> UndoPlan:
    if watch and to is not None:
        await watch.stop(to)
    plan = replace(await asyncio.to_thread(checkpoints.undo, to, force=force), stops=stops)
    if plan.commands or plan.steps or stops:
        # Taking back an undo that itself took one back undoes the commands again.
        reverted = to is None and any(journal.state.command(n).undone for n in plan.commands)
        left = len(plan.lost) + len(plan.unsure)
        journal.emit(
            ev.UndoApplied(plan.commands or (() if left else stops), len(plan.steps), reverted, left)
        )
        journal.emit(ev.NoteQueued(_for_the_model(journal.state, plan, reverted)))
    tell_the_person(journal, plan)
    await journal.writer.flush(durable=True)
    return plan


def tell_the_person(journal: Journal, plan: UndoPlan) -> None:
    """What an undo has left, and where its copies are."""
    if left := (*plan.lost, *plan.unsure):
        names = listed([f"{each.path} ({each.why})" for each in left])
        journal.notice(f"Undo could not put everything back. It left {names}.", source="effects")
    if copies := describe_copies(plan):
        journal.notice(copies, "info", "effects")


def commands_in_words(state: SessionState, commands: Sequence[int], reverted: bool) -> str:
    did = "brought back" if reverted else "undid"
    which = f"{len(commands):,} commands, ending with these" if commands[_PATHS_NAMED:] else "these commands"
    texts = (state.command(n).text.strip().partition("\n")[0][:120] for n in commands[-_PATHS_NAMED:])
    return "\n- ".join([f"The person {did} the file changes of {which}:", *texts])


def _for_the_model(state: SessionState, plan: UndoPlan, reverted: bool) -> str:
    paths = [step.path for step in plan.steps]
    more = f" and {len(paths) - _PATHS_NAMED:,} more" if paths[_PATHS_NAMED:] else ""
    lines = [commands_in_words(state, sorted({*plan.commands, *plan.stops}), reverted)]
    lines.append(f"Paths affected: {', '.join(paths[:_PATHS_NAMED]) or 'none'}{more}.")
    if plan.stops:
        lines.append("The processes that they had left running were ended.")
    if left := (*plan.lost, *plan.unsure):
        lines.append(f"Could not be put back: {', '.join(each.path for each in left[:_PATHS_NAMED])}.")
    return "\n".join(lines)
