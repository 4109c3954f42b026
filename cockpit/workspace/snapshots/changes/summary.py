"""A command's changes in one line, and whether they need a person."""

from collections.abc import Sequence

from msgspec.structs import replace

from cockpit.protocol.values import Change, ChangeKind, ChangeSummary, FoldedChanges
from cockpit.state.changes import GROUP_NAMES, fold_changes, folded_roots
from cockpit.workspace.entries import ancestors
from cockpit.workspace.places import is_git_internal
from cockpit.workspace.snapshots.changes.describe import is_incidental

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

    A folder that comes or goes with its files is left out. So are build output and git's data, if anything
    else changed.
    """
    real = [change for change in changes if not is_incidental(change)]
    filled = {change.path.rpartition("/")[0] for change in real}
    real = [
        c
        for c in real
        if c.kind != "folder" or c.change == "modified" or c.path not in filled or _is_repository(c)
    ]
    outside_git = [change for change in real if change.group != "git"]
    return sorted([change for change in outside_git if not change.group] or outside_git or real, key=_weight)


def named(changes: Sequence[Change]) -> list[str]:
    """What to call them in a sentence: a group is named once."""
    return list(
        dict.fromkeys(f"{GROUP_NAMES[c.group]} in {c.root}" if c.group else label(c) for c in changes)
    )


def _is_repository(change: Change) -> bool:
    return not change.group and change.change == "deleted" and change.path.rpartition("/")[2] == ".git"


def _weight(change: Change) -> tuple[object, ...]:
    depth = change.path.count("/") + (change.kind == "folder")
    return change.meanwhile, not change.preexisting, _ORDER.index(change.change), depth, change.path


def summarise(changes: Sequence[Change]) -> ChangeSummary:
    counted = [change for change in weighty(changes) if not change.group]
    own = [change for change in counted if not change.meanwhile]
    everything = [change for change in changes if not change.meanwhile]
    _, folded = fold_changes(change for change in everything if not is_incidental(change))
    headline = _headline(own, folded) or ("changes only caches" if everything else "changes nothing")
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
        folded=folded,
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


def _headline(counted: list[Change], folded: Sequence[FoldedChanges]) -> str:
    wiped = [change for change in counted if _is_repository(change)]
    clauses = [f"deletes the git repository {wiped[0].path}"] if wiped else []
    counted = [change for change in counted if not (wiped and is_git_internal(change.path))]
    singled_out = False
    for kind in _ORDER:
        if group := [change for change in counted if change.change == kind]:
            clauses.append(_clause(group, single_out=not singled_out))
            singled_out = singled_out or group[0].preexisting
    for each in folded:
        if each.group == "build":
            verb = "changes" if each.modified or bool(each.created) == bool(each.deleted) else ""
            verb = verb or _VERBS["created" if each.created else "deleted"]
            clauses.append(f"{verb} build output in {folded_roots(each)}")
        elif each.group == "git" and not wiped:
            clauses.append("changes git's data")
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
        if (names := named([change for change in theirs if change.change == kind]))
    ]
    if not clauses:
        return ""
    verb = "is" if len(named(theirs)) == 1 else "are"
    return f"{' and '.join(clauses)}, which {verb} not the agent's own work"
