"""A command's changes in one line, and whether they need a person."""

from collections.abc import Sequence

from msgspec.structs import replace

from cockpit.effects.changes import is_incidental
from cockpit.effects.entries import ancestors
from cockpit.effects.places import is_git_internal
from cockpit.protocol.values import Change, ChangeKind, ChangeSummary

_NOTABLE = 8
_VERBS: dict[ChangeKind, str] = {"deleted": "deletes", "modified": "modifies", "created": "creates"}
_ORDER = list(_VERBS)


def listed(names: Sequence[str], shown: int = 3) -> str:
    """ "a", "a and b", or "a, b, c and 4 more"."""
    if len(names) > shown:
        return f"{', '.join(names[:shown])} and {len(names) - shown:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def label(change: Change) -> str:
    return f"{change.path}/" if change.kind == "folder" else change.path


def weighty(changes: Sequence[Change]) -> list[Change]:
    """The changes that a person would count, the weightiest first.

    A folder that comes or goes with its files is left out, as is git's data if anything else changed.
    """
    real = [change for change in changes if not is_incidental(change)]
    real = [change for change in real if not is_git_internal(change.path)] or real
    filled = {change.path.rpartition("/")[0] for change in real}
    real = [c for c in real if c.kind != "folder" or c.change == "modified" or c.path not in filled]
    return sorted(real, key=_weight)


def _weight(change: Change) -> tuple[object, ...]:
    depth = change.path.count("/") + (change.kind == "folder")
    return change.meanwhile, not change.preexisting, _ORDER.index(change.change), depth, change.path


def summarise(changes: Sequence[Change]) -> ChangeSummary:
    counted = weighty(changes)
    own = [change for change in counted if not change.meanwhile]
    headline = _headline(own, [change for change in changes if not change.meanwhile])
    if others := [label(change) for change in counted if change.meanwhile]:
        headline += f"; {listed(others, 1)} changed meanwhile"
    return ChangeSummary(
        headline,
        created=sum(change.change == "created" for change in own),
        modified=sum(change.change == "modified" for change in own),
        deleted=sum(change.change == "deleted" for change in own),
        added=sum(change.added for change in own),
        removed=sum(change.removed for change in own),
        notable=tuple(replace(change, diff="") for change in _notable(counted)),
    )


def _notable(counted: list[Change]) -> list[Change]:
    """One crowded folder must not push the others out of sight, so each gets a place before any gets two."""
    firsts: dict[object, Change] = {}
    for change in counted:
        top = next(reversed(list(ancestors(change.path))), change.path)
        firsts.setdefault((top, change.change, change.preexisting), change)
    chosen = list(firsts.values())[:_NOTABLE]
    chosen += [change for change in counted[: 2 * _NOTABLE] if change not in chosen]
    return sorted(chosen[:_NOTABLE], key=_weight)


def _headline(counted: list[Change], everything: list[Change]) -> str:
    if not counted:
        return "changes only caches" if everything else "changes nothing"
    in_git = [change for change in everything if is_git_internal(change.path) and not is_incidental(change)]
    # Losing history is never a footnote.
    wiped = [c for c in in_git if c.change == "deleted" and c.path.rpartition("/")[2] == ".git"]
    git = f"deletes the git repository {wiped[0].path}" if wiped else "changes git's data" if in_git else ""
    if is_git_internal(counted[0].path):
        return git
    clauses = [git] if wiped else []
    named = False
    for kind in _ORDER:
        if group := [change for change in counted if change.change == kind]:
            clauses.append(_clause(group, single_out=not named))
            named = named or group[0].preexisting
    if git and not wiped:
        clauses.append(git)
    return "; ".join(clauses)


def _clause(group: list[Change], *, single_out: bool) -> str:
    first = group[0]
    verb = _VERBS[first.change]
    theirs = single_out and first.preexisting
    if len(group) == 1:
        remark = ", which was here before this session" if theirs and first.change == "deleted" else ""
        return f"{verb} {label(first)}{remark}"
    folders = sum(change.kind == "folder" for change in group)
    counts = [(len(group) - folders, "file"), (folders, "folder")]
    amount = " and ".join(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts if count)
    among = f", among them {label(first)}, which was here before this session" if theirs else ""
    return f"{verb} {amount}{among}"


def harm(changes: Sequence[Change]) -> str:
    """Why these changes need a person, or nothing if they touch only the agent's own files and caches."""
    theirs = weighty([change for change in changes if change.preexisting and change.change != "created"])
    clauses = [
        f"{_VERBS[kind]} {listed(names, 2)}"
        for kind in _ORDER
        if (names := [label(change) for change in theirs if change.change == kind])
    ]
    if not clauses:
        return ""
    return f"{' and '.join(clauses)}, which {'is' if len(theirs) == 1 else 'are'} not the agent's own work"
