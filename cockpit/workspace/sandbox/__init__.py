"""Where commands run: `docker`, `local` or `host`, behind the one Protocol in `base`."""

from cockpit.workspace.sandbox.base import (
    PLUMBING,
    Outcome,
    PreviewRun,
    Running,
    RunRequest,
    Sandbox,
    SandboxError,
    SandboxListener,
    SandboxSpec,
)
from cockpit.workspace.sandbox.opening import SandboxCheck, check_sandbox, open_sandbox

__all__ = [
    "PLUMBING",
    "Outcome",
    "PreviewRun",
    "RunRequest",
    "Running",
    "Sandbox",
    "SandboxCheck",
    "SandboxError",
    "SandboxListener",
    "SandboxSpec",
    "check_sandbox",
    "open_sandbox",
]
