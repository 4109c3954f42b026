"""Undo as the session sees it: the files go back, the log says so, and the model is told."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import ChangeSummary, Part, UndoPlan, UndoTarget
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
    to: UndoTarget,
    *,
    force: bool = False,
    watch: BackgroundWatch | None = None,
) -> UndoPlan:
    if to is not None:
        concerned = _concerned(state, to)
        if why := missing_checkpoints(concerned, await asyncio.to_thread(checkpoints.recorded)):
            raise CockpitError(f"Nothing was undone: {why}")
    plan = await asyncio.to_thread(checkpoints.plan_undo, to, force=force)
    if watch and isinstance(to, Part):
        return replace(plan, stops=tuple(n for n in await watch.live_since(1) if n == to.command))
    return replace(plan, stops=await watch.live_since(to)) if watch and isinstance(to, int) else plan


def _concerned(state: SessionState, to: int | Part) -> Sequence[Command]:
    if isinstance(to, int):
        check_command_number(state, to)
        return state.commands[to - 1 :]
    if bool(to.command) == bool(to.path) or (to.hunk and not to.path):
        raise UsageError("Name either a command, or a path and perhaps one of its hunks.")
    check_command_number(state, to.command or None)
    return [state.command(to.command)] if to.command else state.commands


async def undo(
    journal: Journal,
    checkpoints: Checkpoints,
    to: UndoTarget,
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


def missing_checkpoints(commands: Sequence[Command], recorded: set[int]) -> str:
    """Empty if these commands have theirs."""

    def changed_files(command: Command) -> bool:
        changes = command.effects.changes if command.effects else ChangeSummary()
        is_recorded = not (command.undone or command.proposal.by_person)
        return is_recorded and bool(changes.created or changes.modified or changes.deleted)

    if missing := tuple(c.n for c in commands if c.n not in recorded and changed_files(c)):
        return (
            f"the checkpoints of {wording.command_numbers(missing)} are missing. "
            "They were removed from Cockpit's data folder, or made in another workspace."
        )
    return ""


async def _apply(
    journal: Journal,
    checkpoints: Checkpoints,
    to: UndoTarget,
    force: bool,
    stops: tuple[int, ...],
    watch: BackgroundWatch | None,
) -> UndoPlan:
    if watch and isinstance(to, int):
        await watch.stop(to)
    elif watch and isinstance(to, Part) and to.command:
        await watch.end_processes_of(to.command)
    plan = replace(await asyncio.to_thread(checkpoints.undo, to, force=force), stops=stops)
    if plan.commands or plan.steps or stops:
        # Taking back an undo that itself took one back undoes the commands again.
        reverted = to is None and (
            bool(plan.part) or any(journal.state.command(n).undone for n in plan.commands)
        )
        left = len(plan.lost) + len(plan.unsure)
        journal.emit(
            ev.UndoApplied(
                plan.commands or (() if left else stops), len(plan.steps), reverted, left, plan.part
            )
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
    commands = sorted({*plan.commands, *plan.stops})
    lines = [commands_in_words(state, commands, reverted)] if commands or not plan.part else []
    if plan.part:
        did = "brought back" if reverted else "took back"
        lines.insert(
            0, f"The person {did} {plan.part}. All other changes stay. Read a file again before you edit it."
        )
    lines.append(f"Paths affected: {', '.join(paths[:_PATHS_NAMED]) or 'none'}{more}.")
    if plan.stops:
        lines.append("The processes that they had left running were ended.")
    if left := (*plan.lost, *plan.unsure):
        lines.append(f"Could not be put back: {', '.join(each.path for each in left[:_PATHS_NAMED])}.")
    return "\n".join(lines)
