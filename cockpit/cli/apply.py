"""`cockpit apply`: brings the work of a session that ran on a copy into the original folder."""

from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser
from cockpit.cli.wiring import with_client
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.state.describe import describe_applied


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "apply",
        apply,
        "merge the work of a session on a copy into the original folder",
        "On a conflict it changes nothing, names the files and exits 1.",
    )
    options.add_session(command)
    command.add_argument("--revert", action="store_true", help="take back the session's latest apply")


@with_client
async def apply(client: Client, args: Args) -> int:
    id = await client.call(requests.Resolve(args.session))
    work = await client.call(requests.ApplyCopy(id, args.revert))
    if args.revert:
        output.say(f"Took the work back out of {output.exact(work.folder)}. The copy still has it.")
        return 0
    for change in work.changes:
        output.say(f"  {change.change:9} {output.exact(change.path)}{'/' * (change.kind == 'folder')}")
    output.say(output.exact(describe_applied(work)))
    if work.session:
        output.say(f"To take this back: cockpit apply {id} --revert")
    return 0
