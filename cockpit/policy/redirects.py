"""What a command's redirects read and write."""

import re

from cockpit.policy.denials import overwriting
from cockpit.policy.expansion import Expander
from cockpit.policy.paths import Paths, is_harmless_device
from cockpit.policy.syntax import Simple
from cockpit.policy.values import ANYTHING, Argument, Part, absolute, shown

_DESCRIPTOR = re.compile(r"[0-9]+-?|-")


def open_redirects(simple: Simple, expander: Expander, stdin: str) -> str:
    """Notes a part for each file that is opened, and gives what the command's input will hold."""
    for redirect in simple.redirects:
        operator = redirect.operator
        expander.interpreter.budget.spend(20)
        if operator.startswith("<<"):
            stdin = expander.text(redirect.target).text
            continue
        if operator.startswith("<"):
            stdin = ANYTHING
        for target in expander.arguments(redirect.target):
            if not (operator.endswith("&") and _DESCRIPTOR.fullmatch(target.text)):
                part = Part(redirect.source, plumbing=True)
                _open(
                    part, target, operator not in ("<", "<&"), expander.shell.cwd, expander.interpreter.paths
                )
                expander.interpreter.note(part)
    return stdin


def _open(part: Part, target: Argument, writes: bool, cwd: str, paths: Paths) -> None:
    path = absolute(target.text, cwd)
    if is_harmless_device(path):
        return
    part.spellings = ((">" if writes else "<", paths.relative(path)),)
    paths.inspect(part, [target], cwd, "contents")
    if path.startswith(("/dev/tcp/", "/dev/udp/")):
        part.concern = "a redirect opens a network connection"
    elif writes:
        part.concern = f"a redirect writes to {shown(target.text)}"
        part.denial = overwriting(path)
        paths.note_writes(part, [target], cwd)
