"""`cockpit undo`: shows what it will put back, then does exactly that."""

from cockpit.cli import latest, options, output
from cockpit.cli.lifetime import open_hub, run_async
from cockpit.cli.parser import Args, Parser
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import UndoPlan
from cockpit.state import wording


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "undo",
        undo,
        "put back what commands changed",
        "It shows its plan first. If that would overwrite a later change, it does nothing and exits 1.",
    )
    options.add_session(command)
    command.add_argument("--to", metavar="N", type=options.command_number, help="undo command N and later")
    command.add_argument("--revert", action="store_true", help="take back the last undo")
    command.add_argument("--force", action="store_true", help="save later changes, then overwrite them")
    command.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def undo(args: Args) -> int:
    if (args.to is None) != args.revert:
        raise UsageError("Give either --to N, to undo command N and later, or --revert.")
    id, plan = run_async(_plan(args))
    if not (plan.commands or plan.steps or plan.conflicts or plan.lost):
        if args.revert:
            raise CockpitError(f"Session {id} has no undo to take back.")
        output.say(f"There is nothing to undo from #{args.to} on.")
        return 0
    _show(plan, args)
    will_be_refused = plan.conflicts and not args.force
    if not (will_be_refused or args.yes or output.confirm("Go ahead?")):
        output.say("Nothing was changed.")
        return 1
    run_async(_apply(id, args, plan))
    but = f", but for {wording.count(len(plan.lost), 'path')} left alone" if plan.lost else ""
    output.say(f"Done{but}. To take this back: cockpit undo {id} --revert")
    return 0


async def _plan(args: Args) -> tuple[str, UndoPlan]:
    async with open_hub() as hub:
        id = await hub.store.resolve(args.session)
        plan = await hub.plan_undo(id, args.to)
        await latest.warn_about(hub.store, id, args)
        return id, plan


async def _apply(id: str, args: Args, shown: UndoPlan) -> None:
    async with open_hub() as hub:
        await hub.undo(id, args.to, force=args.force, shown=shown)


def _show(plan: UndoPlan, args: Args) -> None:
    commands = wording.command_numbers(plan.commands) or "what an unfinished undo left"
    output.say("Taking back the last undo:" if args.revert else f"Undoing {commands}:")
    rows = [f"{step.action:9} {output.exact(step.path)}" for step in plan.steps]
    for word, obstacles in (
        ("overwrite" if args.force else "conflict", plan.conflicts),
        ("leave", plan.lost),
    ):
        rows += [f"{word:9} {output.exact(each.path)} ({output.one_line(each.why)})" for each in obstacles]
    for row in rows or ["no file needs to change"]:
        output.say(f"  {row}")
