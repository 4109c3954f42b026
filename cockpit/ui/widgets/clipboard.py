"""Copying. What reaches the clipboard is what the screen shows, so pasting it cannot steer a terminal."""

import os
from typing import Literal

from textual.widget import Widget

from cockpit.protocol.errors import CockpitError
from cockpit.state import Command, wording
from cockpit.text import visible, without_terminal_codes
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.widgets.bodies import decode_evidence
from cockpit.ui.widgets.diff import as_patch

Part = Literal["text", "output", "diff", "preview"]
MOST_COPIED = 512 * 1024
"""Characters. The text travels through the terminal, and many terminals drop a megabyte silently."""


def copy(node: Widget, what: str, text: str) -> None:
    if not text:
        node.notify(f"There is nothing to copy for {what}.")
        return
    node.app.copy_to_clipboard(visible(text[-MOST_COPIED:]))
    part = f"the last {wording.size(MOST_COPIED)} of " if len(text) > MOST_COPIED else ""
    # No terminal says whether it took the text.
    hint = " In tmux, that needs `set -g set-clipboard on`." if os.environ.get("TMUX") else ""
    node.notify(f"Asked your terminal to copy {part}{what}.{hint}", timeout=3 + 3 * bool(hint))


async def copy_part(node: Widget, feed: Feed, command: Command, part: Part) -> None:
    try:
        if part == "text":
            copy(node, f"command #{command.n}", command.text)
        elif part == "output":
            copy(node, f"the output of #{command.n}", await _output(feed, command))
        else:
            event = (
                command.preview
                if part == "preview"
                else command.unapplied or command.effects or command.preview
            )
            evidence = decode_evidence(await feed.body(event.seq) if event else b"")
            copy(node, f"the diff of #{command.n}", as_patch(evidence.changes))
    except CockpitError as error:
        node.notify(visible(str(error)), severity="error", markup=False)


async def _output(feed: Feed, command: Command) -> str:
    parts: list[str] = []
    size = 0
    for piece in reversed(command.output):
        parts.append((await feed.body(piece.seq)).decode(errors="replace"))
        parts += [f"\n[{wording.size(piece.gap)} left out]\n"] * bool(piece.gap)
        if (size := size + piece.size) > 4 * MOST_COPIED:
            break
    return without_terminal_codes("".join(reversed(parts)))
