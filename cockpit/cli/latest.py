"""The latest session: this folder's, for a bare `resume`, and a warning when `last` is another's."""

import os
from typing import TYPE_CHECKING

from cockpit.cli import options, output
from cockpit.cli.parser import Args
from cockpit.config import load_settings
from cockpit.config.layers import absolute
from cockpit.protocol.errors import UsageError

if TYPE_CHECKING:
    from cockpit.store import Store


async def latest_here(store: "Store", args: Args) -> str:
    given, file = options.settings_options(args), options.config_file(args)
    folder = load_settings(given, config_file=file, check_workspace=False).settings.workspace
    for session in await store.sessions():
        if session.workspace and not session.imported and os.path.realpath(session.workspace) == folder:
            return session.id
    raise UsageError(
        f"There is no session to resume in {folder}. Start one with `cockpit`, "
        "or name one of `cockpit sessions`."
    )


async def warning_about(store: "Store", id: str, args: Args) -> str:
    """Empty unless `last` turned out to be the session of a folder that the person is not in."""
    if args.session != "last":
        return ""
    tally = (await store.head(id)).tally
    try:
        here = {os.path.realpath(absolute(name)) for name in (".", vars(args).get("workspace") or ".")}
    except (OSError, UsageError):
        here = set()
    if tally.imported or not tally.workspace or os.path.realpath(tally.workspace) in here:
        return ""
    return f"Warning: `last` is session {id} of another folder, {tally.workspace}."


async def warn_about(store: "Store", id: str, args: Args) -> None:
    if warning := await warning_about(store, id, args):
        output.complain(warning)
