"""The list of commands. Each module adds its own through `add_commands`."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from cockpit import __version__
from cockpit.cli import options, run
from cockpit.cli.parser import Args, Parser
from cockpit.protocol.errors import UsageError

_MODULES = "run attach mcp resume diff apply undo history prune check audit configuration doctor"


def parse(argv: Sequence[str]) -> Args:
    """Bare `cockpit` does not wait for the other commands to load."""
    bare = Parser(add_help=False)
    options.add_session_options(bare)
    with suppress(UsageError):
        args, others = bare.parse_known_args(argv, Args(handler=run.bare))
        if not others and "--" not in argv:
            return args
    return build_parser().parse(argv)


def build_parser() -> Parser:
    parser = Parser(
        prog="cockpit",
        usage="cockpit [COMMAND] [OPTIONS]",
        description="Supervise AI agents: see what a command would do, record what it did, take it back. "
        "With no command, opens the cockpit on the current folder. New here? Try `cockpit demo`.",
        epilog="Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 a budget ran out, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"cockpit {__version__}")
    for name in _MODULES.split():
        import_module(f"cockpit.cli.{name}").add_commands(parser)
    details = 'For bash, put this in ~/.bashrc: eval "$(cockpit completion bash)"'
    command = parser.add_command("completion", completion, "print a shell's completion script", details)
    command.add_argument("shell_name", choices=("bash", "zsh", "fish", "tcsh"), help="your shell")
    return parser


def completion(args: Args) -> int:
    import shtab

    print(shtab.complete(build_parser(), shell=args.shell_name))
    return 0
