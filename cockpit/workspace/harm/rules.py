"""The whole judgement of one command's changes. Blocks."""

from collections.abc import Callable, Iterable
from pathlib import Path

from cockpit.protocol.values import Harm
from cockpit.workspace.entries import spell
from cockpit.workspace.harm.git_losses import GitLosses
from cockpit.workspace.harm.losses import Loss, Losses
from cockpit.workspace.harm.ownership import Ownership
from cockpit.workspace.harm.repository import Checkouts
from cockpit.workspace.harm.sides import Sides
from cockpit.workspace.harm.upheaval import Upheaval
from cockpit.workspace.places import is_git_internal
from cockpit.workspace.snapshots.changes.summary import listed


def harm_in(
    sides: Sides, ownership: Ownership, workspace: Path, repeats: Callable[[int], bool]
) -> tuple[Harm, ...]:
    """The gravest first. `repeats` says whether an earlier command had the same text as this one."""
    if not any(delta.before or is_git_internal(delta.path) for delta in sides.deltas):
        return ()
    with Checkouts(sides, ownership, workspace) as checkouts:
        losses = Losses(sides, ownership, checkouts, repeats)
        # The first word on a path stands.
        found = reversed(
            [*losses.in_place(), *losses.undone_edits(), *losses.scrambled(), *losses.elsewhere()]
        )
        of_files = {loss.path: loss for loss in found}
        in_git = list(GitLosses(sides, ownership, checkouts, losses).all())
        upheaval = Upheaval(sides, ownership, checkouts)
        lost = (*_together(of_files.values()), *in_git, *upheaval.uninstalled())
        return (
            *(Harm("loss", detail) for detail in lost),
            *(Harm("sweeping", detail) for detail in upheaval.sweeping(set(of_files))),
            *(Harm("permissions", detail) for detail in upheaval.changed_modes()),
        )


def _together(losses: Iterable[Loss]) -> list[str]:
    kinds: dict[str, list[Loss]] = {}
    for loss in sorted(losses, key=lambda loss: (loss.path.count("/"), loss.path)):
        kinds.setdefault(loss.several, []).append(loss)
    return [
        (several if alike[1:] else alike[0].one).format(listed([spell(loss.path) for loss in alike]))
        for several, alike in sorted(kinds.items())
    ]
