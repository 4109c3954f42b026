"""Verdicts on shell commands. Pure: nothing here runs a command or looks at the workspace."""

from cockpit.policy.secrets import is_secret_path

__all__ = ["is_secret_path"]
