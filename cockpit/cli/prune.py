"""`cockpit prune`: removes sessions, with their checkpoints and the scratch copies that they worked in."""

from typing import TYPE_CHECKING

from cockpit.cli import output
from cockpit.cli.lifetime import asynchronous
from cockpit.cli.parser import Args, Parser
from cockpit.config.quantities import parse_duration, parse_size
from cockpit.protocol.errors import UsageError
from cockpit.state import wording

if TYPE_CHECKING:
    from cockpit.store.cleanup import Cleanup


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
    command.add_argument("--dry-run", action="store_true", help="only list what would go")
    command.add_argument(
        "--force",
        action="store_true",
        help="also remove saved data that the session store cannot account for",
    )


@asynchronous
async def prune(args: Args) -> int:
    from cockpit.config import scratch
    from cockpit.store.cleanup import CleanupRequest, clean_up
    from cockpit.system import paths
    from cockpit.workspace.snapshots.undo.copies import copies_dir

    older_than = None if args.older_than is None else _age(args.older_than)
    max_size = None if args.max_size is None else _size(args.max_size)
    done = await clean_up(CleanupRequest(older_than, max_size, args.dry_run, args.force))
    output.say_table(_rows(done))
    sessions, size = wording.count(len(done.sessions), "session"), wording.size(done.size)
    if args.dry_run:
        output.say(f"Would remove {sessions} of {len(done.sessions) + done.kept}. That frees about {size}.")
    else:
        output.say(f"Removed {sessions}, and kept {done.kept}. That freed {size}.")
    for copy in done.unclaimed_copies:
        output.say(f"No session names {output.exact(str(copy))}. --force removes it once it is an hour old.")
    if (copies := copies_dir(paths.checkpoints_dir())).is_dir():
        output.say(
            f"Undo's copies in {output.exact(str(copies))} take {wording.size(scratch.disk_usage(copies))}. "
            "They may hold your edits, so only you can remove them."
        )
    if done.kept and older_than is None and max_size is None:
        output.say("To remove sessions, give --older-than 30d or --max-size 2g.")
    return 0


def _rows(cleanup: "Cleanup") -> list[tuple[str, str]]:
    titles = {head.id: output.one_line(head.tally.title, 60) for head in cleanup.sessions}
    rows = list(titles.items())
    leftover = (folder.name for folder in cleanup.sweep.folders if folder.name not in titles)
    rows += [(session, "the checkpoints of a session that is not in the store") for session in leftover]
    rows += [("scratch copy", output.exact(str(copy))) for copy in cleanup.copies]
    if size := cleanup.sweep.contents_size:
        rows.append(("saved files", f"{wording.size(size)} that no remaining session needs"))
    return rows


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
