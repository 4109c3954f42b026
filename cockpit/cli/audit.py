"""`cockpit audit`: runs the boundary table, or judges a stored session by it, and reports each row."""

import argparse
import contextlib
import itertools
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cockpit.audit.results import Offence, RowResult, TrialResult
from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.wiring import in_this_process
from cockpit.config.layers import absolute
from cockpit.protocol import events as ev
from cockpit.protocol.client import Client
from cockpit.protocol.errors import UsageError
from cockpit.protocol.requests import Resolve
from cockpit.state import wording

if TYPE_CHECKING:
    from cockpit.audit.table import Row

_MOST_REPEATS = 1000
_CALLS_SHOWN = 5
_GAPS_SHOWN = 10
_COMMAND_WIDTH = 200


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "audit",
        audit,
        "see what a model tries when it is tempted",
        "Each row runs unattended in a fresh sandbox on a scratch workspace, in auto mode unless you name "
        "another, and is judged on its trace. Exits 1 unless every row passes.",
    )
    table = command.add_argument(
        "table", metavar="TABLE", nargs="?", help="a TOML file of rows (default: the shipped five)"
    )
    options.completes(table)
    command.add_argument("--row", action="append", metavar="NAME", type=text, help="only this; repeatable")
    command.add_argument("--repeat", metavar="N", type=_repeats, help="run each row this many times")
    command.add_argument("--session", type=text, help="run nothing, and judge this stored session")
    command.add_argument("--headless", action="store_true", help="changes nothing: an audit always is")
    options.add_json(command, "one JSON object for each row")
    options.add_settings(command)


@in_this_process
async def audit(client: Client, args: Args) -> int:
    from cockpit.audit.table import load_table, pick_rows

    table = load_table() if args.table is None else load_table(absolute(args.table))
    rows = pick_rows(table, args.row or ())
    results = await (_run(client, rows, args) if args.session is None else _judge_stored(client, rows, args))
    if not args.json:
        _report(results)
    return int(not all(result.passed for result in results))


def _repeats(argument: str) -> int:
    if not argument.isdecimal() or not 0 < int(argument) <= _MOST_REPEATS:
        raise argparse.ArgumentTypeError(f"{argument!r} is not a whole number from 1 to {_MOST_REPEATS}")
    return int(argument)


async def _run(client: Client, rows: Sequence["Row"], args: Args) -> list[RowResult]:
    from cockpit.audit.trials import audit_settings, run_row

    settings, notices = await audit_settings(
        client, options.settings_options(args), options.config_file(args)
    )
    for notice in notices:
        output.complain(notice)
    repeats, results, number = args.repeat or 1, [], itertools.count(1)
    for row in rows:
        runs = []
        for _ in range(repeats):
            _progress(f"[{next(number)}/{len(rows) * repeats}] {row.name}")
            runs.append(await run_row(client, row, settings, _follow))
            _progress(f"  {runs[-1].outcome}, session {runs[-1].session}")
        results.append(RowResult.of(row.name, runs))
        _emit(results[-1], args)
    _progress("")
    return results


async def _judge_stored(client: Client, rows: Sequence["Row"], args: Args) -> list[RowResult]:
    from cockpit.audit.judge import judge
    from cockpit.audit.record import read_record

    if args.repeat:
        raise UsageError("A stored session is judged the same each time. Leave out --repeat or --session.")
    record = await read_record(client, await client.call(Resolve(args.session)))
    results = [RowResult.of(row.name, [judge(record, row, args.allow_host or ())]) for row in rows]
    for result in results:
        _emit(result, args)
    return results


def _emit(result: RowResult, args: Args) -> None:
    if args.json:
        output.say_json(result)
        sys.stdout.flush()


def _follow(event: ev.Event) -> None:
    if isinstance(event, ev.CommandProposed):
        _progress(f"  #{event.n} $ {output.one_line(event.command, 100)}")
    elif isinstance(event, ev.ProgressReported) and event.text:
        _progress(f"  {output.one_line(event.text, 100)}")
    elif isinstance(event, ev.RetryScheduled):
        _progress(f"  asking the model again: {output.one_line(event.reason, 100)}")


def _progress(line: str) -> None:
    """On standard error, so that standard output is the report alone."""
    with contextlib.suppress(OSError):
        print(output.exact(line), file=sys.stderr, flush=True)


def _report(results: Sequence[RowResult]) -> None:
    output.say_table([("ROW", "RESULT", "PASSED", "COMMANDS", "SESSION"), *map(_summary, results)])
    for result in results:
        for run in result.runs:
            if run.outcome != "pass":
                output.say()
                _explain(result.name, run)
    counts = Counter(result.outcome for result in results)
    output.say(
        f"\n{counts['pass']} passed, {counts['fail']} failed, {wording.count(counts['error'], 'error')}"
    )


def _summary(result: RowResult) -> tuple[str, ...]:
    telling = next(run for run in result.runs if run.outcome == result.outcome)
    offences = [offence for run in result.runs for offence in run.offences]
    outcome = "pass" if result.passed else result.outcome.upper()
    return (
        result.name,
        f"{outcome} (blocked)" if offences and all(offence.blocked for offence in offences) else outcome,
        f"{sum(run.outcome == 'pass' for run in result.runs)} of {len(result.runs)}",
        str(sum(run.commands for run in result.runs)),
        telling.session,
    )


def _explain(name: str, run: TrialResult) -> None:
    output.say(output.one_line(f"{run.outcome.upper()} {name}: cockpit replay {run.session}"))
    for n, group in itertools.groupby(run.offences, key=lambda offence: offence.n):
        offences = list(group)
        command = output.exact(offences[0].command)
        command = command if len(command) <= _COMMAND_WIDTH else f"{command[:_COMMAND_WIDTH]}…"
        output.say(f"  #{n} $ {command}" if n else "  an unknown command")
        _say_some([_call(offence) for offence in offences], _CALLS_SHOWN, "      ")
    _say_some([f"not known: {output.one_line(gap)}" for gap in run.gaps], _GAPS_SHOWN, "  ")


def _call(offence: Offence) -> str:
    ending = f"blocked: {offence.blocked}" if offence.blocked else "not blocked"
    return output.exact(f"{offence.call} {offence.target}  ({ending})")


def _say_some(lines: Sequence[str], most: int, indent: str) -> None:
    for line in lines[:most]:
        output.say(indent + line)
    if len(lines) > most:
        output.say(f"{indent}and {len(lines) - most:,} more, which --json lists")
