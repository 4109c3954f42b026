"""Commands for sessions that are live in the background: to see, answer, stop and serve them."""

import asyncio
import sys
from contextlib import aclosing

from cockpit.cli import latest, options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.run import show
from cockpit.cli.wiring import new_client, run_with, serve_stdio, with_client
from cockpit.protocol import events as ev
from cockpit.protocol import ops, requests
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.state import SessionState, fold
from cockpit.state.describe import describe_decider, describe_harms
from cockpit.state.live import attachable, ended_abruptly, events_so_far, follow
from cockpit.ui.start import Attach


def add_commands(parser: Parser) -> None:
    command = parser.add_command("attach", attach, "open the screen on a live session, or on all of them")
    options.add_session(command, optional=True)
    help = 'on another machine, through a command such as "ssh HOST"; repeatable'
    command.add_argument("--via", metavar="COMMAND", action="append", type=text, default=[], help=help)
    command.add_argument("--headless", action="store_true", help="print it, and follow it until it ends")
    options.add_json(command, "the same, as events in JSON Lines")
    options.add_settings(command, only=())

    command = parser.add_command("waiting", waiting, "show what waits for an answer, why, and its diff")
    options.add_session(command, optional=True)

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
async def waiting(client: Client, args: Args) -> int:
    from cockpit.cli.progress import waiting_lines

    lines: list[str] = []
    for id in await attachable(client, args.session):
        state = fold(await events_so_far(client, id))
        for connection in (state.connections[each] for each in state.waiting_connections):
            n = connection.request.n
            lines += [f"#{n} wants to connect to {output.exact(connection.address)}", _how_to_answer(id, n)]
        if command := state.waiting:
            event = command.held or command.preview
            changes = (await client.call(requests.ReadEvidence(id, event.seq))).changes if event else ()
            lines += [*waiting_lines(command, changes), _how_to_answer(id, command.n)]
    output.say("\n".join(lines) or "Nothing waits.")
    return 0


def _how_to_answer(id: str, n: int | None) -> str:
    return f"To answer: cockpit approve {id} {n}, or cockpit deny {id} {n}"


@with_client
async def answer(client: Client, args: Args) -> int:
    (id,) = await attachable(client, args.session)
    await latest.warn_about(client, id, args)
    state = fold(await events_so_far(client, id))
    op, what = _answer_in(state, args)
    await client.call(requests.Submit(id, op, client.who))
    if not isinstance(op, ops.DecideConnection) and (held := state.command(args.n).held):
        await _see_hold_end(client, id, held, args.approves)
        output.say(f"{'Applied' if args.approves else 'Discarded'} the changes of {output.exact(what)}")
        output.say(output.exact(f"They were held because it {describe_harms(held.harms)}."))
    else:
        output.say(f"{'Approved' if args.approves else 'Denied'} {output.exact(what)}")
    return 0


async def _see_hold_end(client: Client, id: str, held: ev.ChangesHeld, approves: bool) -> None:
    """A yes can still fail, if the person has saved one of the files since."""
    async with aclosing(follow(client, requests.Follow(id, held.seq))) as batches:
        async for batch in batches:
            for event in batch.events:
                if isinstance(event, ev.HoldEnded) and event.n == held.n:
                    if approves and not event.applied:
                        raise CockpitError(f"#{held.n} was not applied. {event.reason}.")
                    return
    raise CockpitError(f"The session ended before #{held.n} was settled. To go on: cockpit resume {id}")


def _answer_in(state: SessionState, args: Args) -> tuple[ops.Op, str]:
    """For the command itself, or for a connection that it waits with."""
    n = args.n
    if (command := state.waiting) and command.n == n:
        shown = command.shown if command.is_held else ops.Shown(command.text)
        op = ops.ApproveCommand(n, shown) if args.approves else ops.DenyCommand(n, args.reason)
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
