"""The agent loop, the command queue and the budgets. It takes ops and emits events."""

from cockpit.engine.hub import Hub
from cockpit.engine.launch import Launch
from cockpit.engine.session import Session
from cockpit.engine.task_launch import demo_launch
from cockpit.engine.workspaces import WorkspaceBusy

__all__ = ["Hub", "Launch", "Session", "WorkspaceBusy", "demo_launch"]
