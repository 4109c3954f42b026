"""The header: which agent this is, what holds it in, and what it has spent. Two rows where one is too few."""

from textual.content import Content

from cockpit.state import SessionState, wording
from cockpit.state.describe import describe_sandbox
from cockpit.ui.panes.canvas import Canvas
from cockpit.ui.panes.wrapping import BLANK, dotted, spread
from cockpit.ui.text import ACCENT, BAD, GOOD, MUTED, WARNING, literal, one_line

_STATUSES = {
    "starting": ("◌ starting", MUTED),
    "idle": ("○ idle", GOOD),
    "working": ("● working", ACCENT),
    "stopped": ("■ stopped", WARNING),
    "paused": ("‖ paused", f"bold {WARNING}"),
    "failed": ("✗ failed", f"bold {BAD}"),
}
_ALARM = f"bold reverse {WARNING}"
_KEPT_FREE = 38
"""Columns of a one-row header, for the title and the status."""


class Header(Canvas):
    ALLOW_SELECT = False

    def __init__(self, state: SessionState) -> None:
        super().__init__()
        self.state = state

    def draw(self, width: int, height: int) -> list[Content]:
        state = self.state
        progress = one_line(" · ".join(state.progress.values()), 48, MUTED)
        if height > 1:
            left = dotted(_confinement(state), progress)
            spent = BLANK if progress else _spent(state, width - left.cell_length - 2)
            return [_row(state, _model(state), _status(state), width), spread(left, spent, width)]
        middle = dotted(_confinement(state), _model(state))
        return [
            _row(
                state,
                middle,
                dotted(progress or _spent(state, width - middle.cell_length - _KEPT_FREE), _status(state)),
                width,
            )
        ]


def _row(state: SessionState, middle: Content, right: Content, width: int) -> Content:
    room = width - middle.cell_length - right.cell_length - 5
    title = one_line(state.title or "cockpit", max(room, 12), "bold")
    return spread(dotted(title, middle), right, width)


def _model(state: SessionState) -> Content:
    return literal("scripted model", "$text-accent") if state.scripted else one_line(state.model, 40, MUTED)


def _confinement(state: SessionState) -> Content:
    mode = (
        literal(f"{state.mode} mode", WARNING if state.mode == "auto" else MUTED) if state.started else BLANK
    )
    if state.started and state.started.imported_from and state.sandbox is None:
        return literal("imported", MUTED)
    if (info := state.sandbox) is None:
        return mode
    if info.kind == "host" or info.network == "on":
        return dotted(literal(f" ⚠ {describe_sandbox(info)} ", _ALARM), mode)
    return dotted(literal(describe_sandbox(info), MUTED), mode)


def _status(state: SessionState) -> Content:
    if state.closed:
        return literal("○ closed", MUTED)
    if state.waiting or state.waiting_connections:
        return literal("? waiting for you", f"bold {WARNING}")
    return literal("↻ retrying", WARNING) if state.retry else literal(*_STATUSES[state.status])


def _spent(state: SessionState, room: int) -> Content:
    """Gives way to what confines the agent, which matters more."""
    if state.started is None:
        return BLANK
    budget = state.budget
    tokens = _short(state.tokens) + (f"/{_short(budget.tokens)}" if budget.tokens else "")
    cost = wording.dollars(state.cost) + (f"/{wording.dollars(budget.cost)}" if budget.cost else "")
    turn = "" if state.started.imported_from else f"turn {state.turns}/{budget.turns}"
    for parts in ((turn, f"{tokens} tokens", cost), (turn, cost), (turn,)):
        if (spent := dotted(*(literal(part, MUTED) for part in parts))).cell_length <= room:
            return spent
    return BLANK


def _short(number: int) -> str:
    if number >= 999_500:
        return f"{number / 1e6:.1f}M"
    return f"{number / 1e3:.0f}k" if number >= 10_000 else f"{number:,}"
