"""`cockpit mcp`: a session for an agent that keeps its own screen."""

import sys

from cockpit.cli import options, output
from cockpit.cli.parser import Args, Parser
from cockpit.cli.wiring import new_client, run_with, serve_mcp
from cockpit.config import load_settings
from cockpit.config.arranging import on_a_copy
from cockpit.config.launch import Launch
from cockpit.config.layers import workspace_as_typed
from cockpit.protocol.errors import UsageError

_OF_THE_MODEL = ("model", "base_url", "max_turns", "max_tokens", "max_cost")


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "mcp",
        mcp,
        "serve Cockpit's tools to an MCP client, on standard input and output",
        "Each connection is a session, which `cockpit attach` answers. The client is not confined.",
    )
    command.add_argument("--headless", action="store_true", help="what would ask is refused")
    command.add_argument("--copy", action="store_true", help="work on a copy of the workspace")
    options.add_settings(command)


def mcp(args: Args) -> int:
    if sys.stdin.isatty():
        raise UsageError("`cockpit mcp` is for an agent to start. Add it to that agent's MCP servers.")
    given = options.settings_options(args)
    settings, _, notices = load_settings(given, config_file=options.config_file(args))
    if idle := [f"--{name.replace('_', '-')}" for name in _OF_THE_MODEL if name in given]:
        notices += (f"The client has its own model, so this has no effect: {', '.join(idle)}.",)
    for notice in notices:
        output.complain(notice)
    launch = Launch(
        settings,
        title="MCP client",
        attended=not args.headless,
        notices=notices,
        typed_workspace=workspace_as_typed(given),
        wants_copy=args.copy,
        over_mcp=True,
    )
    if args.copy:
        launch = run_with(new_client(), on_a_copy, launch)
        output.complain(launch.notices[-1])
    serve_mcp(launch, output.complain)
    return 0
