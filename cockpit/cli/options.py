"""The options that commands share. Their values stay text until `config` checks them, as it does files."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from cockpit.cli.output import has_terminal
from cockpit.cli.parser import Args, Parser, text
from cockpit.config import Loaded, Settings, load_settings
from cockpit.config.layers import absolute
from cockpit.protocol.values import Mode, Network, SandboxKind

_SETTINGS: dict[str, dict[str, Any]] = {
    "agent": {
        "metavar": "NAME",
        "help": "builtin (default), claude, codex, gemini, opencode, or acp:COMMAND for any other ACP agent",
    },
    "agent_env": {
        "action": "append",
        "metavar": "NAME",
        "help": "give this variable of yours to that agent, and not to its commands; repeatable",
    },
    "agent_host": {
        "action": "append",
        "metavar": "HOST[:PORT]",
        "help": "let that agent's own process reach this host, beside its model's; repeatable",
    },
    "agent_timeout": {"metavar": "SECONDS", "help": "the longest that agent may be silent (default: 300)"},
    "allow_unconfined_agent": {
        "action": "store_true",
        "help": "run that agent even if it cannot be confined",
    },
    "model": {
        "help": "openai:NAME, anthropic:NAME, chat:NAME, SERVER:NAME or script:FILE "
        "(default: by which key is set)",
    },
    "base_url": {"metavar": "URL", "help": "the model server's address"},
    "api_key_env": {"metavar": "NAME", "help": "the variable that holds that server's key; empty for no key"},
    "workspace": {"metavar": "DIR", "help": "the folder to work in (default: the current one)"},
    "allow_broad_workspace": {"action": "store_true", "help": "let the workspace be / or the home folder"},
    "sandbox": {
        "choices": ("auto", "local-first", *get_args(SandboxKind)),
        "help": "where commands run (default: local-first with the screen, else auto: docker first)",
    },
    "image": {"help": "a Docker image with bash"},
    "mode": {
        "choices": get_args(Mode),
        "help": "what asks: everything, all but reads (default without the screen), what a preview shows "
        "to harm, what did harm and can wait (default with the screen), nothing",
    },
    "profile": {"metavar": "NAME", "help": "policy rules: coding (default), diagnostic, files, deployment"},
    "network": {"choices": get_args(Network), "help": "none (default), by permission, or open"},
    "allow_host": {
        "action": "append",
        "metavar": "HOST[:PORT]",
        "help": "let this host through; repeatable, and implies --network ask",
    },
    "publish": {
        "action": "append",
        "metavar": "[HOST_PORT:]PORT",
        "help": "make this port of the sandbox answer on this machine's loopback; repeatable",
    },
    "timeout": {
        "metavar": "SECONDS",
        "help": "the most that one command may take (default: 600 with the screen, else 120)",
    },
    "memory": {
        "metavar": "SIZE",
        "help": "the sandbox's memory, such as 512m; in docker, each container's (default: 4g)",
    },
    "cpus": {
        "metavar": "N",
        "help": "the sandbox's cores; in docker, each container's (default: all with the screen, else 2)",
    },
    "max_turns": {
        "metavar": "N",
        "help": "pause after this many turns without you (default: 200 with the screen, else 25)",
    },
    "max_tokens": {"metavar": "N", "help": "pause after this many tokens"},
    "max_cost": {"metavar": "USD", "help": "pause at this cost"},
    "max_time": {"metavar": "SECONDS", "help": "pause after this much work"},
    "log": {"metavar": "FILE", "help": "append each command's audit record as it ends"},
}


def add_settings(parser: Parser, only: Iterable[str] = _SETTINGS) -> None:
    """`--config`, and the options for these settings, or for all."""
    group = parser.add_argument_group("settings")
    for name in only:
        details = _SETTINGS[name]
        if "choices" in details:
            details = {**details, "type": str.lower}
        completes(group.add_argument("--" + name.replace("_", "-"), default=None, **details))
    completes(group.add_argument("--config", metavar="FILE", help="TOML, with these options' names as keys"))


def add_session_options(parser: Parser, *, is_new: bool = True) -> None:
    """All that a command which starts a session takes."""
    if is_new:
        help = "work on a copy of the workspace; `cockpit apply` brings the work back"
        parser.add_argument("--copy", action="store_true", help=help)
    parser.add_argument("--headless", action="store_true", help="no screen; what would ask is refused")
    add_json(parser, "no screen; events as JSON Lines")
    add_settings(parser)


def add_json(parser: Parser, help: str = "one JSON object a line") -> None:
    parser.add_argument("--json", action="store_true", help=help)


def add_session(parser: Parser, *, optional: bool = False) -> None:
    details: dict[str, Any] = {"nargs": "?"} if optional else {}
    parser.add_argument(
        "session", metavar="SESSION", type=text, help="an id, its start, or `last`", **details
    )


def command_number(argument: str) -> int:
    digits = argument.removeprefix("#")
    if not digits.isdecimal() or not 0 < int(digits) < 2**31:
        raise argparse.ArgumentTypeError(f"{argument!r} is not a command's number, which counts from 1")
    return int(digits)


def completes(action: argparse.Action) -> None:
    """Has the shell offer paths where the argument is one. shtab reads this attribute."""
    if action.metavar in ("FILE", "PATH", "TASK"):
        vars(action)["complete"] = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}
    elif action.metavar == "DIR":
        vars(action)["complete"] = {"bash": "_shtab_compgen_dirs", "zsh": "_files -/", "tcsh": "d"}


def settings_options(args: Args) -> dict[str, object]:
    """What was given, for `load_settings`."""
    known = Settings.__struct_fields__
    return {key: value for key, value in vars(args).items() if key in known and value is not None}


def config_file(args: Args) -> Path | None:
    return None if args.config is None else absolute(args.config)


def settings(args: Args, *, screen: bool = False) -> Loaded:
    """For a command that starts nothing in the workspace, which therefore need not exist."""
    given, file = settings_options(args), config_file(args)
    return load_settings(given, config_file=file, check_workspace=False, screen=screen)


def is_attended(args: Args) -> bool:
    return not args.headless and not args.json and has_terminal()
