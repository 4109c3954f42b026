"""`cockpit check`: the verdict that a session would give a command. It runs nothing."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser, text
from cockpit.config import Settings, load_settings
from cockpit.config.grants import load_grants
from cockpit.config.layers import absolute
from cockpit.config.secrets import Secrets
from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import Judgement

if TYPE_CHECKING:
    from cockpit.policy import Policy

Judge = Callable[[str], Judgement]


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
    settings, _, notices = load_settings(
        options.settings_options(args), config_file=options.config_file(args), check_workspace=False
    )
    for notice in notices:
        output.complain(notice)
    judge = _judge_for(settings, args.workspace)
    if args.stdin:
        return _check_lines(judge)
    judgement = judge(args.command)
    if args.json:
        output.say_json(_record(judgement))
        return 0
    output.say(f"{judgement.verdict}: {output.one_line(judgement.reason)}")
    for label, value in (("part", judgement.part), ("rule", judgement.rule)):
        if value:
            output.say(f"  {label}: {output.exact(value)}")
    return 0


def policy_for(settings: Settings) -> "Policy":
    from cockpit.policy import Policy, check_tools

    check_tools(settings.tools)
    policy = Policy(settings.rules, profile=settings.profile, default=settings.default)
    grants = load_grants(settings.workspace)
    return policy.with_grants([grant.pattern for grant in grants if grant.kind == "command"])


def _judge_for(settings: Settings, as_typed: str | None) -> Judge:
    from cockpit.policy import Place, verdict_in_mode
    from cockpit.policy.steering import Steering
    from cockpit.workspace.sandbox.environment import WORKSPACE
    from cockpit.workspace.sandbox.filesystem import home_beside
    from cockpit.workspace.sandbox.git.steering import GitSteering
    from cockpit.workspace.sandbox.guards import look_over

    policy = policy_for(settings)
    names = (settings.workspace, str(absolute(as_typed or settings.workspace)), WORKSPACE)
    confined = settings.sandbox != "host"
    home = os.path.realpath(os.path.expanduser("~"))
    workspace = Path(settings.workspace)
    git = GitSteering(workspace)
    secrets, steering = Secrets(settings.hide), Steering()
    # No session would start in the home folder or above it, and a search of those takes long.
    if workspace.is_dir() and (settings.allow_broad_workspace or not Path(home).is_relative_to(workspace)):
        secrets, repositories = look_over(workspace, settings.hide)
        steering = git.look(repositories)
    if git.trouble:
        output.complain(git.trouble)
    its_home = str(home_beside(workspace)) if confined else home
    place = Place(tuple(dict.fromkeys(names)), names[0], its_home, confined, secrets, steering)

    def judge(command: str) -> Judgement:
        judgement = policy.judge(command, place)
        verdict = verdict_in_mode(judgement, settings.mode)
        if verdict == judgement.verdict:
            return judgement
        reason = f"{judgement.reason}, but the mode is {settings.mode}"
        return msgspec.structs.replace(judgement, verdict=verdict, reason=reason)

    return judge


def _check_lines(judge: Judge) -> int:
    """A line that holds no command is denied, so that the answers stay in step and none lets it through."""
    bad_lines = []
    for number, line in enumerate(sys.stdin.buffer, 1):
        command = _command_in(line)
        if command is None:
            reason = f"line {number} is not a JSON object with text in its `command` field"
            output.say_json(_record(Judgement("deny", reason)) | {"error": True})
            bad_lines += [reason] if line.strip() else []
        else:
            output.say_json(_record(judge(command)))
        sys.stdout.flush()
    if bad_lines:
        raise UsageError(f"Of the input, {bad_lines[0]}. Every line has its answer all the same.")
    return 0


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
