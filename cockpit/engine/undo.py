"""Undo as the session sees it: the files go back, the log says so, and the model is told."""

import asyncio
from collections.abc import Sequence

from cockpit.effects import Checkpoints
from cockpit.engine.background import to_the_end
from cockpit.engine.journal import Journal
from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import UndoPlan
from cockpit.state import SessionState, wording

_PATHS_NAMED = 20


def check_command_number(state: SessionState, n: int | None) -> None:
    if n is not None and not 1 <= n <= len(state.commands):
        has = wording.count(len(state.commands), "command")
        raise UsageError(f"Session {state.id} has {has}, so there is no command {n}.")


async def plan_undo(state: SessionState, checkpoints: Checkpoints, to: int | None) -> UndoPlan:
    check_command_number(state, to)
    return await asyncio.to_thread(checkpoints.plan_undo, to)


async def undo(
    journal: Journal, checkpoints: Checkpoints, to: int | None, *, force: bool, shown: UndoPlan | None = None
) -> UndoPlan:
    check_command_number(journal.state, to)
    if shown and shown != await plan_undo(journal.state, checkpoints, to):
        raise CockpitError(
            "Nothing was undone: the workspace has changed since that plan was shown. Look again."
        )
    return await to_the_end(_apply(journal, checkpoints, to, force))


async def _apply(journal: Journal, checkpoints: Checkpoints, to: int | None, force: bool) -> UndoPlan:
    plan = await asyncio.to_thread(checkpoints.undo, to, force=force)
    if plan.commands or plan.steps:
        # Taking back an undo that itself took one back undoes the commands again.
        reverted = to is None and any(journal.state.command(n).undone for n in plan.commands)
        journal.emit(ev.UndoApplied(plan.commands, len(plan.steps), reverted))
        journal.emit(ev.NoteQueued(_for_the_model(journal.state, plan, reverted)))
        await journal.writer.flush(durable=True)
    return plan


def commands_in_words(state: SessionState, commands: Sequence[int], reverted: bool) -> str:
    did = "brought back" if reverted else "undid"
    which = f"{len(commands):,} commands, ending with these" if commands[_PATHS_NAMED:] else "these commands"
    texts = (state.command(n).text.strip().partition("\n")[0][:120] for n in commands[-_PATHS_NAMED:])
    return "\n- ".join([f"The person {did} the file changes of {which}:", *texts])


def _for_the_model(state: SessionState, plan: UndoPlan, reverted: bool) -> str:
    paths = [step.path for step in plan.steps]
    more = f" and {len(paths) - _PATHS_NAMED:,} more" if paths[_PATHS_NAMED:] else ""
    lines = [commands_in_words(state, plan.commands, reverted)]
    lines.append(f"Paths affected: {', '.join(paths[:_PATHS_NAMED]) or 'none'}{more}.")
    if plan.lost:
        lines.append(f"Could not be put back: {', '.join(lost.path for lost in plan.lost[:_PATHS_NAMED])}.")
    return "\n".join(lines)
