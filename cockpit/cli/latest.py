"""The latest session: this folder's, where none is named, and a warning when `last` is another's."""

import os

from cockpit.cli import options, output
from cockpit.cli.parser import Args
from cockpit.config.layers import absolute
from cockpit.protocol.client import Client
from cockpit.protocol.errors import UsageError
from cockpit.protocol.requests import Describe, ListSessions


async def latest_here(client: Client, args: Args) -> str:
    return await latest_in(client, options.settings(args).settings.workspace, "resume")


async def latest_in(client: Client, folder: str, purpose: str) -> str:
    for session in await client.call(ListSessions()):
        has_agent = not (session.imported or session.applied_from)
        if session.workspace and has_agent and os.path.realpath(session.workspace) == folder:
            return session.id
    raise UsageError(
        f"There is no session to {purpose} in {folder}. Start one with `cockpit`, "
        "or name one of `cockpit sessions`."
    )


async def warning_about(client: Client, id: str, args: Args) -> str:
    """Empty unless `last` turned out to be the session of a folder that the person is not in."""
    if args.session != "last":
        return ""
    summary = await client.call(Describe(id))
    try:
        here = {os.path.realpath(absolute(name)) for name in (".", vars(args).get("workspace") or ".")}
    except (OSError, UsageError):
        here = set()
    if summary.imported or not summary.workspace or os.path.realpath(summary.workspace) in here:
        return ""
    return f"Warning: `last` is session {id} of another folder, {summary.workspace}."


async def warn_about(client: Client, id: str, args: Args) -> None:
    if warning := await warning_about(client, id, args):
        output.complain(warning)
