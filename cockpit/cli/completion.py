"""`cockpit completion`: the script that teaches a shell Cockpit's commands and options."""

from cockpit.cli.parser import Args, Parser


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "completion",
        completion,
        "print a shell's completion script",
        'For bash, put this in ~/.bashrc: eval "$(cockpit completion bash)"',
    )
    command.add_argument("shell_name", choices=("bash", "zsh", "fish", "tcsh"), help="your shell")


def completion(args: Args) -> int:
    import shtab

    print(shtab.complete(args.root, shell=args.shell_name))
    return 0
