"""Commands that go back to a stored session: `resume`, `fork` and `replay`."""

import argparse
from dataclasses import replace

from cockpit.cli import history, latest, options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.run import show
from cockpit.cli.wiring import new_client, run_with, with_client
from cockpit.config.arranging import stored_settings
from cockpit.config.launch import Launch
from cockpit.protocol import requests
from cockpit.protocol.client import Client
from cockpit.protocol.ops import GoOn
from cockpit.ui.start import Forked, Replay, Resumed


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "resume",
        go_on,
        "go on with a session",
        "With no SESSION, this folder's latest. It keeps its settings, unless options override them.",
    )
    command.set_defaults(at=None)
    _add_continuation(command, optional=True)

    command = parser.add_command("fork", go_on, "start a new session from just before a command of another")
    command.add_argument("--at", metavar="N", type=options.command_number, required=True, help="that command")
    command.add_argument(
        "--restore",
        action=argparse.BooleanOptionalAction,
        help="first undo N and later (default: the screen asks, and a headless run does not)",
    )
    _add_continuation(command)

    command = parser.add_command(
        "replay", replay, "play a session back, or browse them all", "It runs nothing and needs no key."
    )
    options.add_session(command, optional=True)
    command.add_argument("--headless", action="store_true", help="print it, and follow it if it still runs")
    options.add_json(command, "the same, as events in JSON Lines")
    options.add_settings(command, only=())


def go_on(args: Args) -> int:
    """With `args.at`, in a fork."""
    if options.is_attended(args):
        id, launch, warning = run_with(new_client(), _prepare, args)
        launch = replace(launch, notices=(warning, *launch.notices)) if warning else launch
        return show(args, Forked(id, args.at, launch, args.restore) if args.at else Resumed(id, launch))

    from cockpit.cli.headless import run_headless

    async def start(client: Client) -> list[str]:
        id, launch, warning = await _prepare(client, args)
        if args.at:
            id = await client.call(requests.Fork(id, args.at, launch.as_data(), bool(args.restore)))
        else:
            await client.call(requests.Resume(id, launch.as_data()))
        if warning:
            output.complain(warning)
        if not launch.message:
            await client.call(requests.Submit(id, GoOn()))
        return [id]

    return run_headless(start, as_json=args.json)


def replay(args: Args) -> int:
    if options.is_attended(args):
        return show(args, Replay(args.session, options.settings(args).settings))
    return history.sessions(args) if args.session is None else _print_session(args)


def _add_continuation(command: Parser, *, optional: bool = False) -> None:
    options.add_session(command, optional=optional)
    command.add_argument("message", metavar="MESSAGE", nargs="?", type=text, help="what to tell the agent")
    options.add_session_options(command, is_new=False)


async def _prepare(client: Client, args: Args) -> tuple[str, Launch, str]:
    from cockpit.config.task_launch import continuation

    named = args.session is not None
    id = await (client.call(requests.Resolve(args.session)) if named else latest.latest_here(client, args))
    launch = continuation(
        await stored_settings(client, id),
        options.settings_options(args),
        config_file=options.config_file(args),
        message=(args.message or "").strip(),
        attended=options.is_attended(args),
    )
    return id, launch, await latest.warning_about(client, id, args)


@with_client
async def _print_session(client: Client, args: Args) -> int:
    from cockpit.cli.printing import print_session

    id = await client.call(requests.Resolve(args.session))
    await latest.warn_about(client, id, args)
    await print_session(client, id, as_json=args.json)
    return 0
