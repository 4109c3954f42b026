"""However the app ends, the terminal is restored first and the sessions are left after it."""

import asyncio
import contextlib
import gc
import os
import signal
import sys

from cockpit.ui.app import CockpitApp

INTERRUPTED = 130
_LONGEST_START = 3.0


def run_to_the_end(app: CockpitApp) -> int:
    asyncio.run(_serve(app))
    with contextlib.suppress(OSError):
        for line in app.agents.ways_back():
            print(line, flush=True)
    _drop_unwritable_output()
    if app.failure:
        raise app.failure
    return app.return_code or 0


def _drop_unwritable_output() -> None:
    """If the window was closed, Python would try the buffered rest again as it exits, and exit with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


async def _serve(app: CockpitApp) -> None:
    loop = asyncio.get_running_loop()
    try:
        await app.connect()
        # These stay in place while the sessions close, so that a second signal cannot cut that short.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, _interrupt, app)
        collecting = asyncio.create_task(_collect_garbage_once_started(app))
        await app.run_async()
        collecting.cancel()
    finally:
        await app.agents.close()


async def _collect_garbage_once_started(app: CockpitApp) -> None:
    """Freezing what exists by then keeps later collections too short to be felt between keys."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_START):
            await app.started.wait()
    gc.freeze()
    gc.enable()


def _interrupt(app: CockpitApp) -> None:
    if app.is_running:
        app.exit(return_code=INTERRUPTED)
