"""Commands for sessions that are live in the background: `attach`, `approve`, `deny`, `stop` and `serve`."""

import asyncio
import sys

from cockpit.cli import latest, options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.run import show
from cockpit.cli.wiring import new_client, run_with, serve_stdio, with_client
from cockpit.protocol import ops, requests
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.state import SessionState, fold
from cockpit.state.describe import describe_decider
from cockpit.state.live import attachable, ended_abruptly, events_so_far
from cockpit.ui.start import Attach


def add_commands(parser: Parser) -> None:
    command = parser.add_command("attach", attach, "open the screen on a live session, or on all of them")
    options.add_session(command, optional=True)
    help = 'on another machine, through a command such as "ssh HOST"; repeatable'
    command.add_argument("--via", metavar="COMMAND", action="append", type=text, default=[], help=help)
    command.add_argument("--headless", action="store_true", help="print it, and follow it until it ends")
    options.add_json(command, "the same, as events in JSON Lines")
    options.add_settings(command, only=())

    for name, approves in (("approve", True), ("deny", False)):
        command = parser.add_command(name, answer, f"{name} a command that waits", "Exits 1 if it does not.")
        command.set_defaults(approves=approves)
        options.add_session(command)
        command.add_argument("n", metavar="N", type=options.command_number, help="the command's number")
    command.add_argument("--reason", metavar="TEXT", type=text, default="", help="what the agent is told")

    options.add_session(parser.add_command("stop", stop, "end a live session", "It can be resumed."))

    command = parser.add_command("serve", serve, "serve this machine's sessions to `attach --via`")
    command.add_argument("--stdio", action="store_true", required=True, help="on standard input and output")


def attach(args: Args) -> int:
    if not options.is_attended(args):
        return run_with(new_client(args.via), _print, args)
    return show(args, Attach(args.session, options.settings(args).settings), new_client(args.via))


async def _print(client: Client, args: Args) -> int:
    from cockpit.cli.printing import print_session

    for absence in await client.call(requests.ListAbsent()):
        output.complain(absence)
    named = args.session is not None
    ids = [await client.call(requests.Resolve(args.session))] if named else await attachable(client, None)
    was_live = [(await client.call(requests.Describe(id))).live for id in ids]
    states = await asyncio.gather(
        *(print_session(client, id, as_json=args.json, among_others=len(ids) > 1) for id in ids)
    )
    for id, state, live in zip(ids, states, was_live, strict=True):
        if live and not state.closed:
            raise CockpitError(f"{ended_abruptly(state)} To go on: cockpit resume {id}")
    return 0


@with_client
async def answer(client: Client, args: Args) -> int:
    (id,) = await attachable(client, args.session)
    await latest.warn_about(client, id, args)
    op, what = _answer_in(fold(await events_so_far(client, id)), args)
    await client.call(requests.Submit(id, op, client.who))
    output.say(f"{'Approved' if args.approves else 'Denied'} {output.exact(what)}")
    return 0


def _answer_in(state: SessionState, args: Args) -> tuple[ops.Op, str]:
    """For the command itself, or for a connection that it waits with."""
    n = args.n
    if (command := state.waiting) and command.n == n:
        op = (
            ops.ApproveCommand(n, ops.Shown(command.text))
            if args.approves
            else ops.DenyCommand(n, args.reason)
        )
        return op, f"#{n}: {command.text}"
    for connection in (state.connections[id] for id in state.waiting_connections):
        if connection.request.n == n:
            return ops.DecideConnection(connection.request.id, args.approves), f"#{n} to {connection.address}"
    if n > len(state.commands):
        raise CockpitError(f"#{n} is not waiting: there is no such command yet.")
    if decision := state.command(n).decision:
        answer = "approved" if decision.approved else "denied"
        raise CockpitError(f"#{n} is not waiting: it was {answer} by {describe_decider(decision)}.")
    raise CockpitError(f"#{n} is not waiting: its state is {state.command(n).state.replace('_', ' ')}.")


@with_client
async def stop(client: Client, args: Args) -> int:
    (id,) = await attachable(client, args.session)
    await latest.warn_about(client, id, args)
    await client.call(requests.Close(id))
    output.say(f"Stopped. To go on: cockpit resume {id}")
    return 0


@with_client
async def serve(client: Client, args: Args) -> int:
    if sys.stdin.isatty():
        raise UsageError(
            "`serve --stdio` is for `attach --via`, and needs pipes. Leave out ssh's or docker's -t."
        )
    await serve_stdio(client)
    return 0
