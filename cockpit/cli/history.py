"""Commands on the store alone: `sessions`, `search`, `export`, `import` and `verify`."""

import asyncio
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import msgspec

from cockpit.cli import latest, options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.wiring import in_this_process, with_client
from cockpit.config.layers import absolute
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.protocol.encoding import timestamp
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.search import Query
from cockpit.protocol.values import SessionSummary
from cockpit.state import wording
from cockpit.system.paths import store_path

_LOG_SUFFIXES = (".jsonl", ".jsonl.zst", ".traj.json")
_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html"}


def add_commands(parser: Parser) -> None:
    options.add_json(parser.add_command("sessions", sessions, "list the sessions, newest first"))

    command = parser.add_command(
        "search",
        search,
        "search messages, commands, decisions and output",
        "TEXT is literal, and ignores case unless it has a capital. It may begin with filters such as "
        "kind:output, state:denied and has:findings. Exits 1 if nothing matches.",
    )
    command.add_argument("text", metavar="TEXT", type=text, help="what to look for")
    command.add_argument("--session", metavar="SESSION", type=text, help="only in this one")
    command.add_argument("--regex", action="store_true", help="all of TEXT is a regular expression")
    options.add_json(command)

    command = parser.add_command("export", export, "write a session out")
    options.add_session(command)
    help = "default: markdown or html if FILE's name says so, else audit"
    command.add_argument("--format", choices=requests.FORMATS, type=str.lower, help=help)
    options.completes(command.add_argument("-o", "--output", metavar="FILE", help="default: standard output"))

    command = parser.add_command(
        "import",
        import_,
        "bring sessions in, and print their ids",
        "A folder, such as ~/.claude/projects or ~/.codex/sessions, is searched for agents' logs.",
    )
    help = "a log of Claude Code, Codex or mini-swe-agent, a folder of them, Cockpit's events, or ATIF"
    options.completes(command.add_argument("files", metavar="FILE", nargs="+", help=help))

    command = parser.add_command("verify", verify, "check the log's hash chain", "Exits 1 if it is broken.")
    options.add_session(command, optional=True)


@with_client
async def sessions(client: Client, args: Args) -> int:
    summaries = await client.call(requests.ListSessions())
    if args.json:
        for summary in summaries:
            times = {"started": timestamp(summary.started), "updated": timestamp(summary.updated)}
            output.say_json(msgspec.structs.asdict(summary) | times)
    elif summaries:
        heads = ("ID", "STARTED", "OUTCOME", "COMMANDS", "FINDINGS", "COST", "TASK")
        width = max(20, shutil.get_terminal_size((160, 24)).columns - 76)
        output.say_table([heads, *(_row(summary, width) for summary in summaries)])
    else:
        output.complain("There are no sessions yet. Start one with `cockpit` or `cockpit demo`.")
    return 0


@with_client
async def search(client: Client, args: Args) -> int:
    if not args.text:
        raise UsageError("There is nothing to search for. Give some text.")
    found = False
    session = None if args.session is None else await client.call(requests.Resolve(args.session))
    query = Query(args.text, session, regex=True) if args.regex else Query.parse(args.text, session)
    query.check()
    async with aclosing(client.stream(requests.Search(query))) as hits:
        async for hit in hits:
            found = True
            if args.json:
                where = {"session": hit.session, "seq": hit.seq, "timestamp": timestamp(hit.at)}
                output.say_json(where | {"kind": hit.kind, "n": hit.n, "line": hit.line})
            else:
                command = "" if hit.n is None else f" #{hit.n}"
                output.say(f"{hit.session}{command} {hit.kind}: {output.one_line(hit.line)}")
    return 0 if found else 1


@in_this_process
async def export(client: Client, args: Args) -> int:
    path = None if args.output in (None, "-", "/dev/stdout") else absolute(args.output)
    format = args.format or _BY_SUFFIX.get(path.suffix.lower() if path else "", "audit")
    id = await client.call(requests.Resolve(args.session))
    with _destination(path) as out:
        async with aclosing(client.stream(requests.Export(id, format))) as blocks:
            async for block in blocks:
                await asyncio.to_thread(out.write, block)
    await latest.warn_about(client, id, args)
    return 0


@with_client
async def import_(client: Client, args: Args) -> int:
    """One bad file does not stop the others."""
    code = 0

    def refuse(message: str) -> None:
        nonlocal code
        code = UsageError.exit_code
        output.complain(message)

    for named in map(absolute, args.files):
        is_folder = os.path.isdir(named)
        files, passed_over = _possible_logs(named, refuse) if is_folder else [named], 0
        for file in files:
            try:
                imported = await client.call(requests.Import(str(file), only_logs=is_folder))
            except UsageError as error:
                refuse(str(error))
                continue
            if imported.session:
                output.say(imported.session)
            else:
                passed_over += 1
            for remark in imported.remarks:
                output.complain(f"{file}: {remark}")
        if passed_over == len(files):
            refuse(f"{named} holds no log of Claude Code, Codex or mini-swe-agent. Check the path.")
        elif passed_over:
            count = wording.count(passed_over, "file")
            output.complain(f"{named}: Passed over {count} with no conversation of an agent.")
    return code


@with_client
async def verify(client: Client, args: Args) -> int:
    id = None if args.session is None else await client.call(requests.Resolve(args.session))
    if problems := await client.call(requests.Verify(id)):
        for problem in problems:
            output.say(output.one_line(problem))
        return 1
    checked = (
        f"session {id}" if id else wording.count(len(await client.call(requests.ListSessions())), "session")
    )
    output.say(f"The hash chain holds in {checked}.")
    return 0


def _possible_logs(folder: Path, refuse: Callable[[str], None]) -> list[Path]:
    """The oldest first, so that `last` is the newest."""
    walk = os.walk(folder, onerror=lambda error: refuse(f"Cannot read {error.filename}: {error.strerror}."))
    found = []
    for path in (Path(parent, name) for parent, _, names in walk for name in names):
        with suppress(OSError):
            if path.name.endswith(_LOG_SUFFIXES) and stat.S_ISREG((facts := path.stat()).st_mode):
                found.append((facts.st_mtime, path))
    return [path for _, path in sorted(found)]


def _row(summary: SessionSummary, width: int) -> tuple[str, ...]:
    return (
        summary.id,
        f"{datetime.fromtimestamp(summary.started):%Y-%m-%d %H:%M}",
        summary.outcome,
        str(summary.commands),
        str(summary.findings),
        "unknown" if summary.cost is None else wording.dollars(summary.cost),
        output.one_line(summary.title, width),
    )


@contextmanager
def _destination(path: Path | None) -> Iterator[BinaryIO]:
    """A file is replaced only by a whole export."""
    if path is None:
        yield sys.stdout.buffer
        return
    target = Path(os.path.realpath(path))
    if target == store_path().resolve():
        raise UsageError(f"{path} is Cockpit's own store. Choose another file.")
    try:
        if path.exists() and not stat.S_ISREG(path.stat().st_mode):
            with path.open("ab") as device:
                yield device
            return
        descriptor, partial = tempfile.mkstemp(dir=target.parent, prefix=".cockpit-export-")
        try:
            with open(descriptor, "wb") as file:
                yield file
            os.replace(partial, target)
        finally:
            Path(partial).unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CockpitError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
