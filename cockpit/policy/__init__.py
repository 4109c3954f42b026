"""Verdicts on shell commands. Pure: nothing here runs a command or looks at the workspace."""

from cockpit.policy.steps import check_tools, render_step, tool_schema
from cockpit.policy.values import Place
from cockpit.policy.verdicts import PROFILES, Policy, check_rules, verdict_in_mode

__all__ = [
    "PROFILES",
    "Place",
    "Policy",
    "check_rules",
    "check_tools",
    "render_step",
    "tool_schema",
    "verdict_in_mode",
]
