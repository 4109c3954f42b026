"""Verdicts on shell commands. Pure: nothing here runs a command or looks at the workspace."""

from cockpit.policy import change_rules
from cockpit.policy.files import FileTarget
from cockpit.policy.steps import check_tools, render_step, tool_schema
from cockpit.policy.values import Place
from cockpit.policy.verdicts import Policy, verdict_in_mode

__all__ = [
    "FileTarget",
    "Place",
    "Policy",
    "change_rules",
    "check_tools",
    "render_step",
    "tool_schema",
    "verdict_in_mode",
]
