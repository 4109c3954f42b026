"""A policy rule, as people write it in TOML."""

import msgspec

from cockpit.protocol.values import Verdict


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    verdict: Verdict
    command: str
    """A program and its arguments, such as `git push`."""
    reason: str = ""
    examples: tuple[str, ...] = ()
    counter_examples: tuple[str, ...] = ()
    workspace_only: bool = False
    """The rule matches only if every path that the command names is in the workspace."""
