"""Choices made before sessions start, the same with and without the screen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cockpit.config import Settings
from cockpit.config.launch import Launch

if TYPE_CHECKING:
    from cockpit.service.hub import Hub


async def on_a_copy(hub: "Hub", launch: Launch) -> Launch:
    settings = await hub.copy_workspace(launch.settings)
    notice = (
        f"Another agent has {launch.settings.workspace}, so this one works on a copy: {settings.workspace}"
    )
    return replace(launch, settings=settings, notices=(*launch.notices, notice))


async def set_apart(hub: "Hub", launches: Sequence[Launch]) -> list[Launch]:
    """Every copy is made before any agent starts, so that none holds another's half-done work."""
    apart: list[Launch] = []
    for launch in launches:
        taken = any(launch.settings.workspace == earlier.settings.workspace for earlier in apart)
        apart.append(await on_a_copy(hub, launch) if taken else launch)
    return apart


async def quickest_sandbox(settings: Settings) -> tuple[str | None, str]:
    """The kind for a demo, or why none starts. Docker comes last, as it may have to build an image."""
    from cockpit.workspace.sandbox import check_sandbox

    reasons = []
    for kind in ("local", "docker"):
        report = await check_sandbox(kind, image=settings.image, base_image=settings.base_image)
        if report.ok:
            return kind, ""
        reasons.append(f"{report.detail} {report.mend}".strip())
    return None, " ".join(reasons)
