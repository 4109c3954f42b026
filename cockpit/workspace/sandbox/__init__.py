"""Where commands run: `docker`, `local` or `host`, behind the one Protocol in `base`."""

from cockpit.workspace.sandbox.base import Outcome, Running, RunRequest, Sandbox, SandboxListener, SandboxSpec
from cockpit.workspace.sandbox.opening import check_sandbox, foresee_place, look_at_docker, open_sandbox
from cockpit.workspace.sandbox.repository import read_branch

__all__ = [
    "Outcome",
    "RunRequest",
    "Running",
    "Sandbox",
    "SandboxListener",
    "SandboxSpec",
    "check_sandbox",
    "foresee_place",
    "look_at_docker",
    "open_sandbox",
    "read_branch",
]
