"""Failures that a person can act on. Each message is one line: the cause, then the fix."""


class CockpitError(Exception):
    exit_code = 1


class UsageError(CockpitError):
    """A bad option, setting or file."""

    exit_code = 2


class WorkspaceBusy(CockpitError):
    """Another agent is working there."""


class ConnectionLost(CockpitError):
    """The request may or may not have been carried out."""
