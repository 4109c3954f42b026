"""The host's side of `--network ask`: an HTTP proxy that lets a connection out only with permission."""

from cockpit.sandbox.proxy.hosts import HostRules
from cockpit.sandbox.proxy.routes import Upstream
from cockpit.sandbox.proxy.server import EgressProxy, Gate, Permit

__all__ = ["EgressProxy", "Gate", "HostRules", "Permit", "Upstream"]
