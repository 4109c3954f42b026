"""`cockpit diff`: a session's net changes as a patch."""

import asyncio
import codecs
import sys
from contextlib import aclosing

from cockpit.cli import latest, options, output
from cockpit.cli.parser import Args, Parser
from cockpit.cli.wiring import with_client
from cockpit.config.layers import absolute
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.text import visible

_PATHS_NAMED = 20


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "diff",
        diff,
        "print a session's changes as a patch",
        "What the agent changed and still stands, for `git apply`. With no SESSION, this folder's latest. "
        "It exits 1 if it has to leave a file out.",
    )
    options.add_session(command, optional=True)
    command.add_argument("--all", action="store_true", help="include build output and caches")


@with_client
async def diff(client: Client, args: Args) -> int:
    if args.session is None:
        id = await latest.latest_in(client, str(absolute(".")), "show")
    else:
        id = await client.call(requests.Resolve(args.session))
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace") if sys.stdout.isatty() else None
    missing: dict[str, str] = {}
    remarks: dict[str, str] = {}
    async with aclosing(client.stream(requests.ReadPatch(id, args.all))) as pieces:
        async for piece in pieces:
            data = visible(decoder.decode(piece.data)).encode() if decoder else piece.data
            await asyncio.to_thread(sys.stdout.buffer.write, data)
            missing |= piece.missing
            remarks |= piece.remarks | dict.fromkeys(piece.build, "build output is left out without --all")
    sys.stdout.flush()
    _tell([f"{output.exact(path)}: {remark}." for path, remark in remarks.items()])
    _tell([f"The patch lacks {output.exact(path)}, as {why}." for path, why in missing.items()])
    await latest.warn_about(client, id, args)
    return 1 if missing else 0


def _tell(lines: list[str]) -> None:
    for line in lines[:_PATHS_NAMED]:
        output.complain(line)
    if rest := lines[_PATHS_NAMED:]:
        output.complain(f"And {len(rest):,} more.")
