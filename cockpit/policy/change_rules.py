"""Rules about a kind of change in a folder, such as `delete in build/`."""

import posixpath
import re
from collections.abc import Sequence

from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import Change, ChangeKind

_VERBS: dict[ChangeKind, str] = {"deleted": "delete", "modified": "modify", "created": "create"}
_RULE = re.compile(r"(delete|modify|create) +in +(.+)")


def rules_for(changes: Sequence[Change]) -> tuple[str, ...]:
    """The narrowest, one for each kind. None where no such rule could cover the changes."""
    folders: dict[str, list[str]] = {}
    for change in _own(changes):
        is_whole = change.kind == "folder" and change.change != "modified"
        folder = change.path if is_whole else posixpath.dirname(change.path)
        folders.setdefault(_VERBS[change.change], []).append(folder)
    rules = tuple(f"{verb} in {posixpath.commonpath(each) or '.'}/" for verb, each in folders.items())
    is_plain = all(rule.isprintable() and "../" not in rule for rule in rules)
    return rules if is_plain and covers(rules, changes) else ()


def covers(rules: Sequence[str], changes: Sequence[Change]) -> bool:
    """Git's data is never covered: what a change there loses does not show in its path."""
    allowed, own = list(map(_parsed, rules)), _own(changes)
    return bool(own) and all(
        change.group != "git"
        and ".git" not in change.path.split("/")
        and any(verb == _VERBS[change.change] and f"{change.path}/".startswith(top) for verb, top in allowed)
        for change in own
    )


def _own(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if not change.meanwhile and change.group != "cache"]


def _parsed(rule: str) -> tuple[str, str]:
    found = _RULE.fullmatch(rule.strip())
    folder = posixpath.normpath(found[2]) if found else ""
    if not found or f"{folder}/".startswith(("/", "../")):
        raise UsageError(
            f"{rule!r} is not a rule about changes. Write delete, modify or create, then `in` and a folder "
            "of the project, such as `delete in build/`."
        )
    return found[1], "" if folder == "." else f"{folder}/"
