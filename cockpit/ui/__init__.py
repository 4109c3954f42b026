"""The screen: Textual widgets that draw a session's state and send ops. Textual loads only in `run`."""

import gc
import os
from collections.abc import Mapping
from pathlib import Path

from cockpit.protocol.client import Client
from cockpit.ui.start import Startup


def run(
    client: Client,
    start: Startup,
    options: Mapping[str, object] | None = None,
    config_file: Path | None = None,
) -> int:
    """Holds the terminal until the person quits, and gives the exit code. A failed start raises.

    The options and the config file also apply to agents that are started later. It closes the client.
    """
    if os.environ.get("NO_COLOR") == "":
        # By the convention an empty value does not count, but Textual takes any.
        del os.environ["NO_COLOR"]
    # What is made while starting lasts to the end, so collecting garbage would only delay the first frame.
    gc.disable()
    # The panes pace their own frames. Textual's 60 a second would only hold back an answer to a key.
    has_own_pace = "TEXTUAL_FPS" in os.environ
    os.environ.setdefault("TEXTUAL_FPS", "240")
    from cockpit.ui.app import CockpitApp
    from cockpit.ui.lifetime import run_to_the_end

    if not has_own_pace:
        del os.environ["TEXTUAL_FPS"]
    return run_to_the_end(CockpitApp(client, start, options or {}, config_file))
