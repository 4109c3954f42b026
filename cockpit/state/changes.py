"""Build output, git's bookkeeping and caches are one line each, after the content."""

from collections import Counter
from collections.abc import Iterable

from cockpit.protocol.values import Change, ChangeGroup, FoldedChanges, UndoStep
from cockpit.state.wording import count

GROUP_NAMES: dict[ChangeGroup, str] = {"build": "build output", "git": "git's bookkeeping", "cache": "caches"}
_ROOTS_SHOWN = 3


def fold_changes(changes: Iterable[Change]) -> tuple[tuple[Change, ...], tuple[FoldedChanges, ...]]:
    """The content, in the order given, and one record for each group that changed."""
    content: list[Change] = []
    grouped: dict[ChangeGroup, list[Change]] = {group: [] for group in GROUP_NAMES}
    for change in changes:
        (grouped[change.group] if change.group else content).append(change)
    return tuple(content), tuple(_folded(group, members) for group, members in grouped.items() if members)


def _folded(group: ChangeGroup, changes: list[Change]) -> FoldedChanges:
    files = Counter(change.change for change in changes if change.kind != "folder")
    roots = tuple(
        root for root, _ in Counter(change.root for change in changes).most_common(_ROOTS_SHOWN + 1)
    )
    return FoldedChanges(group, roots, files["created"], files["modified"], files["deleted"])


def folded_roots(folded: FoldedChanges) -> str:
    """Such as "target/, web/node_modules/"."""
    return ", ".join(folded.roots[:_ROOTS_SHOWN]) + (", …" if folded.roots[_ROOTS_SHOWN:] else "")


def describe_folded(folded: FoldedChanges) -> str:
    """Such as "build output in target/: 101 files deleted"."""
    counts = {"created": folded.created, "modified": folded.modified, "deleted": folded.deleted}
    kinds = [kind for kind, number in counts.items() if number]
    verb = kinds[0] if len(kinds) == 1 else "changed"
    amount = f"{count(sum(counts.values()), 'file')} {verb}" if kinds else "only folders changed"
    return f"{GROUP_NAMES[folded.group]} in {folded_roots(folded)}: {amount}"


def folded_steps(steps: Iterable[UndoStep]) -> list[UndoStep]:
    """One step for each group, with words in place of a path."""
    _, groups = fold_changes(
        Change(s.path, "deleted" if s.action == "remove" else "modified", group=s.group, root=s.root)
        for s in steps
    )
    return [
        UndoStep(
            f"{GROUP_NAMES[each.group]} in {folded_roots(each)}: "
            + count(each.modified + each.deleted, "path"),
            "restore" if each.modified else "remove",
            each.group,
        )
        for each in groups
    ]
