"""The list of commands. Each module adds its own through `add_commands`."""

from cockpit import __version__
from cockpit.cli import (
    attach,
    audit,
    check,
    completion,
    configuration,
    doctor,
    history,
    prune,
    resume,
    run,
    undo,
)
from cockpit.cli.parser import Parser

MODULES = (run, attach, resume, undo, history, prune, check, audit, configuration, doctor, completion)


def build_parser() -> Parser:
    parser = Parser(
        prog="cockpit",
        usage="cockpit [COMMAND] [OPTIONS]",
        description="Supervise AI agents: see what a command would do, record what it did, take it back. "
        "With no command, opens the cockpit on the current folder. New here? Try `cockpit demo`.",
        epilog="Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 a budget ran out, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"cockpit {__version__}")
    for module in MODULES:
        module.add_commands(parser)
    return parser
