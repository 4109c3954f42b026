"""The questions of a fork: from which command, in which folder, and what becomes of the workspace."""

from textual.content import Content

from cockpit.protocol.values import UndoObstacle, UndoPlan
from cockpit.state import Command, SessionState, wording
from cockpit.ui.agents import name_of
from cockpit.ui.dialogs.questions import Picker, choice
from cockpit.ui.text import MUTED, WARNING, one_line
from cockpit.ui.widgets.cells import line
from cockpit.ui.widgets.rows import Column

ON_A_COPY = "Fork on a copy of the workspace as it is now"
IN_PLACE = "Close that agent, and fork in its workspace"
KEEP = "Leave the workspace as it is now"
PUT_BACK = "Put the workspace back to that point"
_MOST_LISTED = 6
_WIDEST_PATH = 56


def fork_point(state: SessionState, near: int | None) -> Picker[Command]:
    columns: list[Column[Command]] = [
        Column(
            "", lambda command: line(f"#{command.n}", MUTED), len(str(len(state.commands))) + 1, right=True
        ),
        Column("", lambda command: line(command.text), grow=1),
        Column("", lambda command: line(command.state.replace("_", " "), MUTED), 11),
    ]
    return Picker(
        "Fork from before which command?",
        state.commands,
        columns,
        words=lambda command: f"#{command.n} {command.text}",
        start_at=(near or len(state.commands)) - 1,
    )


def place_offer(holder: SessionState) -> Picker[str]:
    words = Content.assemble(
        one_line(name_of(holder), _WIDEST_PATH, "bold"),
        " has this workspace, and two agents never share one. A copy cannot be put back to an earlier point.",
    )
    return choice("Fork where?", words, [ON_A_COPY, IN_PLACE])


def restore_offer(at: int, plan: UndoPlan) -> Picker[str]:
    """With a conflict there is no offer, as putting the workspace back would overwrite the person's work."""
    if plan.conflicts:
        lines = [
            Content("The workspace cannot be put back, as this was changed since:"),
            *_obstacles(plan.conflicts),
            Content(f"\n`cockpit undo --to {at} --force` saves those versions and then does it."),
        ]
    else:
        steps = [Content(f"  {step.action:<8}") + _path(step.path) for step in plan.steps[:_MOST_LISTED]]
        lines = [
            Content(f"Taking back {wording.command_numbers(plan.commands)} would:"),
            *steps,
            *_and_more(len(plan.steps)),
        ]
        if left := (*plan.lost, *plan.unsure):
            lines += [Content("This cannot be put back, and stays as it is:"), *_obstacles(left)]
    answers = [KEEP] if plan.conflicts else [KEEP, PUT_BACK]
    return choice(f"Fork from before #{at}", Content("\n").join(lines), answers)


def _path(path: str, style: str = "") -> Content:
    return one_line(path, _WIDEST_PATH, style, exact=True)


def _obstacles(obstacles: tuple[UndoObstacle, ...]) -> list[Content]:
    listed = obstacles[: _MOST_LISTED // 2]
    lines = [Content("  ") + _path(obstacle.path, WARNING) for obstacle in listed]
    return lines + _and_more(len(obstacles), len(listed))


def _and_more(total: int, listed: int = _MOST_LISTED) -> list[Content]:
    return [Content.styled(f"  and {total - listed:,} more", MUTED)] if total > listed else []
