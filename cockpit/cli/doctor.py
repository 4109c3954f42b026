"""`cockpit doctor`: what works on this machine, and how to fix what fails."""

import os
import re
import shutil
import sys
import textwrap
from pathlib import Path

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
        "It only looks: nothing is installed, pulled, built or stored. Exits 1 on a failure.",
    )
    options.add_json(command)
    command.add_argument(
        "--apparmor",
        action="store_true",
        help="print a profile that allows user namespaces for Cockpit alone",
    )
    options.add_settings(command, only=("agent", "model", "workspace", "sandbox", "image", "profile"))


@in_this_process
async def doctor(client: Client, args: Args) -> int:
    if args.apparmor:
        output.say(_apparmor_profile())
        return 0
    failed = False
    async for result in client.stream(Examine(options.settings_options(args), args.config)):
        failed |= result.status == "fail"
        if args.json:
            output.say_json(result)
        else:
            _say(result)
        sys.stdout.flush()
    return int(failed)


def _apparmor_profile() -> str:
    """It attaches to the `cockpit` script, and not to the Python that other programs share."""
    script = os.path.realpath(Path(sys.executable).with_name("cockpit"))
    script = script if os.path.exists(script) else os.path.realpath(shutil.which("cockpit") or sys.argv[0])
    path = re.sub(r'["\\*?\[\]{}^]', r"\\\g<0>", script)
    return f'abi <abi/4.0>,\n\nprofile cockpit "{path}" flags=(unconfined) {{\n  userns,\n}}'


def _say(result: Diagnosis) -> None:
    head = f"{result.status.upper() if result.status == 'fail' else result.status:6}{result.name:9}"
    width = shutil.get_terminal_size((10_000, 24)).columns - len(head)
    for words in filter(None, (result.detail, result.mend)):
        for line in textwrap.wrap(words, max(width, 30), break_long_words=False, break_on_hyphens=False):
            output.say(head + line)
            head = " " * len(head)
