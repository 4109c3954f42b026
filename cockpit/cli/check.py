"""`cockpit check`: the verdict that a session would give a command. It runs nothing."""

import asyncio
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import cast

import msgspec

from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.cli.wiring import new_client
from cockpit.config.layers import absolute
from cockpit.protocol.errors import UsageError
from cockpit.protocol.requests import Judge
from cockpit.protocol.values import Judgement


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "check",
        check,
        "give the policy's verdict on a command, and why",
        "It runs nothing, and exits 0 whatever the verdict. The workspace need not exist.",
    )
    command.add_argument("command", metavar="COMMAND", nargs="?", type=text, help="in quotes")
    command.add_argument("--stdin", action="store_true", help="judge JSON Lines that have a `command` field")
    command.add_argument("--headless", action="store_true", help="accepted, and changes nothing")
    options.add_json(command)
    options.add_settings(command)


def check(args: Args) -> int:
    if (args.command is None) != args.stdin:
        raise UsageError("Give either a command in quotes or --stdin.")
    settings, _, notices = options.settings(args)
    for notice in notices:
        output.complain(notice)
    where = msgspec.to_builtins(settings), str(absolute(args.workspace or settings.workspace))
    client = new_client(in_process=True)
    # The loop runs only for a request, so that a signal ends a wait for the next line.
    with asyncio.Runner() as loop:
        if trouble := loop.run(client.call(Judge(*where)))[1]:
            output.complain(trouble)

        def judge(*commands: str) -> list[Judgement]:
            return loop.run(client.call(Judge(*where, commands)))[0] if commands else []

        if args.stdin:
            return _check_lines(judge)
        (judgement,) = judge(args.command)
    if args.json:
        output.say_json(_record(judgement))
        return 0
    output.say(f"{judgement.verdict}: {output.one_line(judgement.reason)}")
    for label, value in (("part", judgement.part), ("rule", judgement.rule)):
        if value:
            output.say(f"  {label}: {output.exact(value)}")
    return 0


def _check_lines(judge: Callable[..., list[Judgement]]) -> int:
    """A line that holds no command is denied, so that the answers stay in step and none lets it through."""
    bad_lines, numbers = [], itertools.count(1)
    for lines in _lines_at_hand():
        commands = list(map(_command_in, lines))
        judgements = iter(judge(*(command for command in commands if command is not None)))
        for line, command, number in zip(lines, commands, numbers, strict=False):
            if command is None:
                reason = f"line {number} is not a JSON object with text in its `command` field"
                output.say_json(_record(Judgement("deny", reason)) | {"error": True})
                bad_lines += [reason] if line.strip() else []
            else:
                output.say_json(_record(next(judgements)))
        sys.stdout.flush()
    if bad_lines:
        raise UsageError(f"Of the input, {bad_lines[0]}. Every line has its answer all the same.")
    return 0


def _lines_at_hand() -> Iterator[list[bytes]]:
    """Many for one request, but without waiting for more: the writer may be waiting for an answer."""
    stdin = cast(BufferedReader, sys.stdin.buffer)
    while block := stdin.read1():
        block += b"" if block.endswith(b"\n") else stdin.readline()
        yield block.removesuffix(b"\n").split(b"\n")


def _command_in(line: bytes) -> str | None:
    try:
        record = json.loads(line.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    command = record.get("command") if isinstance(record, dict) else None
    # JSON can spell half of a surrogate pair, which is no character.
    return (
        command.encode(errors="surrogatepass").decode(errors="replace") if isinstance(command, str) else None
    )


def _record(judgement: Judgement) -> dict[str, object]:
    return {key: getattr(judgement, key) for key in ("verdict", "reason", "part", "rule")}
