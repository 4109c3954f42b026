"""`cockpit config`, which shows the settings in force, and `cockpit trust`."""

import os
from pathlib import Path

import msgspec

from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser
from cockpit.config import Settings, trust
from cockpit.config.layers import absolute, content_layer
from cockpit.config.loading import WORKSPACE_FILE
from cockpit.config.tasks import TASK_FILE, parse_task
from cockpit.config.toml_file import decode_text, read_bytes
from cockpit.protocol.errors import UsageError
from cockpit.state import wording
from cockpit.system.paths import data_dir, user_config_file
from cockpit.text import visible

_SIZES = ("memory", "tmp_size", "max_output", "undo_file_size", "undo_storage")


def add_commands(parser: Parser) -> None:
    command = parser.add_command("config", config, "show each setting and where it came from")
    options.add_json(command)
    options.add_settings(command)

    command = parser.add_command(
        "trust",
        trust_file,
        "let a workspace's cockpit.toml, or a task, set anything",
        "Trust is for the file as it is now; after any change it can only tighten again.",
    )
    help = "the file, or its folder (default: the workspace)"
    options.completes(command.add_argument("path", metavar="PATH", nargs="?", help=help))
    options.completes(command.add_argument("--workspace", metavar="DIR", help="default: the current folder"))
    command.add_argument("--revoke", action="store_true", help="stop trusting it")
    command.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def config(args: Args) -> int:
    settings, origins, notices = options.settings(args)
    screen = options.settings(args, screen=True)
    for notice in notices:
        output.complain(notice)
    differing = [key for key in origins if getattr(screen.settings, key) != getattr(settings, key)]
    if args.json:
        for key, origin in origins.items():
            record = {"key": key, "value": getattr(settings, key), "origin": origin}
            if key in differing:
                record["screen"] = {"value": getattr(screen.settings, key), "origin": screen.origins[key]}
            output.say_json(record)
        return 0
    rows = [("SETTING", "VALUE", "FROM")]
    for key, origin in origins.items():
        first, *rest = _in_words(settings, key) or ["-"]
        rows += [(key, first, origin), *(("", line, "") for line in rest)]
        if key in differing:
            rows.append(("  with the screen", _in_words(screen.settings, key)[0], screen.origins[key]))
    output.say_table(rows)
    output.say(f"\nYour own settings go in {user_config_file()}. Sessions are kept in {data_dir()}.")
    return 0


def trust_file(args: Args) -> int:
    file = _file_to_trust(absolute(args.path or args.workspace or "."))
    if args.revoke:
        output.say(f"{file} is no longer trusted." if trust.distrust(file) else f"{file} was not trusted.")
        return 0
    # Read once, so that what is shown is what is trusted.
    content = read_bytes(file, foreign=True)
    if file.name == WORKSPACE_FILE:
        content_layer(file, content, trusted=False)
    else:
        parse_task(file, content, trusted=False)
    output.say(f"{file}:\n")
    for line in decode_text(content, file).rstrip().split("\n"):
        output.say(f"  | {visible(line, exact=True)}")
    if not args.yes and not output.confirm("\nLet this file set anything, the sandbox and the model too?"):
        output.say("Nothing was trusted.")
        return 1
    trust.trust(file, content)
    output.say("\nTrusted, for as long as it stays exactly so.")
    return 0


def _file_to_trust(path: Path) -> Path:
    if not os.path.isdir(path):
        return path
    found = [path / name for name in (WORKSPACE_FILE, TASK_FILE) if os.path.lexists(path / name)]
    if not found:
        raise UsageError(f"{path} has no {WORKSPACE_FILE} and no {TASK_FILE}, so there is nothing to trust.")
    if found[1:]:
        raise UsageError(f"{path} has both {WORKSPACE_FILE} and {TASK_FILE}. Name the one to trust.")
    return found[0]


def _in_words(settings: Settings, key: str) -> list[str]:
    value = getattr(settings, key)
    if key == "rules":
        return [f"{rule.verdict} {rule.command}" for rule in settings.rules]
    if key == "tools":
        return [f"{tool.name}: {', '.join(step.name for step in tool.steps)}" for tool in settings.tools]
    if key in _SIZES:
        return [wording.size(value)]
    if isinstance(value, dict):
        return [f"{name} = {msgspec.json.encode(item).decode()}" for name, item in value.items()]
    if isinstance(value, bool | float):
        return [str(value).lower().removesuffix(".0")]
    return list(value) if isinstance(value, tuple) else [] if value is None else [str(value)]
