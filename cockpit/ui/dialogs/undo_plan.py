"""Shows what an undo would do before it does it. The engine applies only the plan that was shown."""

from collections.abc import Sequence
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import PlanUndo
from cockpit.protocol.values import Part, UndoObstacle, UndoPlan, UndoStep, UndoTarget
from cockpit.state import wording
from cockpit.state.changes import folded_steps
from cockpit.state.describe import describe_copies, describe_part
from cockpit.state.live import LiveSession
from cockpit.ui.dialogs.dialog import ScrollingDialog
from cockpit.ui.text import BAD, GOOD, MUTED, WARNING, literal
from cockpit.ui.widgets.diff import path_text
from cockpit.ui.widgets.facts import command_line
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowSource, heading, remark
from cockpit.ui.widgets.wrapping import Wrapped

COMMANDS_LISTED = 5


class ConfirmUndo(ScrollingDialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "apply", "Apply", id="undo.apply", tooltip="Apply this undo"),
        Binding(
            "F", "force", "Force", id="undo.force", tooltip="Save your versions of the files, then overwrite"
        ),
    ]

    def __init__(self, session: LiveSession, to: UndoTarget) -> None:
        super().__init__(_heading(to))
        self._session, self._to = session, to
        self._plan: UndoPlan | None = None

    def on_mount(self) -> None:
        self.show_snugly(remark("\nWorking out what would change…"))
        self._make_plan()

    @work
    async def _make_plan(self) -> None:
        try:
            self._plan = await self._session.client.call(PlanUndo(self._session.id, self._to))
        except CockpitError as error:
            self.show_snugly(remark(f"\n{error}", WARNING))
            return
        self.show_snugly(self._describe(self._plan))
        self.view.guard.aim("plan")
        self.refresh_bindings()

    def _describe(self, plan: UndoPlan) -> RowSource:
        does = "Brings back the changes of" if self._to is None else "Takes back"
        rest = plan.commands[COMMANDS_LISTED:]
        forcing = "Nothing is undone unless you force it. That saves these versions, then overwrites them."
        return Chain(
            heading(f"Brings back {plan.part}") if plan.part and self._to is None else NOTHING,
            heading(does) if plan.commands else NOTHING,
            Listing(plan.commands[:COMMANDS_LISTED], self._command_row),
            remark(f"  and {wording.command_numbers(rest)}") if rest else NOTHING,
            _obstacles("Conflicts: changed since, and not by these commands", plan.conflicts),
            remark(forcing, WARNING) if plan.conflicts else NOTHING,
            _obstacles("Cannot be put back, and left as they are", plan.lost),
            _obstacles("Perhaps yours, so left as they are unless you force it", plan.unsure),
            _obstacles("Kept", plan.kept),
            heading("First ends the background processes of") if plan.stops else NOTHING,
            Listing(plan.stops, self._command_row),
            heading(
                f"Changes {wording.count(len(plan.steps), 'path')}" if plan.steps else "No file changes."
            ),
            Listing([step for step in plan.steps if not step.group], _step_rows),
            Listing(folded_steps(plan.steps), _step_rows),
            remark(f"\n{describe_copies(plan)}") if plan.copies else NOTHING,
        )

    def _command_row(self, n: int, width: int) -> list[Content]:
        number = literal(f"  #{n} ", MUTED)
        return [number + command_line(self._session.state.command(n).text, width - len(number))]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        plan = self._plan
        if action == "apply":
            return plan is not None and bool(plan.steps or plan.commands or plan.stops) and not plan.conflicts
        return action != "force" or (plan is not None and bool(plan.conflicts or plan.unsure))

    def action_apply(self, force: bool = False) -> None:
        if self.view.guard.admits("plan"):
            self._session.submit(ops.Undo(self._to, force, shown=self._plan))
            self.finish()

    def action_force(self) -> None:
        self.action_apply(force=True)


def _heading(to: UndoTarget) -> str:
    if isinstance(to, Part):
        return f"Undo {describe_part(to)}"
    return "Take back the latest undo" if to is None else f"Undo #{to} and later"


def _obstacles(title: str, obstacles: Sequence[UndoObstacle]) -> RowSource:
    def rows(obstacle: UndoObstacle, width: int) -> Sequence[Content]:
        line = path_text(obstacle.path) + literal(f"  {' '.join(obstacle.why.split())}", MUTED)
        return Wrapped(line, width, literal("  ! ", f"bold {WARNING}"))

    return Chain(heading(title), Listing(obstacles, rows)) if obstacles else NOTHING


def _step_rows(step: UndoStep, width: int) -> Sequence[Content]:
    verb = literal(
        f"  {'merge' if step.merges else step.action:9}", GOOD if step.action == "restore" else BAD
    )
    return Wrapped(path_text(step.path, MUTED if step.group else ""), width, verb)
