"""A process that stalls loses no redraw."""

import asyncio
import itertools
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

from textual import events, timer
from textual.geometry import Size

import cockpit.ui
from cockpit.ui.start import Live
from tests.support.ui import open_cockpit, scripted_launch, see, type_text, until


async def test_the_screen_keeps_up_though_every_timer_starts_late(tmp_path, monkeypatch):
    looks = weakref.WeakKeyDictionary()

    def stalling_clock():
        """Each timer finds that a second has gone by between its first two looks at the clock."""
        look = next(looks.setdefault(asyncio.current_task(), itertools.count()))
        return time.monotonic() - (look == 0)

    monkeypatch.setattr(timer, "_time", SimpleNamespace(get_time=stalling_clock))
    async with open_cockpit(Live((scripted_launch(tmp_path, "alpha", "seq 70 72", message=""),))) as pilot:
        await until(pilot, lambda: pilot.app.agents.current)
        await type_text(pilot, "Count\r")
        await see(pilot, "│ 72", "Done.")
        pilot.app.post_message(events.Resize(Size(170, 40), Size(170, 40)))
        await until(pilot, lambda: pilot.app.screen.panes.has_class("very-wide"), "the new layout")


def test_nothing_uses_the_timer_that_can_be_skipped():
    sources = Path(cockpit.ui.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if ".set_timer" in path.read_text()] == []
