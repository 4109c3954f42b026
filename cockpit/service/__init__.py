"""Hosts sessions."""

from importlib import import_module
from typing import TYPE_CHECKING

from cockpit.config.launch import Launch
from cockpit.config.task_launch import demo_launch
from cockpit.service.workspaces import WorkspaceBusy

__all__ = ["Hub", "Launch", "Session", "WorkspaceBusy", "demo_launch"]

if TYPE_CHECKING:
    from cockpit.service.hub import Hub
    from cockpit.service.session import Session
else:

    def __getattr__(name: str) -> type:
        """These two load every layer below, which the first frame must not wait for."""
        if name in ("Hub", "Session"):
            return getattr(import_module(f"{__name__}.{name.lower()}"), name)
        raise AttributeError(name)
