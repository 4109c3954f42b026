"""The replay's two lines: where the playhead is among the session's events, and how it moves."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import groupby

from textual import events
from textual.content import Content

from cockpit.ui.feeds.playback import Mark, Playback
from cockpit.ui.widgets.canvas import Canvas

# In rising order of weight: where marks share a cell, the last one shows.
_MARKS: dict[Mark, tuple[str, str, str]] = {
    "approval": ("✓", "$success", "approved"),
    "denial": ("⊘", "$error", "denied"),
    "finding": ("⚑", "bold $error", "finding"),
}


class TimelineBar(Canvas):
    ALLOW_SELECT = False
    DEFAULT_CSS = "TimelineBar { height: 2; padding: 0 1; }"

    def __init__(self, playback: Playback, moved: Callable[[], None]) -> None:
        super().__init__()
        self._playback, self._moved = playback, moved

    def draw(self, width: int, height: int) -> list[Content]:
        return [self._track(width), self._status()]

    def on_click(self, event: events.Click) -> None:
        steps, offset = self._playback.steps, event.get_content_offset(self)
        if steps and offset is not None and offset.y == 0:
            share = offset.x / max(1, self.size.width - 1)
            self._playback.seek(steps[round(share * (len(steps) - 1))])
            self._moved()

    def _track(self, width: int) -> Content:
        """It is spaced by events and not by time, so that a long wait takes no room."""
        steps = self._playback.steps

        def cell_of(seq: int) -> int:
            return round(min(1.0, bisect_left(steps, seq) / max(1, len(steps) - 1)) * (width - 1))

        head = cell_of(self._playback.position)
        cells = [("━", "$primary")] * head + [("─", "$border-blurred")] * (width - head)
        for mark, (sign, style, _) in _MARKS.items():
            seqs, index = self._playback.marks[mark], 0
            while index < len(seqs):
                cell = cell_of(seqs[index])
                cells[cell] = (sign, style)
                index = bisect_left(seqs, cell + 1, index, key=cell_of)
        cells[head] = ("●", "bold $primary")
        return Content.assemble(*((sign * len(list(run)), style) for (sign, style), run in groupby(cells)))

    def _status(self) -> Content:
        playback, state = self._playback, self._playback.state
        current = state.running or state.waiting
        reached = current.n if current else len(state.commands) - len(state.open_commands)
        facts = [
            f"{_clock(playback.elapsed)} / {_clock(playback.length)}",
            f"{playback.speed:g}×",
            "skips idle time" if playback.skips_idle else "real time",
            f"command {reached:,} of {playback.commands:,}",
        ]
        status = Content.assemble(
            (self._motion().ljust(11), "bold $primary"), ("  ·  ".join(facts), "$text-muted")
        )
        legend = Content("  ").join(
            Content.assemble((sign, style), (f" {word}", "$text-muted"))
            for sign, style, word in _MARKS.values()
        )
        room = self.size.width - status.cell_length - legend.cell_length
        return status + legend.pad_left(room) if room >= 2 else status

    def _motion(self) -> str:
        playback = self._playback
        if playback.following:
            return "● live"
        if playback.playing:
            return "▶ playing"
        return "■ the end" if playback.position == playback.last and not playback.live else "‖ paused"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
