"""The header: which agent this is and where, what holds it in, and what it has spent, in one row or two."""

from typing import NamedTuple

from textual.content import Content

from cockpit.state import SessionState, wording
from cockpit.state.describe import describe_sandbox
from cockpit.ui.text import ACCENT, MUTED, WARNING, literal, one_line
from cockpit.ui.widgets.activity import activity_of
from cockpit.ui.widgets.canvas import Canvas
from cockpit.ui.widgets.cells import from_home
from cockpit.ui.widgets.wrapping import BLANK, dotted, spread

_ALARM = f"bold reverse {WARNING}"
_KEPT_FREE = 66
"""Columns of a one-row header, for the place, the title and the status."""
_LEAST_FOR_A_PLACE = 16
_ALL = 200


class _Widths(NamedTuple):
    folder: int
    branch: int
    title: int
    model: int


_GIVING_WAY = (
    _Widths(_ALL, _ALL, 24, 40),
    _Widths(32, 32, 16, 40),
    _Widths(32, 32, 12, 20),
    _Widths(20, 24, 10, 20),
    _Widths(20, 24, 10, 0),
    _Widths(16, 20, 0, 0),
    _Widths(10, 10, 0, 0),
)
"""The first of these that fits is used. Where the agent works is the last thing to go."""


class Header(Canvas):
    ALLOW_SELECT = False

    def __init__(self, state: SessionState) -> None:
        super().__init__()
        self.state = state

    def draw(self, width: int, height: int) -> list[Content]:
        state, status = self.state, activity_of(self.state, in_full=True).label
        progress = one_line(" · ".join(state.progress.values()), 48, MUTED)
        if height > 1:
            left = dotted(_confinement(state), progress)
            spent = BLANK if progress else _spent(state, width - left.cell_length - 2)
            return [_row(state, BLANK, status, width), spread(left, spent, width)]
        middle = _confinement(state)
        room = width - middle.cell_length - _model(state, 40).cell_length - _KEPT_FREE
        return [_row(state, middle, dotted(progress or _spent(state, room), status), width)]


def _row(state: SessionState, confinement: Content, right: Content, width: int) -> Content:
    def left(widths: _Widths) -> Content:
        title = one_line(state.title or "cockpit", widths.title, "bold") if widths.title else BLANK
        agent = one_line(state.agent_name, widths.branch, "$text-accent")
        return dotted(title, _place(state, widths), agent, confinement, _model(state, widths.model))

    room = width - right.cell_length - 2
    if room < _LEAST_FOR_A_PLACE:
        return spread(one_line(state.title or "cockpit", width, "bold"), right, width)
    widths = next((w for w in _GIVING_WAY if left(w).cell_length <= room), _GIVING_WAY[-1])
    spare = max(room - left(widths).cell_length, 0)
    return spread(left(widths._replace(title=widths.title and widths.title + spare)), right, width)


def _place(state: SessionState, widths: _Widths) -> Content:
    if not state.workspace:
        return BLANK
    path = state.copy_of or state.workspace
    folder = one_line(
        _shortened(path if state.machine else from_home(path), widths.folder), widths.folder, ACCENT
    )
    folder = literal("copy of " * bool(state.copy_of), WARNING) + folder
    if state.machine:
        folder = one_line(f"{state.machine.partition('.')[0]}:", 20, f"bold {ACCENT}") + folder
    if not state.branch:
        return folder
    name = f"detached at {state.branch}" if state.detached else state.branch
    return Content.assemble(folder, " (", one_line(name, widths.branch, WARNING * state.detached), ")")


def _shortened(path: str, width: int) -> str:
    """Drops folders from the start, as the last one says the most."""
    parts = path.split("/")
    ends = (path, *("/".join(("…", *parts[start:])) for start in range(1, len(parts))))
    return next((end for end in ends if literal(end).cell_length <= width), parts[-1])


def _model(state: SessionState, width: int) -> Content:
    if not width:
        return BLANK
    if state.scripted:
        return literal("scripted model", "$text-accent")
    model = state.model or (state.agent.model if state.agent else "")
    return one_line(model if len(model) <= width else model.split(":", 1)[-1], width, MUTED)


def _confinement(state: SessionState) -> Content:
    mode = (
        literal(f"{state.mode} mode", WARNING if state.mode == "auto" else MUTED) if state.started else BLANK
    )
    if state.started and state.started.imported_from and state.sandbox is None:
        return literal("imported", MUTED)
    if state.agent and not state.agent.confined:
        mode = dotted(literal(" ⚠ agent not confined ", _ALARM), mode)
    if (info := state.sandbox) is None:
        return mode
    if info.kind == "host" or info.network == "on":
        return dotted(literal(f" ⚠ {describe_sandbox(info)} ", _ALARM), mode)
    return dotted(literal(describe_sandbox(info), MUTED), mode)


def _spent(state: SessionState, room: int) -> Content:
    """Gives way to what confines the agent, which matters more."""
    if state.started is None or state.over_mcp:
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
