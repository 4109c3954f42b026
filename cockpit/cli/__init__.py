"""The command line. It only wires the layers together.

A command's module imports the heavy layers inside its handler, so that each command pays for its own.
"""

import gc
import sys
from collections.abc import Sequence

from cockpit.protocol.errors import CockpitError

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return INTERRUPTED


def _run(argv: Sequence[str]) -> int:
    # What is imported lasts to the end, so looking for garbage in it would only delay the start.
    gc.disable()
    from cockpit.cli import commands, output

    gc.enable()
    output.prepare_streams()
    try:
        try:
            args = commands.parse(argv)
            code: int = args.handler(args)
            return code
        finally:
            sys.stdout.flush()
    except CockpitError as error:
        output.complain(str(error))
        return error.exit_code
    except BrokenPipeError:
        output.abandon_stdout()
        return INTERRUPTED
    except OSError as error:
        output.abandon_stdout()
        place = f" ({error.filename})" if error.filename else ""
        output.complain(f"{error.strerror or error}{place}. Fix that and try again.")
        return 1
