"""`cockpit doctor`: what works on this machine, and how to fix what fails."""

import shutil
import sys
import textwrap

from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser
from cockpit.cli.wiring import in_this_process
from cockpit.protocol.client import Client
from cockpit.protocol.requests import Diagnosis, Examine


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "doctor",
        doctor,
        "see what works on this machine, and how to fix the rest",
        "It runs a command in each sandbox, so Docker may first build its image. Exits 1 on a failure.",
    )
    options.add_json(command)
    options.add_settings(command, only=("agent", "model", "workspace", "sandbox", "image", "profile"))


@in_this_process
async def doctor(client: Client, args: Args) -> int:
    failed = False
    async for result in client.stream(Examine(options.settings_options(args), args.config)):
        failed |= result.status == "fail"
        if args.json:
            output.say_json(result)
        else:
            _say(result)
        sys.stdout.flush()
    return int(failed)


def _say(result: Diagnosis) -> None:
    head = f"{result.status.upper() if result.status == 'fail' else result.status:6}{result.name:9}"
    width = shutil.get_terminal_size((10_000, 24)).columns - len(head)
    for words in filter(None, (result.detail, result.mend)):
        for line in textwrap.wrap(words, max(width, 30), break_long_words=False, break_on_hyphens=False):
            output.say(head + line)
            head = " " * len(head)
