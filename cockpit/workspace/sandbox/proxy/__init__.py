"""The host's side of `--network ask`: an HTTP proxy that lets a connection out only with permission."""

from cockpit.workspace.sandbox.proxy.hosts import HostRules
from cockpit.workspace.sandbox.proxy.routes import Upstream
from cockpit.workspace.sandbox.proxy.server import EgressProxy, Gate, Permit

__all__ = ["EgressProxy", "Gate", "HostRules", "Permit", "Upstream"]
