"""`cockpit prune`: removes sessions, with their checkpoints and the scratch copies that they worked in."""

import asyncio
from typing import TYPE_CHECKING

from cockpit.cli import output
from cockpit.cli.lifetime import asynchronous, open_store
from cockpit.cli.parser import Args, Parser
from cockpit.config.paths import checkpoints_dir
from cockpit.config.quantities import parse_duration, parse_size
from cockpit.config.scratch import remove_unused_copies, scratch_sizes
from cockpit.protocol.errors import UsageError
from cockpit.state import wording

if TYPE_CHECKING:
    from cockpit.store import SessionSummary


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "prune",
        prune,
        "free space",
        "A session goes with its checkpoints and its scratch copy; one that is open stays. "
        "With no option, only what no session needs is removed.",
    )
    command.add_argument(
        "--older-than", metavar="AGE", help="remove sessions idle for this long, such as 30d"
    )
    command.add_argument(
        "--max-size", metavar="SIZE", help="remove the oldest until all fit in this, such as 2g"
    )
    command.add_argument("--dry-run", action="store_true", help="only list the sessions that would go")


@asynchronous
async def prune(args: Args) -> int:
    from cockpit import store as stored
    from cockpit.effects import prune_checkpoints

    older_than = None if args.older_than is None else _age(args.older_than)
    max_size = None if args.max_size is None else _size(args.max_size)
    async with open_store() as store:
        before = {summary.id: summary for summary in await store.sessions()}
        sizes = {} if max_size is None else await asyncio.to_thread(_sizes_outside, list(before.values()))
        ids = await stored.prune(
            store, older_than=older_than, max_size=max_size, extra_sizes=sizes, dry_run=args.dry_run
        )
        removed = [before[id] for id in ids if id in before]
        output.say_table([(summary.id, output.one_line(summary.title, 60)) for summary in removed])
        if args.dry_run:
            output.say(f"Would remove {wording.count(len(ids), 'session')} of {len(before)}.")
            return 0
        kept = await store.sessions()
    await asyncio.to_thread(prune_checkpoints, checkpoints_dir(), {summary.id for summary in kept})
    in_use, released = ({summary.workspace for summary in group} for group in (kept, removed))
    await asyncio.to_thread(remove_unused_copies, in_use, released)
    output.say(f"Removed {wording.count(len(ids), 'session')}, and kept {len(kept)}.")
    if kept and older_than is None and max_size is None:
        output.say("To remove sessions, give --older-than 30d or --max-size 2g.")
    return 0


def _sizes_outside(newest_first: list["SessionSummary"]) -> dict[str, int]:
    """A copy that forks share counts for the newest of them, as it goes only with that one."""
    from cockpit.effects import checkpoint_sizes

    checkpoints, copies = checkpoint_sizes(checkpoints_dir()), scratch_sizes()
    return {each.id: checkpoints.get(each.id, 0) + copies.pop(each.workspace, 0) for each in newest_first}


def _age(text: str) -> float:
    """A bare 30 is refused: meant as days and taken as seconds, it would remove everything."""
    seconds = parse_duration(text)
    if seconds is None or (seconds and not text.strip()[-1].isalpha()) or text.strip()[-1] in "mM":
        raise UsageError(
            f"--older-than must be an age with its unit, such as 30d, 12h or 5min, not {text!r}."
        )
    return seconds


def _size(text: str) -> int:
    size = parse_size(text)
    if size is None or (size and not text.strip()[-1].isalpha()):
        raise UsageError(f"--max-size must be a size with its unit, such as 500m or 2g, not {text!r}.")
    return size
