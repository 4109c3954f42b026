"""`cockpit undo`: shows what it will put back, then does exactly that."""

import argparse
import os
from pathlib import Path

from cockpit.cli import latest, options, output
from cockpit.cli.parser import Args, Parser
from cockpit.cli.wiring import ask, new_client, run_with
from cockpit.config.layers import absolute
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import Part, UndoPlan, UndoTarget
from cockpit.state import wording
from cockpit.state.changes import folded_steps
from cockpit.state.describe import describe_copies

_KEPT_LISTED = 20


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "undo",
        undo,
        "put back what commands changed",
        "It shows its plan first. If that would overwrite a later change, it does nothing and exits 1. "
        "It also exits 1 if it cannot put everything back.",
    )
    options.add_session(command)
    command.add_argument("--to", metavar="N", type=options.command_number, help="undo command N and later")
    command.add_argument("--only", metavar="N", type=options.command_number, help="undo just command N")
    command.add_argument("--path", type=_path, help="undo all that the session did to this file or folder")
    command.add_argument("--hunk", metavar="K", type=_hunk, help="with --path: just that hunk of its diff")
    command.add_argument("--revert", action="store_true", help="take back the last undo")
    command.add_argument("--force", action="store_true", help="save later changes, then overwrite them")
    command.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def undo(args: Args) -> int:
    if sum(map(bool, (args.to, args.only, args.path, args.revert))) != 1:
        raise UsageError(
            "Give either --to N, to undo command N and later, --only N, --path PATH or --revert."
        )
    if args.hunk and not args.path:
        raise UsageError("--hunk needs --path, to say which file's.")
    id, to, plan = run_with(new_client(), _plan, args)
    if not (plan.commands or plan.steps or plan.conflicts or plan.lost or plan.unsure):
        if args.revert:
            raise CockpitError(f"Session {id} has no undo to take back.")
        output.say(f"There is nothing to undo {_scope(to)}.")
        return 0
    _show(plan, to, args)
    will_be_refused = plan.conflicts and not args.force
    if not (will_be_refused or args.yes or output.confirm("Go ahead?")):
        output.say("Nothing was changed.")
        return 1
    done = ask(requests.ApplyUndo(id, to, args.force, plan))
    if copies := describe_copies(done):
        output.say(output.exact(copies))
    # Of taking an undo back, only what was forced can be taken back in turn.
    is_revertible = done.conflicts if args.revert else done.commands or done.steps
    way_back = f" To take this back: cockpit undo {id} --revert" if is_revertible else ""
    if not (left := (*done.lost, *done.unsure)):
        output.say(f"Done.{way_back}")
        return 0
    first = f"{left[0].path} ({left[0].why})"
    more = f" and {wording.count(len(left) - 1, 'other path')}" if left[1:] else ""
    forcing = " With --force, it saves the unsure ones and puts them back too." if done.unsure else ""
    raise CockpitError(f"Undo could not put everything back. It left {first}{more}.{forcing}{way_back}")


async def _plan(client: Client, args: Args) -> tuple[str, UndoTarget, UndoPlan]:
    id = await client.call(requests.Resolve(args.session))
    to: UndoTarget = Part(args.only) if args.only else args.to
    if args.path:
        workspace = (await client.call(requests.Describe(id))).workspace
        to = Part(path=_in_workspace(args.path, workspace), hunk=args.hunk or 0)
    plan = await client.call(requests.PlanUndo(id, to, args.force))
    await latest.warn_about(client, id, args)
    return id, to, plan


def _path(argument: str) -> str:
    if not argument:
        raise argparse.ArgumentTypeError("it is empty")
    return argument


def _hunk(argument: str) -> int:
    if not argument.isdecimal() or not 0 < int(argument) < 2**31:
        raise argparse.ArgumentTypeError(f"{argument!r} is not a hunk's number, which counts from 1")
    return int(argument)


def _in_workspace(typed: str, workspace: str) -> str:
    """A relative path starts at the current folder if that is in the workspace, and else at the workspace."""
    root, here = Path(os.path.realpath(workspace)), absolute(".")
    path = absolute(typed, here if here.is_relative_to(root) else root)
    # Symlinks may lead to the workspace. Those in it are files like any other.
    for folder in (*reversed(path.parents), path):
        if Path(os.path.realpath(folder)) == root:
            return os.fsencode(path.relative_to(folder)).decode(errors="backslashreplace")
    if path.is_relative_to("/workspace"):
        return _in_workspace(str(root / path.relative_to("/workspace")), workspace)
    raise UsageError(f"{typed} is outside the session's workspace, {workspace}.")


def _scope(to: UndoTarget) -> str:
    if isinstance(to, Part):
        return f"of #{to.command}" if to.command else f"in {output.exact(to.path)}"
    return f"from #{to} on"


def _show(plan: UndoPlan, to: UndoTarget, args: Args) -> None:
    commands = (
        output.exact(plan.part) or wording.command_numbers(plan.commands) or f"what it can {_scope(to)}"
    )
    output.say("Taking back the last undo:" if args.revert else f"Undoing {commands}:")
    steps = (*(step for step in plan.steps if not step.group), *folded_steps(plan.steps))
    rows = [f"{'merge' if step.merges else step.action:9} {output.exact(step.path)}" for step in steps]
    for word, obstacles in (
        ("overwrite" if args.force else "conflict", plan.conflicts),
        ("leave", plan.lost),
        ("unsure", plan.unsure),
        ("keep", plan.kept[:_KEPT_LISTED]),
    ):
        rows += [f"{word:9} {output.exact(each.path)} ({output.one_line(each.why)})" for each in obstacles]
    if rest := plan.kept[_KEPT_LISTED:]:
        rows.append(f"{'keep':9} {wording.count(len(rest), 'other path')}")
    for row in rows or ["no file needs to change"]:
        output.say(f"  {row}")
