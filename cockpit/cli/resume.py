"""Commands that go back to a stored session: `resume`, `fork` and `replay`."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from cockpit.cli import history, latest, options, output
from cockpit.cli.lifetime import open_client, run_async
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.run import show
from cockpit.config import load_settings
from cockpit.config.arranging import stored_settings
from cockpit.protocol import requests
from cockpit.protocol.ops import GoOn

if TYPE_CHECKING:
    from cockpit.config.launch import Launch
    from cockpit.protocol.client import Client


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "resume",
        resume,
        "go on with a session",
        "With no SESSION, this folder's latest. It keeps its settings, unless options override them.",
    )
    _add_continuation(command, optional=True)

    command = parser.add_command("fork", fork, "start a new session from just before a command of another")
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


def resume(args: Args) -> int:
    if options.is_attended(args):
        from cockpit.ui.start import Resumed

        return show(args, Resumed(*run_async(_prepare_for_the_screen(args))))

    from cockpit.cli.headless import run_headless

    async def start(client: "Client") -> list[str]:
        id, launch = await _prepare(client, args)
        warning = await latest.warning_about(client, id, args)
        return await _going(client, args, await client.call(requests.Resume(id, launch.as_data())), warning)

    return run_headless(start, as_json=args.json)


def fork(args: Args) -> int:
    if options.is_attended(args):
        from cockpit.ui.start import Forked

        id, launch = run_async(_prepare_for_the_screen(args))
        return show(args, Forked(id, args.at, launch, args.restore))

    from cockpit.cli.headless import run_headless

    async def start(client: "Client") -> list[str]:
        id, launch = await _prepare(client, args)
        warning = await latest.warning_about(client, id, args)
        forked = await client.call(requests.Fork(id, args.at, launch.as_data(), bool(args.restore)))
        return await _going(client, args, forked, warning)

    return run_headless(start, as_json=args.json)


def replay(args: Args) -> int:
    if options.is_attended(args):
        from cockpit.ui.start import Replay

        loaded = load_settings({}, config_file=options.config_file(args), check_workspace=False)
        return show(args, Replay(args.session, loaded.settings))
    return history.sessions(args) if args.session is None else run_async(_print_session(args))


def _add_continuation(command: Parser, *, optional: bool = False) -> None:
    options.add_session(command, optional=optional)
    command.add_argument("message", metavar="MESSAGE", nargs="?", type=text, help="what to tell the agent")
    options.add_session_options(command)


async def _prepare(client: "Client", args: Args) -> tuple[str, "Launch"]:
    from cockpit.config.task_launch import continuation

    named = args.session is not None
    id = await (client.call(requests.Resolve(args.session)) if named else latest.latest_here(client, args))
    return id, continuation(
        await stored_settings(client, id),
        options.settings_options(args),
        config_file=options.config_file(args),
        message=_message(args),
        attended=options.is_attended(args),
    )


async def _prepare_for_the_screen(args: Args) -> tuple[str, "Launch"]:
    async with open_client() as client:
        id, launch = await _prepare(client, args)
        warning = await latest.warning_about(client, id, args)
    return id, replace(launch, notices=(warning, *launch.notices)) if warning else launch


def _message(args: Args) -> str:
    message: str = args.message or ""
    return message.strip()


async def _going(client: "Client", args: Args, id: str, warning: str) -> list[str]:
    if warning:
        output.complain(warning)
    if not _message(args):
        await client.call(requests.Submit(id, GoOn()))
    return [id]


async def _print_session(args: Args) -> int:
    from cockpit.cli.printing import print_session

    async with open_client() as client:
        id = await client.call(requests.Resolve(args.session))
        await latest.warn_about(client, id, args)
        await print_session(client, id, as_json=args.json)
    return 0
