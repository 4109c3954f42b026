"""`cockpit prune`: removes sessions, with their checkpoints and the scratch copies that they worked in."""

from cockpit.cli import output
from cockpit.cli.parser import Args, Parser
from cockpit.cli.wiring import ask
from cockpit.config.quantities import parse_duration, parse_size
from cockpit.protocol.errors import UsageError
from cockpit.protocol.requests import Prune, Pruned
from cockpit.state import wording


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


def prune(args: Args) -> int:
    older_than = None if args.older_than is None else _age(args.older_than)
    max_size = None if args.max_size is None else _size(args.max_size)
    done = ask(Prune(older_than, max_size, args.dry_run, args.force))
    output.say_table(_rows(done))
    sessions, size = wording.count(len(done.sessions), "session"), wording.size(done.size)
    if args.dry_run:
        output.say(f"Would remove {sessions} of {len(done.sessions) + done.kept}. That frees about {size}.")
    else:
        output.say(f"Removed {sessions}, and kept {done.kept}. That freed {size}.")
    for copy in done.unclaimed_copies:
        output.say(f"No session names {output.exact(copy)}. --force removes it once it is an hour old.")
    if done.undo_copies:
        folder, taken = done.undo_copies
        output.say(
            f"Undo's copies in {output.exact(folder)} take {wording.size(taken)}. "
            "They may hold your edits, so only you can remove them."
        )
    if done.kept and older_than is None and max_size is None:
        output.say("To remove sessions, give --older-than 30d or --max-size 2g.")
    return 0


def _rows(cleanup: Pruned) -> list[tuple[str, str]]:
    rows = [(id, output.one_line(title, 60)) for id, title in cleanup.sessions.items()]
    rows += [(id, "the checkpoints of a session that is not in the store") for id in cleanup.leftovers]
    rows += [("scratch copy", output.exact(copy)) for copy in cleanup.copies]
    if size := cleanup.contents_size:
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
